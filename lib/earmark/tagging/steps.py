"""Where an encoder's windows lie, so that they give a vector for each quarter of a second."""

from typing import NamedTuple, Self

import numpy as np

from earmark.recipes.settings import Recipe

STEPS_PER_SECOND = 4
MARGIN_SHARE = 1 / 12  # of a window, at each end, where a network hears its own padding


class StepLayout(NamedTuple):
    seconds: float  # of a window
    steps: range  # those of its steps that it answers for

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        """A network that scores whole clips hears each second as one."""
        if not recipe.hears_time:
            return cls(1, range(STEPS_PER_SECOND))
        seconds = recipe.windows.frames / recipe.feature.frame_rate
        steps = max(1, int(seconds * STEPS_PER_SECOND))
        margin = round(steps * MARGIN_SHARE)
        return cls(seconds, range(margin, steps - margin))

    @property
    def edges(self) -> np.ndarray:
        """The ends of those steps, as shares of the window."""
        return np.arange(self.steps.start, self.steps.stop + 1) / STEPS_PER_SECOND / self.seconds

    def starts(self, seconds: float, frame_rate: float) -> np.ndarray:
        """The first frame of each window of so much audio. The first window begins before the audio does."""
        firsts = np.arange(0, seconds * STEPS_PER_SECOND, len(self.steps)) - self.steps.start
        return (firsts / STEPS_PER_SECOND * frame_rate).round().astype(int)
