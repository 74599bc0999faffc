"""Decoded samples before they are mixed to mono, and what is done to streams of them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import soxr

from earmark.audio.gaps import Gap
from earmark.errors import UnreadableAudio

RATES = range(1_000, 1_000_001)  # a damaged header's 1 Hz would be resampled to gigabytes
SILENCE_FRAMES = 1 << 18


class Chunk(NamedTuple):
    channels: np.ndarray  # (frames, channels) in float32
    rate: int


def check_rate(rate: int) -> None:
    """Raises `UnreadableAudio` for a rate that no recorder uses."""
    if rate not in RATES:
        raise UnreadableAudio(f"its sample rate of {rate:,} Hz is outside {RATES[0]:,} to {RATES[-1]:,}")


def filled(gap: Gap, rate: int, start: float) -> Iterator[Chunk | Gap]:
    """The gap and its silence, as far as they lie after `start`."""
    if gap.stop >= start:
        yield gap
        count = round((gap.stop - max(start, gap.start)) * rate)
        for done in range(0, count, SILENCE_FRAMES):
            yield Chunk(np.zeros((min(SILENCE_FRAMES, count - done), 1), np.float32), rate)


def at_one_rate(stream: Iterable[Chunk | Gap], rate: int) -> Iterator[Chunk | Gap]:
    """The stream resampled wherever it is not at `rate`. With 0, the first chunk sets the rate."""
    resampler, shape = None, (0, 0)
    for item in stream:
        if isinstance(item, Gap):
            yield item
            continue
        if shape != (item.rate, item.channels.shape[1]):
            check_rate(item.rate)
            yield from _flushed(resampler, shape[1], rate)
            rate, shape = rate or item.rate, (item.rate, item.channels.shape[1])
            resampler = None if item.rate == rate else soxr.ResampleStream(item.rate, rate, shape[1])
        yield Chunk(resampler.resample_chunk(item.channels), rate) if resampler else item
    yield from _flushed(resampler, shape[1], rate)


def _flushed(resampler: soxr.ResampleStream | None, channels: int, rate: int) -> Iterator[Chunk]:
    if resampler:
        yield Chunk(resampler.resample_chunk(np.zeros((0, channels), np.float32), last=True), rate)


def gathered(chunks: Iterable[Chunk], samples: int) -> Iterator[Chunk]:
    """Short chunks joined until they hold about `samples` over all channels, or the number of channels changes."""
    held: list[np.ndarray] = []
    frames = rate = 0
    for channels, rate in chunks:
        if held and held[0].shape[1] != channels.shape[1]:
            yield _joined(held, rate)
            held, frames = [], 0
        if len(channels):
            held.append(channels)
        if held and (frames := frames + len(channels)) >= samples // channels.shape[1]:
            yield _joined(held, rate)
            held, frames = [], 0
    if held:
        yield _joined(held, rate)


def _joined(held: list[np.ndarray], rate: int) -> Chunk:
    return Chunk(np.concatenate(held) if held[1:] else held[0], rate)
