"""Driving a run's notebooks, as many at a time as the executor allows."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from earmark.errors import EarmarkError
from earmark.execution.executor import Executor, side_by_side
from earmark.execution.notebooks import Step
from earmark.execution.progress import RunProgress
from earmark.execution.steps import run_step
from earmark.files import cache_home
from earmark.messages import say, some

LIGHT_STEPS_AT_A_TIME = 2


class OutOfTime(EarmarkError):
    """The run was stopped at its deadline, and can be resumed."""


def drive(stages: Sequence[Sequence[Step]], executor: Executor, deadline: float | None = None) -> None:
    """Run the stages in order. A step that fails lets the others of its stage finish."""
    progress, stopping = RunProgress([step for stage in stages for step in stage]), threading.Event()

    def run(step: Step) -> None:
        return executor.train(step) if step.trains else run_step(step, None, cache_home(), stopping.is_set)

    with progress.bar, ThreadPoolExecutor(len(progress.steps)) as pool:
        try:
            for stage in stages:
                capacity = executor.capacity if any(step.trains for step in stage) else lambda: LIGHT_STEPS_AT_A_TIME
                failures = _run_stage(stage, run, capacity, pool, progress, deadline)
                if failures:
                    (_, first), *others = sorted(failures.items())
                    more = f"; so did {some(f'({label})' for label, _ in others)}" if others else ""
                    raise EarmarkError(f"{first}{more}")
        except KeyboardInterrupt:
            say("Stopped. Run the same command again to resume from each job's last epoch.")
            raise
        finally:
            stopping.set()
            executor.stop()


def _run_stage(
    steps: Sequence[Step],
    run: Callable[[Step], None],
    capacity: Callable[[], int],
    pool: ThreadPoolExecutor,
    progress: RunProgress,
    deadline: float | None,
) -> dict[str, str]:
    failures: dict[str, str] = {}

    def room() -> int:
        if deadline and time.monotonic() > deadline:
            raise OutOfTime("; ".join(["the time is up", *failures.values()]))
        progress.show()
        return capacity()

    for count, (step, future) in enumerate(side_by_side(run, steps, room, pool, progress.begin), 1):
        progress.end(step)
        try:
            future.result()
        except EarmarkError as error:
            failures[step.label] = str(error)
            if count < len(steps):
                say(f"{step.label} failed; the other jobs continue")
    return failures
