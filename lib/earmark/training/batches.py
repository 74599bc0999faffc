"""Batches of windows, cut straight from the mapped cache."""

import itertools
from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np
import torch

from earmark.data.corpus import multi_hot
from earmark.features.cache import Cache, Variant
from earmark.features.windows import covering_starts, cut_windows, loud_start_odds, spread_starts, training_starts
from earmark.recipes.settings import Recipe
from earmark.tagging.hardware import as_input, best_device
from earmark.training.split import Example

CLIPS_SCORED_AT_A_TIME = 32


class Batches:
    """One pass over `examples` in order. Each batch holds `windows_per_clip` windows of each clip, clip after clip.

    The windows are fixed, unless the batches were `drawn` for training.
    """

    def __init__(self, examples: Sequence[Example], recipe: Recipe, tags: Sequence[str], cache: Cache) -> None:
        self.examples, self.recipe, self.tags, self.cache = examples, recipe, tags, cache
        self.truth = multi_hot([example.tags for example in examples], tags)
        self.rng: np.random.Generator | None = None
        self._odds: dict[Example, np.ndarray] = {}

    def fixed_starts(self, frames: int) -> np.ndarray:
        """The windows that stand for a clip between epochs: all of it, but for the papers' few."""
        if self.recipe.activation == "sigmoid":
            return covering_starts(frames, self.recipe.windows.overlapping(0))
        return spread_starts(frames, self.recipe.windows, self.recipe.windows_per_clip)

    @property
    def window_counts(self) -> list[int]:
        """How many windows each example gives."""
        if self.rng:
            return [self.recipe.windows_per_clip] * len(self.examples)
        return [len(self.fixed_starts(len(self.spectrogram(example)))) for example in self.examples]

    @property
    def batch_sizes(self) -> list[int]:
        total, per_clip = sum(self.window_counts), self.recipe.windows_per_clip
        # A last batch of one clip joins the batch before it.
        return np.diff([*range(0, max(1, total - per_clip), self.recipe.batch_size * per_clip), total]).tolist()

    def __len__(self) -> int:
        return len(self.batch_sizes)

    def chosen(self, rows: np.ndarray, truth: np.ndarray | None = None) -> "Batches":
        subset = copy(self)
        subset.examples = [self.examples[row] for row in rows]
        subset.truth = (self.truth if truth is None else truth)[rows]
        return subset

    def drawn(self, count: int, rng: np.random.Generator) -> "Batches":
        """An epoch of `count` examples in random order. None comes twice before all have come once.

        With `rare_tags`, a clip comes more often the rarer its rarest tag is; having no tag counts as a tag.
        """
        if self.recipe.rare_tags:
            classes = np.column_stack([self.truth, ~self.truth.any(axis=1)])
            weights = (classes * np.maximum(1.0, classes.sum(axis=0)) ** -self.recipe.rare_tags).max(axis=1)
            order = rng.permutation(len(weights))
            marks = (rng.random() + np.arange(count)) * weights.sum() / count  # evenly spaced, so none is left out long
            rows = rng.permutation(order[np.searchsorted(np.cumsum(weights[order])[:-1], marks)])
        else:
            rounds = -(-count // len(self.examples))
            rows = np.concatenate([rng.permutation(len(self.examples)) for _ in range(rounds)])[:count]
        epoch = self.chosen(rows)
        epoch.rng = rng
        return epoch

    def mixed_with(self, other: "Batches", rng: np.random.Generator) -> "Batches":
        both = copy(self)
        both.examples, both.truth = [*self.examples, *other.examples], np.vstack([self.truth, other.truth])
        return both.chosen(rng.permutation(len(both.examples)))

    def spectrogram(self, example: Example) -> np.ndarray:
        return self.cache.read(example.clip.digest, Variant(self.recipe.feature, example.effect))

    def spectrograms(self) -> Iterator[list[np.ndarray]]:
        """Every example's, some at a time."""
        for first in range(0, len(self.examples), CLIPS_SCORED_AT_A_TIME):
            yield [*map(self.spectrogram, self.examples[first : first + CLIPS_SCORED_AT_A_TIME])]

    def _windows(self, example: Example) -> np.ndarray:
        spectrogram, windows, count = self.spectrogram(example), self.recipe.windows, self.recipe.windows_per_clip
        if not self.rng:
            return cut_windows(spectrogram, self.fixed_starts(len(spectrogram)), windows)
        if self.recipe.loud_crops:
            if example not in self._odds:
                self._odds[example] = loud_start_odds(spectrogram, windows)
            starts = np.searchsorted(self._odds[example], self.rng.random(count))
        else:
            starts = training_starts(len(spectrogram), windows, count, self.rng)
        speeds = np.exp(self.rng.uniform(-1, 1, count) * self.recipe.stretch) if self.recipe.stretch else None
        return cut_windows(spectrogram, starts, windows, speeds)

    def pairs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each window with its targets."""
        for example, truth in zip(self.examples, self.truth, strict=True):
            yield from ((window, truth) for window in self._windows(example))

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        device, pairs = best_device(), self.pairs()
        for size in self.batch_sizes:
            windows, targets = map(np.stack, zip(*itertools.islice(pairs, size), strict=True))
            yield as_input(windows, device), torch.from_numpy(targets).float().to(device, non_blocking=True)
