"""The whole pipeline: check the input, say how long it will take, then drive the notebooks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from filelock import FileLock, Timeout

from earmark.data.corpus import Corpus
from earmark.data.folds import expected_folds
from earmark.data.layouts import load_corpus
from earmark.data.testset import Exam, load_exam
from earmark.errors import EarmarkError
from earmark.execution.cluster import DaskExecutor
from earmark.execution.drive import drive
from earmark.execution.executor import Executor
from earmark.execution.local import LocalExecutor
from earmark.execution.notebooks import Step
from earmark.execution.warm import warm_kernels
from earmark.features.cache import Variant
from earmark.features.dataset import Dataset, prepare
from earmark.files import cache_home
from earmark.labels.choices import NO_CHOICES, Choices, Columns, Tables
from earmark.labels.reading import read_data
from earmark.messages import counted, say
from earmark.recipes.settings import HEAD, Feature, Plan
from earmark.runs.edited import check_notebooks, with_notebooks
from earmark.runs.job import START_FILE
from earmark.runs.run import RECORD, Run, check_fold, plan_for, refuse_other_run, usual_choices
from earmark.scoring.submission import check_tags_fit
from earmark.training.adapt import plan_for_labels
from earmark.training.split import copies_wanted, split_fold

if TYPE_CHECKING:
    from earmark.runs.start import Earlier


class Request(NamedTuple):
    """What a command says about the model to train. What it leaves out comes from the run in the folder, if any."""

    recipe: str | None
    catalog: Path | str | None
    settings: Mapping[str, Any]
    choices: Choices
    start_from: str | PathLike[str] | None
    notebooks: str | PathLike[str] | None


def train(
    data: str | PathLike[str] | Sequence[str | PathLike[str]],
    run: str | PathLike[str],
    recipe: str | None = None,
    folds: Sequence[int] = (),
    catalog: Path | str | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    columns: Columns = None,
    tables: Tables = None,
    start_from: str | PathLike[str] | None = None,
    notebooks: str | PathLike[str] | None = None,
    **settings: Any,
) -> Run:
    """Train a recipe or an ensemble into a run folder, as `earmark train` does. Call it again to resume.

    Args:
        data: A folder of labelled audio, or a list of them.
        run: The run folder to write.
        recipe: A name from `earmark recipes`. By default the run's, or else "default".
        folds: The folds to train, each held out in turn. By default all.
        catalog: A TOML file of your own recipes.
        jobs: How many jobs run side by side. By default, chosen from the hardware.
        scheduler: The address of a Dask scheduler to send the work to.
        columns: Which heading of the label table has which role, such as `{"labels": "Species"}`.
        tables: The label tables to read, where a folder has several.
        start_from: A model to continue from: a run folder, its model file, or "yamnet".
        notebooks: A folder of edited copies of the notebooks, to run in place of earmark's.
        settings: Changes to every member's recipe, such as `epochs=30`.

    Example:
        >>> earmark.train("clips", "runs/first", "scratch", folds=[1], epochs=2).finished_folds
        [1]
    """
    roots = [Path(data)] if isinstance(data, str | PathLike) else [*map(Path, data)]
    request = Request(recipe, catalog, settings, Choices.parse(columns, tables), start_from, notebooks)
    return train_request(roots, Path(run), request, folds, jobs, scheduler)


def train_request(
    roots: Sequence[Path], folder: Path, request: Request, folds: Sequence[int], jobs: int | None, scheduler: str | None
) -> Run:
    """Work out the plan, and train it."""
    recipe, catalog, settings, choices, start_from, notebooks = request
    choices, usual_start, earlier = choices or usual_choices(folder), _usual_start(folder), None
    if model := start_from or usual_start:
        from earmark.runs.start import Earlier

        earlier = Earlier(Path(model))
    if earlier and (recipe or settings or not usual_start):
        plan = earlier.plan(recipe, catalog, settings, bool(read_data(roots, choices).reviewed))
    else:
        plan = plan_for(folder, recipe, catalog, settings)
    edited = Path(notebooks) if notebooks else None
    return train_plan(roots, folder, plan, folds, jobs, scheduler, choices=choices, earlier=earlier, notebooks=edited)


def _usual_start(folder: Path) -> Path | None:
    """The model that the run in the folder started from, if any."""
    if not (start := Run(folder).record.start if (folder / RECORD).exists() else None):
        return None
    return folder / START_FILE if (folder / START_FILE).exists() else Path(start.model)


def train_plan(
    data: Path | Sequence[Path],
    folder: Path,
    plan: Plan,
    folds: Sequence[int] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    deadline: float | None = None,
    choices: Choices = NO_CHOICES,
    earlier: "Earlier | None" = None,
    notebooks: Path | None = None,
) -> Run:
    """`deadline` is a time on `time.monotonic`'s clock, at which the run stops with `OutOfTime`."""
    if jobs is not None and jobs < 1:
        raise EarmarkError(f"jobs must be at least 1, not {jobs}")
    refuse_other_run(folder, plan)
    if notebooks := notebooks or (Run(folder).record.notebooks if (folder / RECORD).exists() else None):
        check_notebooks(notebooks)
    corpus = load_corpus(data, plan, choices or usual_choices(folder))
    exam = load_exam(corpus.root)
    for fold in folds:
        check_fold(fold, expected_folds(corpus))
    if exam:
        check_tags_fit(corpus.tags, exam)
    if earlier and plan.name == HEAD:
        if notebooks:
            raise EarmarkError("heads are solved for without any notebook; leave out --notebooks, or name a recipe")
        return _train_heads(corpus, exam, folder, plan, folds, earlier)
    read = [corpus.root, *filter(None, [notebooks])]
    executor: Executor = (
        DaskExecutor(scheduler, jobs, read, [cache_home(), folder]) if scheduler else LocalExecutor(jobs)
    )
    try:
        return _train(corpus, exam, folder, plan, folds, executor, deadline, earlier, notebooks)
    finally:
        executor.stop()


