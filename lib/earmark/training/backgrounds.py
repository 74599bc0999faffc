"""Generated hiss, hum, clicks and voices, as the power in a feature's bins. No tag is ever in them."""

import numpy as np

from earmark.audio.decode import Sound
from earmark.features.extract import Extractor
from earmark.features.levels import to_power
from earmark.features.scales import mel_edges
from earmark.recipes.settings import Feature

HISS_WINDOWS, HUMS, CLICKS, VOICES = 16, 12, 12, 32
TILTS_DB = (-7, 1.5)  # an octave: from under brown noise to over white
WHITE_SHARE = 0.3
HUM_SHARE, HUM_DB = 0.3, (-10, 40)
CLICK_DB = (5, 60)
FORMANT_DB = 8


def gain(rng: np.random.Generator, decibels: tuple[float, float]) -> np.float32:
    """A random factor on power."""
    return np.float32(10 ** (rng.uniform(*decibels) / 10))


def _spread(size: int, knots: int) -> np.ndarray:
    """The (size, knots) matrix of linear interpolation."""
    return np.maximum(0, 1 - np.abs(np.linspace(0, knots - 1, size)[:, None] - np.arange(knots)))


def _voice(length: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Syllables of pulses whose pitch wanders: as low as speech, or as high as birds."""
    samples, start = np.zeros(length), 0
    pitch = rng.uniform(80, 250) if rng.random() < 0.5 else 80 * 50 ** rng.random()
    usual = min(0.08 * 10 ** rng.random() * rate, length / 3)
    while (size := min(int(usual * rng.uniform(0.5, 1.5)), length - start)) > 8:
        hertz = pitch * np.exp(np.interp(np.arange(size), np.linspace(0, size, 3), rng.normal(0, 0.15, 3)))
        phase, harmonics = np.pi * np.cumsum(hertz) / rate, max(1, rate / 2 // hertz.max())
        pulses = (np.sin((2 * harmonics + 1) * phase) / (2 * np.sin(phase) + 1e-9) - 0.5).clip(-harmonics, harmonics)
        samples[start : start + size] = pulses * np.hanning(size) ** 0.5 * rng.uniform(0.3, 1)
        start += size + int(usual * rng.uniform(0, 1.5))
    return samples


class Backgrounds:
    """Made once from samples, through the feature itself, so that their texture is that of recorded ones."""

    def __init__(self, feature: Feature, frames: int) -> None:
        rng, self.frames = np.random.default_rng(0), frames
        margin = -(-feature.fft // feature.hop)
        time = np.arange((frames + 2 * margin) * feature.hop) / feature.rate

        def power(samples: np.ndarray) -> np.ndarray:
            values = Extractor(Sound(samples.astype(np.float32), feature.rate)).values(feature)
            return to_power(values[margin:-margin].T)

        def hum() -> np.ndarray:
            orders = np.arange(1, rng.choice([2, 4, 8, 16]))
            hertz = rng.choice([50, 60]) * orders[:, None]
            sizes = rng.uniform(0.3, 1, hertz.shape) / orders[:, None] * (hertz < feature.rate / 2)
            return (sizes * np.sin(2 * np.pi * (hertz * time + rng.random(hertz.shape)))).sum(axis=0)

        def click() -> np.ndarray:
            samples, length = np.zeros(len(time)), min(int(rng.choice([1, 1, 8, 64])), feature.hop)
            at = len(time) // 2 + rng.integers(feature.hop)
            samples[at : at + length] = rng.normal(size=length) if rng.random() < 0.5 else 1
            return samples

        self.hiss = power(rng.normal(size=HISS_WINDOWS * len(time)))
        self.hums = [power(hum())[:, :frames] for _ in range(HUMS)]
        self.clicks = [power(click())[:, :frames] for _ in range(CLICKS)]
        self.voices = [power(_voice(len(time), feature.rate, rng))[:, :frames] for _ in range(VOICES)]
        self.octaves = np.log2(mel_edges(feature)[1:-1])

    def voice(self, rng: np.random.Generator) -> np.ndarray:
        """(bins, frames) whose loudest frame has a mean of 1: syllables, with formants that move."""
        power = np.roll(self.voices[rng.integers(VOICES)], rng.integers(self.frames), 1)
        knots = rng.normal(0, FORMANT_DB, (10, rng.integers(3, 4 + self.frames // 12)))
        knots -= np.linspace(0, rng.uniform(0, 45), len(knots))[:, None]
        decibels = _spread(len(power), len(knots)) @ knots @ _spread(self.frames, knots.shape[1]).T
        power = power * to_power(decibels)
        return power / power.mean(axis=0).max()

    def draw(self, rng: np.random.Generator, clicks: int = 0) -> np.ndarray:
        """(bins, frames) with a mean of about 1: hiss of some colour, perhaps with hum, and that many clicks."""
        start, corner = rng.integers(self.hiss.shape[1] - self.frames), rng.uniform(*self.octaves[[0, -1]]) - 3
        tilt = 0 if rng.random() < WHITE_SHARE else rng.uniform(*TILTS_DB)
        colour = 10 ** (tilt * np.maximum(0, self.octaves - corner) / 10)
        power = self.hiss[:, start : start + self.frames] * colour.astype(np.float32)[:, None]
        if rng.random() < HUM_SHARE:
            hum = self.hums[rng.integers(HUMS)]
            power += hum * (gain(rng, HUM_DB) * power.mean() / hum.mean())
        power /= power.mean()
        for _ in range(clicks):
            power += np.roll(self.clicks[rng.integers(CLICKS)], rng.integers(self.frames), 1) * gain(rng, CLICK_DB)
        return power
