"""One clip's samples to a network's windows, as ONNX nodes. It follows `features/`, and tests hold the two together."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from earmark.audio.decode import Sound, resample
from earmark.audio.fourier import hann
from earmark.features import yamnet
from earmark.features.levels import DB_PER_UNIT, PEAK, RANGE_DB, levelled, peak_normalised
from earmark.features.scales import mel_bank
from earmark.features.transforms import HIGHEST_MAGNITUDE, SILENT_POWER
from earmark.graphs.builder import Value
from earmark.recipes.settings import Feature, Windows
from earmark.tagging.yamnet_model import at_true_level

FILTER_REACH = 160  # samples at the lower rate, beyond which soxr's filter has died away
LARGEST_SAMPLE = 6e4


def _polyphase_filters(given: int, rate: int) -> tuple[np.ndarray, int]:
    """soxr's filter, from its answers to clicks: (samples made in a round, 1, taps), and the taps before a round."""
    taken, made = given // math.gcd(given, rate), rate // math.gcd(given, rate)
    rounds = math.ceil(FILTER_REACH / min(taken, made))  # that it reaches to either side
    clicks = np.zeros((taken, 2 * rounds + 1, taken), np.float32)
    clicks[:, rounds] = np.eye(taken)
    answers = resample(Sound(clicks.reshape(-1), given), rate).samples.reshape(taken, 2 * rounds + 1, made)
    return np.ascontiguousarray(answers[:, ::-1].transpose(2, 1, 0)).reshape(made, 1, -1), rounds * taken


def resampled(samples: Value, given: int, rate: int) -> Value:
    if given == rate:
        return samples
    (filters, reach), taken = _polyphase_filters(given, rate), given // math.gcd(given, rate)
    rounds = samples.reshape(1, 1, -1).op("Conv", filters, strides=[taken], pads=[reach, reach + taken])
    # soxr rounds the length to the nearest, and a zero makes up what rounding up adds.
    nearest, length = (2 * samples.length() * rate + given) / (2 * given), (samples.length() * rate + given - 1) / given
    kept = rounds.op("Transpose", perm=[0, 2, 1]).reshape(-1).first(nearest)
    return kept.op("Pad", [0, 1]).first(length)


def _reflected(samples: Value, size: int) -> Value:
    """With so many samples mirrored at each end, again and again if the clip is shorter."""
    period = (2 * samples.length() - 2).op("Max", 1)

    def mirrored(places: Value) -> Value:
        return samples.take((places % period).op("Min", period - places % period))

    before, after = samples.graph.value(np.arange(-size, 0)), samples.length() + np.arange(size)
    return mirrored(before).op("Concat", samples, mirrored(after), axis=0)


def _power_spectra(samples: Value, window: int, fft: int, hop: int) -> Value:
    padded = _reflected(samples, window // 2).op("Pad", [0, fft - window]).reshape(1, -1, 1)
    spectra = padded.op("STFT", hop, np.pad(hann(window), (0, fft - window)), fft, onesided=1)
    return (spectra * spectra).reduce("Sum", 3).take(0).op("Min", HIGHEST_MAGNITUDE**2)


def _decibels(power: Value) -> Value:
    return (power + SILENT_POWER).op("Log") * float(10 / np.log(10))


def _log_of_mel(samples: Value, feature: Feature) -> Value:
    return _decibels(_power_spectra(samples, feature.fft, feature.fft, feature.hop) @ mel_bank(feature))


def _yamnet(samples: Value, feature: Feature) -> Value:
    mel = _power_spectra(samples, yamnet.WINDOW, yamnet.FFT, yamnet.HOP).op("Sqrt") @ yamnet.mel_bank()
    return _decibels(mel * mel)


def _waveform(samples: Value, feature: Feature) -> Value:
    length = (samples.length() / feature.hop + 1) * feature.hop
    padded = samples.op("Clip", -LARGEST_SAMPLE, LARGEST_SAMPLE).op("Pad", [0, feature.hop])
    return padded.first(length).reshape(-1, feature.hop)


TRANSFORMS = {"log_of_mel": _log_of_mel, "yamnet": _yamnet, "waveform": _waveform}


def in_half_precision(values: Value) -> Value:
    """Rounded as the cache rounds them, since that is what the networks have heard."""
    return values.astype(np.float16).astype(np.float32)


def spectrogram(samples: Value, rate: int, feature: Feature) -> Value:
    """(frames, bins), as `Extractor.stored`."""
    return in_half_precision(TRANSFORMS[feature.transform](resampled(samples, rate, feature.rate), feature))


def _levelled(windows: Value) -> Value:
    levels = windows.op("Max", windows.reduce("Max", 1, 2, keepdims=True) - float(RANGE_DB))
    return (levels - levels.reduce("Mean", 2, keepdims=True).reduce("Mean", 1, keepdims=True)) / float(DB_PER_UNIT)


def _peak_normalised(windows: Value) -> Value:
    return windows * (PEAK / windows.op("Abs").reduce("Max", 1, 2, keepdims=True).op("Max", 1e-9))


def _at_true_level(windows: Value) -> Value:
    return ((windows * float(np.log(10) / 20)).op("Exp") + yamnet.LOG_OFFSET).op("Log")


PREPARATIONS: dict[Any, Callable[[Value], Value]] = {
    levelled: _levelled,
    peak_normalised: _peak_normalised,
    at_true_level: _at_true_level,
}


def network_input(frames: Value, starts: Value, windows: Windows, preparation: Any, mirrored: bool = False) -> Value:
    """(windows, 1, 1, bins, frames): a batch of one for each start.

    Beyond its ends, the spectrogram goes round, or is `mirrored`, or has zeros if the windows do not repeat.
    """
    rows, count = starts.reshape(-1, 1) + np.arange(windows.frames), frames.length()
    if not windows.repeats:
        frames, rows = frames.op("Pad", [0, 0, 1, 0]), ((rows >= 0) & (rows < count)).op("Where", rows, count)
    elif mirrored:
        rows = (rows % (2 * count)).op("Min", 2 * count - 1 - rows % (2 * count))
    else:
        rows = rows % count
    return PREPARATIONS[preparation](frames.take(rows).op("Transpose", perm=[0, 2, 1])).op("Unsqueeze", [1, 2])
