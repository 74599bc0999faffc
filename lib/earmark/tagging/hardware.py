"""Choices made from the hardware."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from earmark.errors import EarmarkError
from earmark.messages import say
from earmark.networks.streamlined import streamlined

CPU_VALUES_PER_STEP = 180_000  # what keeps a step's maps in the cache
GPU_VALUES_PER_STEP = 6_000_000
GPU_BYTES_PER_VALUE = 2048  # four maps of 128 filters in float32
BUSY_SIGNS = ("out of memory", "busy or unavailable")


def gpu_fault(index: int) -> str | None:
    """Why a card cannot compute, or None. Old and busy cards count as available, and fail only when used."""
    try:
        torch.ones(1, device=torch.device("cuda", index)).add(1).item()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


@functools.cache
def best_device() -> torch.device:
    """The first GPU that works, else the CPU. A busy GPU is an error, since the CPU could take days instead."""
    faults = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        if (fault := gpu_fault(index)) is None:
            torch.cuda.set_device(index)
            return torch.device("cuda", index)
        faults.append(fault)
    if busy := [fault for fault in faults if any(sign in fault for sign in BUSY_SIGNS)]:
        raise EarmarkError(f"the GPU is busy ({busy[0]}); wait, or set CUDA_VISIBLE_DEVICES=-1 to use the CPU")
    if faults:
        say(f"This torch build cannot use the GPU ({faults[0]}), so the CPU does the work")
    return torch.device("cpu")


def values_per_step(device: torch.device) -> int:
    """How many input values a network should score at a time."""
    if device.type == "cpu":
        return CPU_VALUES_PER_STEP
    free, _ = torch.cuda.mem_get_info(device)
    reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return min(GPU_VALUES_PER_STEP, (free + reusable) // GPU_BYTES_PER_VALUE)


def windows_per_step(bins: int, frames: int, device: torch.device) -> int:
    return max(1, values_per_step(device) // (bins * frames))


def as_input(windows: np.ndarray, device: torch.device) -> Tensor:
    """(windows, bins, frames) in float16 to (windows, 1, bins, frames) in float32, channels-last."""
    tensor = torch.from_numpy(np.ascontiguousarray(windows))
    if device.type == "cuda":
        tensor = tensor.pin_memory().to(device, non_blocking=True)
    return tensor.float().unsqueeze(3).permute(0, 3, 1, 2)


def device_name() -> str:
    return "GPU" if best_device().type == "cuda" else "CPU"


def training_dtype(device: torch.device, network: nn.Module | None = None) -> torch.dtype:
    """The narrowest type that the device multiplies natively. Weights and scoring stay in float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    layers = network.modules() if network else ()
    if any(isinstance(layer, nn.Conv2d) and layer.groups > 1 for layer in layers):
        return torch.float32  # a CPU trains depthwise convolutions slower in bfloat16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def for_scoring(network: nn.Module, fast: bool = False) -> nn.Module:
    """In eval mode and, if it is one of 2019's on a CPU, rewritten. `fast` computes those in bfloat16 where it can."""
    if best_device().type != "cpu" or not torch.backends.mkldnn.is_available():
        return network.eval()
    return streamlined(network.eval(), training_dtype(best_device()) if fast else torch.float32)


def training_autocast(device: torch.device, network: nn.Module | None = None) -> torch.autocast:
    dtype = training_dtype(device, network)
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


@contextmanager
def exact_inference() -> Iterator[None]:
    """Full float32, so that a model gives the same scores on every machine: cuDNN would round to TF32."""
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def on_all_threads(work: Callable[[int], object], steps: Sequence[int], device: torch.device) -> list:
    """Give each of torch's CPU threads whole steps, which is faster than sharing every layer among them."""
    threads = torch.get_num_threads()
    if device.type != "cpu" or threads == 1 or len(steps) < 2 * threads:
        return [work(step) for step in steps]
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(pool.map(work, steps))
    finally:
        torch.set_num_threads(threads)
