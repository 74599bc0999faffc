"""Which frequency each of a feature's bins stands for."""

import numpy as np

from earmark.features import yamnet
from earmark.features.cqt import cqt_hertz
from earmark.features.scales import mel_edges
from earmark.recipes.settings import Feature


def bin_hertz(feature: Feature) -> np.ndarray:
    """The frequency at the centre of each bin."""
    if feature.transform == "yamnet":
        return np.fft.rfftfreq(yamnet.FFT, 1 / yamnet.RATE) @ yamnet.mel_bank() / yamnet.mel_bank().sum(axis=0)
    return cqt_hertz(feature) if feature.transform == "weighted_cqt" else mel_edges(feature)[1:-1]
