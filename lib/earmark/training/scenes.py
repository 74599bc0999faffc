"""Training windows with a target for each frame: sounds mixed with each other and with generated backgrounds.

Targets are (3, tags, frames), in the planes `PRESENT`, `ONSET` and `MAYBE`. Annotated events fill the first two. A clip
with tags alone fills the third wherever it can be heard: its tags are somewhere in those frames, and in no others.
Where some clips have only decisions, a fourth plane, `UNKNOWN`, marks what nobody reviewed.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from earmark.data.corpus import Clip
from earmark.features.cache import Cache
from earmark.features.levels import levelled, to_power
from earmark.features.windows import loud_start_odds
from earmark.recipes.settings import Recipe
from earmark.training.backgrounds import Backgrounds, gain
from earmark.training.batches import Batches
from earmark.training.losses import MAYBE, ONSET, PRESENT, UNKNOWN, window_targets
from earmark.training.split import Example

ONSET_FRAMES = 2  # to each side of an onset, over which its target falls to 0
AUDIBLE_DB = 35  # under a clip's loudest frame
ANYWHERE_SHARE = 0.15  # of annotated windows, which are not drawn to an event
CUT_SHARE = 0.35  # of clips, which start or stop within their window
EMPTY_SHARE, SILENT_SHARE = 0.15, 0.1  # of windows that hold only a background; of those that hold nothing
CLICKS = (0, 0, 0, 1, 1, 2)  # in such a window
VOICE_SHARE = 0.25  # of backgrounds
SAME_BAND_SHARE, EMPTY_BIN_DB = 0.6, 40  # of backgrounds that end where the sound's bins fall this far under most
LOWEST_CUT, MOST_LOST = 0.55, 0.6  # a narrow band keeps this share of the bins, and loses at most this of the sound
# Against a clip's loudest frame, or an annotated recording's own background.
SECOND_SOUND_DB = {False: (-15, 5), True: (-10, 10)}
SOUNDSCAPE_DB = (-8, 8)
BACKGROUND_DB = {False: (-45, -3), True: (-15, 3)}


class Layer(NamedTuple):
    power: np.ndarray  # (bins, frames), relative to the level that other layers are set against
    targets: np.ndarray


Soundscapes = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]  # draws power, and (tags, frames) labels


class Profile(NamedTuple):
    """What is worked out once for a clip with tags alone."""

    audible: np.ndarray  # by frame
    odds: np.ndarray


class Scenes(Batches):
    """`Batches` for a recipe that scores frames. Unless `drawn`, they hold each clip whole and unchanged."""

    def __init__(self, examples: Sequence[Example], recipe: Recipe, tags: Sequence[str], cache: Cache) -> None:
        super().__init__(examples, recipe, tags, cache)
        self.frames, self._columns = recipe.windows.frames, {tag: column for column, tag in enumerate(tags)}
        annotated = {e.clip.name: Example(e.clip, e.effect) for e in examples if e.clip.events is not None}
        self._recordings = list(annotated.values())
        self._recording_ends = np.cumsum([len(self.spectrogram(example)) for example in self._recordings])
        self._planes = UNKNOWN + any(example.clip.reviewed for example in examples)
        self.soundscapes: Soundscapes | None = None
        # These fill on first use, and every drawn copy shares them.
        self._profiles: dict[Example, Profile] = {}
        self._events: dict[str, np.ndarray] = {}
        self._backgrounds: list[Backgrounds] = []

    def _events_in_frames(self, clip: Clip) -> np.ndarray:
        """(events, 3): start, end and the tag's column."""
        if clip.name not in self._events:
            rate = self.recipe.feature.frame_rate
            rows = [(event.start * rate, event.end * rate, self._columns[event.tag]) for event in clip.events or ()]
            self._events[clip.name] = np.reshape(rows, (-1, 3))
        return self._events[clip.name]

    def _profile(self, example: Example, spectrogram: np.ndarray) -> Profile:
        if example not in self._profiles:
            levels, energy = levelled(spectrogram[None])[0], to_power(spectrogram).mean(axis=1)
            odds = loud_start_odds(levels / (levels.std() or 1), self.recipe.windows)
            self._profiles[example] = Profile(energy > energy.max() * 10 ** (-AUDIBLE_DB / 10), odds)
        return self._profiles[example]

    def _layer(self, example: Example, truth: np.ndarray, spectrogram: np.ndarray, positions: np.ndarray) -> Layer:
        """The clip at these fractional frames, which wrap round at its end."""
        positions = (positions + 0.5) % len(spectrogram) - 0.5
        rows = positions.round().astype(int).clip(0, len(spectrogram) - 1)
        power = to_power(spectrogram.take(rows, axis=0).T)
        targets = np.zeros((self._planes, len(self.tags), self.frames), np.float32)
        if example.clip.events is None:
            targets[MAYBE, truth] = self._profile(example, spectrogram).audible[rows]
            return Layer(_relative(power, annotated=False), targets)
        if example.clip.reviewed:
            step = 1 / self.recipe.feature.frame_rate
            targets[UNKNOWN] = ~example.clip.known(self.tags, positions * step, step).T
        events = self._events_in_frames(example.clip)
        for start, end, tag in events[(events[:, 1] > positions.min() - 1) & (events[:, 0] < positions.max() + 2)]:
            covered = np.minimum(end, positions + 0.5) - np.maximum(start, positions - 0.5)
            targets[PRESENT, int(tag)] += covered.clip(min=0)
            targets[ONSET, int(tag)] += (1 - np.abs(positions - start) / ONSET_FRAMES).clip(min=0)
        return Layer(_relative(power, annotated=True), targets)

    def _start(self, example: Example, spectrogram: np.ndarray, span: float, rng: np.random.Generator) -> float:
        """The first frame of a window that covers `span` frames."""
        if example.focus:
            start = rng.uniform(*example.focus[:2]) * self.recipe.feature.frame_rate - rng.uniform(0.05, 0.95) * span
        elif self.recipe.loud_crops and example.clip.events is None:
            start = float(np.searchsorted(self._profile(example, spectrogram).odds, rng.random()))
        else:
            start = rng.uniform(0, len(spectrogram)) - span / 2
        return np.clip(start, 0, last) if (last := len(spectrogram) - 1 - span) >= 0 else start

    def _drawn_layer(self, row: int, rng: np.random.Generator) -> Layer:
        example = self.examples[row]
        annotated = example.clip.events is not None
        if annotated and self._recordings and rng.random() < ANYWHERE_SHARE:
            ends = self._recording_ends
            example = self._recordings[np.searchsorted(ends, rng.integers(ends[-1]), "right")]
        spectrogram = self.spectrogram(example)
        offsets = np.arange(self.frames) * np.exp(rng.uniform(-1, 1) * self.recipe.stretch)
        start = self._start(example, spectrogram, offsets[-1], rng)
        layer = self._layer(example, self.truth[row], spectrogram, round(start) + offsets)
        if not annotated and rng.random() < CUT_SHARE:
            _cut(layer, len(spectrogram), rng)
        return layer

    def _background(
        self, sound: np.ndarray, rng: np.random.Generator, clicks: int = 0, voices: bool = True
    ) -> np.ndarray:
        if not self._backgrounds:
            self._backgrounds.append(Backgrounds(self.recipe.feature, self.frames))
        (backgrounds,) = self._backgrounds
        power = backgrounds.draw(rng, clicks)
        if voices and rng.random() < VOICE_SHARE:
            power = backgrounds.voice(rng) + power * gain(rng, (-50, -10))
        if rng.random() < SAME_BAND_SHARE:  # or the recordings' own bandwidth would pass for a tag
            levels = sound.mean(axis=1)
            _cut_above(power, np.flatnonzero(levels >= np.median(levels) * 10 ** (-EMPTY_BIN_DB / 10))[-1] + 1)
        return power

    def _scene(self, row: int, rng: np.random.Generator) -> Layer:
        recipe, annotated = self.recipe, self.examples[row].clip.events is not None
        layers, other = [self._drawn_layer(row, rng)], int(rng.integers(len(self.examples)))
        if recipe.hiss and rng.random() < EMPTY_SHARE:
            power = self._background(layers[0].power, rng, int(rng.choice(CLICKS)))
            power *= rng.random() > SILENT_SHARE
            return Layer(self._narrowed(power, rng), np.zeros_like(layers[0].targets))
        if rng.random() < recipe.mix and (self.examples[other].clip.events is not None) == annotated:
            second = self._drawn_layer(other, rng)
            layers.append(second._replace(power=second.power * gain(rng, SECOND_SOUND_DB[annotated])))
        if self.soundscapes and rng.random() < recipe.pseudo_share:
            power, targets = self.soundscapes(rng)
            layers.append(
                Layer(_relative(power, annotated) * gain(rng, SOUNDSCAPE_DB), np.zeros_like(layers[0].targets))
            )
            layers[-1].targets[PRESENT] = targets
        power = np.sum([layer.power for layer in layers], axis=0)
        if rng.random() < recipe.hiss:
            power += self._background(power, rng, voices=not annotated) * gain(rng, BACKGROUND_DB[annotated])
        for layer in [] if annotated else layers:
            prevailing = (layer.power * (2 * layer.power > power)).sum(axis=0)
            layer.targets[MAYBE] *= 4 * prevailing > layer.power.sum(axis=0)
        targets = np.sum([layer.targets for layer in layers], axis=0)
        return Layer(self._narrowed(power, rng, keep_sound=True), targets)

    def _narrowed(self, power: np.ndarray, rng: np.random.Generator, keep_sound: bool = False) -> np.ndarray:
        """As if recorded at a lower rate, unless that would take away the sound."""
        if rng.random() < self.recipe.narrow:
            top = round(len(power) * rng.uniform(LOWEST_CUT, 1))
            salient = np.maximum(0, power / (np.median(power, axis=1, keepdims=True) + 1e-12) - 10).sum(axis=1)
            if not keep_sound or salient[top:].sum() <= MOST_LOST * salient.sum():
                _cut_above(power, top)
        return power

    def _whole(self, row: int) -> Iterator[Layer]:
        example = self.examples[row]
        spectrogram = self.spectrogram(example)
        for start in self.fixed_starts(len(spectrogram)):
            yield self._layer(example, self.truth[row], spectrogram, start + np.arange(self.frames))

    def targets_at(self, row: int, start: int) -> np.ndarray:
        """Those of an example's unchanged window."""
        example, positions = self.examples[row], start + np.arange(self.frames)
        return self._layer(example, self.truth[row], self.spectrogram(example), positions).targets.clip(max=1)

    def _window(self, power: np.ndarray) -> np.ndarray:
        return levelled(10 * np.log10(power[None] + np.float32(1e-30)))[0]

    def pairs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for row in range(len(self.examples)):
            rng, count = self.rng, self.recipe.windows_per_clip
            for power, targets in (self._scene(row, rng) for _ in range(count)) if rng else self._whole(row):
                yield self._window(power), targets.clip(max=1)


class WindowScenes(Scenes):
    """`Scenes` with targets of (batch, tags), for a network that scores whole windows."""

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return ((windows, window_targets(targets)) for windows, targets in super().__iter__())


def _relative(power: np.ndarray, annotated: bool) -> np.ndarray:
    """Against the background of an annotated recording, or a clip's loudest frame."""
    return power / (max(np.exp(np.log(power).mean()), np.float32(1e-5)) if annotated else power.mean(axis=0).max())


def _cut_above(power: np.ndarray, top: int) -> None:
    """A steep low-pass filter, from that bin up."""
    power[top:] *= np.float32(0.001) ** np.arange(1, len(power) - top + 1).clip(max=6)[:, None]


def _cut(layer: Layer, length: int, rng: np.random.Generator) -> None:
    """Silence the window on one or both sides of its loudest frame, so that the network learns where sounds end."""
    frames, loudest = layer.power.shape[1], int(np.abs(layer.power).sum(axis=0).argmax())
    kept = min(length, round(frames * rng.uniform(0.3, 0.9)))
    first = loudest - rng.integers(kept)
    outside = (np.arange(frames) < first) | (np.arange(frames) >= first + kept)
    layer.power[:, outside] = 0
    layer.targets[:, :, outside] = 0
