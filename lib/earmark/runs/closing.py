"""The notebooks around a run's jobs: on its data before them; the ensemble, the submission and the report after."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

from earmark.errors import EarmarkError
from earmark.execution.drive import drive
from earmark.execution.executor import Executor
from earmark.execution.notebooks import Step
from earmark.runs.run import Run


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
