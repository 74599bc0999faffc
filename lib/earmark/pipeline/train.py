"""The whole pipeline: check the input, say how long it will take, then drive the notebooks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from earmark.data.folds import expected_folds
from earmark.data.layouts import load_corpus
from earmark.data.testset import load_exam
from earmark.errors import EarmarkError
from earmark.features.dataset import prepare
from earmark.messages import counted, say
from earmark.pipeline.execute import execute
from earmark.pipeline.progress import RunProgress, Step
from earmark.pipeline.run import Run, check_fold, refuse_other_run
from earmark.recipes.catalog import DEFAULT_RECIPE, Catalog
from earmark.recipes.settings import Plan
from earmark.report.page import write_report
from earmark.scoring.submission import check_tags_fit
from earmark.training.split import cache_copies, split_fold


def train(
    data: str | PathLike[str],
    run: str | PathLike[str],
    recipe: str = DEFAULT_RECIPE,
    folds: Sequence[int] = (),
    catalog: Path | str | None = None,
    **settings: Any,
) -> Run:
    """Train a recipe or an ensemble into a run folder, as `earmark train` does. Finished jobs are skipped."""
    return train_plan(Path(data), Path(run), Catalog(catalog).plan(recipe, **settings), folds)


def train_plan(data: Path, folder: Path, plan: Plan, folds: Sequence[int] = ()) -> Run:
    refuse_other_run(folder, plan)
    corpus, exam = load_corpus(data), load_exam(data)
    for fold in folds:
        check_fold(fold, expected_folds(corpus))
    if exam:
        check_tags_fit(corpus.tags, exam)
    from earmark.pipeline.estimate import Estimate  # torch is loaded only once the input looks right

    estimate = Estimate(folder, plan, corpus, exam, folds)
    estimate.announce()
    dataset = prepare(corpus, plan.features)
    for note in dataset.notes():
        say(note)
    with locked(folder):
        run = Run.start(folder, plan, dataset)
        jobs = run.jobs(sorted(set(folds)) or run.folds)
        if finished := sum(job.finished for job in jobs):
            say(f"Skipping {counted(finished, 'finished job')}")
        where = {"run": str(folder.absolute())}
        steps = [
            Step("exploring the data", "01_eda", "01_eda", where),
            Step("features", "02_features", "02_features", where),
        ]
        steps = [step for step in steps if not run.notebook(step.output).exists()]
        for job in jobs:
            if not (job.finished and run.notebook(job.notebook_name).exists()):
                # Made here, where the terminal shows their progress.
                cache_copies(dataset.cache, split_fold(dataset.corpus, job.recipe, job.fold), job.recipe)
                parameters = {**where, "member": job.recipe.name, "fold": job.fold}
                phases = estimate.phases(job)
                steps.append(Step(str(job), "03_train", job.notebook_name, parameters, phases, job.progress_file))
        finish_run(run, steps, estimate.submission if exam else None)
    return run


def finish_run(run: Run, steps: Sequence[Step], submission_seconds: float | None) -> None:
    """Run `steps`, then the ensemble, the submission if there is a test set, and the report."""
    where = {"run": str(run.folder.absolute())}
    steps = [*steps, Step("ensemble", "04_ensemble", "04_ensemble", where)]
    if submission_seconds is not None:
        steps.append(Step("submission", "05_submission", "05_submission", where, {"tagging": submission_seconds}))
    progress = RunProgress(steps)
    for step in steps:
        with progress.during(step):
            execute(step.notebook, run.notebook(step.output), step.parameters, step.label)
    write_report(run.folder / "notebooks", run.folder / "report.html", run.plan.name)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise EarmarkError(f"another earmark command is working in {folder}") from None
    with held:
        yield
