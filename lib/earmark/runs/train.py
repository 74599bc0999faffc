"""The whole pipeline: check the input, say how long it will take, then drive the notebooks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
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
from earmark.recipes.catalog import DEFAULT_RECIPE, TIMED_RECIPE
from earmark.recipes.settings import ALL_DATA, HEAD, Feature, Plan
from earmark.runs.budget import Budget, parse_time
from earmark.runs.edited import check_notebooks, with_notebooks
from earmark.runs.job import START_FILE
from earmark.runs.probes import solve_probes
from earmark.runs.run import RECORD, Run, check_fold, fold_number, plan_for, refuse_other_run, usual_choices
from earmark.runs.unlabelled import check_unlabelled, with_unlabelled
from earmark.scoring.fusion import few_weightings
from earmark.scoring.submission import check_tags_fit
from earmark.training.adapt import first_features, plan_for_labels
from earmark.training.choice import Chosen, Needs, choose_members
from earmark.training.split import copies_wanted, split_fold

if TYPE_CHECKING:
    from earmark.runs.estimate import Estimate
    from earmark.runs.start import Earlier


class Request(NamedTuple):
    """What a command says about the model to train. What it leaves out comes from the run in the folder, if any."""

    recipe: str | None
    catalog: Path | str | None
    settings: Mapping[str, Any]
    choices: Choices
    start_from: str | PathLike[str] | None
    notebooks: str | PathLike[str] | None
    time: str | float | None = None
    unlabelled: str | PathLike[str] | None = None


def train(
    data: str | PathLike[str] | Sequence[str | PathLike[str]],
    run: str | PathLike[str],
    recipe: str | None = None,
    folds: Sequence[int | str] = (),
    catalog: Path | str | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    columns: Columns = None,
    tables: Tables = None,
    start_from: str | PathLike[str] | None = None,
    notebooks: str | PathLike[str] | None = None,
    time: str | float | None = None,
    unlabelled: str | PathLike[str] | None = None,
    **settings: Any,
) -> Run:
    """Train a recipe or an ensemble into a run folder, as `earmark train` does. Call it again to resume.

    Args:
        data: A folder of labelled audio, or a list of them.
        run: The run folder to write.
        recipe: A name from `earmark recipes`. By default the run's, or else "default".
        folds: The folds to train, each held out in turn. By default every one. "all" trains on all the data instead.
        catalog: A TOML file of your own recipes.
        jobs: How many jobs run side by side. By default, chosen from the hardware.
        scheduler: The address of a Dask scheduler to send the work to.
        columns: Which heading of the label table has which role, such as `{"labels": "Species"}`.
        tables: The label tables to read, where a folder has several.
        start_from: A model to continue from: a run folder, its model file, or "yamnet".
        notebooks: A folder of edited copies of the notebooks, to run in place of earmark's.
        time: How long it may take, such as "10m", or in seconds.
        unlabelled: A folder of recordings without labels, to learn from by pseudo-labels.
        settings: Changes to every member's recipe, such as `epochs=30`.

    Example:
        >>> earmark.train("clips", "runs/first", "scratch", folds=[1], epochs=2).finished_folds
        [1]
    """
    roots = [Path(data)] if isinstance(data, str | PathLike) else [*map(Path, data)]
    request = Request(
        recipe, catalog, settings, Choices.parse(columns, tables), start_from, notebooks, time, unlabelled
    )
    return train_request(roots, Path(run), request, folds, jobs, scheduler)


def train_request(
    roots: Sequence[Path],
    folder: Path,
    request: Request,
    folds: Sequence[int | str],
    jobs: int | None,
    scheduler: str | None,
) -> Run:
    """Work out the plan, and train it."""
    recipe, catalog, settings, choices, start_from, notebooks, time, unlabelled = request
    budget = None if time is None else Budget(parse_time(time))
    choices, usual_start, earlier = choices or usual_choices(folder), _usual_start(folder), None
    if model := start_from or usual_start:
        from earmark.runs.start import Earlier

        earlier = Earlier(Path(model))
    if earlier and (recipe or settings or not usual_start):
        plan = earlier.plan(recipe, catalog, settings, bool(read_data(roots, choices).reviewed))
    else:
        plan = plan_for(folder, recipe, catalog, settings, TIMED_RECIPE if budget and not settings else DEFAULT_RECIPE)
    edited = Path(notebooks) if notebooks else None
    numbers = [*map(fold_number, folds)]
    return train_plan(
        roots,
        folder,
        plan,
        numbers,
        jobs,
        scheduler,
        None,
        choices,
        earlier,
        edited,
        budget,
        Path(unlabelled) if unlabelled else None,
    )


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
    budget: Budget | None = None,
    unlabelled: Path | None = None,
) -> Run:
    """`deadline` is a time on `time.monotonic`'s clock, at which the run stops with `OutOfTime`."""
    if jobs is not None and jobs < 1:
        raise EarmarkError(f"jobs must be at least 1, not {jobs}")
    refuse_other_run(folder, plan)
    if notebooks := notebooks or (Run(folder).record.notebooks if (folder / RECORD).exists() else None):
        check_notebooks(notebooks)
    corpus = load_corpus(data, plan, choices or usual_choices(folder))
    if unlabelled := unlabelled or (Run(folder).record.unlabelled if (folder / RECORD).exists() else None):
        check_unlabelled(unlabelled, plan)
        corpus = replace(corpus, unlabelled=unlabelled.absolute())
    exam = load_exam(corpus.root)
    for fold in folds:
        check_fold(fold, expected_folds(corpus))
    if exam:
        check_tags_fit(corpus.tags, exam)
    if earlier and plan.name == HEAD:
        if ALL_DATA in folds:
            raise EarmarkError("heads take their thresholds from the folds, and learn from them all; leave out --fold")
        if notebooks:
            raise EarmarkError("heads are solved for without any notebook; leave out --notebooks, or name a recipe")
        return _train_heads(corpus, exam, folder, plan, folds, earlier)
    read = [corpus.root, *filter(None, [notebooks, unlabelled])]
    executor: Executor = (
        DaskExecutor(scheduler, jobs, read, [cache_home(), folder]) if scheduler else LocalExecutor(jobs)
    )
    try:
        return _train(corpus, exam, folder, plan, folds, executor, deadline, earlier, notebooks, budget)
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


