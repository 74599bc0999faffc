"""Driving a run's notebooks, as many at a time as the executor allows."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from earmark.errors import EarmarkError
from earmark.execution.executor import Executor, side_by_side
from earmark.execution.notebooks import Step
from earmark.execution.progress import RunProgress
from earmark.execution.steps import run_step
from earmark.execution.warm import warm_kernels
from earmark.files import cache_home
from earmark.messages import say, some

LIGHT_STEPS_AT_A_TIME = 2
NICENESS_BESIDE_JOBS = 5


class OutOfTime(EarmarkError):
    """The run was stopped at its deadline, and can be resumed."""


def drive(stages: Sequence[Sequence[Step]], executor: Executor, deadline: float | None = None) -> None:
    """Run the stages in order. A step that fails lets the others of its stage finish."""
    progress, stopping = RunProgress([step for stage in stages for step in stage]), threading.Event()

    def run(step: Step) -> None:
        return executor.train(step) if step.trains else run_step(step, None, cache_home(), stopping.is_set)

    with warm_kernels(), progress.bar, ThreadPoolExecutor(len(progress.steps)) as pool:
        try:
            for stage in stages:
                failures = _run_stage(stage, run, executor, pool, progress, deadline)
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
    executor: Executor,
    pool: ThreadPoolExecutor,
    progress: RunProgress,
    deadline: float | None,
) -> dict[str, str]:
    """Light steps take no job's place. Beside jobs, they get what time the jobs leave."""
    failures: dict[str, str] = {}
    jobs, light = [step for step in steps if step.trains], [step for step in steps if not step.trains]

    def run_in_turn(step: Step) -> None:
        run(replace(step, niceness=NICENESS_BESIDE_JOBS) if jobs and not step.trains else step)

    def room() -> int:
        if deadline and time.monotonic() > deadline:
            raise OutOfTime("; ".join(["the time is up", *failures.values()]))
        progress.show()
        return min(len(light), LIGHT_STEPS_AT_A_TIME) + (executor.capacity() if jobs else 0)

    for count, (step, future) in enumerate(side_by_side(run_in_turn, [*light, *jobs], room, pool, progress.begin), 1):
        progress.end(step)
        if not step.trains:
            light.remove(step)
        try:
            future.result()
        except EarmarkError as error:
            failures[step.label] = str(error)
            if count < len(steps):
                say(f"{step.label} failed; the other jobs continue")
    return failures
