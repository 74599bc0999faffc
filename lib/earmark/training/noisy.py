"""Learning from a noisy set: with its own labels at first, then with those that the network bears out."""

from collections.abc import Sequence

import numpy as np
import torch
from fastai.callback.core import Callback

from earmark.training.batches import Batches
from earmark.training.schedule import Epoch

CURATED_SHARE = 1 / 3  # of a noisy epoch's clips
# At each of these shares of the noisy epochs, a label must rank within that share of the tags.
REVIEWS = {0.28: 0.15, 0.56: 0.1}
SURE = 0.5


def believed(labels: np.ndarray, scores: np.ndarray, top_share: float) -> np.ndarray:
    """The given labels that the network ranks near the top. A clip left with none gets any tag it is sure of."""
    rank = np.maximum(max(1, round(top_share * scores.shape[1])), labels.sum(axis=1, keepdims=True))
    kept = labels & (scores >= np.take_along_axis(np.sort(scores, axis=1), -rank, axis=1))
    if rank.min() > 1:
        return np.where(kept.any(axis=1, keepdims=True), kept, scores > SURE)
    # Among a few tags, a young network may mistake one for another, and would then teach itself so.
    for tag in np.flatnonzero(labels.any(axis=0)):
        kept[:, tag] |= labels[:, tag] & (scores[:, tag] > np.median(scores[labels[:, tag], tag]))
    return kept


class NoisyFirst(Callback):
    """Mix the noisy set into all but the last epochs, and twice keep only the labels that the network believes."""

    order = -4

    def __init__(self, epochs: Sequence[Epoch], noisy_set: Batches, relabel: bool) -> None:
        self.epochs, self.noisy_set = epochs, noisy_set
        count = sum(epoch.noisy for epoch in epochs)
        self.reviews = {max(1, round(when * count)): top for when, top in REVIEWS.items() if relabel}
        self.kept = {"labels": torch.from_numpy(noisy_set.truth)}

    def before_train(self) -> None:
        if not self.epochs[self.epoch].noisy:
            return
        if self.epoch in self.reviews:
            scores = np.concatenate(list(self.noisy_set.scores(self.model)))
            self.kept = {"labels": torch.from_numpy(believed(self.noisy_set.truth, scores, self.reviews[self.epoch]))}
            self.model.train()
        labels = self.kept["labels"].cpu().numpy()
        usable = np.flatnonzero(labels.any(axis=1) | ~self.noisy_set.truth.any(axis=1))
        # A small noisy set comes no more often than the curated clips do.
        share = min(1 - CURATED_SHARE, len(usable) / (len(usable) + len(self.dls.train.examples)))
        if count := int(share * len(self.dl.examples)):
            curated = self.dls.train.drawn(len(self.dl.examples) - count, self.rng)
            self.learn.dl = curated.mixed_with(self.noisy_set.chosen(usable, labels).drawn(count, self.rng), self.rng)
