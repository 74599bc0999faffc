"""Asking about GPUs from a process that must not hold one: a CUDA context keeps its memory until the process ends."""

import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from earmark.errors import EarmarkError

T = TypeVar("T")


def _has_no_gpu() -> bool:
    """True only where that is known without loading torch, which would crowd a Dask worker's memory."""
    return "torch" in sys.modules and not sys.modules["torch"].cuda.device_count()


def off_this_process(work: Callable[..., T], *arguments: Any) -> T:
    """Call `work` in a process that ends with it, unless there is no GPU for it to hold."""
    if _has_no_gpu():
        return work(*arguments)
    # Not multiprocessing, which runs the user's script again and cannot start from a Dask worker.
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((work, arguments)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        check=False,
    )
    if child.returncode:
        raise EarmarkError("a trial of the GPU crashed; set CUDA_VISIBLE_DEVICES=-1 to use the CPU")
    result, error = pickle.loads(child.stdout)
    if error:
        raise error
    return result


def _answer_parent() -> None:
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # whatever a library prints must stay out of the answer
        work, arguments = pickle.load(sys.stdin.buffer)
        try:
            outcome: tuple[Any, Exception | None] = work(*arguments), None
        except Exception as error:
            outcome = None, error
        pickle.dump(outcome, answer)


def _working_cards() -> list[int]:
    import torch

    from earmark.tagging.hardware import gpu_fault

    return [index for index in range(torch.cuda.device_count()) if gpu_fault(index) is None]


@functools.cache
def gpus() -> list[str]:
    """The GPUs that work, as `CUDA_VISIBLE_DEVICES` names them. Asked once, before our own jobs make them busy."""
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [named.split(",")[index].strip() if named else str(index) for index in off_this_process(_working_cards)]


if __name__ == "__main__":
    _answer_parent()
