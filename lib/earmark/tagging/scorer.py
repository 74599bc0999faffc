"""Spectrograms to probabilities with one recipe's networks. Validation and tagging both come through here."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from earmark.errors import EarmarkError
from earmark.features.windows import covering_starts, sparse_starts
from earmark.recipes.settings import Recipe, Windows
from earmark.scoring.frames import PLAIN_POOLINGS
from earmark.tagging.batching import Network, outputs_of

if TYPE_CHECKING:
    from torch import Tensor

Networks = Callable[[int], Sequence[Network]]  # those that score windows of so many frames


def sigmoid(logits: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def probabilities(recipe: Recipe, logits: "Tensor") -> "Tensor":
    """The same in torch, for training."""
    return logits.sigmoid() if recipe.activation == "sigmoid" else logits.softmax(dim=1)


def require_finite(scores: np.ndarray) -> None:
    if not np.isfinite(scores).all():
        raise EarmarkError("the model gives scores that are not numbers, so its weights are damaged")


def pooled(sigmoid: bool, parts: np.ndarray, pooling: str = "default") -> np.ndarray:
    """A clip's scores from its parts'. The papers take the mean; a sigmoid leans on the best, for sparse sounds."""
    if pooling in PLAIN_POOLINGS:
        return PLAIN_POOLINGS[pooling](parts, axis=0)
    return 0.2 * parts.mean(axis=0) + 0.8 * parts.max(axis=0) if sigmoid else parts.mean(axis=0)


class Scorer:
    """For a recipe that scores whole windows. `fast` hears fewer windows of each clip."""

    def __init__(self, recipe: Recipe, networks: Networks, fast: bool = False) -> None:
        self.recipe, self.networks, self.starts = recipe, networks, sparse_starts if fast else covering_starts

    def __call__(self, spectrograms: Sequence[np.ndarray]) -> np.ndarray:
        """(clips, tags)."""
        alike: dict[Windows, list[int]] = defaultdict(list)
        for clip, spectrogram in enumerate(spectrograms):
            alike[self.recipe.windows.for_scoring(len(spectrogram))].append(clip)
        is_sigmoid, scores = self.recipe.activation == "sigmoid", {}
        for shape, clips in alike.items():
            heard = [spectrograms[clip] for clip in clips]
            starts = [self.starts(len(spectrogram), shape) for spectrogram in heard]
            steps = outputs_of(self.networks(shape.frames), heard, starts, shape)
            windows = np.concatenate([np.mean([*map(sigmoid if is_sigmoid else softmax, step)], 0) for step in steps])
            require_finite(windows)
            for clip, parts in zip(clips, np.split(windows, np.cumsum([*map(len, starts)])), strict=False):
                scores[clip] = pooled(is_sigmoid, parts.astype(float), self.recipe.pooling)
        return np.stack([scores[clip] for clip in range(len(spectrograms))])
