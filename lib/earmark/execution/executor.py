"""What training and scanning ask of the hardware, be it this machine or a cluster."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Protocol

from earmark.audio.source import Source
from earmark.execution.notebooks import Step

if TYPE_CHECKING:
    from earmark.features.cache import Variant
    from earmark.recipes.settings import Plan


LOOK_SECONDS = 0.5


class Executor(Protocol):
    """Runs jobs side by side, each with its share of a machine's cores and GPUs."""

    def expect(self, plan: "Plan", count: int) -> None:
        """Learn that a run has `count` jobs, the finished ones included, before the first is started."""

    def capacity(self) -> int:
        """How many jobs can run at a time just now. On a cluster it changes, and may be 0."""

    def fill(self, wanted: Mapping[Source, Sequence["Variant"]]) -> None:
        """Put these features into the cache."""

    def train(self, step: Step) -> None:
        """Run a training notebook as one job, and wait for it. Any thread may call this."""

    def map[Item, Result](self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[Item, Result]]:
        """Each item with its result, as they finish. `work` must pickle; what it caches lasts from item to item."""

    def stop(self) -> None:
        """End all that still runs."""


def side_by_side[Item, Result](
    work: Callable[[Item], Result],
    items: Iterable[Item],
    room: Callable[[], int],
    pool: ThreadPoolExecutor,
    begin: Callable[[Item], object] = lambda item: None,
) -> Iterator[tuple[Item, Future[Result]]]:
    """Keep `room()` items at work, and give each once it is done. `room` is asked at least every `LOOK_SECONDS`."""
    waiting, running = deque(items), dict[Future[Result], Item]()
    while waiting or running:
        for _ in range(min(len(waiting), room() - len(running))):
            begin(item := waiting.popleft())
            running[pool.submit(work, item)] = item
        if not running:  # the cluster has no workers just now
            time.sleep(LOOK_SECONDS)
        for future in wait(running, LOOK_SECONDS, FIRST_COMPLETED).done:
            yield running.pop(future), future


def results_of[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], room: Callable[[], int]
) -> Iterator[tuple[Item, Result]]:
    """`side_by_side`, ended by the first failure. The other threads end when their executor is stopped."""
    pool = ThreadPoolExecutor(len(items) or 1)
    try:
        for item, future in side_by_side(work, items, room, pool):
            yield item, future.result()
    finally:
        pool.shutdown(wait=False)
