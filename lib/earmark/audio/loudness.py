"""How loud a sound is and where it stands out. Standardised features know neither."""

from typing import NamedTuple

import numpy as np

from earmark.audio.decode import Sound

SLICE_SECONDS = 0.05
SILENT_DB = -200.0
STEADY_DB = 6  # a sound whose slices stay within this range is steady, as hiss and hum are
LEAST_STEADY_SLICES = 4
ABOVE_QUIETEST_DB = 3


class Loudness(NamedTuple):
    level: float  # of the loudest slice, in dB under full scale
    steady: bool
    audible: slice  # the slices, less those at both ends that hold only the background


def _levels(samples: np.ndarray, size: int) -> np.ndarray:
    slices = samples[: len(samples) // size * size].reshape(-1, size)
    with np.errstate(over="ignore", invalid="ignore"):
        power = np.nan_to_num(slices.var(axis=1), nan=np.inf)
    return np.clip(10 * np.log10(power.astype(float) + 1e-300), SILENT_DB, -SILENT_DB)


def level_of(sound: Sound) -> float:
    return float(_levels(sound.samples, min(len(sound.samples), round(SLICE_SECONDS * sound.rate))).max())


def loudness(sound: Sound, size: int | None = None) -> Loudness:
    """Judged on slices of `size` samples."""
    size = min(len(sound.samples), size or round(SLICE_SECONDS * sound.rate))
    # Differences weigh high frequencies more, so that rumble neither hides a sound nor counts as one.
    levels = _levels(np.diff(sound.samples, prepend=sound.samples[0]), size)
    above = np.flatnonzero((np.ptp(levels) < STEADY_DB) | (levels > levels.min() + ABOVE_QUIETEST_DB))
    audible = slice(int(above[0]), int(above[-1]) + 1)
    # Hiss that starts late or fades in is still hiss, so its first and last tenth do not count.
    edge = 1 + (audible.stop - audible.start) // 10
    core = levels[audible][edge:-edge]
    steady = np.ptp(core if len(core) >= LEAST_STEADY_SLICES else levels) < STEADY_DB
    return Loudness(level_of(sound), bool(steady), audible)
