"""A recording of any length to features and scores, piece by piece, with the values that it would give whole.

It is resampled once for each rate, and each window is scored once.
"""

import math
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

import numpy as np
import soxr

from earmark.audio.decode import Sound, blocks
from earmark.audio.source import Source
from earmark.features.extract import Extractor
from earmark.parallel import on_all_cores
from earmark.recipes.settings import Feature, Plan
from earmark.tagging.frame_scorer import FrameStream

PIECE_FRAMES = 1 << 14  # of the finest feature
MOST_PIECE_SAMPLES, MOST_PIECE_SCORES = 1 << 23, 1 << 21
MARGIN_SECONDS = 0.5  # at least as far as a frame's filters reach


class Heard(NamedTuple):
    spectrograms: dict[Feature, np.ndarray]  # the next frames of each
    until: float  # the seconds that have been read
    is_last: bool


def cut(audio: Source | Sound, seconds: int, most_samples: float = math.inf) -> Iterator[tuple[Sound, bool]]:
    """Pieces of that length, whatever blocks the decoder gives, each with whether it is the last."""
    held = list[np.ndarray]()
    for samples, rate in blocks(audio):
        held.append(samples)
        while sum(map(len, held)) > (size := int(min(seconds * rate, most_samples))):
            joined = np.concatenate(held) if held[1:] else held[0]
            yield Sound(joined[:size], rate), False
            held = [joined[size:]]
    yield Sound(np.concatenate(held), rate), True


class _Resampler:
    """As `resample`."""

    def __init__(self, given: int, rate: int) -> None:
        self.given, self.rate, self.taken, self.made = given, rate, 0, 0
        self.stream = soxr.ResampleStream(given, rate, 1, quality="HQ") if given != rate else None

    def add(self, samples: np.ndarray, is_last: bool) -> np.ndarray:
        if not self.stream:
            return samples
        self.taken += len(samples)
        resampled = self.stream.resample_chunk(np.ascontiguousarray(samples), is_last)
        self.made += len(resampled)
        missing = math.ceil(self.taken * self.rate / self.given) - self.made
        return np.append(resampled, np.zeros(missing, np.float32)) if is_last and missing else resampled


class _FeatureStream:
    def __init__(self, feature: Feature) -> None:
        self.feature, self.margin = feature, math.ceil(max(feature.fft, MARGIN_SECONDS * feature.rate) / feature.hop)
        self.held, self.given = np.zeros(0, np.float32), 0  # samples, and how many of their frames have been given

    def add(self, samples: np.ndarray, is_last: bool) -> np.ndarray:
        held = np.concatenate([self.held, samples])
        frames = Extractor(Sound(held, self.feature.rate)).stored(self.feature)
        first, stop = self.given, len(frames) if is_last else max(self.given, len(frames) - self.margin)
        self.given = min(stop, self.margin)
        self.held = held[(stop - self.given) * self.feature.hop :]
        return frames[first:stop]


def _heard(plan: Plan, tags: int, audio: Source | Sound) -> Generator[Heard, None, None]:
    streams, resamplers, count = [*map(_FeatureStream, plan.features)], dict[int, _Resampler](), 0

    def hear(piece: tuple[Sound, bool]) -> Heard:
        (samples, rate), is_last = piece
        at_rate = {wanted: resampler.add(samples, is_last) for wanted, resampler in resamplers.items()}
        return Heard({s.feature: s.add(at_rate[s.feature.rate], is_last) for s in streams}, count / rate, is_last)

    frames = min(PIECE_FRAMES, MOST_PIECE_SCORES // tags)
    for piece in cut(audio, math.ceil(frames / plan.finest.frame_rate), MOST_PIECE_SAMPLES):
        samples, rate = piece[0]
        resamplers = resamplers or {wanted: _Resampler(rate, wanted) for wanted in {f.rate for f in plan.features}}
        count += len(samples)
        yield on_all_cores(hear, [piece])[0]  # which keeps BLAS to one thread, clear of the networks'


def heard(plan: Plan, tags: int, audio: Source | Sound) -> Iterator[Heard]:
    """The plan's features, for so many tags. Each piece is read while the one before is in use."""
    with closing(_heard(plan, tags, audio)) as pieces, ThreadPoolExecutor(1) as reader:
        piece = next(pieces)
        while not piece.is_last:
            coming = reader.submit(lambda: next(pieces))
            yield piece
            piece = coming.result()
        yield piece


def member_scores(streams: Mapping[str, FrameStream], piece: Heard) -> dict[str, np.ndarray]:
    """The (frames, 2, tags) scores that a piece settles, for the members that have any."""
    scores = {name: s.add(piece.spectrograms[s.scorer.recipe.feature], piece.is_last) for name, s in streams.items()}
    return {name: settled for name, settled in scores.items() if settled is not None}
