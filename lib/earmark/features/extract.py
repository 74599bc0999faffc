"""One decoded clip to any number of features, doing each shared step once."""

import functools
from os import PathLike
from pathlib import Path

import numpy as np

from earmark.audio.decode import Sound, decode, resample
from earmark.audio.effects import Effect
from earmark.audio.silence import keep_and_normalise, kept_samples
from earmark.audio.source import Source
from earmark.errors import UnreadableAudio, choose
from earmark.features.transforms import TRANSFORMS, Signal
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Feature


def standardise(values: np.ndarray) -> np.ndarray:
    """Zero mean and unit deviation over the whole clip; zeros for a constant one."""
    if values.min() == values.max():
        return np.zeros_like(values)
    centred = values - values.mean()  # numpy sums in pairs, so float32 is exact enough
    return np.divide(centred, np.sqrt(np.square(centred).mean()), out=centred)


class Extractor:
    """Keeps a clip's silence masks, resampled signals and STFTs for the features that follow."""

    def __init__(self, sound: Sound, trim: bool = True) -> None:
        self.sound, self.trim = sound, trim
        self._masks: dict[str, np.ndarray] = {}
        self._signals: dict[tuple[str, int, Effect | None], Signal] = {}

    @functools.cached_property
    def _constant(self) -> bool:
        return self.sound.samples.min() == self.sound.samples.max()

    def kept(self, method: str) -> np.ndarray:
        if method not in self._masks:
            self._masks[method] = kept_samples(self.sound, method)
        return self._masks[method]

    def _signal(self, feature: Feature, effect: Effect | None) -> Signal:
        key = (feature.silence, feature.rate, effect)
        if key not in self._signals:
            if effect:
                sound = effect(Sound(self._signal(feature, None).samples, feature.rate))
            else:
                trim = self.trim and not feature.keeps_time
                sound = keep_and_normalise(self.sound, self.kept(feature.silence)) if trim else self.sound
            self._signals[key] = Signal(resample(sound, feature.rate).samples)
        return self._signals[key]

    def values(self, feature: Feature, effect: Effect | None = None) -> np.ndarray:
        """(frames, bins) in float32, unpadded, and standardised unless the feature keeps its levels."""
        transform = choose("transform", feature.transform, TRANSFORMS)
        values = transform(self._signal(feature, effect), feature)
        if feature.keeps_time:
            return values
        # Of a constant clip, standardising would blow up the filters' own shapes.
        return np.zeros_like(values) if self._constant else standardise(values)

    def stored(self, feature: Feature, effect: Effect | None = None) -> np.ndarray:
        """The same in float16: what the cache holds, and so what every network hears, in training or tagging."""
        return self.values(feature, effect).astype(np.float16)


@functools.cache
def check_feature(feature: Feature) -> None:
    """Try the feature on a moment of noise, so that a bad setting shows before long work."""
    Extractor(Sound(np.random.default_rng(0).random(feature.hop, np.float32), feature.rate)).values(feature)


@functools.cache
def _built_in(name: str) -> Feature:
    return Catalog().feature(name)


def extract(path: str | PathLike[str], feature: str | Feature = "mel_n", trim: bool = True) -> np.ndarray:
    """A file's feature as (bins, frames) in float32, standardised and unpadded.

    Args:
        path: An audio file, in any format and at any sample rate.
        feature: A name from `earmark recipes`, or a recipe's `feature`.
        trim: False skips the silence step and its peak normalisation.

    Example:
        >>> earmark.extract("recordings/night.wav", "logmel64", trim=False).shape  # of four seconds
        (64, 251)
    """
    settings = _built_in(feature) if isinstance(feature, str) else feature
    try:
        return Extractor(decode(Source(Path(path))), trim).values(settings).T
    except UnreadableAudio as reason:
        raise UnreadableAudio(f"cannot read {path}: {reason}") from None
