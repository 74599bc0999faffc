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


def _onset(samples: np.ndarray, rate: int, peak: float) -> int | None:
    """Where the trailing RMS first stays above the threshold for the hold time."""
    window, hold = max(1, int(SOX_RMS_SECONDS * rate)), max(1, round(SOX_HOLD_SECONDS * rate))
    least = SOX_THRESHOLD * peak / PEAK
    least_energy = window * least**2
    step = 2 * hold  # most clips start at once, so look a little at a time
    for start in range(0, len(samples), step):
        if peak_of(samples[max(0, start - window) : start + step]) <= least:
            continue
        block = samples[max(0, start - window) : start + step + hold].astype(np.float64)
        energy = np.cumsum(np.concatenate([np.zeros(max(0, window - start)), block**2]))
        loud_so_far = np.cumsum(np.concatenate([[0], energy[window:] - energy[:-window] > least_energy]))
        held = np.flatnonzero(loud_so_far[hold:] - loud_so_far[:-hold] == hold)
        if len(held):
            return start + int(held[0])
    return None


def between_silent_ends(sound: Sound) -> np.ndarray:
    """Paischer and Prinz: all but the silence at both ends, as SoX cuts it."""
    start = _onset(sound.samples, sound.rate, peak_of(sound.samples))
    rest = sound.samples[start:]
    tail = None if start is None else _onset(rest[::-1], sound.rate, peak_of(rest))
    keep = np.zeros(len(sound.samples), dtype=bool)
    if tail is not None:
        keep[start : len(keep) - tail] = True
    return keep


def _moving_average(values: np.ndarray, decay: float) -> np.ndarray:
    """`total = decay * total + value` at every step, by doubling the reach until the rest has died away."""
    totals, reach = values.astype(np.float64), 1
    while reach < len(totals) and decay**reach > 1e-10:
        totals[reach:] += decay**reach * totals[:-reach]
        reach *= 2
    return totals


def active(sound: Sound) -> np.ndarray:
    """Agafonov and Shuranov: the samples whose moving average of energy is near enough to the clip's highest.

    The average at a block's two ends bounds it in between, so only the doubtful blocks are worked out sample by sample.
    """
    count, decay = len(sound.samples), np.exp(-1 / (ACTIVITY_SECONDS * sound.rate))
    size = max(1, round(ACTIVITY_SECONDS * sound.rate / 2))
    fading = decay ** np.arange(1, size + 1)
    squares = np.empty((-(-count // size), size), dtype=np.float32)
    squares[-1] = 0
    with np.errstate(over="ignore"):
        np.square(sound.samples, out=squares.reshape(-1)[:count])
        ends = _moving_average(squares @ (fading[::-1] / decay).astype(np.float32), fading[-1])
    if not 1e-20 < ends.max() < 1e30 and (peak := peak_of(sound.samples)):  # squares past the range of float32
        return active(Sound(sound.samples / np.float32(peak), sound.rate))
    before = np.concatenate([[0], ends[:-1]])
    lowest, highest = before * fading[-1], ends / fading[-1]

    def inside(chosen: np.ndarray) -> np.ndarray:
        return (before[chosen, None] + np.cumsum(squares[chosen] / fading, axis=1)) * fading

    threshold = inside(highest >= ends.max()).max() * 10 ** (ACTIVITY_FLOOR_DB / 10)
    keep = np.repeat(lowest >= threshold, size).reshape(-1, size)
    doubtful = (lowest < threshold) & (highest >= threshold)
    keep[doubtful] = inside(doubtful) >= threshold
    return keep.reshape(-1)[:count]


DETECTORS: dict[str, Callable[[Sound], np.ndarray]] = {"ends": between_silent_ends, "activity": active}


def kept_samples(sound: Sound, method: str) -> np.ndarray:
    """A mask over the samples. If nothing would be left, the whole clip is kept."""
    keep = choose("silence method", method, DETECTORS)(sound)
    return keep if keep.any() else ~keep


def keep_and_normalise(sound: Sound, keep: np.ndarray) -> Sound:
    first, count = keep.argmax(), np.count_nonzero(keep)
    stretch = slice(first, first + count)
    samples = sound.samples[stretch if keep[stretch].all() else keep]  # a slice is many times faster than a mask
    samples = samples / np.float32(peak_of(samples) or 1)
    return Sound(np.multiply(samples, np.float32(PEAK), out=samples), sound.rate)
