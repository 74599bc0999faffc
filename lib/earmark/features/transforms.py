"""The papers' spectrograms, before standardising. Each takes a `Signal` and gives (frames, bins)."""

import functools
from collections.abc import Callable

import librosa
import numpy as np

from earmark.features.spectra import cqt_hertz, cqt_magnitude, stft_magnitude
from earmark.recipes.settings import Feature

LEAST_POWER = 1e-10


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


@functools.cache
def mel_bank(feature: Feature) -> np.ndarray:
    """(STFT bins, mel bins)."""
    return librosa.filters.mel(sr=feature.rate, n_fft=feature.fft, n_mels=feature.bins, fmin=feature.fmin).T.copy()


def a_weighting(hertz: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):  # 0 Hz is clipped to -80 dB
        return librosa.A_weighting(hertz).astype(np.float32)


def decibels(power: np.ndarray, top_db: float) -> np.ndarray:
    """Power in dB, at most `top_db` under its highest. Overwrites `power`."""
    np.maximum(power, max(LEAST_POWER, power.max() * 10 ** (-top_db / 10)), out=power)
    return np.multiply(np.log10(power, out=power), 10, out=power)


def mel_of_log(signal: Signal, feature: Feature) -> np.ndarray:
    return np.log10(1 + signal.stft(feature)) @ mel_bank(feature)


def mel_of_weighted(signal: Signal, feature: Feature) -> np.ndarray:
    weights = a_weighting(np.fft.rfftfreq(feature.fft, 1 / feature.rate))
    return (decibels(signal.stft(feature) ** 2, top_db=99) + weights) @ mel_bank(feature)


def weighted_cqt(signal: Signal, feature: Feature) -> np.ndarray:
    # The paper's reference level is a constant offset, which standardising removes.
    return decibels(cqt_magnitude(signal.samples, feature) ** 2, top_db=80) + a_weighting(cqt_hertz(feature))


def log_of_mel(signal: Signal, feature: Feature) -> np.ndarray:
    return decibels(signal.stft(feature) ** 2 @ mel_bank(feature), top_db=80)


TRANSFORMS: dict[str, Callable[[Signal, Feature], np.ndarray]] = {
    "mel_of_log": mel_of_log,
    "mel_of_weighted": mel_of_weighted,
    "weighted_cqt": weighted_cqt,
    "log_of_mel": log_of_mel,
}
