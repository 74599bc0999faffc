"""Cutting (frames, bins) spectrograms into windows. Short clips repeat; nothing is ever padded in memory."""

import numpy as np

from earmark.recipes.settings import Windows


def training_length(frames: int, windows: Windows) -> int:
    return min(max(frames, windows.repeat_to), windows.cut_to or max(frames, windows.repeat_to))


def covering_starts(frames: int, windows: Windows) -> np.ndarray:
    """Overlapping windows over the whole clip; the last one ends where the clip does."""
    last = max(frames, windows.repeat_to) - windows.frames
    return np.append(np.arange(0, last, windows.hop), last)


def sparse_starts(frames: int, windows: Windows) -> np.ndarray:
    """As few windows as hear every frame, and one more. A short clip goes round once, however often it would repeat."""
    covering = covering_starts(frames, windows)
    count = -(-frames // windows.frames) + 1
    if count >= len(covering):
        return covering
    looped = frames < windows.repeat_to
    return np.linspace(0, frames if looped else frames - windows.frames, count, endpoint=not looped).astype(int)


def training_starts(frames: int, windows: Windows, count: int, rng: np.random.Generator) -> np.ndarray:
    """All of the cut clip's windows if that is `count` of them, else `count` at random offsets."""
    length = training_length(frames, windows)
    starts = covering_starts(length, windows)
    return starts if len(starts) == count else rng.integers(length - windows.frames + 1, size=count)


def spread_starts(frames: int, windows: Windows, count: int) -> np.ndarray:
    """`count` of the cut clip's windows, evenly spread: a cheap stand-in for prediction between epochs."""
    starts = covering_starts(training_length(frames, windows), windows)
    return starts[np.linspace(0, len(starts) - 1, count).round().astype(int)]


def loud_start_odds(spectrogram: np.ndarray, windows: Windows) -> np.ndarray:
    """The cumulative chance of each start, which grows with the window's loudest frame. Short clips start anywhere."""
    from scipy.ndimage import maximum_filter1d

    odds = np.ones(len(spectrogram))
    if len(spectrogram) > windows.frames:
        loudness = np.exp(spectrogram.astype(np.float32).clip(max=10)).mean(axis=1, dtype=float)
        loudest = maximum_filter1d(loudness, windows.frames)[windows.frames // 2 :]
        odds = (loudest[: len(spectrogram) - windows.frames + 1] - loudness.min() + 1e-6) ** 2
    return (np.cumsum(odds)[:-1] / odds.sum()).astype(np.float32)


def cut_windows(
    spectrogram: np.ndarray, starts: np.ndarray, windows: Windows, speeds: np.ndarray | None = None
) -> np.ndarray:
    """(windows, bins, frames), wrapping round at the clip's end. At a speed, frames are skipped or repeated."""
    offsets, middle = np.arange(windows.frames), windows.frames / 2
    if speeds is not None:
        offsets = np.round(middle + (offsets - middle) * speeds[:, None]).astype(int)
    rows = starts[:, None] + offsets
    cut = spectrogram.take(rows % len(spectrogram), axis=0)
    if not windows.repeats:
        cut[(rows < 0) | (rows >= len(spectrogram))] = 0
    return cut.transpose(0, 2, 1)