def _train_heads(
    corpus: Corpus, exam: Exam | None, folder: Path, plan: Plan, folds: Sequence[int], earlier: "Earlier"
) -> Run:
    from earmark.runs.heads import train_heads
    from earmark.runs.results import submit_run

    dataset = _prepared(corpus, [])
    with locked(folder):
        run = Run.start(folder, plan, dataset, earlier.start(plan, dataset.corpus))
        train_heads(run, dataset, earlier.encoder, sorted(set(folds)) or run.folds)
        if exam:
            submit_run(run, exam)
    return run


def _prepared(corpus: Corpus, features: Sequence[Feature]) -> Dataset:
    dataset = prepare(corpus, features)
    for note in dataset.notes():
        say(note)
    return dataset


@warm_kernels()
def _train(
    corpus: Corpus,
    exam: Exam | None,
    folder: Path,
    plan: Plan,
    folds: Sequence[int],
    executor: Executor,
    deadline: float | None,
    earlier: "Earlier | None",
    notebooks: Path | None,
) -> Run:
    from earmark.runs.estimate import Estimate  # torch is loaded only once the input looks right

    asked, plan = plan, Run(folder).plan if (folder / RECORD).exists() else plan_for_labels(plan, corpus)
    estimate = Estimate(folder, plan, corpus, exam, folds)
    executor.expect(plan, len(estimate.folds) * len(plan.recipes))
    estimate.announce(executor.capacity())
    executor.fill({clip.source: [*map(Variant, plan.features)] for clip in corpus.clips})
    dataset = _prepared(corpus, plan.features)
    with locked(folder):
        run = Run.start(folder.absolute(), asked, dataset, earlier.start(plan, dataset.corpus) if earlier else None)
        if earlier:
            earlier.keep(folder)
        run = with_notebooks(run, notebooks)
        jobs, where = run.jobs(sorted(set(folds)) or run.folds), {"run": str(run.folder)}
        if finished := sum(job.finished for job in jobs):
            say(f"Skipping {counted(finished, 'finished job')}")
        training = []
        for job in jobs:
            if job.finished:
                job.tidy()
            if not (job.finished and run.notebook(job.notebook_name).exists()):
                # Done here, so that the terminal shows their progress and a fault shows before hours of training.
                executor.fill(copies_wanted(split_fold(dataset.corpus, job.recipe, job.fold), job.recipe))
                job.graphs(len(run.tags))
                parameters = {**where, "member": job.recipe.name, "fold": job.fold}
                output, phases = run.notebook(job.notebook_name), estimate.phases(job)
                step = Step(str(job), "03_train", output, parameters, phases, job.progress_file, job.log, trains=True)
                training.append(step)
        finish_run(run, executor, [looking_steps(run) + training], estimate.submission if exam else None, deadline)
    return Run(folder)


def looking_steps(run: Run) -> list[Step]:
    """The notebooks on the data and its features, unless the run has them already."""
    looks, where = {"01_eda": "exploring the data", "02_features": "features"}, {"run": str(run.folder)}
    steps = [Step(label, name, run.notebook(name), where) for name, label in looks.items()]
    return [step for step in steps if not step.output.exists()]


def finish_run(
    run: Run,
    executor: Executor,
    stages: Sequence[Sequence[Step]],
    submission_seconds: float | None,
    deadline: float | None = None,
) -> None:
    """Run `stages`, then the ensemble, the submission if there is a test set, and the report."""
    from earmark.report.page import write_report

    where = {"run": str(run.folder.absolute())}
    stages = [*stages, [Step("ensemble", "04_ensemble", run.notebook("04_ensemble"), where)]]
    if submission_seconds is not None:
        output, phases = run.notebook("05_submission"), {"tagging": submission_seconds}
        stages.append([Step("submission", "05_submission", output, where, phases)])
    edited = run.record.notebooks
    drive([[replace(step, folder=step.folder or edited) for step in stage] for stage in stages], executor, deadline)
    notes = run.record.start.notes if run.record.start else ()
    write_report(run.folder / "notebooks", run.folder / "report.html", run.plan.name, notes)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise EarmarkError(f"another earmark command is working in {folder}") from None
    with held:
        for leftover in folder.glob(".*.partial"):  # of a command that was killed as it wrote
            leftover.unlink(missing_ok=True)
        yield
