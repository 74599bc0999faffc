"""The jobs of members on frozen encoders. They take seconds and share their vectors, so they need no notebooks."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from earmark.recipes.settings import ALL_DATA, Plan
from earmark.runs.job import Job
from earmark.runs.run import Run

if TYPE_CHECKING:
    from earmark.features.dataset import Dataset


def solve_jobs(jobs: Sequence[Job], dataset: "Dataset") -> None:
    """Finish these jobs, which are of one recipe."""
    import numpy as np
    import pandas as pd

    from earmark.features.cache import Variant
    from earmark.networks.probe import Probe
    from earmark.tagging.model_file import Header, save_model
    from earmark.training.judging import judge
    from earmark.training.probe import Remembering, solve_heads
    from earmark.training.split import split_fold
    from earmark.training.validation import validate_network
    from earmark.training.vectors import encoder_of, parts_of, scenes_of

    recipe, began = jobs[0].recipe, time.monotonic()
    dataset.cache.fill({clip.source: [Variant(recipe.feature)] for clip in dataset.corpus.curated})
    parts, encoder = parts_of(dataset, recipe), encoder_of(recipe)
    for job in jobs:
        held_out = split_fold(dataset.corpus, recipe, job.fold).validation
        training = [part for fold, part in parts.items() if fold != job.fold]
        noisy = [judge(dataset, recipe, job.fold)[2]] if recipe.judged_by else []
        heads = solve_heads(training, np.random.default_rng([recipe.seed, abs(job.fold)]), noisy)
        known = parts.get(job.fold)
        probe = Remembering(encoder, heads, recipe, known.clean) if known else Probe(encoder, [heads], recipe)
        scores, frames = validate_network(probe, scenes_of(held_out, recipe, dataset))
        parameters = heads.window.weight.numel() + heads.step.weight.numel()
        cost = {"parameters": parameters, "seconds": -began + (began := time.monotonic())}
        job.save_results(scores, frames, pd.DataFrame({"epoch": [1]}), cost)
        header = Header(tags=tuple(dataset.corpus.tags), plan=Plan.of(recipe), folds=(job.fold,))
        save_model(job.model, header, {(recipe.name, job.fold): probe.state_dict()})


def solve_probes(run: Run, folds: Sequence[int], dataset: "Dataset | None" = None) -> None:
    """Finish every probe's jobs on these folds and, once it has every fold, on all the data."""
    for recipe in run.plan.probes:
        has_all = all(fold in folds or run.job(recipe.name, fold).finished for fold in run.folds)
        wanted = sorted({*folds, ALL_DATA}) if has_all else folds
        if jobs := [job for fold in wanted if not (job := run.job(recipe.name, fold)).finished]:
            solve_jobs(jobs, dataset or run.dataset(recipe))


def with_probes(run: Run) -> Run:
    """The run, with its probes solved on each fold that its networks have finished."""
    networks, folds = run.plan.networks, [*run.folds, ALL_DATA]
    if networks:
        folds = [fold for fold in folds if all(run.job(recipe.name, fold).finished for recipe in networks)]
    elif any(job.finished for job in run.jobs(folds)):
        return run
    solve_probes(run, folds if networks else run.folds)
    return run
