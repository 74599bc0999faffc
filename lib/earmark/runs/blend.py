"""Fusing finished runs into a new one, without training again."""

import shutil
from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path

from earmark.data.testset import load_exam
from earmark.errors import EarmarkError
from earmark.execution.local import LocalExecutor
from earmark.files import digest_of, write_whole
from earmark.messages import say, some
from earmark.recipes.catalog import make_fusion
from earmark.recipes.settings import ALL_DATA, CUSTOM, HEAD, Fusion, Plan
from earmark.runs.closing import finish_run, locked
from earmark.runs.probes import with_probes
from earmark.runs.run import CLIP_FACTS, RECORD, Run, refuse_other_run


def _check_compatible(first: Run, other: Run) -> None:
    pair = f"{first.folder} and {other.folder}"
    if odd := set(first.tags) ^ set(other.tags):
        raise EarmarkError(f"{pair} have different tags: only one has {some(sorted(odd))}")
    ours, theirs = ({clip.name: clip for clip in run.clips} for run in (first, other))
    if odd := ours.keys() ^ theirs.keys():
        raise EarmarkError(f"{pair} have different clips: only one has {some(sorted(odd))}")
    for what, value in reversed(CLIP_FACTS.items()):
        if differing := [name for name in ours if value(ours[name]) != value(theirs[name])]:
            raise EarmarkError(f"{pair} have different {what} for {some(differing)}")
    if first.finished_folds != other.finished_folds:
        raise EarmarkError(f"{pair} finished different folds: {first.finished_folds} and {other.finished_folds}")


def _renamed(fusion: Fusion, names: Mapping[str, str]) -> Fusion:
    parts = tuple(names[part] if isinstance(part, str) else _renamed(part, names) for part in fusion.parts)
    return fusion.model_copy(update={"parts": parts})


def _distinct(names: Sequence[str]) -> list[str]:
    """The names, with `.2`, `.3` and so on after those that are taken."""
    distinct: list[str] = []
    for name in names:
        candidates = chain([name], (f"{name}.{number}" for number in count(2)))
        distinct.append(next(candidate for candidate in candidates if candidate not in distinct))
    return distinct


def blend(folders: Sequence[Path], folder: Path, method: str = "mean", weights: str | None = None) -> Run:
    """Each run counts as one part, keeping its own fusion. A lone run has its own parts fused anew."""
    runs = [with_probes(Run(source)) for source in folders]
    for run in runs:
        if not run.finished_folds:
            raise EarmarkError(f"{run.folder} has no finished fold")
        if run.plan.name == HEAD:
            raise EarmarkError(f"{run.folder} holds heads on another model's vectors, which cannot be blended")
        _check_compatible(runs[0], run)
    new_names = iter(_distinct([name for run in runs for name in run.plan.by_name]))
    renames = [{name: next(new_names) for name in run.plan.by_name} for run in runs]
    fusions = [_renamed(run.plan.fusion, names) for run, names in zip(runs, renames, strict=True)]
    parts: Sequence[str | Fusion] = [
        fusion.model_copy(update={"name": name})
        for fusion, name in zip(fusions, _distinct([fusion.name for fusion in fusions]), strict=True)
    ]
    recipes = [
        recipe.model_copy(update={"name": names[recipe.name]})
        for run, names in zip(runs, renames, strict=True)
        for recipe in run.plan.recipes
    ]
    fusion = make_fusion("blend", parts if len(runs) > 1 else fusions[0].parts, method, weights)
    plan = Plan(recipes=tuple(recipes), fusion=fusion)
    # The fingerprint names the very models that are blended, so that other ones cannot overwrite them.
    sources = [job.oof.read_bytes() for run in runs for job in run.jobs(run.finished_folds)]
    changes = {"plan": plan, "asked": None, "fingerprint": digest_of(*sources), "notebooks": None}
    record = runs[0].record.model_copy(update=changes)
    refuse_other_run(folder, plan)
    if (folder / RECORD).exists() and Run(folder).record.fingerprint != record.fingerprint:
        raise EarmarkError(f"{folder} holds a blend of other models; choose another folder")
    exam = load_exam(record.data) if record.data.is_dir() else None
    if not record.data.is_dir():
        say(f"{record.data} is gone, so there will be no submission; `earmark submit` can make one")
    with locked(folder):
        blended = Run.create(folder, record)
        for run, names in zip(runs, renames, strict=True):
            _copy_jobs(run, blended, names)
        finish_run(blended, LocalExecutor(), [], _submission_seconds(blended, len(exam.clips)) if exam else None)
    return blended


def _submission_seconds(run: Run, clips: int) -> float:
    from earmark.runs.estimate import Stopwatch

    # Timing a backbone would need its pretrained weights, which a blend can do without.
    if run.plan.pretrained or any(recipe.network == CUSTOM for recipe in run.plan.recipes):
        return 0
    return Stopwatch(len(run.tags)).submission(run.plan, clips, len(run.finished_folds))


def _copy_jobs(run: Run, blended: Run, names: Mapping[str, str]) -> None:
    notebooks = {name: name for name in ("01_eda", "02_features") if not blended.notebook(name).exists()}
    for job in [*run.jobs(run.finished_folds), *(job for job in run.jobs([ALL_DATA]) if job.finished)]:
        copy = blended.job(names[job.recipe.name], job.fold)
        shutil.copytree(job.folder, copy.folder, dirs_exist_ok=True)
        notebooks[job.notebook_name] = copy.notebook_name
    for name, new_name in notebooks.items():
        if run.notebook(name).exists():
            write_whole(blended.notebook(new_name), run.notebook(name).read_bytes())