def _prepared(corpus: Corpus, features: Sequence[Feature], executor: Executor | None = None) -> Dataset:
    if executor:
        executor.fill({clip.source: [*map(Variant, features)] for clip in corpus.clips})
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
    budget: Budget | None,
) -> Run:
    from earmark.runs.estimate import Estimate  # torch is loaded only once the input looks right

    folds = sorted(set(folds)) or expected_folds(corpus)
    expected = Run(folder).plan if (folder / RECORD).exists() else plan_for_labels(plan, corpus)
    executor.expect(expected, len(folds) * max(1, len(expected.networks)))
    estimate = Estimate(folder, expected, corpus, exam, folds)
    estimate.describe_data()
    if not (expected.search or budget):
        estimate.announce(executor.capacity())

    def choose(asked: Plan, dataset: Dataset) -> Chosen:
        needs = Needs(network=bool(budget or notebooks or earlier or corpus.unlabelled), validates=folds != [ALL_DATA])
        if not budget:
            return choose_members(asked, dataset, needs)
        chosen = choose_members(
            asked, dataset, needs._replace(has_time_for_large_encoder=budget.has_time_for_large_encoder)
        )
        timed, notes = budget.fitted(chosen.plan, estimate.phases_of, len(folds), bool(asked.search))
        return Chosen(timed, (*chosen.notes, *notes))

    dataset = _prepared(corpus, first_features(expected, corpus), executor)
    dataset = with_unlabelled(dataset, [recipe.feature for recipe in expected.networks])
    with locked(folder):
        start = earlier.start(expected, dataset.corpus) if earlier else None
        run = Run.start(folder.absolute(), plan, dataset, start, choose)
        if earlier:
            earlier.keep(folder)
        run, estimate = with_notebooks(run, notebooks), estimate.of(run.plan)
        if expected.search and not budget:
            estimate.announce(executor.capacity())
        if finished := sum(job.finished for job in run.jobs(folds)):
            say(f"Skipping {counted(finished, 'finished job')}")
        executor.fill({clip.source: [Variant(r.feature) for r in run.plan.networks] for clip in dataset.corpus.clips})
        solve_probes(run, folds, dataset)
        training = _training_steps(run, dataset, folds, executor, estimate)
        if budget:
            budget.reserved += estimate.submission + _rule_fitting_seconds(run)
            ends = budget.ends([step.phases for step in training], max(1, executor.capacity()))
            training = [replace(s, parameters=s.parameters | {"until": t}) for s, t in zip(training, ends, strict=True)]
        finish_run(run, executor, [looking_steps(run) + training], estimate.submission if exam else None, deadline)
    return Run(folder)


def _rule_fitting_seconds(run: Run) -> float:
    events = [event for clip in run.clips for event in clip.events or ()]
    return len(few_weightings(run.plan.fusion)) * (0.1 * len({e.tag for e in events}) + 0.001 * len(events))


def _training_steps(
    run: Run, dataset: Dataset, folds: Sequence[int], executor: Executor, estimate: "Estimate"
) -> list[Step]:
    """A notebook for each network's job that lacks its model or its page."""
    steps = []
    for job in (run.job(recipe.name, fold) for fold in folds for recipe in run.plan.networks):
        if job.finished:
            job.tidy()
        if not (job.finished and run.notebook(job.notebook_name).exists()):
            # Done here, so that the terminal shows their progress and a fault shows before hours of training.
            executor.fill(copies_wanted(split_fold(dataset.corpus, job.recipe, job.fold), job.recipe))
            job.graphs(len(run.tags))
            parameters = {"run": str(run.folder), "member": job.recipe.name, "fold": job.fold_name}
            output, phases = run.notebook(job.notebook_name), estimate.phases(job)
            steps.append(
                Step(str(job), "03_train", output, parameters, phases, job.progress_file, job.log, trains=True)
            )
    return steps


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
    from earmark.runs.results import fuse_run, run_notes

    where = {"run": str(run.folder.absolute())}
    # With no fold held out there are no scores to show, and the submission's notebook makes the model.
    validates = run.finished_folds or any(s.trains and s.parameters["fold"] != "all" for s in chain(*stages))
    fusing = [Step("ensemble", "04_ensemble", run.notebook("04_ensemble"), where)] if validates else []
    output, phases = run.notebook("05_submission"), {"tagging": submission_seconds or 0}
    submitting = [Step("submission", "05_submission", output, where, phases)] * (submission_seconds is not None)
    stages, edited = [*stages, fusing, submitting], run.record.notebooks
    drive([[replace(step, folder=step.folder or edited) for step in stage] for stage in stages], executor, deadline)
    if not (fusing or submitting) or not (run.folder / "metrics.json").exists():  # an edited notebook may write none
        fuse_run(run)
    notes = run_notes(run)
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
