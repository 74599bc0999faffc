"""`Scenes` of samples, for encoders that take a waveform."""

import numpy as np

from earmark.features.levels import peak_normalised
from earmark.features.windows import cut_windows
from earmark.training.backgrounds import TILTS_DB, gain
from earmark.training.losses import UNKNOWN
from earmark.training.scenes import BACKGROUND_DB, EMPTY_SHARE, SECOND_SOUND_DB, SILENT_SHARE, Layer, Profile, Scenes
from earmark.training.split import Example

LOWEST_HERTZ = 50


def _decibels(frames: np.ndarray) -> np.ndarray:
    """(frames, samples) as a spectrogram of one bin."""
    return 10 * np.log10(np.square(frames, dtype=np.float32).mean(axis=1, keepdims=True) + 1e-20)


class WaveScenes(Scenes):
    """A layer's `power` holds samples here, and a short clip is followed by silence."""

    def _profile(self, example: Example, spectrogram: np.ndarray) -> Profile:
        if example in self._profiles:
            return self._profiles[example]
        return super()._profile(example, _decibels(self.spectrogram(example)))

    def _layer(self, example: Example, truth: np.ndarray, spectrogram: np.ndarray, positions: np.ndarray) -> Layer:
        samples = cut_windows(spectrogram, positions[:1].astype(int), self.recipe.windows)[0].astype(np.float32)
        targets = super()._layer(example, truth, spectrogram[:, :1], positions).targets
        targets[:UNKNOWN, :, (positions < 0) | (positions >= len(spectrogram))] = 0
        return Layer(samples / max(np.sqrt(np.square(samples).mean(axis=0).max()), 1e-9), targets)

    def _start(self, example: Example, spectrogram: np.ndarray, span: float, rng: np.random.Generator) -> float:
        spare = self.frames - len(spectrogram)
        return -rng.uniform(0, spare) if spare > 0 else super()._start(example, spectrogram, span, rng)

    def _hiss(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        hertz = np.fft.rfftfreq(shape[0] * shape[1], 1 / self.recipe.feature.rate).clip(min=LOWEST_HERTZ)
        colour = 10 ** (rng.uniform(*TILTS_DB) * np.log2(hertz) / 20)
        noise = np.fft.irfft(np.fft.rfft(rng.normal(size=shape[0] * shape[1])) * colour, shape[0] * shape[1])
        return (noise / noise.std()).astype(np.float32).reshape(shape[::-1]).T

    def _scene(self, row: int, rng: np.random.Generator) -> Layer:
        (samples, targets), other = self._drawn_layer(row, rng), int(rng.integers(len(self.examples)))
        if self.recipe.hiss and rng.random() < EMPTY_SHARE:
            return Layer(self._hiss(samples.shape, rng) * (rng.random() > SILENT_SHARE), np.zeros_like(targets))
        if rng.random() < self.recipe.mix:
            second = self._drawn_layer(other, rng)
            samples = samples + second.power * np.sqrt(gain(rng, SECOND_SOUND_DB[False]))
            targets = targets + second.targets
        if rng.random() < self.recipe.hiss:
            samples = samples + self._hiss(samples.shape, rng) * np.sqrt(gain(rng, BACKGROUND_DB[False]))
        return Layer(samples, targets)

    def _window(self, power: np.ndarray) -> np.ndarray:
        return peak_normalised(power[None])[0]
