"""Training by the clock."""

import statistics
import time

from fastai.callback.core import Callback

FIRST_SHARE = 0.25  # of the recipe's epoch, before any step has been timed
LEAST_BATCHES = 2
MOST_GROWTH = 4  # from one epoch to the next, since a short one is timed badly


class Pace(Callback):
    """Size each epoch so that the fit ends on time. All that follows the epochs' numbers, such as the rate, still does.

    Args:
        until: When the fit should end, as `time.time` gives it.
    """

    order = -6  # before the epoch is drawn

    def __init__(self, until: float) -> None:
        self.until = until
        self.step_ends: list[float] = []
        self.pauses: list[float] = []  # between epochs: validation and checkpoints

    def before_train(self) -> None:
        if not self.fitting:
            return
        loader, now = self.dls.train, time.time()
        clips = FIRST_SHARE * loader.clips
        if len(self.step_ends) >= LEAST_BATCHES:
            self.pauses.append(now - self.step_ends[-1])
            step = (self.step_ends[-1] - self.step_ends[0]) / (len(self.step_ends) - 1)
            share = (self.until - now) / (self.n_epoch - self.epoch) - statistics.mean(self.pauses)
            clips = min(share / step * loader.bs, MOST_GROWTH * max(loader.clips, self.recipe.clips_per_epoch))
        loader.clips, self.step_ends = loader.bs * max(LEAST_BATCHES, round(clips / loader.bs)), []

    def after_batch(self) -> None:
        if self.fitting and self.training:
            self.step_ends.append(time.time())
