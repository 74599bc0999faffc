"""The two papers' ways to remove silence. Each says which samples to keep."""

from collections.abc import Callable

import numpy as np

from earmark.audio.decode import Sound
from earmark.errors import choose

# SoX: norm -0.1 silence 1 0.025 0.15% norm -0.1 reverse silence 1 0.025 0.15% reverse
PEAK = 10 ** (-0.1 / 20)
SOX_THRESHOLD = 0.0015
SOX_HOLD_SECONDS = 0.025
SOX_RMS_SECONDS = 0.02

ACTIVITY_SECONDS = 0.01
ACTIVITY_FLOOR_DB = -40


def peak_of(samples: np.ndarray) -> float:
    return float(max(samples.max(), -samples.min()))


def _onset(samples: np.ndarray, rate: int) -> int | None:
    """Where the trailing RMS first stays above the threshold for the hold time."""
    window, hold = max(1, int(SOX_RMS_SECONDS * rate)), max(1, round(SOX_HOLD_SECONDS * rate))
    least_energy = window * (SOX_THRESHOLD * peak_of(samples) / PEAK) ** 2
    step = 10 * hold  # most clips start at once, so look a little at a time
    for start in range(0, len(samples), step):
        block = samples[max(0, start - window) : start + step + hold].astype(np.float64)
        energy = np.cumsum(np.pad(block**2, (max(0, window - start), 0)))
        loud_so_far = np.cumsum(np.r_[0, energy[window:] - energy[:-window] > least_energy])
        held = np.flatnonzero(loud_so_far[hold:] - loud_so_far[:-hold] == hold)
        if len(held):
            return start + int(held[0])
    return None


def between_silent_ends(sound: Sound) -> np.ndarray:
    """Paischer and Prinz: all but the silence at both ends, as SoX cuts it."""
    start = _onset(sound.samples, sound.rate)
    tail = None if start is None else _onset(sound.samples[start:][::-1], sound.rate)
    keep = np.zeros(len(sound.samples), dtype=bool)
    if tail is not None:
        keep[start : len(keep) - tail] = True
    return keep


def active(sound: Sound) -> np.ndarray:
    """Agafonov and Shuranov: the samples whose moving average of energy is near enough to the clip's highest."""
    from scipy.signal import lfilter

    decay = np.exp(-1 / (ACTIVITY_SECONDS * sound.rate))
    # The offset keeps digital silence from decaying into denormal numbers, which are slow.
    energy = lfilter([1 - decay], [1, -decay], np.square(sound.samples, dtype=np.float64) + 1e-100)
    return energy >= energy.max() * 10 ** (ACTIVITY_FLOOR_DB / 10)


DETECTORS: dict[str, Callable[[Sound], np.ndarray]] = {"ends": between_silent_ends, "activity": active}


def kept_samples(sound: Sound, method: str) -> np.ndarray:
    """A mask over the samples. If nothing would be left, the whole clip is kept."""
    keep = choose("silence method", method, DETECTORS)(sound)
    return keep if keep.any() else ~keep


def keep_and_normalise(sound: Sound, keep: np.ndarray) -> Sound:
    samples = sound.samples[keep]
    return Sound(samples / np.float32(peak_of(samples) or 1) * np.float32(PEAK), sound.rate)
