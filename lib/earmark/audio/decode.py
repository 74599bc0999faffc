"""A file to mono float32 samples, whole or block by block."""

import functools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike

from earmark.audio.chunks import Chunk, check_rate, gathered
from earmark.audio.gaps import Gap, describe_gaps
from earmark.audio.reader import Reader
from earmark.audio.source import Source
from earmark.audio.store import cache_root, note_file
from earmark.errors import UnreadableAudio
from earmark.files import write_whole
from earmark.messages import say

BLOCK_SAMPLES = 1 << 21  # over all channels
MOST_CHANNELS = 256
LONGEST_CLIP_SECONDS = 1200  # what is held in memory at once
REMEMBERED_FROM_BYTES = 1 << 22  # finding a compressed file's length reads all of it


class Sound(NamedTuple):
    samples: np.ndarray
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


def decode(source: Source, longest: float = math.inf) -> Sound:
    """The file's samples at their own rate. Raises `UnreadableAudio` with the reason."""
    return joined(blocks(source), longest)


def joined(parts: Iterable[Sound], longest: float = math.inf) -> Sound:
    """The parts end to end. Raises `UnreadableAudio` as soon as they pass `longest` seconds."""
    held, seconds = [], 0.0
    for part in parts:
        held.append(part)
        check_length(seconds := seconds + part.seconds, longest)
    return Sound(np.concatenate([part.samples for part in held]), held[0].rate)


def check_length(seconds: float, longest: float) -> None:
    """Raises `UnreadableAudio` for a clip that is too long to hold."""
    if seconds > longest + 1:
        raise UnreadableAudio(f"it is over {longest / 60:.0f} minutes long; annotate it, or cut it into clips")


def pieces(audio: Source | Sound, seconds: float) -> Iterator[Sound]:
    """The audio as one piece if it is about `seconds` long or less, else in pieces of about that length."""
    held: list[Sound] = []
    for block in blocks(audio):
        if sum(part.seconds for part in held) > seconds + 1 and block.seconds > 1:
            yield joined(held)
            held = []
        held.append(block)
    yield joined(held)


def blocks(audio: Source | Sound) -> Iterator[Sound]:
    """The samples in order and at one rate, some seconds at a time. Raises `UnreadableAudio` if there are none.

    A damaged stretch is given as silence, and named on standard error.
    """
    if isinstance(audio, Sound):
        starts = range(0, len(audio.samples), BLOCK_SAMPLES)
        yield from (Sound(audio.samples[start : start + BLOCK_SAMPLES], audio.rate) for start in starts)
        return
    gaps: list[Gap] = []
    with opened(audio) as reader:
        yield from mono_blocks(chunks_of(reader, audio.span, gaps), audio.span)
    if gaps:
        _say_once(f"earmark: {describe_gaps(audio, gaps)}", audio.stamp())


@functools.lru_cache(maxsize=256)
def _say_once(message: str, stamp: str) -> None:
    say(message)


@contextmanager
def opened(source: Source) -> Iterator[Reader]:
    """A reader of the source's whole file. The system's errors become `UnreadableAudio`."""
    try:
        with source.open() as file:
            yield Reader(file, replace(source, span=None).stamp())
    except OSError as error:
        raise UnreadableAudio(error.strerror or str(error)) from None


def chunks_of(reader: Reader, span: tuple[float, float] | None, gaps: list[Gap]) -> Iterator[Chunk]:
    """The samples of a span or of the whole file. The gaps that are met are added to `gaps`."""
    start, stop = span or (0.0, math.inf)
    count = 0
    for item in reader.read(start, BLOCK_SAMPLES, stop - start):
        if isinstance(item, Gap):
            gaps.append(item)
        elif span is None:
            yield item
        else:
            left = round(stop * item.rate) - round(start * item.rate) - count
            yield Chunk(item.channels[: max(0, left)], item.rate)
            if len(item.channels) >= left:
                return
            count += len(item.channels)


def mono_blocks(chunks: Iterable[Chunk], span: tuple[float, float] | None) -> Iterator[Sound]:
    """The chunks of a span, checked and mixed. Raises `UnreadableAudio` if there are none."""
    empty = True
    for chunk in gathered(chunks, BLOCK_SAMPLES):
        empty = False
        yield _checked(*chunk)
    if empty:
        raise UnreadableAudio("the recording ends before it" if span and span[0] else "it has no samples")


def length_of(source: Source) -> float:
    """The seconds that `blocks` gives of the whole file; for an M4A, to within one of its frames."""
    source, note = replace(source, span=None), None
    with suppress(OSError, ValueError):
        if source.path.stat().st_size >= REMEMBERED_FROM_BYTES:
            note = note_file(cache_root(), source, ".seconds")
            return float(note.read_text())
    with opened(source) as reader:
        seconds = reader.seconds()
    if note:
        with suppress(OSError):  # reading audio needs no cache
            write_whole(note, repr(seconds))
    return seconds


def from_array(array: ArrayLike, rate: float) -> Sound:
    """Samples, or channels of them along the shorter axis. Whole numbers are scaled by their type's range."""
    values = np.asarray(array)
    if values.ndim not in (1, 2) or not values.size or values.dtype.kind not in "fiu":
        raise UnreadableAudio(f"samples must be numbers in one or two dimensions, not {values.dtype} {values.shape}")
    if values.dtype.kind != "f":
        limits = np.iinfo(values.dtype)
        values = (values - float(limits.min)) / ((float(limits.max) - limits.min + 1) / 2) - 1
    channels = values.reshape(len(values), -1).astype(np.float32, copy=False)
    return _checked(channels.T if channels.shape[1] > len(channels) else channels, round(rate))


def _checked(channels: np.ndarray, rate: int) -> Sound:
    check_rate(rate)
    if channels.shape[1] > MOST_CHANNELS:
        raise UnreadableAudio(f"it has {channels.shape[1]} channels, and the limit is {MOST_CHANNELS}")
    if not np.isfinite(channels).all():
        raise UnreadableAudio("it has NaN or infinite samples")
    return Sound(to_mono(channels), rate)


def to_mono(channels: np.ndarray) -> np.ndarray:
    """The mean of (frames, channels), or the loudest channel where the channels cancel each other."""
    count = channels.shape[1]
    if count == 1:
        return channels[:, 0]
    mixed = channels @ np.full(count, 1 / count, dtype=np.float32)
    energy = np.einsum("fc,fc->c", channels, channels)
    # Unrelated channels keep 1 / count of their mean energy; far less means opposite phase.
    cancelled = mixed @ mixed < energy.mean() / count / 4
    return np.ascontiguousarray(channels[:, energy.argmax()]) if cancelled else mixed


def resample(sound: Sound, rate: int) -> Sound:
    """soxr at high quality, with the length rounded up as librosa does."""
    if rate == sound.rate:
        return sound
    length = math.ceil(len(sound.samples) * rate / sound.rate)
    samples = soxr.resample(sound.samples, sound.rate, rate, quality="HQ")[:length]
    return Sound(np.append(samples, np.zeros(length - len(samples), samples.dtype)), rate)
