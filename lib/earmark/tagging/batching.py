"""The one loop that takes windows through networks, for scores and for vectors."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from earmark.features.windows import cut_windows
from earmark.memory import reuse_freed_memory
from earmark.parallel import cores
from earmark.recipes.settings import Windows

if TYPE_CHECKING:
    from torch import Tensor

RUNTIME_VALUES_PER_STEP = 50_000  # ONNX Runtime is as fast on one window as on many
LEAST_SHARED_STEPS = 4
STEPS_AT_A_TIME = 32  # for each thread, whose outputs are held before they are given

Network = Any  # a torch module, or a function from an array of windows to an array


def threads() -> int:
    """As many as torch uses, or would."""
    if "torch" in sys.modules:
        return sys.modules["torch"].get_num_threads()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked)) if asked.isdecimal() else cores()


def is_module(network: Network) -> bool:
    return "torch" in sys.modules and isinstance(network, sys.modules["torch"].nn.Module)


def _in_runtime(networks: Sequence[Network], batch: Callable[[int], np.ndarray], steps: Sequence[int]) -> Iterator:
    """The threads go on with later steps while the caller uses the outputs."""

    def work(step: int) -> list[np.ndarray]:
        windows = batch(step)[:, None]
        return [network(windows) for network in networks]

    if len(steps) < LEAST_SHARED_STEPS or (count := threads()) == 1:
        yield from map(work, steps)
        return
    with ThreadPoolExecutor(count) as pool:
        yield from pool.map(work, steps)


def _in_torch(networks: Sequence[Network], batch: Callable[[int], np.ndarray], steps: Sequence[int]) -> list:
    import torch

    from earmark.tagging.hardware import as_input, best_device, exact_inference, on_all_threads

    def work(step: int) -> list["Tensor"]:
        windows = batch(step)
        with torch.inference_mode():
            given = as_input(windows, best_device())
            return [net(given) if is_module(net) else torch.from_numpy(net(windows[:, None])) for net in networks]

    with exact_inference():
        return [[x.cpu().numpy() for x in outputs] for outputs in on_all_threads(work, steps, best_device())]


def outputs_of(
    networks: Sequence[Network],
    spectrograms: Sequence[np.ndarray],
    starts: Sequence[np.ndarray],
    windows: Windows,
    prepared: Callable[[np.ndarray], np.ndarray] = lambda windows: windows,
) -> Iterator[list[np.ndarray]]:
    """Step by step, in order: each network's outputs for some windows. Windows of several spectrograms share a step."""
    reuse_freed_memory()
    clips, offsets = np.repeat(np.arange(len(starts)), [*map(len, starts)]), np.concatenate(starts)
    run: Callable[..., Iterable] = _in_runtime
    values = RUNTIME_VALUES_PER_STEP
    if any(map(is_module, networks)):
        from earmark.tagging.hardware import best_device, values_per_step

        run, values = _in_torch, values_per_step(best_device())
    size = max(1, values // (spectrograms[0].shape[1] * windows.frames))

    def batch(first: int) -> np.ndarray:
        owners, places = clips[first : first + size], offsets[first : first + size]
        cut = [cut_windows(spectrograms[c], places[owners == c], windows) for c in dict.fromkeys(owners.tolist())]
        return prepared(np.concatenate(cut))

    steps = range(0, len(clips), size)
    held = STEPS_AT_A_TIME * (threads() if len(steps) > STEPS_AT_A_TIME and run is _in_runtime else 1)
    for first in range(0, len(steps), held):
        yield from run(networks, batch, steps[first : first + held])
