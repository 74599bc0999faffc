"""The mel filters and the A-weighting curve, equal to librosa's, whose import would double the time to tag a clip."""

import functools

import numpy as np

from earmark.recipes.settings import Feature

# Slaney's scale: 15 equal steps up to 1 kHz, then 27 steps for each factor of 6.4.
BREAK_HERTZ, BREAK_MEL, LOG_STEP = 1000, 15, np.log(6.4) / 27
FILTERS_PER_BAND = 16


def mel_edges(feature: Feature) -> np.ndarray:
    """The filters' centres in Hz, with the first one's lower edge before them and the last one's upper edge after."""
    ends = np.array([feature.fmin, feature.fmax or feature.rate / 2]) / BREAK_HERTZ
    low, high = BREAK_MEL * np.minimum(ends, 1) + np.log(np.maximum(ends, 1)) / LOG_STEP
    mels = np.linspace(low, high, feature.bins + 2)
    return BREAK_HERTZ * np.where(mels < BREAK_MEL, mels / BREAK_MEL, np.exp(LOG_STEP * (mels - BREAK_MEL)))


@functools.cache
def mel_bank(feature: Feature) -> np.ndarray:
    """(STFT bins, mel bins): triangles of equal area."""
    hertz, edges = np.fft.rfftfreq(feature.fft, 1 / feature.rate)[:, None], mel_edges(feature)
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    return (np.maximum(0, triangles) * 2 / (high - low)).astype(np.float32)


@functools.cache
def _bands(feature: Feature) -> list[tuple[slice, np.ndarray]]:
    bands = []
    for filters in np.hsplit(mel_bank(feature), range(FILTERS_PER_BAND, feature.bins, FILTERS_PER_BAND)):
        used = filters.max(axis=1) > 0
        reach = slice(used.argmax(), len(used) - used[::-1].argmax())
        bands.append((reach, filters[reach].copy()))
    return bands


def to_mel(spectrum: np.ndarray, feature: Feature) -> np.ndarray:
    """`spectrum @ mel_bank(feature)`, without multiplying the zeros that most of the bank is."""
    return np.hstack([spectrum[:, reach] @ filters for reach, filters in _bands(feature)])


def a_weighting(hertz: np.ndarray) -> np.ndarray:
    """Decibels to add at each frequency (IEC 61672), down to -80."""
    square, (top, bottom, low, middle) = hertz**2, np.array([12194.217, 20.598997, 107.65265, 737.86223]) ** 2
    gain = top * square**2 / ((square + top) * (square + bottom) * np.sqrt((square + low) * (square + middle)))
    return np.maximum(2 + 20 * np.log10(gain + 1e-30), -80).astype(np.float32)
