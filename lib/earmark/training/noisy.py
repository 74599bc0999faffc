"""Learning from a noisy set beside the curated clips."""

from fastai.callback.core import Callback

from earmark.training.batches import Batches

CURATED_SHARE = 1 / 3  # of a noisy epoch's clips


class NoisyFirst(Callback):
    """Mix the noisy set into the first `share` of the epochs."""

    order = -4

    def __init__(self, noisy_set: Batches, share: float) -> None:
        self.noisy_set, self.share = noisy_set, share

    def before_train(self) -> None:
        self.learn.epoch_is_noisy = self.fitting and self.epoch < int(self.share * self.n_epoch)
        if not self.epoch_is_noisy:
            return
        # A small noisy set comes no more often than the curated clips do.
        noisy = len(self.noisy_set.examples)
        share = min(1 - CURATED_SHARE, noisy / (noisy + len(self.dls.train.examples)))
        if count := int(share * len(self.dl.examples)):
            curated = self.dls.train.drawn(len(self.dl.examples) - count, self.rng)
            self.learn.dl = curated.mixed_with(self.noisy_set.drawn(count, self.rng), self.rng)
