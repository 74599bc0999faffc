"""Learning from a noisy set: with its own labels at first, then with those that the network bears out."""

from collections.abc import Sequence

import numpy as np
import torch
from fastai.callback.core import Callback

from earmark.training.batches import Batches
from earmark.training.schedule import Epoch

CURATED_SHARE = 1 / 3  # of a noisy epoch's clips
BELIEVED_RANK = 3


def believed(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The given labels that the network ranks near the top, and any other tag that it is sure of."""
    rank = min(BELIEVED_RANK, max(1, scores.shape[1] // 4))
    return (labels & (scores >= np.sort(scores, axis=1)[:, [-rank]])) | (scores > 0.5)


class NoisyFirst(Callback):
    """Mix the noisy set into the first epochs. Halfway through them, keep only the labels that the network believes."""

    order = -4

    def __init__(self, epochs: Sequence[Epoch], noisy_set: Batches, relabel: bool) -> None:
        self.epochs, self.noisy_set = epochs, noisy_set
        self.relabel_at = max(1, sum(epoch.noisy for epoch in epochs) // 2) if relabel else None
        self.kept = {"labels": torch.from_numpy(noisy_set.truth)}

    def before_train(self) -> None:
        if not self.epochs[self.epoch].noisy:
            return
        if self.epoch == self.relabel_at:
            scores = np.concatenate(list(self.noisy_set.scores(self.model)))
            self.kept = {"labels": torch.from_numpy(believed(self.noisy_set.truth, scores))}
            self.model.train()
        labels = self.kept["labels"].cpu().numpy()
        usable = np.flatnonzero(labels.any(axis=1) | ~self.noisy_set.truth.any(axis=1))
        # A small noisy set comes no more often than the curated clips do.
        share = min(1 - CURATED_SHARE, len(usable) / (len(usable) + len(self.dls.train.examples)))
        if count := int(share * len(self.dl.examples)):
            curated = self.dls.train.drawn(len(self.dl.examples) - count, self.rng)
            self.learn.dl = curated.mixed_with(self.noisy_set.chosen(usable, labels).drawn(count, self.rng), self.rng)
