"""Spectrograms to probabilities with one recipe's networks. Validation and tagging both come through here."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from earmark.errors import EarmarkError
from earmark.features.windows import covering_starts, cut_windows, sparse_starts
from earmark.memory import reuse_freed_memory
from earmark.networks.streamlined import streamlined
from earmark.recipes.settings import Recipe, Windows
from earmark.scoring.frames import PLAIN_POOLINGS
from earmark.tagging.hardware import (
    exact_inference,
    on_all_threads,
    training_dtype,
    values_per_step,
)


def windows_per_step(bins: int, frames: int, device: torch.device) -> int:
    return max(1, values_per_step(device) // (bins * frames))


def as_input(windows: np.ndarray, device: torch.device) -> Tensor:
    """(windows, bins, frames) in float16 to (windows, 1, bins, frames) in float32, channels-last."""
    tensor = torch.from_numpy(np.ascontiguousarray(windows))
    if device.type == "cuda":
        tensor = tensor.pin_memory().to(device, non_blocking=True)
    return tensor.float().unsqueeze(3).permute(0, 3, 1, 2)


def probabilities(recipe: Recipe, logits: Tensor) -> Tensor:
    return logits.sigmoid() if recipe.activation == "sigmoid" else logits.softmax(dim=1)


def require_finite(scores: np.ndarray) -> None:
    if not np.isfinite(scores).all():
        raise EarmarkError("the model gives scores that are not numbers, so its weights are damaged")


def pooled(sigmoid: bool, parts: np.ndarray, pooling: str = "default") -> np.ndarray:
    """A clip's scores from its parts'. The papers take the mean; a sigmoid leans on the best, for sparse sounds."""
    if pooling != "default":
        return PLAIN_POOLINGS[pooling](parts, axis=0)
    return 0.2 * parts.mean(axis=0) + 0.8 * parts.max(axis=0) if sigmoid else parts.mean(axis=0)


class Scorer:
    """`fast` hears fewer windows of each clip, and computes in bfloat16 where that is quicker."""

    def __init__(self, recipe: Recipe, networks: Sequence[nn.Module], device: torch.device, fast: bool = False) -> None:
        self.recipe, self.device = recipe, device
        self.starts = sparse_starts if fast else covering_starts
        self.networks = [network.eval() for network in networks]
        if device.type == "cpu" and torch.backends.mkldnn.is_available():
            self.networks = [streamlined(net, training_dtype(device) if fast else torch.float32) for net in networks]
        reuse_freed_memory()

    def __call__(self, spectrograms: Sequence[np.ndarray]) -> np.ndarray:
        """(clips, tags)."""
        alike: dict[Windows, list[tuple[int, int]]] = defaultdict(list)  # each window's clip and start, by their shape
        for clip, spectrogram in enumerate(spectrograms):
            shape = self.recipe.windows.for_scoring(len(spectrogram))
            alike[shape] += [(clip, start) for start in self.starts(len(spectrogram), shape)]
        steps = [
            (shape, np.array(places[first : first + size]).T)
            for shape, places in alike.items()
            for size in [windows_per_step(self.recipe.feature.bins, shape.frames, self.device)]
            for first in range(0, len(places), size)
        ]

        def score(step: int) -> Tensor:
            shape, (clips, starts) = steps[step]
            windows = [cut_windows(spectrograms[clip], starts[clips == clip], shape) for clip in np.unique(clips)]
            with torch.inference_mode():
                batch = as_input(np.concatenate(windows), self.device)
                return torch.stack([probabilities(self.recipe, network(batch)) for network in self.networks]).mean(0)

        with exact_inference():
            outputs = torch.cat(on_all_threads(score, range(len(steps)), self.device)).cpu().double().numpy()
        require_finite(outputs)
        owners, sigmoid = np.concatenate([clips for _, (clips, _) in steps]), self.recipe.activation == "sigmoid"
        return np.stack(
            [pooled(sigmoid, outputs[owners == clip], self.recipe.pooling) for clip in range(len(spectrograms))]
        )
