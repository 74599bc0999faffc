"""A Dask cluster whose machines share a file system. Audio and models never travel, only their paths."""

import functools
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from earmark import __version__
from earmark.audio.source import Source
from earmark.errors import EarmarkError
from earmark.execution.cards import gpus
from earmark.execution.child import Answer
from earmark.execution.crew import Crew
from earmark.execution.executor import results_of
from earmark.execution.machine import cores_shared
from earmark.execution.notebooks import Step
from earmark.execution.steps import run_step
from earmark.features.cache import Cache, Variant
from earmark.messages import counted, duration, progress_bar, say
from earmark.parallel import cores
from earmark.recipes.settings import Plan

CONNECT_SECONDS = 3
CLIPS_PER_TASK = 32
LOOK_SECONDS = 0.2
REMINDER_SECONDS = 600
PATIENCE_SECONDS = 2 * 3600  # for a queue to start another worker, once all have left
LEAST_WORKER_BYTES = 1 << 30
GONE = "its workers kept dying (start them with --memory-limit 0), or the scheduler is gone"

_crews: dict[str, Crew] = {}  # in a worker: one for each command that it works for


def _fill(home: Path, wanted: Mapping[Source, Sequence[Variant]]) -> int:
    return len(Cache(home).fill(wanted))


def _threads(slots: Mapping[Any, int]) -> int:
    """For one job of the worker that calls this."""
    from distributed import get_worker

    return max(1, cores() // slots.get(cores_shared(), get_worker().state.nthreads))


def _call(command: str, slots: Mapping[Any, int], work: Callable[[Any], Any], item: Any) -> Answer:
    return _crews.setdefault(command, Crew()).call(_threads(slots), work, item)


def _dismiss(command: str) -> None:
    _crews.pop(command, Crew()).dismiss()


def _train(step: Step, cache: Path, slots: Mapping[Any, int]) -> str | None:
    """Gives the reason if the step failed. The scheduler cancels the task when the command stops or is killed."""
    from distributed import get_worker

    worker = get_worker()
    key = worker.get_current_task()
    try:
        run_step(step, _threads(slots), cache, lambda: worker.state.tasks[key].state == "cancelled")
    except EarmarkError as error:
        return str(error)
    return None


class DaskExecutor:
    """An `Executor` in which each thread of each worker takes one job, up to `jobs` in all.

    The workers must see the paths that the jobs `read`, and the folders that they `write`, which need not exist yet.
    """

    def __init__(self, address: str, jobs: int | None, read: Iterable[Path], write: Iterable[Path] = ()) -> None:
        try:
            from distributed import Client
            from distributed.comm import get_address_host_port
        except ImportError:
            raise EarmarkError("--scheduler needs Dask: pip install 'earmark[cluster]'") from None
        try:
            get_address_host_port(address, strict=False)
            self.client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, AssertionError, NotImplementedError):
            raise EarmarkError(f"no Dask scheduler answers at {address}") from None
        self.address, self.jobs = address, jobs
        self.read, self.write = [path.absolute() for path in read], [folder.absolute() for folder in write]
        self.workers: dict[str, tuple[Any, int]] = {}  # those that were checked: their cores and threads
        self.slots: Counter[Any] = Counter()
        self.last_worker_seen: float | None = None
        self.next_reminder = 0.0
        try:
            if not self.capacity():
                say(f"Waiting for a worker to join {address}")
                self.client.wait_for_workers(1)
            say(f"{address}: {counted(self.capacity(), 'job')} at a time")
        except BaseException:
            self.stop()
            raise

    def _check(self, worker: str, threads: int) -> Any:
        """Refuse a worker with another earmark, or other files. A folder of the same name may be on its own disk."""

        def look(paths: list[str]) -> tuple[str, list[str]]:  # sent as code, so it works with any version
            import earmark

            return earmark.__version__, [path for path in paths if not Path(path).exists()]

        existing = [next(above for above in (folder, *folder.parents) if above.is_dir()) for folder in self.write]
        marks = [folder / f".{uuid.uuid4().hex}.partial" for folder in existing]
        try:
            for mark in marks:
                mark.touch()
            version, unseen = self.client.run(look, [*map(str, [*self.read, *marks])], workers=[worker])[worker]
        except ImportError:
            raise EarmarkError(f"the worker {worker} has no earmark; it needs {__version__}") from None
        finally:
            for mark in marks:
                mark.unlink(missing_ok=True)
        if version != __version__:
            raise EarmarkError(f"the worker {worker} has earmark {version}, and this is {__version__}")
        if unseen:
            path = Path(unseen[0]).parent if Path(unseen[0]) in marks else unseen[0]
            raise EarmarkError(f"the worker {worker} cannot see {path}; the machines must share it")
        limits = self.client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit, workers=[worker])
        if 0 < (limit := limits[worker] or 0) < LEAST_WORKER_BYTES:
            raise EarmarkError(
                f"Dask would kill the worker {worker} at {limit / 1e6:.0f} MB; start it with --memory-limit 0"
            )
        if 0 < (count := len(self.client.run(gpus, workers=[worker])[worker])) < threads:
            raise EarmarkError(f"the worker {worker} has {counted(count, 'GPU')}; start it with --nthreads {count}")
        return self.client.run(cores_shared, workers=[worker])[worker]

    def expect(self, plan: Plan, count: int) -> None:
        """The workers decide."""

    def capacity(self) -> int:
        """Workers may come and go; each is checked when it is first seen."""
        if self.client.status != "running":
            raise EarmarkError(f"the scheduler at {self.address} is gone; run the same command again to resume")
        present = {}
        for worker, threads in self.client.nthreads().items():
            with suppress(OSError, KeyError):  # it left just now
                present[worker] = self.workers.get(worker) or (self._check(worker, threads), threads)
        self.workers = present
        # The most that there have been, so that a job's threads do not change when a worker dies.
        self.slots |= Counter(shared for shared, threads in present.values() for _ in range(threads))
        total = sum(threads for _, threads in present.values())
        self._watch_for_workers(bool(total))
        return min(total, self.jobs or total)

    def _watch_for_workers(self, any_present: bool) -> None:
        """A queue's workers expire, and dask-jobqueue does not replace them."""
        now = time.monotonic()
        if any_present:
            self.last_worker_seen = self.next_reminder = now
        elif self.last_worker_seen is not None:
            if (left := self.last_worker_seen + PATIENCE_SECONDS - now) <= 0:
                raise EarmarkError(f"no worker is left at {self.address}; start some, and run the same command again")
            if now >= self.next_reminder:
                self.next_reminder = now + REMINDER_SECONDS
                say(f"No worker is left at {self.address}. Waiting up to {duration(left)} for one to join")

    def _submit(self, work: Any, *arguments: Any) -> Any:
        # Wrapped, or Dask would search the arguments for tasks of its own.
        return self.client.submit(functools.partial(work, *arguments), key=f"earmark-{uuid.uuid4().hex}")

    def fill(self, wanted: Mapping[Source, Sequence[Variant]]) -> None:
        from distributed import KilledWorker

        items = [(replace(source, path=source.path.absolute()), variants) for source, variants in wanted.items()]
        parts = [dict(items[first : first + CLIPS_PER_TASK]) for first in range(0, len(items), CLIPS_PER_TASK)]
        with progress_bar(len(items), "features") as bar:
            tasks = {self._submit(_fill, Cache().home, part) for part in parts}
            while tasks:
                self.capacity()  # names a worker that joined late and cannot do the work, and notices when all left
                time.sleep(LOOK_SECONDS)
                tasks -= (done := {task for task in tasks if task.done()})
                try:
                    bar.update(sum(task.result() for task in done))
                except (KilledWorker, CancelledError):
                    raise EarmarkError(f"building features failed: {GONE}") from None

    def _result(self, label: str, work: Any, *arguments: Any) -> Any:
        from distributed import KilledWorker

        try:
            return self._submit(work, *arguments).result()
        except (KilledWorker, CancelledError):
            raise EarmarkError(f"{label} failed: {GONE}") from None

    def train(self, step: Step) -> None:
        if reason := self._result(step.label, _train, step, Cache().home, self.slots):
            raise EarmarkError(reason)

    def map[Item, Result](self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[Item, Result]]:
        def call(item: Item) -> Result:
            return self._result(str(item), _call, self.client.id, self.slots, work, item).unwrap()

        return results_of(call, items, self.capacity)

    def stop(self) -> None:
        if self.client.status == "running":
            with suppress(OSError):  # a crew also leaves by itself, once it has been idle for a while
                self.client.run(_dismiss, self.client.id, workers=list(self.workers), on_error="ignore")
        self.client.close()
