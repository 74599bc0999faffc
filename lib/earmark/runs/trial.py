"""Timing a few steps of a network on noise."""

import functools
import time
from collections.abc import Callable

import numpy as np
import torch

from earmark.memory import reuse_freed_memory
from earmark.networks import build_network
from earmark.recipes.settings import Recipe
from earmark.tagging.hardware import (
    as_input,
    best_device,
    exact_inference,
    for_scoring,
    training_autocast,
    windows_per_step,
)


def _seconds(step: Callable[[], torch.Tensor]) -> float:
    step().sum().item()  # the first call builds kernels; reading a value waits for a GPU
    start = time.perf_counter()
    step().sum().item()
    return time.perf_counter() - start


def seconds_per_window(recipe: Recipe, tags: int) -> tuple[float, float]:
    """In training and in scoring, on the device that a job would use."""
    reuse_freed_memory()
    device = best_device()
    step = windows_per_step(recipe.feature.bins, recipe.windows.frames, device)
    count = min(2 * step, recipe.batch_size * recipe.windows_per_clip)
    noise = np.random.default_rng(0).normal(size=(count, recipe.feature.bins, recipe.windows.frames))
    windows, network = as_input(noise.astype(np.float16), device), build_network(recipe, tags).to(device)

    def train() -> torch.Tensor:
        with training_autocast(device, network):
            loss = network(windows).float().mean()
        loss.backward()
        return next(network.parameters())

    training, scoring = _seconds(train), for_scoring(network)
    with exact_inference():
        return training / count, _seconds(functools.partial(scoring, windows)) / count
