"""Driving a run's notebooks, as many at a time as their place allows."""

import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from earmark.errors import EarmarkError
from earmark.messages import say, some
from earmark.pipeline.execute import Step
from earmark.pipeline.places import Here
from earmark.pipeline.progress import RunProgress

LOOK_SECONDS = 0.5
LIGHT_STEPS_AT_A_TIME = 2


class OutOfTime(EarmarkError):
    """The run was stopped at its deadline, and can go on."""


def drive(stages: Sequence[Sequence[Step]], place: Here, deadline: float | None = None) -> None:
    """Run the stages in order. A step that fails lets the others of its stage finish."""
    progress = RunProgress([step for stage in stages for step in stage])
    with progress.bar, ThreadPoolExecutor(len(progress.steps)) as pool:
        try:
            for stage in stages:
                failures = _run_stage(list(stage), place, pool, progress, deadline)
                if failures:
                    (_, first), *others = sorted(failures.items())
                    more = f"; so did {some(f'({label})' for label, _ in others)}" if others else ""
                    raise EarmarkError(f"{first}{more}")
        except KeyboardInterrupt:
            say("Stopped. The same command goes on, from each job's last epoch.")
            raise
        finally:
            place.stop()


def _run_stage(
    waiting: list[Step], place: Here, pool: ThreadPoolExecutor, progress: RunProgress, deadline: float | None
) -> dict[str, str]:
    running: dict[Future, Step] = {}
    failures: dict[str, str] = {}
    while waiting or running:
        if deadline and time.monotonic() > deadline:
            raise OutOfTime("; ".join(["the time is up", *failures.values()]))
        room = place.capacity() if any(step.log for step in [*waiting, *running.values()]) else LIGHT_STEPS_AT_A_TIME
        while waiting and len(running) < room:
            step = waiting.pop(0)
            progress.begin(step)
            running[pool.submit(place.run, step)] = step
        if not running:  # the cluster has no workers just now
            time.sleep(LOOK_SECONDS)
        for future in wait(running, LOOK_SECONDS, FIRST_COMPLETED).done:
            progress.end(step := running.pop(future))
            try:
                future.result()
            except EarmarkError as error:
                failures[step.label] = str(error)
                if waiting or running:
                    say(f"{step.label} failed; the others go on")
        progress.show()
    return failures
