"""What makes a window the same at any gain."""

import numpy as np

RANGE_DB = 80
DB_PER_UNIT = 10
PEAK = 0.7


def levelled(windows: np.ndarray) -> np.ndarray:
    """(windows, bins, frames) in dB, cut off 80 dB under each one's peak, less its mean, in units of 10 dB."""
    levels = windows.astype(np.float32)
    np.maximum(levels, levels.max(axis=(1, 2), keepdims=True) - RANGE_DB, out=levels)
    levels -= levels.mean(axis=(1, 2), keepdims=True)
    return np.divide(levels, DB_PER_UNIT, out=levels)


def peak_normalised(windows: np.ndarray) -> np.ndarray:
    """(windows, samples in a frame, frames) with each one's peak at `PEAK`."""
    samples = windows.astype(np.float32)
    return samples * (PEAK / np.abs(samples).max(axis=(1, 2), keepdims=True).clip(min=1e-9))


def to_power(decibels: np.ndarray) -> np.ndarray:
    """Relative to the highest, so that no gain can overflow."""
    levels = decibels.astype(np.float32)
    return np.exp((levels - levels.max()).clip(min=-200) * np.float32(np.log(10) / 10))
