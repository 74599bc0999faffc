"""Which part of a machine each job gets."""

import itertools
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from earmark.files import digest_of

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT")


def share_of(slot: int, threads: int | None, devices: Sequence[str]) -> dict[str, str]:
    """The environment variables that keep a process to its threads and its GPU."""
    variables = dict.fromkeys(THREAD_VARIABLES, str(threads)) if threads else {}
    return variables | ({"CUDA_VISIBLE_DEVICES": devices[slot % len(devices)]} if len(devices) > 1 else {})


def cores_shared() -> tuple[str, tuple[int, ...]]:
    """The same for processes that compete for cores, and different for two SLURM jobs on one machine."""
    return socket.gethostname(), tuple(sorted(getattr(os, "sched_getaffinity", lambda _: ())(0)))


def memory() -> int:
    """Bytes: the machine's, or its container's share."""
    limits = (Path("/sys/fs/cgroup") / name for name in ("memory.max", "memory/memory.limit_in_bytes"))
    given = [int(text) for path in limits if path.is_file() and (text := path.read_text().strip()).isdigit()]
    slurm = int(os.environ.get("SLURM_MEM_PER_NODE") or 0) << 20
    return min(filter(None, [psutil.virtual_memory().total, slurm, *given]))


@contextmanager
def free_slot(folder: Path) -> Iterator[int]:
    """The lowest number that no other job on this hardware holds in `folder`, in whatever process."""
    hardware = digest_of(repr((cores_shared(), os.environ.get("CUDA_VISIBLE_DEVICES"))).encode())
    folder.mkdir(parents=True, exist_ok=True)
    for slot in itertools.count():
        try:
            held = FileLock(folder / f"{hardware}-{slot}", thread_local=False).acquire(timeout=0)
        except Timeout:
            continue
        with held:
            yield slot
        return
