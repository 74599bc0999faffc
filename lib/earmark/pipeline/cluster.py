"""A Dask cluster whose machines share a file system. Only paths and settings travel; the results are files."""

import functools
import time
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from earmark import __version__
from earmark.audio.source import Source
from earmark.errors import EarmarkError
from earmark.features.cache import Cache, Variant
from earmark.messages import counted, duration, progress_bar, say
from earmark.parallel import cores
from earmark.pipeline.cards import gpus
from earmark.pipeline.execute import Step
from earmark.pipeline.places import Here, cores_shared, run_step
from earmark.recipes.settings import Plan

CONNECT_SECONDS = 3
CLIPS_PER_TASK = 32
LOOK_SECONDS = 0.2
REMINDER_SECONDS = 600
PATIENCE_SECONDS = 2 * 3600  # for a queue to start another worker, once all have left
LEAST_WORKER_BYTES = 1 << 30
GONE = "its workers kept dying (start them with --memory-limit 0), or the scheduler is gone"


def _fill(home: Path, wanted: Mapping[Source, Sequence[Variant]]) -> int:
    return len(Cache(home).fill(wanted))


def _run(step: Step, cache: Path, slots: Mapping[Any, int]) -> str | None:
    """Gives the reason if the step failed. The scheduler cancels the task when the command stops or is killed."""
    from distributed import get_worker

    worker = get_worker()
    key = worker.get_current_task()
    threads = max(1, cores() // slots.get(cores_shared(), worker.state.nthreads))
    try:
        run_step(step, threads, cache, lambda: worker.state.tasks[key].state == "cancelled")
    except EarmarkError as error:
        return str(error)
    return None


class Cluster(Here):
    """Each thread of each worker takes one job, up to `jobs` in all."""

    def __init__(self, address: str, jobs: int | None, data: Path, run: Path) -> None:
        super().__init__(jobs)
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
        self.address, self.data, self.folder = address, data.absolute(), run.absolute()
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

        Cache().home.mkdir(parents=True, exist_ok=True)
        above = next(folder for folder in (self.folder, *self.folder.parents) if folder.is_dir())
        marks = [folder / f".{uuid.uuid4().hex}.partial" for folder in (Cache().home, above)]
        try:
            for mark in marks:
                mark.touch()
            version, unseen = self.client.run(look, [*map(str, [self.data, *marks])], workers=[worker])[worker]
        except ImportError:
            raise EarmarkError(f"the worker {worker} has no earmark; it needs {__version__}") from None
        finally:
            for mark in marks:
                mark.unlink(missing_ok=True)
        if version != __version__:
            raise EarmarkError(f"the worker {worker} has earmark {version}, and this is {__version__}")
        if unseen:
            folder = self.data if str(self.data) in unseen else Path(unseen[0]).parent
            raise EarmarkError(f"the worker {worker} cannot see {folder}; the machines must share it")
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
            raise EarmarkError(f"the scheduler at {self.address} is gone; the same command goes on")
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

    def run(self, step: Step) -> None:
        from distributed import KilledWorker

        if not step.log:  # only training is worth sending
            return super().run(step)
        try:
            reason = self._submit(_run, step, Cache().home, self.slots).result()
        except (KilledWorker, CancelledError):
            reason = f"{step.label} failed: {GONE}"
        if reason:
            raise EarmarkError(reason)

    def stop(self) -> None:
        super().stop()
        self.client.close()
