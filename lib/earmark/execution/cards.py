"""Asking about GPUs from a process that must not hold one: a CUDA context keeps its memory until the process ends."""

import functools
import os
import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any

from earmark.execution.child import Child
from earmark.execution.warm import warm_process


def _has_no_gpu() -> bool:
    """True only where that is known without loading torch, which would crowd a Dask worker's memory."""
    return "torch" in sys.modules and not sys.modules["torch"].cuda.device_count()


def off_this_process[T](work: Callable[..., T], *arguments: Any) -> T:
    """Call `work` in a process that ends with it, unless that would be slow and there is no GPU for it to hold."""
    if warm := warm_process():
        answer = warm.call(work, *arguments)
    elif _has_no_gpu():
        return work(*arguments)
    else:
        with closing(Child()) as child:
            answer = child.call(work, *arguments)
    return answer.unwrap("a trial of the hardware crashed; free some memory, or set CUDA_VISIBLE_DEVICES=-1")


def _working_cards() -> list[int]:
    import torch

    from earmark.tagging.hardware import gpu_fault

    return [index for index in range(torch.cuda.device_count()) if gpu_fault(index) is None]


@functools.cache
def gpus() -> list[str]:
    """The GPUs that work, as `CUDA_VISIBLE_DEVICES` names them. Asked once, before our own jobs make them busy."""
    from earmark.tagging.parts import may_have_gpu

    if not may_have_gpu():
        return []
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [named.split(",")[index].strip() if named else str(index) for index in off_this_process(_working_cards)]
