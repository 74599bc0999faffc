"""Batches of windows, cut straight from the mapped cache."""

import itertools
from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np
import torch

from earmark.data.corpus import multi_hot
from earmark.features.cache import Cache, Variant
from earmark.features.windows import cut_windows, loud_start_odds, spread_starts, training_starts
from earmark.recipes.settings import Recipe
from earmark.tagging.hardware import best_device
from earmark.tagging.scorer import Scorer, as_input
from earmark.training.split import Example

CLIPS_SCORED_AT_A_TIME = 32


class Batches:
    """One pass over `examples` in order. Each batch holds `windows_per_clip` windows of each clip, clip after clip.

    The windows are fixed, unless the batches were `drawn` for training.
    """

    def __init__(self, examples: Sequence[Example], recipe: Recipe, tags: Sequence[str], cache: Cache) -> None:
        self.examples, self.recipe, self.tags, self.cache = examples, recipe, tags, cache
        self.truth = multi_hot([example.clip.tags for example in examples], tags)
        self.rng: np.random.Generator | None = None
        self._odds: dict[Example, np.ndarray] = {}

    @property
    def _edges(self) -> list[int]:
        # A last batch of one clip joins the batch before it.
        return [*range(0, max(1, len(self.examples) - 1), self.recipe.batch_size), len(self.examples)]

    def __len__(self) -> int:
        return len(self._edges) - 1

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

    def scores(self, network: torch.nn.Module) -> Iterator[np.ndarray]:
        """Whole clips' scores, some clips at a time, exactly as tagging would give them."""
        score = Scorer(self.recipe, [network], best_device())
        for first in range(0, len(self.examples), CLIPS_SCORED_AT_A_TIME):
            yield score([*map(self.spectrogram, self.examples[first : first + CLIPS_SCORED_AT_A_TIME])])

    def _windows(self, example: Example) -> np.ndarray:
        spectrogram, windows, count = self.spectrogram(example), self.recipe.windows, self.recipe.windows_per_clip
        if not self.rng:
            return cut_windows(spectrogram, spread_starts(len(spectrogram), windows, count), windows)
        if self.recipe.loud_crops:
            if example not in self._odds:
                self._odds[example] = loud_start_odds(spectrogram, windows)
            starts = np.searchsorted(self._odds[example], self.rng.random(count))
        else:
            starts = training_starts(len(spectrogram), windows, count, self.rng)
        speeds = np.exp(self.rng.uniform(-1, 1, count) * self.recipe.stretch) if self.recipe.stretch else None
        return cut_windows(spectrogram, starts, windows, speeds)

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        device, edges = best_device(), self._edges
        targets = torch.from_numpy(self.truth).float().to(device)
        for start, stop in itertools.pairwise(edges):
            windows = np.concatenate([self._windows(example) for example in self.examples[start:stop]])
            yield as_input(windows, device), targets[start:stop].repeat_interleave(self.recipe.windows_per_clip, dim=0)
