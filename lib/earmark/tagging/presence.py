"""The loudness gate of models that score trimmed, standardised windows, to which faint hiss sounds like rain."""

import numpy as np

from earmark.audio.loudness import Loudness
from earmark.tagging.model_file import Header

# For a model file that has none of its own.
USUAL_LEVEL_DB = -35
# How far under a tag's quieter training clips a sound may be. Standardised hiss looks like rain, so it gets little.
STEADY_MARGIN_DB, MARGIN_DB = 6, 25
FAINT_DB = -35  # a steady sound above this is never taken for hiss


class Presence:
    def __init__(self, header: Header) -> None:
        self.levels = np.array([header.levels.get(tag, USUAL_LEVEL_DB) for tag in header.tags])

    def possible(self, loudness: Loudness) -> np.ndarray:
        """For each tag, whether a sound this loud could be it."""
        if loudness.steady:
            return loudness.level > np.minimum(self.levels - STEADY_MARGIN_DB, FAINT_DB)
        return loudness.level > self.levels - MARGIN_DB
