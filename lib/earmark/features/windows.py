"""Cutting (frames, bins) spectrograms into windows. Short clips repeat; nothing is ever padded in memory."""

import numpy as np

from earmark.recipes.settings import Windows


def training_length(frames: int, windows: Windows) -> int:
    return min(max(frames, windows.repeat_to), windows.cut_to or max(frames, windows.repeat_to))


def covering_starts(frames: int, windows: Windows) -> np.ndarray:
    """Overlapping windows over the whole clip; the last one ends where the clip does."""
    last = max(frames, windows.repeat_to) - windows.frames
    return np.append(np.arange(0, last, windows.hop), last)


def training_starts(frames: int, windows: Windows, count: int, rng: np.random.Generator) -> np.ndarray:
    """All of the cut clip's windows if that is `count` of them, else `count` at random offsets."""
    length = training_length(frames, windows)
    starts = covering_starts(length, windows)
    return starts if len(starts) == count else rng.integers(length - windows.frames + 1, size=count)


def spread_starts(frames: int, windows: Windows, count: int) -> np.ndarray:
    """`count` of the cut clip's windows, evenly spread: a cheap stand-in for prediction between epochs."""
    starts = covering_starts(training_length(frames, windows), windows)
    return starts[np.linspace(0, len(starts) - 1, count).round().astype(int)]


def cut_windows(spectrogram: np.ndarray, starts: np.ndarray, windows: Windows) -> np.ndarray:
    """(windows, bins, frames), wrapping round at the clip's end."""
    return spectrogram.take(starts[:, None] + np.arange(windows.frames), axis=0, mode="wrap").transpose(0, 2, 1)
