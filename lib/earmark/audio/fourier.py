"""Short-time Fourier transforms with centred frames and a periodic Hann window, as librosa's."""

import functools
from collections.abc import Iterator

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

BLOCK_SAMPLES = 1 << 16  # frames are transformed in blocks that stay in the processor's cache


@functools.cache
def hann(size: int) -> np.ndarray:
    return np.hanning(size + 1)[:-1].astype(np.float32)


def frame_blocks(frames: np.ndarray) -> Iterator[slice]:
    size = max(1, BLOCK_SAMPLES // frames.shape[1])
    return (slice(start, start + size) for start in range(0, len(frames), size))


def stft(samples: np.ndarray, fft: int, hop: int) -> np.ndarray:
    """(frames, bins), complex, with zeros beyond the ends."""
    return scipy.fft.rfft(sliding_window_view(np.pad(samples, fft // 2), fft)[::hop] * hann(fft), overwrite_x=True)


def stft_magnitude(samples: np.ndarray, fft: int, hop: int) -> np.ndarray:
    """(frames, bins), with the ends reflected."""
    frames = sliding_window_view(np.pad(samples, fft // 2, mode="reflect"), fft)[::hop]
    magnitude = np.empty((len(frames), fft // 2 + 1), dtype=np.float32)
    for block in frame_blocks(frames):
        np.abs(scipy.fft.rfft(frames[block] * hann(fft), overwrite_x=True), out=magnitude[block])
    return magnitude


def inverse_stft(spectra: np.ndarray, hop: int, length: int) -> np.ndarray:
    """`length` samples from (frames, bins), by overlapping and adding. The hop must divide the FFT size."""
    frames = scipy.fft.irfft(spectra, overwrite_x=True)
    count, fft = frames.shape
    frames *= hann(fft)
    total, weight = np.zeros((2, max(count, length // hop) + fft // hop, hop), dtype=np.float32)
    for part, start in enumerate(range(0, fft, hop)):
        total[part : part + count] += frames[:, start : start + hop]
        weight[part : part + count] += hann(fft)[start : start + hop] ** 2
    total /= np.maximum(weight, 1e-20, out=weight)
    return total.reshape(-1)[fft // 2 : fft // 2 + length]
