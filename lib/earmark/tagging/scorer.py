"""Spectrograms to probabilities with one recipe's networks. Validation and tagging both come through here."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from earmark.features.windows import covering_starts, cut_windows, sparse_starts
from earmark.networks.streamlined import streamlined
from earmark.recipes.settings import Recipe
from earmark.tagging.hardware import exact_inference, on_all_threads, reuse_freed_memory, training_dtype

VALUES_PER_STEP = {"cpu": 180_000, "cuda": 6_000_000}  # on a CPU, what keeps a step's maps in the cache


def windows_per_step(recipe: Recipe, device: torch.device) -> int:
    return max(1, VALUES_PER_STEP[device.type] // (recipe.feature.bins * recipe.windows.frames))


def as_input(windows: np.ndarray, device: torch.device) -> Tensor:
    """(windows, bins, frames) in float16 to (windows, 1, bins, frames) in float32, channels-last."""
    tensor = torch.from_numpy(np.ascontiguousarray(windows))
    if device.type == "cuda":
        tensor = tensor.pin_memory().to(device, non_blocking=True)
    return tensor.float().unsqueeze(3).permute(0, 3, 1, 2)


def probabilities(recipe: Recipe, logits: Tensor) -> Tensor:
    return logits.sigmoid() if recipe.activation == "sigmoid" else logits.softmax(dim=1)


def pooled(sigmoid: bool, parts: np.ndarray) -> np.ndarray:
    """A clip's scores from its parts'. The papers take the mean; a sigmoid also heeds the best, for sparse sounds."""
    return (parts.mean(axis=0) + parts.max(axis=0)) / 2 if sigmoid else parts.mean(axis=0)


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
        recipe, step = self.recipe, windows_per_step(self.recipe, self.device)
        starts = [self.starts(len(spectrogram), recipe.windows) for spectrogram in spectrograms]
        counts = [len(own) for own in starts]
        owners, offsets = np.repeat(np.arange(len(starts)), counts), np.concatenate(starts)

        def score(first: int) -> Tensor:
            clips, at = owners[first : first + step], offsets[first : first + step]
            windows = [cut_windows(spectrograms[clip], at[clips == clip], recipe.windows) for clip in np.unique(clips)]
            with torch.inference_mode():
                batch = as_input(np.concatenate(windows), self.device)
                return torch.stack([probabilities(recipe, network(batch)) for network in self.networks]).mean(dim=0)

        with exact_inference():
            outputs = on_all_threads(score, range(0, len(owners), step), self.device)
        by_clip = np.split(torch.cat(outputs).cpu().double().numpy(), np.cumsum(counts)[:-1])
        return np.stack([pooled(recipe.activation == "sigmoid", windows) for windows in by_clip])
