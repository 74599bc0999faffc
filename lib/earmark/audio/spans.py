"""Many clips from one file. A lossy file is decoded once, in one pass, holding only the clip at hand."""

import math
import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from earmark.audio.chunks import Chunk
from earmark.audio.decode import Sound, check_length, chunks_of, joined, mono_blocks, opened
from earmark.audio.formats import seeks_exactly
from earmark.audio.gaps import Gap
from earmark.audio.reader import Reader
from earmark.audio.source import Source
from earmark.errors import UnreadableAudio

EARLIER_GAPS = 5  # kept with a clip, since they may have moved it


class Decoded(NamedTuple):
    sound: Sound
    gaps: list[Gap]


class SpanQueue:
    """Hands the clips of one file to any number of threads, in order of time. The file opens at the first `take`."""

    def __init__(self, sources: Sequence[Source], longest: float = math.inf) -> None:
        self._clips, self._left, self._lock = _decode_all(sources, longest), len(sources), threading.Lock()

    def take(self) -> tuple[Source, Decoded | UnreadableAudio]:
        """The next clip, or why it cannot be read."""
        with self._lock:
            clip = next(self._clips)
            self._left -= 1
            if not self._left:
                self._clips.close()
            return clip


class _Pass:
    """Goes through a file once. Spans must be asked for in order of their starts, and may overlap."""

    def __init__(self, reader: Reader) -> None:
        self.gaps: list[Gap] = []
        self._chunks = chunks_of(reader, None, self.gaps)
        self._held: deque[tuple[int, Chunk]] = deque()  # each with the number of its first frame
        self._reached = 0
        self._failure: UnreadableAudio | None = None

    def chunks(self, start: float, stop: float) -> Iterator[Chunk]:
        while True:
            while self._held and _end_of(*self._held[0]) <= round(start * self._held[0][1].rate):
                self._held.popleft()
            if (self._held and self._reached >= round(stop * self._held[0][1].rate)) or not self._advance():
                break
        for first, (channels, rate) in self._held:
            yield Chunk(channels[max(0, round(start * rate) - first) : max(0, round(stop * rate) - first)], rate)

    def _advance(self) -> bool:
        if self._failure:
            raise self._failure
        try:
            chunk = next(self._chunks, None)
        except UnreadableAudio as reason:
            self._failure = reason
            raise
        if chunk:
            self._held.append((self._reached, chunk))
            self._reached += len(chunk.channels)
        return chunk is not None


def _end_of(first: int, chunk: Chunk) -> int:
    return first + len(chunk.channels)


def _decode_all(
    sources: Sequence[Source], longest: float
) -> Generator[tuple[Source, Decoded | UnreadableAudio], None, None]:
    waiting = deque(sorted(sources, key=lambda source: source.span or ()))  # the whole file comes first
    try:
        with opened(waiting[0]) as reader:
            one_pass = None if seeks_exactly(reader.file) else _Pass(reader)
            while waiting:
                result = _decode_one(reader, one_pass, waiting[0].span, longest)
                yield waiting.popleft(), result
    except UnreadableAudio as reason:
        failure = UnreadableAudio(str(reason))
        yield from ((source, failure) for source in waiting)


def _decode_one(
    reader: Reader, one_pass: _Pass | None, span: tuple[float, float] | None, longest: float
) -> Decoded | UnreadableAudio:
    start, stop = span or (0.0, math.inf)
    gaps: list[Gap] = []
    try:
        if span and one_pass:
            check_length(stop - start, longest)
            chunks, gaps = one_pass.chunks(start, stop), one_pass.gaps
        else:
            chunks = chunks_of(reader, span, gaps)
        sound = joined(mono_blocks(chunks, span), longest)
    except UnreadableAudio as reason:
        return UnreadableAudio(str(reason))  # without the traceback, which holds the samples
    earlier = [gap for gap in gaps[:EARLIER_GAPS] if gap.stop < start]
    return Decoded(sound, earlier + [gap for gap in gaps if gap.stop >= start and gap.start < stop])
