"""Which of a run's jobs go into its model file, and writing that file."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from earmark.audio.loudness import SILENT_DB
from earmark.recipes.settings import ALL_DATA, HEAD, PROBE, Fusion, Recipe
from earmark.runs.job import Job
from earmark.runs.run import Run
from earmark.scoring.ensemble import Ensemble
from earmark.scoring.mistakes import f1_per_tag

NEARLY_PERFECT, ENOUGH_EXAMPLES = 0.98, 50  # of each tag
QUIETER_CLIPS = 0.1  # the quantile that stands for how quiet a tag can be


def shipped_folds(run: Run, ensemble: Ensemble) -> list[int]:
    """Every finished fold, since their mean beats any one network, unless one is nearly perfect by itself."""
    if run.trained_on_all:
        return [ALL_DATA]
    folds = run.finished_folds
    has_networks = run.plan.fused_by(ensemble.final_fusion).networks and run.plan.name != HEAD
    return folds[:1] if has_networks and run.plan.hears_time and folds == run.folds and _is_enough(ensemble) else folds


def _is_enough(ensemble: Ensemble) -> bool:
    figures = f1_per_tag(ensemble)
    return bool(figures.f1.min() >= NEARLY_PERFECT and figures.examples.min() >= ENOUGH_EXAMPLES)


def _jobs(run: Run, recipe: Recipe, folds: Sequence[int]) -> list[Job]:
    """A probe's heads on all the data stand for those of every fold."""
    refitted = run.job(recipe.name, ALL_DATA)
    if recipe.network == PROBE and refitted.finished and run.finished_folds == run.folds:
        return [refitted]
    return [run.job(recipe.name, fold) for fold in folds]


def write_model(run: Run, fusion: Fusion, folds: Sequence[int], **fitted: Any) -> None:
    """The model file: the members that have any weight, from these folds' jobs. `fitted` goes into its header."""
    from earmark.tagging.model_file import FILE_NAME, Header, load_model, save_model
    from earmark.tagging.networks import own_weights

    plan, weights, graphs, encoder = run.plan.fused_by(fusion), {}, {}, None
    for recipe in plan.recipes:
        for fold, job in zip(folds, _jobs(run, recipe, folds), strict=False):
            own, states = load_model(job.model, of_a_job=True)  # in a blend, it may call its recipe by another name
            (state,), encoder = states.values(), own.encoder
            shared = recipe.network in (PROBE, HEAD) and fold != folds[0]
            weights[recipe.name, fold] = own_weights(state) if shared else state
            if own.graphs:
                (graphs[recipe.name],) = own.graphs.values()
    fitted |= {"layout": run.record.layout, "levels": {} if plan.hears_time else _levels(run)}
    header = Header(tags=run.record.tags, plan=plan, folds=tuple(folds), graphs=graphs, encoder=encoder, **fitted)
    save_model(run.folder / FILE_NAME, header, weights)


def _levels(run: Run) -> dict[str, float]:
    levels = defaultdict(list)
    for clip in run.clips:
        if clip.level is not None and clip.level > SILENT_DB:
            for tag in clip.tags:
                levels[tag].append(clip.level)
    return {tag: round(float(np.quantile(own, QUIETER_CLIPS, method="lower")), 1) for tag, own in levels.items()}
