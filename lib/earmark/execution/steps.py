"""Running one notebook on the machine that this process is on, with its share of the hardware and its log."""

import socket
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from earmark.errors import EarmarkError
from earmark.execution.cards import gpus
from earmark.execution.logs import log_line, package_versions
from earmark.execution.machine import free_slot, share_of
from earmark.execution.notebooks import Step, execute


def run_step(step: Step, threads: int | None, cache: Path, stopped: Callable[[], bool]) -> None:
    """`threads` is None for all that there are. The notebook is killed once `stopped()`."""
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
    with held, free_slot(locks) if step.trains else nullcontext(0) as slot:
        share, began = share_of(slot, threads, gpus() if step.trains else []), time.monotonic()
        where = {"host": socket.gethostname(), "threads": threads or "all", "GPU": share.get("CUDA_VISIBLE_DEVICES")}
        note("started with " + ", ".join(f"{key} {x}" for key, x in (where | package_versions()).items() if x))
        try:
            execute(step, share | {"EARMARK_CACHE": str(cache)}, stopped)
        except EarmarkError as error:
            note(str(error))
            raise
        note(f"finished in {time.monotonic() - began:.0f} s")
