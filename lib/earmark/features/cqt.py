"""The constant-Q transform, equal to librosa's but with the filters built once."""

import functools
import threading

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.decode import Sound, resample
from earmark.audio.fourier import frame_blocks
from earmark.errors import EarmarkError
from earmark.recipes.settings import Feature

CQT_SPARSITY = 0.01  # librosa's default
BUILDING = threading.Lock()  # librosa imports its parts on first use, which threads must not race for


def cqt_hertz(feature: Feature) -> np.ndarray:
    return feature.fmin * 2 ** (np.arange(feature.bins) / feature.bins_per_octave)


@functools.cache
def _cqt_octaves(feature: Feature) -> list[tuple[int, np.ndarray]]:
    """From the top octave down: how many times the signal is halved, and (samples, 2 x bins) real kernels.

    librosa multiplies each frame's FFT by a sparsified basis. Both steps are linear, so they fold into one matrix.
    """
    import librosa  # a second's work, which the other features do without

    hertz = cqt_hertz(feature)
    if not (hertz[0] > 0 and hertz[-1] < feature.rate / 2):
        raise EarmarkError(f"feature {feature.name}: its bins must lie between 0 Hz (set fmin) and half the rate")
    ratio = 2 ** (2 / feature.bins_per_octave)
    bandwidth = (ratio - 1) / (ratio + 1)
    octaves = []
    halvings = 0
    for top in range(feature.bins, 0, -feature.bins_per_octave):
        centres = hertz[max(0, top - feature.bins_per_octave) : top]
        wavelets, lengths = librosa.filters.wavelet(freqs=centres, sr=feature.rate / 2**halvings, alpha=bandwidth)
        size = wavelets.shape[1]
        basis = scipy.fft.fft(wavelets * lengths[:, None] / size)[:, : size // 2 + 1]
        sparse = librosa.util.sparsify_rows(basis, quantile=CQT_SPARSITY).toarray()
        kernels = scipy.fft.fft(sparse, n=size) * np.sqrt(2**halvings / lengths[:, None])
        octaves.append((halvings, np.ascontiguousarray(kernels.T, dtype=np.complex64).view(np.float32)))
        if (feature.hop >> halvings) % 2 == 0:
            halvings += 1
    return octaves


def cqt_magnitude(samples: np.ndarray, feature: Feature) -> np.ndarray:
    """(frames, bins)."""
    with BUILDING:
        octaves = _cqt_octaves(feature)
    count = 1 + len(samples) // feature.hop
    responses, halved = [], 0
    for halvings, kernels in octaves:
        if halvings > halved:
            samples, halved = resample(Sound(samples, 2), 1).samples, halvings
        frames = sliding_window_view(np.pad(samples, len(kernels) // 2), len(kernels))
        frames = frames[:: feature.hop >> halvings][:count]
        blocks = frame_blocks(*frames.shape)
        response = np.concatenate([np.ascontiguousarray(frames[block]) @ kernels for block in blocks])
        responses.append(np.abs(response.view(np.complex64)))
    return np.hstack(responses[::-1])
