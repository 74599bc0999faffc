"""The whole pipeline: check the input, say how long it will take, then drive the notebooks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from earmark.data.corpus import Corpus
from earmark.data.folds import expected_folds
from earmark.data.layouts import load_corpus
from earmark.data.testset import Exam, load_exam
from earmark.errors import EarmarkError
from earmark.execution.cluster import DaskExecutor
from earmark.execution.executor import Executor
from earmark.execution.local import LocalExecutor
from earmark.execution.notebooks import Step
from earmark.execution.warm import warm_kernels
from earmark.features.cache import Variant
from earmark.features.dataset import Dataset, prepare
from earmark.files import cache_home
from earmark.labels.choices import NO_CHOICES, Choices
from earmark.messages import counted, say
from earmark.recipes.settings import ALL_DATA, HEAD, Feature, Plan
from earmark.runs.budget import Budget
from earmark.runs.closing import finish_run, locked, looking_steps
from earmark.runs.edited import check_notebooks, with_notebooks
from earmark.runs.probes import solve_probes
from earmark.runs.run import RECORD, Run, check_fold, refuse_other_run, usual_choices
from earmark.runs.unlabelled import check_unlabelled, with_unlabelled
from earmark.scoring.fusion import few_weightings
from earmark.scoring.submission import check_tags_fit
from earmark.training.adapt import first_features, plan_for_labels
from earmark.training.choice import Chosen, Needs, choose_members
from earmark.training.split import copies_wanted, split_fold

if TYPE_CHECKING:
    from earmark.runs.estimate import Estimate
    from earmark.runs.start import Earlier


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
    for job in [] if expected.search else estimate.jobs:
        estimate.phases(job)  # a network that cannot run is refused before anything else is said
    estimate.describe_data()
    if not (expected.search or budget):
        estimate.announce(executor.capacity())

    def choose(asked: Plan, dataset: Dataset) -> Chosen:
        needs = Needs(network=bool(budget or notebooks or earlier or corpus.unlabelled), validates=folds != [ALL_DATA])
        if not budget:
            return choose_members(asked, dataset, needs)
        chosen = choose_members(asked, dataset, needs._replace(has_time_for=budget.has_time_for))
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
            parameters = {"run": str(run.folder), "member": job.recipe.name, "fold": job.fold_name}
            output, phases = run.notebook(job.notebook_name), estimate.phases(job)
            steps.append(
                Step(str(job), "03_train", output, parameters, phases, job.progress_file, job.log, trains=True)
            )
    return steps
