"""A file's layout to a stream of samples at one rate, each at its true time."""

import math
import threading
from collections import OrderedDict
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

import soundfile

from earmark.audio.chunks import Chunk, at_one_rate, filled
from earmark.audio.ffmpeg import indexed_seconds, with_ffmpeg
from earmark.audio.formats import survey
from earmark.audio.formats.segment import Layout, Segment
from earmark.audio.gaps import CUT_SHORT, Gap
from earmark.errors import UnreadableAudio

REMEMBERED_LAYOUTS = 64
MEASURING_SAMPLES = 1 << 18

_layouts: OrderedDict[str, Layout] = OrderedDict()
_layouts_lock = threading.Lock()


class Reader:
    """Reads an open file. `stamp` names its content, so that a file that is opened again is not surveyed again."""

    def __init__(self, file: BinaryIO, stamp: str) -> None:
        self.file = file
        self.layout: Layout = []  # the survey decodes, which looks at the layout
        self.layout = _layouts.get(stamp) or self._surveyed()
        self.rate = max(item.rate for item in self.layout if isinstance(item, Segment))
        with _layouts_lock:
            _layouts[stamp] = self.layout
            if len(_layouts) > REMEMBERED_LAYOUTS:
                _layouts.popitem(last=False)

    def _surveyed(self) -> Layout:
        """Where there are several items, each one's length is needed to place the next."""
        layout = survey(self.file)
        if len(layout) == 1:
            return layout
        measured: Layout = []
        reason = None
        for item in layout:
            try:
                measured.append(self._measured(item) if isinstance(item, Segment) else item)
            except UnreadableAudio as error:
                measured.append(Gap(0.0, "estimated"))
                reason = error
        if reason and not any(isinstance(item, Segment) for item in measured):
            raise reason
        return measured

    def _measured(self, segment: Segment) -> Segment:
        if (segment := segment.described(self.file)).frames is not None:
            return segment
        frames = rate = 0
        for item in at_one_rate(self._decoded(segment, 0.0, MEASURING_SAMPLES, math.inf), 0):
            if isinstance(item, Chunk):
                frames, rate = frames + len(item.channels), item.rate
        if not frames:
            raise UnreadableAudio("it has no samples")
        return replace(segment, rate=rate, frames=frames)

    def seconds(self) -> float:
        """The length of what `read` gives. It decodes the file only where the format has no other way to tell."""
        first = self.layout[0]
        if self.layout[1:] or isinstance(first, Gap):
            return sum(item.seconds or 0.0 for item in self.layout)
        first = first.described(self.file)
        indexed = None if first.rate else indexed_seconds(first.view(self.file))
        return indexed or self._measured(first).seconds or 0.0

    def read(self, start: float, samples: int, enough: float = math.inf) -> Iterator[Chunk | Gap]:
        """From `start` seconds on, in chunks of at most `samples` over all channels and about `enough` seconds."""
        return at_one_rate(self._in_order(self.layout, start, samples, enough), self.rate)

    def _in_order(self, layout: Layout, start: float, samples: int, enough: float) -> Iterator[Chunk | Gap]:
        position = 0.0
        for item in layout:
            if isinstance(item, Gap):
                yield from filled(item._replace(start=position), self.rate, start)
            elif item.seconds is None or position + item.seconds > start:
                for part in self._decoded(item, max(0.0, start - position), samples, enough):
                    yield part._replace(start=position + part.start) if isinstance(part, Gap) else part
            position += item.seconds or 0.0

    def _decoded(self, segment: Segment, start: float, samples: int, enough: float) -> Iterator[Chunk | Gap]:
        """From libsndfile and, from wherever that fails, from the segment's mended layout or from FFmpeg."""
        reached = yield from self._with_libsndfile(segment, start, samples, enough)
        if reached is None:
            return
        if segment.mend and (mended := segment.mend(self.file)):
            yield from self._in_order(mended, reached, samples, enough)
            return
        end = segment.seconds or math.inf
        try:
            for item in with_ffmpeg(segment.view(self.file), reached):
                if isinstance(item, Chunk):
                    if segment.seconds:
                        item = Chunk(item.channels[: max(0, round((end - reached) * item.rate))], item.rate)
                    reached += len(item.channels) / item.rate
                yield item
        except UnreadableAudio:
            if reached == start and not self.layout[1:]:
                raise
            if not segment.seconds:
                yield CUT_SHORT._replace(start=reached)
        if segment.seconds and round((end - reached) * segment.rate) > 0:
            yield from filled(Gap(end - reached, start=reached), segment.rate, reached)

    def _with_libsndfile(
        self, segment: Segment, start: float, samples: int, enough: float
    ) -> Generator[Chunk, None, float | None]:
        """Returns the time at which it failed, or None if it read the whole segment."""
        reached = start
        with suppress(soundfile.SoundFileError), segment.open(self.file) as audio:
            rate, total = audio.samplerate, audio.frames if segment.frames is None else segment.frames
            size = max(1, int(min(samples // audio.channels, enough * rate + 2)))
            first, position = round(start * rate), 0
            if first >= total > 0:
                return None
            if first and segment.seekable:
                audio.seek(position := first)
            while len(block := audio.read(min(size, total - position), dtype="float32", always_2d=True)):
                position += len(block)
                if position > first:
                    reached = position / rate
                    yield Chunk(block[max(0, len(block) - position + first) :], rate)
            if position > first and (position == total or segment.frames is None):
                return None
        return reached
