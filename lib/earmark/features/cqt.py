"""The constant-Q transform, equal to librosa's but with the filters built once, and without its import."""

import functools
import math

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.decode import Sound, resample
from earmark.audio.fourier import frame_blocks
from earmark.errors import EarmarkError
from earmark.recipes.settings import Feature

CQT_SPARSITY = 0.01  # librosa's default


def cqt_hertz(feature: Feature) -> np.ndarray:
    return feature.fmin * 2 ** (np.arange(feature.bins) / feature.bins_per_octave)


def _wavelet(length: float, period: float, size: int) -> np.ndarray:
    """A complex tone under a Hann window that sums to 1, in the middle of `size` samples. All are in samples."""
    times = np.arange(-length // 2, length // 2)
    window, before = np.hanning(len(times) + 1)[:-1], (size - len(times)) // 2
    tone = np.exp(2j * np.pi * times / period) * window / window.sum()
    return np.pad(tone, (before, size - before - len(times))).astype(np.complex64)


def _sparsified(spectra: np.ndarray) -> np.ndarray:
    """Each row without its smallest values, as many as add up to less than `CQT_SPARSITY` of it."""
    sizes = np.abs(spectra)
    rising = np.sort(sizes)
    dropped = rising.cumsum(axis=1) < CQT_SPARSITY * sizes.sum(axis=1, keepdims=True)
    return spectra * (sizes >= np.where(dropped, np.inf, rising).min(axis=1, keepdims=True))


@functools.cache
def _cqt_octaves(feature: Feature) -> list[tuple[int, np.ndarray]]:
    """From the top octave down: how many times the signal is halved, and (samples, 2 x bins) real kernels.

    librosa multiplies each frame's FFT by a sparsified basis. Both steps are linear, so they fold into one matrix.
    """
    hertz = cqt_hertz(feature)
    if not (hertz[0] > 0 and hertz[-1] < feature.rate / 2):
        raise EarmarkError(f"feature {feature.name}: its bins must lie between 0 Hz (set fmin) and half the rate")
    ratio = 2 ** (2 / feature.bins_per_octave)
    bandwidth = (ratio - 1) / (ratio + 1)
    octaves = []
    halvings = 0
    for top in range(feature.bins, 0, -feature.bins_per_octave):
        centres = hertz[max(0, top - feature.bins_per_octave) : top]
        periods = feature.rate / 2**halvings / centres
        lengths = periods / bandwidth
        size = 2 ** math.ceil(math.log2(lengths.max()))
        wavelets = np.stack([_wavelet(length, period, size) for length, period in zip(lengths, periods, strict=True)])
        sparse = _sparsified(scipy.fft.fft(wavelets * lengths[:, None] / size)[:, : size // 2 + 1])
        kernels = scipy.fft.fft(sparse, n=size) * np.sqrt(2**halvings / lengths[:, None])
        octaves.append((halvings, np.ascontiguousarray(kernels.T, dtype=np.complex64).view(np.float32)))
        if (feature.hop >> halvings) % 2 == 0:
            halvings += 1
    return octaves


def cqt_magnitude(samples: np.ndarray, feature: Feature) -> np.ndarray:
    """(frames, bins)."""
    count = 1 + len(samples) // feature.hop
    magnitude, top, halved = np.empty((count, feature.bins), np.float32), feature.bins, 0
    for halvings, kernels in _cqt_octaves(feature):
        if halvings > halved:
            samples, halved = resample(Sound(samples, 2), 1).samples, halvings
        size, silence = len(kernels), np.zeros(len(kernels) // 2, np.float32)
        frames = sliding_window_view(np.concatenate([silence, samples, silence]), size)[:: feature.hop >> halvings]
        response = np.empty((count, kernels.shape[1]), np.float32)
        for block in frame_blocks(count, size):
            np.matmul(np.ascontiguousarray(frames[:count][block]), kernels, out=response[block])
        bins = kernels.shape[1] // 2
        magnitude[:, top - bins : top] = np.abs(response.view(np.complex64))
        top -= bins
    return magnitude
