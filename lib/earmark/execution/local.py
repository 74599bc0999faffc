"""Running jobs on this machine."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from earmark.audio.source import Source
from earmark.execution.cards import gpus
from earmark.execution.crew import Crew
from earmark.execution.executor import Item, Result, results_of
from earmark.execution.machine import memory
from earmark.execution.notebooks import Step
from earmark.execution.steps import run_step
from earmark.files import cache_home
from earmark.parallel import cores

if TYPE_CHECKING:
    from earmark.features.cache import Variant
    from earmark.recipes.settings import Plan

SMALL_BATCH_VALUES = 400_000
BYTES_PER_JOB = 4 << 30  # twice what such a job takes


def usual_jobs(plan: "Plan", count: int) -> int:
    """One for each GPU. On a CPU, small batches keep few cores busy, so such jobs go side by side as memory allows."""
    if devices := gpus():
        return len(devices)
    largest = max(r.batch_size * r.windows_per_clip * r.feature.bins * r.windows.frames for r in plan.recipes)
    if largest > SMALL_BATCH_VALUES:
        return 1
    return max(1, min(count, cores(), memory() // BYTES_PER_JOB))


class LocalExecutor:
    """An `Executor` that divides this machine among `jobs` jobs."""

    def __init__(self, jobs: int | None = None) -> None:
        self.jobs, self.stopping, self.crew = jobs, threading.Event(), Crew()

    def expect(self, plan: "Plan", count: int) -> None:
        """Finished jobs count too, so that a resumed run gives each job as many threads as before."""
        gpus()  # asked now, while no job holds one
        self.jobs = min(self.jobs, count) if self.jobs else usual_jobs(plan, count)

    def capacity(self) -> int:
        return self.jobs or 1

    def fill(self, wanted: Mapping[Source, Sequence["Variant"]]) -> None:
        from earmark.features.cache import Cache

        Cache().fill(wanted)

    def train(self, step: Step) -> None:
        threads = None
        if self.capacity() > 1:
            import torch  # it counts physical cores, and heeds OMP_NUM_THREADS

            threads = max(1, min(cores(), torch.get_num_threads()) // self.capacity())
        run_step(step, threads, cache_home(), self.stopping.is_set)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[Item, Result]]:
        if self.capacity() == 1:
            return ((item, work(item)) for item in items)
        asked = os.environ.get("OMP_NUM_THREADS", "")
        threads = max(1, min(cores(), int(asked) if asked.isdigit() else cores()) // self.capacity())
        return results_of(lambda item: self.crew.call(threads, work, item).unwrap(), items, self.capacity)

    def stop(self) -> None:
        self.stopping.set()
        self.crew.dismiss()
