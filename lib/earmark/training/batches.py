"""Batches of windows, cut straight from the mapped cache."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from earmark.data.corpus import multi_hot
from earmark.features.cache import Cache, Variant
from earmark.features.windows import cut_windows, spread_starts, training_starts
from earmark.recipes.settings import Recipe
from earmark.tagging.hardware import best_device
from earmark.tagging.tagger import as_input
from earmark.training.split import Example


class Batches:
    """One pass over `examples` in order. Each batch holds `windows_per_clip` windows of each clip, clip after clip.

    With an `rng` the windows are drawn for training; without, they are fixed.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        recipe: Recipe,
        tags: Sequence[str],
        cache: Cache,
        rng: np.random.Generator | None = None,
    ) -> None:
        self.examples, self.recipe, self.tags, self.cache, self.rng = examples, recipe, tags, cache, rng
        self.truth = multi_hot([example.clip.tags for example in examples], tags)
        # A last batch of one clip joins the batch before it.
        self.edges = [*range(0, max(1, len(examples) - 1), recipe.batch_size), len(examples)]

    def __len__(self) -> int:
        return len(self.edges) - 1

    def drawn(self, count: int, rng: np.random.Generator) -> "Batches":
        """An epoch of `count` examples in random order. None comes twice before all have come once."""
        rounds = [rng.permutation(len(self.examples)) for _ in range(-(-count // len(self.examples)))]
        chosen = [self.examples[index] for index in np.concatenate(rounds)[:count]]
        return Batches(chosen, self.recipe, self.tags, self.cache, rng)

    def spectrogram(self, example: Example) -> np.ndarray:
        return self.cache.read(example.clip.digest, Variant(self.recipe.feature, example.effect))

    def _windows(self, example: Example) -> np.ndarray:
        spectrogram, windows, count = self.spectrogram(example), self.recipe.windows, self.recipe.windows_per_clip
        if self.rng:
            return cut_windows(spectrogram, training_starts(len(spectrogram), windows, count, self.rng), windows)
        return cut_windows(spectrogram, spread_starts(len(spectrogram), windows, count), windows)

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        device = best_device()
        targets = torch.from_numpy(self.truth).float().to(device)
        for start, stop in zip(self.edges, self.edges[1:], strict=False):
            windows = np.concatenate([self._windows(example) for example in self.examples[start:stop]])
            yield as_input(windows, device), targets[start:stop].repeat_interleave(self.recipe.windows_per_clip, dim=0)
