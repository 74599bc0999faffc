"""`Batches` as the loaders that fastai's `DataLoaders` holds."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import torch
from fastcore.basics import GetAttr
from torch import Tensor

from earmark.tagging.hardware import as_input, best_device
from earmark.training.batches import Batches
from earmark.training.pictures import plot_windows

Batch = tuple[Tensor, Tensor]
MOST_WINDOWS_SEARCHED = 1000  # for ones that hold a tag


def fresh_generator() -> np.random.Generator:
    """Seeded from torch, so that `set_seed` fixes it."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


class Loader(GetAttr):
    """Every window of each clip, unchanged and in order: (batch, 1, bins, frames), and their targets."""

    _default, n_inp = "batches", 1

    def __init__(self, batches: Batches) -> None:
        self.batches, self.vocab, self.c = batches, list(batches.tags), len(batches.tags)
        self.dataset, self.bs = batches.examples, batches.recipe.batch_size

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.batches)

    def to(self, device: torch.device) -> Self:
        return self  # batches place themselves, and the `Learner` moves them to its model

    def new(self, shuffle: bool = False, drop_last: bool = False) -> "Loader":
        """Each clip once and unchanged."""
        firsts = {example.clip.name: row for row, example in reversed(list(enumerate(self.batches.examples)))}
        rows = np.sort(list(firsts.values()))
        clips = self.batches.chosen(fresh_generator().permutation(rows) if shuffle else rows)
        clips.examples = [example._replace(focus=None) for example in clips.examples]
        clips.truth = np.array([[tag in example.tags for tag in self.vocab] for example in clips.examples])
        return Loader(clips)

    def one_batch(self) -> Batch:
        return next(iter(self))

    def sample(self, count: int) -> Batch:
        """Some windows to look at, those that hold a tag first."""
        clips = self.new(shuffle=True).batches
        pairs = list(
            itertools.islice(clips.chosen(np.arange(len(clips.examples))[:count]).pairs(), MOST_WINDOWS_SEARCHED)
        )
        shuffled = (pairs[row] for row in fresh_generator().permutation(len(pairs)))
        windows, targets = zip(*sorted(shuffled, key=lambda pair: not pair[1].any())[:count], strict=True)
        return as_input(np.stack(windows), best_device()), torch.from_numpy(np.stack(targets)).float()

    def show_batch(self, b: Batch | None = None, max_n: int = 9, **layout: Any) -> None:
        """Draw up to `max_n` windows in seconds and hertz, each under its tags. `layout` is `ncols` and `figsize`."""
        windows, targets = b or self.sample(max_n)
        plot_windows(windows[:max_n], targets[:max_n], self.vocab, self.batches.recipe.feature, **layout)


class TrainingLoader(Loader):
    """Each pass is a new random epoch of `clips` examples."""

    window_counts = None  # its windows stand for no fixed list of clips

    def __init__(self, batches: Batches, clips: int) -> None:
        super().__init__(batches)
        self.clips = clips
        self.augmented: Callable[[Batch], Batch] = lambda batch: batch

    def epoch(self, rng: np.random.Generator) -> Batches:
        return self.batches.drawn(self.clips, rng)

    def __len__(self) -> int:
        return len(self.epoch(np.random.default_rng(0)))

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.epoch(fresh_generator()))

    def sample(self, count: int) -> Batch:
        """Windows as the network gets them, after the callbacks that change a batch."""
        windows, targets = self.augmented(self.one_batch())
        spacing = max(1, min(self.batches.recipe.windows_per_clip, len(windows) // count))
        return windows[::spacing], targets[::spacing]
