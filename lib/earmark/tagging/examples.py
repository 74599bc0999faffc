"""Made-up sounds, from which int8 takes the range of each layer. They are the same for every model and machine."""

import numpy as np

from earmark.audio.decode import Sound
from earmark.features.extract import Extractor
from earmark.features.windows import cut_windows
from earmark.recipes.settings import Recipe
from earmark.tagging.frame_scorer import preparation

WINDOWS = 32


def _sound(rng: np.random.Generator, count: int, rate: int) -> np.ndarray:
    """Coloured noise or a gliding tone with harmonics, steady or in decaying bursts, over a background."""
    times = np.arange(count) / rate
    if rng.random() < 0.5:
        slope = np.arange(1, count // 2 + 2) ** -rng.uniform(0, 1)
        sound = np.fft.irfft(np.fft.rfft(rng.standard_normal(count)) * slope, count)
    else:
        hertz = rate * 2 ** (rng.uniform(-7, -3) + rng.uniform(0, 0.5) * np.sin(rng.uniform(1, 30) * times))
        phase = 2 * np.pi * np.cumsum(hertz) / rate
        sound = np.sum([np.sin(harmonic * phase) / harmonic for harmonic in range(1, rng.integers(2, 12))], axis=0)
    bursts = np.exp(-(times % rng.uniform(0.1, 1.5)) * rng.choice([0, 5, 20, 100]))
    background = rng.standard_normal(count) * 10 ** rng.uniform(-4, -1)
    return ((sound / np.abs(sound).max() * bursts + background) * 10 ** rng.uniform(-2, 0)).astype(np.float32)


def example_windows(recipe: Recipe) -> np.ndarray:
    """(windows, bins, frames), as the recipe's network takes them."""
    rng, feature, start = np.random.default_rng(0), recipe.feature, np.zeros(1, int)
    sounds = (
        Sound(_sound(rng, recipe.windows.frames * feature.hop, feature.rate), feature.rate) for _ in range(WINDOWS)
    )
    windows = np.concatenate([cut_windows(Extractor(sound).stored(feature), start, recipe.windows) for sound in sounds])
    return preparation(recipe)(windows)
