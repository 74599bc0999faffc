"""Running jobs on this machine."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from earmark.audio.source import Source
from earmark.execution.cards import gpus, off_this_process
from earmark.execution.crew import Crew
from earmark.execution.executor import results_of
from earmark.execution.machine import memory
from earmark.execution.notebooks import Step, import_ahead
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
    batches = (r.batch_size * r.windows_per_clip * r.feature.bins * r.windows.frames for r in plan.networks)
    if max(batches, default=0) > SMALL_BATCH_VALUES:
        return 1
    return max(1, min(count, cores(), memory() // BYTES_PER_JOB))


def _torchs_threads() -> int:
    import torch  # it counts physical cores, and heeds OMP_NUM_THREADS

    return torch.get_num_threads()


class LocalExecutor:
    """An `Executor` that divides this machine among `jobs` jobs."""

    def __init__(self, jobs: int | None = None) -> None:
        self.jobs, self.stopping, self.crew = jobs, threading.Event(), Crew()
        self._expected: tuple[Plan, int] | None = None
        self._threads: int | None = None  # of each training job; None for all that there are

    def expect(self, plan: "Plan", count: int) -> None:
        """Finished jobs count too, so that a resumed run gives each job as many threads as before."""
        self._expected = plan, count
        import_ahead()

    def capacity(self) -> int:
        """The hardware is asked only now, so that the command need not wait for torch any sooner."""
        if self._expected:
            (plan, count), self._expected = self._expected, None
            gpus()  # asked before any job holds one
            self.jobs = min(self.jobs, count) if self.jobs else usual_jobs(plan, count)
            if self.jobs > 1:
                self._threads = max(1, min(cores(), off_this_process(_torchs_threads)) // self.jobs)
        return self.jobs or 1

    def fill(self, wanted: Mapping[Source, Sequence["Variant"]]) -> None:
        from earmark.features.cache import Cache

        Cache().fill(wanted)

    def train(self, step: Step) -> None:
        run_step(step, self._threads, cache_home(), self.stopping.is_set)

    def map[Item, Result](self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[Item, Result]]:
        if self.capacity() == 1:
            return ((item, work(item)) for item in items)
        asked = os.environ.get("OMP_NUM_THREADS", "")
        threads = max(1, min(cores(), int(asked) if asked.isdigit() else cores()) // self.capacity())
        return results_of(lambda item: self.crew.call(threads, work, item).unwrap(), items, self.capacity)

    def stop(self) -> None:
        self.stopping.set()
        self.crew.dismiss()
