"""Spectrograms, before standardising. Each takes a `Signal` and gives (frames, bins)."""

import functools
from collections.abc import Callable

import numpy as np

from earmark.audio.fourier import magnitude_blocks, stft_magnitude
from earmark.features.cqt import cqt_hertz, cqt_magnitude
from earmark.features.scales import a_weighting, to_mel
from earmark.features.yamnet import mel_magnitudes
from earmark.recipes.settings import Feature

LEAST_POWER = 1e-10
WEIGHTED_RANGE_DB = 99
SILENT_POWER, HIGHEST_MAGNITUDE = np.float32(1e-20), 1e15  # within the range of float32


class Signal:
    """Samples at a feature's rate. Features with the same FFT and hop share one STFT."""

    def __init__(self, samples: np.ndarray) -> None:
        self.samples = samples
        self._stfts: dict[tuple[int, int], np.ndarray] = {}

    def stft(self, feature: Feature) -> np.ndarray:
        setting = (feature.fft, feature.hop)
        if setting not in self._stfts:
            self._stfts[setting] = stft_magnitude(self.samples, *setting)
        return self._stfts[setting]


def decibels(power: np.ndarray, top_db: float) -> np.ndarray:
    """Power in dB, at most `top_db` under its highest. Overwrites `power`."""
    power.clip(max(LEAST_POWER, power.max() * 10 ** (-top_db / 10)), np.inf, out=power)
    return np.multiply(np.log10(power, out=power), 10, out=power)


def _levels(power: np.ndarray) -> np.ndarray:
    """Power in dB, each frame by itself. Overwrites `power`."""
    return np.multiply(np.log10(np.add(power, SILENT_POWER, out=power), out=power), 10, out=power)


@functools.cache
def _mel_weights(feature: Feature) -> np.ndarray:
    return to_mel(a_weighting(np.fft.rfftfreq(feature.fft, 1 / feature.rate))[None], feature)


def mel_of_log(signal: Signal, feature: Feature) -> np.ndarray:
    raised = signal.stft(feature) + 1
    return to_mel(np.log10(raised, out=raised), feature)


def mel_of_weighted(signal: Signal, feature: Feature) -> np.ndarray:
    magnitude = signal.stft(feature)
    raised = magnitude.clip(max(LEAST_POWER**0.5, magnitude.max() * 10 ** (-WEIGHTED_RANGE_DB / 20)), np.inf)
    # The filters are linear, so scaling to dB and weighting can wait for their few outputs.
    return 20 * to_mel(np.log10(raised, out=raised), feature) + _mel_weights(feature)


def weighted_cqt(signal: Signal, feature: Feature) -> np.ndarray:
    # The paper's reference level is a constant offset, which standardising removes.
    return decibels(cqt_magnitude(signal.samples, feature) ** 2, top_db=80) + a_weighting(cqt_hertz(feature))


def log_of_mel(signal: Signal, feature: Feature) -> np.ndarray:
    if feature.keeps_time:
        blocks = magnitude_blocks(signal.samples, feature.fft, feature.hop)  # a long piece's STFT is never held
        return _levels(np.concatenate([to_mel(np.square(x.clip(max=HIGHEST_MAGNITUDE)), feature) for x in blocks]))
    return decibels(to_mel(signal.stft(feature) ** 2, feature), top_db=80)


def yamnet(signal: Signal, feature: Feature) -> np.ndarray:
    return _levels(np.square(mel_magnitudes(signal.samples).clip(max=HIGHEST_MAGNITUDE)))


def waveform(signal: Signal, feature: Feature) -> np.ndarray:
    """The samples themselves, a hop to a frame, within the range of float16."""
    samples = signal.samples.clip(-6e4, 6e4)
    return np.pad(samples, (0, feature.hop - len(samples) % feature.hop)).reshape(-1, feature.hop)


TRANSFORMS: dict[str, Callable[[Signal, Feature], np.ndarray]] = {
    "mel_of_log": mel_of_log,
    "mel_of_weighted": mel_of_weighted,
    "weighted_cqt": weighted_cqt,
    "log_of_mel": log_of_mel,
    "yamnet": yamnet,
    "waveform": waveform,
}
