"""Learning from a noisy set: with its own labels at first, then with those that the network bears out."""

import numpy as np
import torch

from earmark.training.batches import Batches
from earmark.training.callbacks import Resumable

CURATED_SHARE = 1 / 3  # of a noisy epoch's clips
# At each of these shares of the noisy epochs, a label must rank within that share of the tags.
REVIEWS = {0.28: 0.15, 0.56: 0.1}
CONFIDENT_SCORE = 0.5


def confirmed_labels(labels: np.ndarray, scores: np.ndarray, top_share: float) -> np.ndarray:
    """The given labels that the network ranks near the top. A clip left with none gets any tag it is sure of."""
    rank = np.maximum(max(1, round(top_share * scores.shape[1])), labels.sum(axis=1, keepdims=True))
    kept = labels & (scores >= np.take_along_axis(np.sort(scores, axis=1), -rank, axis=1))
    if rank.min() > 1:
        return np.where(kept.any(axis=1, keepdims=True), kept, scores > CONFIDENT_SCORE)
    # Among a few tags, a young network may mistake one for another, and would then teach itself so.
    for tag in np.flatnonzero(labels.any(axis=0)):
        kept[:, tag] |= labels[:, tag] & (scores[:, tag] > np.median(scores[labels[:, tag], tag]))
    return kept


class NoisyFirst(Resumable):
    """Mix the noisy set into a `share` of the epochs, and twice keep only the labels that the network confirms."""

    order = -4

    def __init__(self, noisy_set: Batches, share: float, relabel: bool) -> None:
        super().__init__()
        self.noisy_set, self.share, self.relabel = noisy_set, share, relabel

    def before_fit(self) -> None:
        if self.fitting:
            self.tensors = {"labels": torch.from_numpy(self.noisy_set.truth)}

    def before_train(self) -> None:
        noisy_epochs = int(self.share * self.n_epoch)
        self.learn.epoch_is_noisy = self.fitting and self.epoch < noisy_epochs
        if not self.epoch_is_noisy:
            return
        reviews = {max(1, round(when * noisy_epochs)): top for when, top in REVIEWS.items() if self.relabel}
        if self.epoch in reviews:
            scores = np.concatenate(list(self.noisy_set.scores(self.model)))
            confirmed = confirmed_labels(self.noisy_set.truth, scores, reviews[self.epoch])
            self.tensors = {"labels": torch.from_numpy(confirmed)}
            self.model.train()
        labels = self.tensors["labels"].cpu().numpy()
        usable = np.flatnonzero(labels.any(axis=1) | ~self.noisy_set.truth.any(axis=1))
        # A small noisy set comes no more often than the curated clips do.
        share = min(1 - CURATED_SHARE, len(usable) / (len(usable) + len(self.dls.train.examples)))
        if count := int(share * len(self.dl.examples)):
            curated = self.dls.train.drawn(len(self.dl.examples) - count, self.rng)
            self.learn.dl = curated.mixed_with(self.noisy_set.chosen(usable, labels).drawn(count, self.rng), self.rng)
