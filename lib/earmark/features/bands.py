"""The frequencies that a sound occupies."""

from functools import cached_property

import numpy as np

from earmark.features.levels import to_power
from earmark.features.scales import mel_edges
from earmark.recipes.settings import Feature

STANDS_OUT_DB = 6
RANGE_DB = 25


class Bands:
    """Measures stretches of a (frames, bins) spectrogram in dB against its own background."""

    def __init__(self, spectrogram: np.ndarray, feature: Feature) -> None:
        self.spectrogram, self.hertz, self.is_waveform = spectrogram, mel_edges(feature), feature.is_waveform

    @cached_property
    def background(self) -> np.ndarray:
        sample = self.spectrogram[:: 1 + len(self.spectrogram) // 500].astype(np.float32)
        return np.quantile(sample, 0.4, axis=0)

    def of(self, start: int, stop: int) -> tuple[float, float]:
        """In Hz: from the lowest to the highest bin that stands out, and is within 25 dB of the strongest such bin."""
        if self.is_waveform:
            return np.nan, np.nan
        frames = self.spectrogram[start:stop].astype(np.float32)
        levels = frames.max() + 10 * np.log10(to_power(frames).mean(axis=0))
        rise = levels - self.background
        if rise.max() > STANDS_OUT_DB:  # else the sound is as steady as the background, and is all that there is
            levels[rise < max(STANDS_OUT_DB, min(rise.max() / 2, 2 * STANDS_OUT_DB))] = -np.inf
        bins = np.flatnonzero(levels > levels.max() - RANGE_DB)
        return float(self.hertz[bins[0]]), float(self.hertz[bins[-1] + 2])
