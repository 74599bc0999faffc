"""Ogg, page by page (RFC 3533): chained or joined streams, and pages that are missing or fail their checksum."""

import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from earmark.audio.formats.segment import Layout, Segment, find_all, read_at
from earmark.audio.gaps import CUT_SHORT, Gap

CAPTURE = re.compile(rb"OggS\0")
PAGE_HEADER = struct.Struct("<5sBqIIIB")
BEGINS_STREAM, ENDS_STREAM = 2, 4
MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
OPUS_CLOCK = 48_000


class Page(NamedTuple):
    first: int
    last: int
    flags: int
    granule: int  # the time at its end, in samples; 0 on header pages, and -1 where no packet ends
    serial: int
    number: int


@dataclass
class Run:
    """Pages of sound with none missing between them."""

    first: int
    last: int
    granule: int
    after_damage: bool


@dataclass
class Stream:
    first: int
    headers_end: int
    runs: list[Run] = field(default_factory=list)
    cut_short: bool = False


def survey(file: BinaryIO, first: int, size: int) -> Layout:
    """Empty for one sound stream, and for streams that run side by side, as in a video."""
    streams: list[Stream] = []
    previous = None
    for page in _pages(file, first, size):
        if page.flags & BEGINS_STREAM:
            if previous and previous.flags & BEGINS_STREAM:
                return []
            streams.append(Stream(page.first, page.last))
        elif not previous:
            return []
        elif page.serial != previous.serial:  # a stream whose headers are lost cannot be decoded
            streams[-1].cut_short = True
            continue
        else:
            _extend(streams[-1], page, previous)
        streams[-1].cut_short = not page.flags & ENDS_STREAM and read_at(file, page.last, 6) not in (b"", b"OggS\0\2")
        previous = page
    if len(streams) == 1 and not any(run.after_damage for run in streams[0].runs):
        return [Segment(0, size), CUT_SHORT] if streams[0].cut_short else []
    return [item for stream in streams for item in _laid_out(file, stream)]


def _extend(stream: Stream, page: Page, previous: Page) -> None:
    skipped, numbered = page.first != previous.last, page.number == previous.number + 1
    if not stream.runs and page.granule <= 0 and not skipped:
        stream.headers_end = page.last
    elif stream.runs and numbered:
        run = stream.runs[-1]
        run.last, run.granule = page.last, max(run.granule, page.granule)
    else:  # a broadcast that was joined late skips numbers after its headers, and is not damaged
        stream.runs.append(Run(page.first, page.last, page.granule, not numbered and (skipped or bool(stream.runs))))


def _pages(file: BinaryIO, at: int, size: int) -> Iterator[Page]:
    while page := _page_at(file, at) or next(
        filter(None, (_page_at(file, found) for found in find_all(file, CAPTURE, at, size))), None
    ):
        yield page
        at = page.last


def _page_at(file: BinaryIO, at: int) -> Page | None:
    head = read_at(file, at, PAGE_HEADER.size)
    if len(head) < PAGE_HEADER.size or not CAPTURE.match(head):
        return None
    _, flags, granule, serial, number, checksum, count = PAGE_HEADER.unpack(head)
    lengths = file.read(count)
    content = b"".join((head[:22], bytes(4), head[26:], lengths, file.read(sum(lengths))))
    # Ogg's CRC is zlib's with the bits mirrored, and no inversion.
    mirrored = zlib.crc32(content.translate(MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    intact = int.from_bytes(mirrored.to_bytes(4, "little").translate(MIRRORED)) == checksum
    return Page(at, at + len(content), flags, granule, serial, number) if intact else None


def _laid_out(file: BinaryIO, stream: Stream) -> Layout:
    """Each run behind a copy of the headers. A run's last granule tells where it ends, and so the gap before it."""
    headers = read_at(file, stream.first, stream.headers_end - stream.first)
    is_opus = headers[28:36] == b"OpusHead"
    reached = int.from_bytes(headers[38:40], "little") if is_opus else 0  # its pre-skip
    layout: Layout = []
    for run in stream.runs:
        segment = Segment(run.first, run.last, headers, seekable=not run.after_damage).described(file)
        if run.after_damage and segment.seconds is None:
            if not segment.rate and run is stream.runs[-1]:  # FLAC in Ogg, which only FFmpeg reads
                layout += [Gap(0.0, "estimated"), segment]
            continue
        if run.after_damage and segment.seconds:
            passed = (run.granule - reached) / (OPUS_CLOCK if is_opus else segment.rate)
            layout.append(Gap(passed - segment.seconds) if passed >= segment.seconds else Gap(0.0, "estimated"))
        layout.append(segment)
        reached = run.granule
    ends_early = stream.cut_short or not layout or getattr(layout[-1], "last", None) != stream.runs[-1].last
    return [*layout, CUT_SHORT] if ends_early else layout
