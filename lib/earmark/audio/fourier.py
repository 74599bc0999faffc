"""Short-time Fourier transforms with centred frames and a periodic Hann window, as librosa's."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

BLOCK_SAMPLES = 1 << 16  # frames are transformed in blocks that stay in the processor's cache


@functools.cache
def hann(size: int) -> np.ndarray:
    return np.hanning(size + 1)[:-1].astype(np.float32)


def frame_blocks(count: int, size: int, samples: int = BLOCK_SAMPLES) -> Iterator[slice]:
    step = max(1, samples // size)
    return (slice(start, start + step) for start in range(0, count, step))


def spectra_of(frames: np.ndarray) -> np.ndarray:
    return scipy.fft.rfft(frames * hann(frames.shape[1]), overwrite_x=True)


def magnitude_blocks(samples: np.ndarray, fft: int, hop: int) -> Iterator[np.ndarray]:
    """`stft_magnitude`, some frames at a time."""
    frames = sliding_window_view(np.pad(samples, fft // 2, mode="reflect"), fft)[::hop]
    return (np.abs(spectra_of(frames[block])) for block in frame_blocks(len(frames), fft, 4 * BLOCK_SAMPLES))


def stft_magnitude(samples: np.ndarray, fft: int, hop: int) -> np.ndarray:
    """(frames, bins), with the ends reflected."""
    magnitudes, done = np.empty((1 + (len(samples) - fft % 2) // hop, fft // 2 + 1), np.float32), 0
    for block in magnitude_blocks(samples, fft, hop):  # joining them would hold the whole twice
        magnitudes[done : done + len(block)] = block
        done += len(block)
    return magnitudes


def inverse_stft(blocks: Iterable[np.ndarray], fft: int, hop: int, length: int) -> np.ndarray:
    """`length` samples from blocks of (frames, bins), by overlapping and adding. The hop must divide the FFT size."""
    overlap, done = fft // hop, 0
    total = np.zeros((length // hop + 2 * overlap, hop), dtype=np.float32)
    for spectra in blocks:
        frames = scipy.fft.irfft(spectra, overwrite_x=True)
        frames *= hann(fft)
        for part in range(overlap):
            total[done + part : done + part + len(frames)] += frames[:, part * hop : (part + 1) * hop]
        done += len(frames)
    ages = np.arange(len(total))[:, None] - np.arange(overlap)  # which frame each part of the window came from
    weight = ((ages >= 0) & (ages < done)).astype(np.float32) @ hann(fft).reshape(overlap, hop) ** 2
    total /= np.maximum(weight, 1e-20, out=weight)
    return total.reshape(-1)[fft // 2 : fft // 2 + length]
