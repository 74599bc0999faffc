"""YAMNet's front end, from its published constants."""

import functools

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.fourier import frame_blocks, hann
from earmark.recipes.settings import yamnet_band

RATE, HOP, WINDOW, FFT = 16_000, 160, 400, 512
BINS = 64
LOWEST_HERTZ, HIGHEST_HERTZ = yamnet_band(RATE)
LOG_OFFSET = 0.001  # the network hears log(mel magnitude + LOG_OFFSET)


def _htk_mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(hertz / 700)


@functools.cache
def mel_bank() -> np.ndarray:
    """(257 STFT bins, 64 mel bins): triangles of height 1, evenly spaced and straight on HTK's mel scale."""
    centres, spacing = np.linspace(_htk_mel(LOWEST_HERTZ), _htk_mel(HIGHEST_HERTZ), BINS + 2, retstep=True)
    distance = np.abs(_htk_mel(np.fft.rfftfreq(FFT, 1 / RATE))[:, None] - centres[1:-1])
    return np.maximum(0, 1 - distance / spacing).astype(np.float32)


def mel_magnitudes(samples: np.ndarray) -> np.ndarray:
    """Mono samples at 16 kHz to (1 + samples // 160, 64) mel magnitudes, before the logarithm.

    Frame `i` is centred on `i` x 10 ms, with the ends reflected. Magnitudes scale with the samples, so a gain can be
    applied to either.
    """
    padded = np.pad(samples.astype(np.float32, copy=False), WINDOW // 2, mode="reflect")
    frames = sliding_window_view(padded, WINDOW)[::HOP]
    mel = np.empty((len(frames), BINS), dtype=np.float32)
    for block in frame_blocks(len(frames), FFT):
        mel[block] = np.abs(scipy.fft.rfft(frames[block] * hann(WINDOW), FFT)) @ mel_bank()
    return mel
