"""Where notebooks run, and which part of a machine each one gets."""

import itertools
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from earmark.audio.source import Source
from earmark.errors import EarmarkError
from earmark.features.cache import Cache, Variant
from earmark.files import digest_of
from earmark.parallel import cores
from earmark.pipeline.cards import gpus
from earmark.pipeline.execute import Step, execute
from earmark.pipeline.job import log_line
from earmark.pipeline.run import package_versions
from earmark.recipes.settings import Plan

SMALL_BATCH_VALUES = 400_000
BYTES_PER_JOB = 4 << 30  # twice what such a job takes
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT")


def share_of(slot: int, threads: int | None, devices: Sequence[str]) -> dict[str, str]:
    """The environment variables that keep a kernel to its threads and its GPU."""
    variables = dict.fromkeys(THREAD_VARIABLES, str(threads)) if threads else {}
    return variables | ({"CUDA_VISIBLE_DEVICES": devices[slot % len(devices)]} if len(devices) > 1 else {})


def cores_shared() -> tuple[str, tuple[int, ...]]:
    """The same for processes that compete for cores, and different for two SLURM jobs on one machine."""
    return socket.gethostname(), tuple(sorted(getattr(os, "sched_getaffinity", lambda _: ())(0)))


def _memory() -> int:
    """The machine's, or its container's share."""
    limits = (Path("/sys/fs/cgroup") / name for name in ("memory.max", "memory/memory.limit_in_bytes"))
    given = [int(text) for path in limits if path.is_file() and (text := path.read_text().strip()).isdigit()]
    slurm = int(os.environ.get("SLURM_MEM_PER_NODE") or 0) << 20
    return min(filter(None, [psutil.virtual_memory().total, slurm, *given]))


@contextmanager
def _free_slot(folder: Path) -> Iterator[int]:
    """The lowest number that none of the run's other notebooks on this hardware holds, in whatever process."""
    hardware = digest_of(repr((cores_shared(), os.environ.get("CUDA_VISIBLE_DEVICES"))).encode())
    for slot in itertools.count():
        try:
            held = FileLock(folder / f"{hardware}-{slot}").acquire(timeout=0)
        except Timeout:
            continue
        with held:
            yield slot
        return


def run_step(step: Step, threads: int | None, cache: Path, stopped: Callable[[], bool]) -> None:
    """Run a notebook on this machine, and keep its log."""
    locks = step.output.parents[1] / ".locks"
    locks.mkdir(exist_ok=True)

    def note(line: str) -> None:
        if step.log:
            with suppress(OSError):  # a full disk is reported by the step itself
                log_line(step.log, line)

    held = None
    while not held:  # a worker that has lost its scheduler may hold the step for a while longer
        if stopped():
            raise EarmarkError(f"{step.label} was stopped")
        with suppress(Timeout):
            held = FileLock(locks / step.output.stem).acquire(timeout=0.5)
    with held, _free_slot(locks) as slot:
        share, began = share_of(slot, threads, gpus() if step.log else []), time.monotonic()
        where = {"host": socket.gethostname(), "threads": threads or "all", "GPU": share.get("CUDA_VISIBLE_DEVICES")}
        note("started with " + ", ".join(f"{key} {x}" for key, x in (where | package_versions()).items() if x))
        try:
            execute(step, share | {"EARMARK_CACHE": str(cache)}, stopped)
        except EarmarkError as error:
            note(str(error))
            raise
        note(f"finished in {time.monotonic() - began:.0f} s")


def usual_jobs(plan: Plan, count: int) -> int:
    """One for each GPU. On a CPU, small batches keep few cores busy, so such jobs go side by side as memory allows."""
    if devices := gpus():
        return len(devices)
    largest = max(r.batch_size * r.windows_per_clip * r.feature.bins * r.windows.frames for r in plan.recipes)
    if largest > SMALL_BATCH_VALUES:
        return 1
    return max(1, min(count, cores(), _memory() // BYTES_PER_JOB))


class Here:
    """This machine, with `jobs` trainings side by side."""

    def __init__(self, jobs: int | None = None) -> None:
        self.jobs, self.stopping = jobs, threading.Event()

    def expect(self, plan: Plan, count: int) -> None:
        """Finished jobs count too, so that a run that goes on gives each job as many threads as before."""
        gpus()  # asked now, while no job holds one
        self.jobs = min(self.jobs, count) if self.jobs else usual_jobs(plan, count)

    def capacity(self) -> int:
        return self.jobs or 1

    def fill(self, wanted: Mapping[Source, Sequence[Variant]]) -> None:
        Cache().fill(wanted)

    def run(self, step: Step) -> None:
        threads = None
        if step.log and self.capacity() > 1:
            import torch  # it counts physical cores, and heeds OMP_NUM_THREADS

            threads = max(1, min(cores(), torch.get_num_threads()) // self.capacity())
        run_step(step, threads, Cache().home, self.stopping.is_set)

    def stop(self) -> None:
        self.stopping.set()
