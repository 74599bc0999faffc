"""MPEG audio, frame by frame: files with no length header, joined files, and damage."""

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO, NamedTuple

from earmark.audio.formats.segment import Layout, Segment, after_id3, find_all, read_at, size_of
from earmark.audio.gaps import CUT_SHORT, Gap

SYNC = re.compile(rb"\xff(?=[\xe2-\xff])")
TAG = re.compile(rb"\0{0,4096}(?:ID3|TAG|APETAGEX|LYRICSBEGIN)")
LENGTH_HEADERS = (b"Xing", b"Info")
LEAST_RUN_FRAMES = 4  # fewer in a row may be chance
DECODER_DELAY = 529
LEAST_BYTES_A_SECOND = 1000
KILOBITS = {  # by whether it is MPEG-1, and the layer
    (True, 1): tuple(range(32, 449, 32)),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 1): (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}


class Encoding(NamedTuple):
    rate: int
    samples: int  # in a frame
    mono: bool


class Frame(NamedTuple):
    size: int
    encoding: Encoding
    marker: slice  # where a length header would have its name


class Declared(NamedTuple):
    """What a length header says: the frames after it, the bytes with it, and the samples to drop at the start."""

    frames: int
    size: int
    delay: int


@dataclass
class Run:
    """Frames of one encoding with nothing between them. `count` leaves out a length header."""

    first: int
    last: int
    opening: Frame
    declared: Declared | None
    count: int = 0
    last_frame: int = 0


@functools.lru_cache(maxsize=4096)
def _frame(head: bytes) -> Frame | None:
    if len(head) < 4 or not SYNC.match(head):
        return None
    version, layer, speed, clock = head[1] >> 3 & 3, 4 - (head[1] >> 1 & 3), head[2] >> 4, head[2] >> 2 & 3
    if version == 1 or layer == 4 or speed in (0, 15) or clock == 3:
        return None
    mpeg1, mono, slot = version == 3, head[3] >> 6 == 3, 4 if layer == 1 else 1
    rate = (44100, 48000, 32000)[clock] // {3: 1, 2: 2, 0: 4}[version]
    samples = 384 if layer == 1 else 1152 if mpeg1 or layer == 2 else 576
    slots = samples * 125 * KILOBITS[mpeg1, layer][speed - 1] // (rate * slot) + (head[2] >> 1 & 1)
    marker = 4 + ((32, 17) if mpeg1 else (17, 9))[mono]
    return Frame(slots * slot, Encoding(rate, samples, mono), slice(marker, marker + 4))


def _declared(content: bytes) -> Declared:
    """From the bytes after the header's name. Flags say which fields there are, and LAME's tag follows them."""
    flags, fields, at = int.from_bytes(content[:4]), [], 4
    for flag, width in ((1, 4), (2, 4), (4, 100), (8, 4)):
        fields.append(int.from_bytes(content[at : at + 4]) if flags & flag else 0)
        at += width if flags & flag else 0
    delay = int.from_bytes(content[at + 21 : at + 23]) >> 4 if any(content[at : at + 1]) else 0
    return Declared(fields[0], fields[1], delay + DECODER_DELAY)


def _run_at(file: BinaryIO, at: int, size: int) -> Run | None:
    head = read_at(file, at, 200)
    if not (opening := _frame(head[:4])):
        return None
    run = Run(at, at, opening, None)
    if head[opening.marker] in LENGTH_HEADERS:
        at += opening.size
        run.declared = _declared(head[opening.marker.stop : opening.size])
        if not run.declared.frames:  # written to a pipe, and never filled in
            run.first, run.declared = at, None
    most, encoding, count = run.declared.frames if run.declared else -1, None, 0
    while count != most:
        file.seek(at)
        frame = _frame((head := file.read(40))[:4])
        if not frame or at + frame.size > size or head[frame.marker] in LENGTH_HEADERS:
            break
        if encoding is None:
            run.opening, encoding = frame, frame.encoding
        elif frame.encoding != encoding:
            break
        run.last_frame, at, count = at, at + frame.size, count + 1
    run.last, run.count = at, count
    return run


def _runs(file: BinaryIO, at: int, size: int) -> Iterator[Run]:
    run = _run_at(file, at, size)
    while True:
        if run and (run.declared or run.count >= LEAST_RUN_FRAMES):
            yield run
            at = run.last
        at = after_id3(file, at + 128 if read_at(file, at, 3) == b"TAG" else at)
        candidates = (_run_at(file, found, size) for found in find_all(file, SYNC, at, size))
        if not (run := next((r for r in candidates if r and (r.declared or r.count >= LEAST_RUN_FRAMES)), None)):
            return


def _recordings(file: BinaryIO, runs: Iterator[Run]) -> list[list[Run]]:
    """The runs of each of the files that were joined. Within a file, only damage parts them."""
    recordings: list[list[Run]] = []
    owed = None
    for run in runs:
        before = recordings[-1][-1] if recordings else None
        if (
            before
            and owed != 0
            and not run.declared
            and run.opening.encoding == before.opening.encoding
            and not TAG.match(read_at(file, before.last, min(run.first - before.last, 4200)))
        ):
            recordings[-1].append(run)
        else:
            recordings.append([run])
            owed = run.declared.frames if run.declared else None
        owed = None if owed is None else max(0, owed - run.count)
    return recordings


def survey(file: BinaryIO, first: int, size: int) -> Layout:
    """Empty if no MPEG frame starts at `first`."""
    if not _frame(read_at(file, first, 4)):
        return []
    recordings = _recordings(file, _runs(file, first, size))
    layout = [item for runs in recordings for item in _laid_out(file, runs, size)]
    if len(layout) == 1 and isinstance(only := layout[0], Segment) and only.frames:
        # libsndfile's own length stands if it is right to within a frame.
        whole = Segment(0, size_of(file)).described(file)
        if whole.frames and whole.frames >= only.frames - recordings[0][0].opening.encoding.samples:
            return [replace(whole, frames=min(whole.frames, only.frames))]
    return layout


def _laid_out(file: BinaryIO, runs: list[Run], size: int) -> Layout:
    declared, (rate, samples, _) = runs[0].declared, runs[0].opening.encoding
    for run in runs[:-1]:
        if run.count:  # the damage starts somewhere inside its last frame
            run.last, run.count = run.last_frame, run.count - 1
    present = sum(run.count for run in runs)
    holes = [after.first - before.last for before, after in itertools.pairwise(runs)]
    ends_inside_frame = runs[-1].last < size and _frame(read_at(file, runs[-1].last, 4)) is not None
    if declared and holes and (declared.frames - present) * samples / rate > size / LEAST_BYTES_A_SECOND:
        declared = None  # it has no checksum, and a damaged count would be read as days of silence
    counted = declared is not None and declared.frames >= present and not ends_inside_frame and bool(holes)
    frame_bytes = sum(run.last - run.first for run in runs) / max(1, present)
    lost = declared.frames - present if declared and counted else sum(holes) / max(1, frame_bytes)
    layout: Layout = []
    for place, run in enumerate(runs):
        if place:
            seconds = round(lost * holes[place - 1] / max(1, sum(holes))) * samples / rate
            layout.append(Gap(seconds, "exact" if counted and len(holes) == 1 else "estimated"))
        if (segment := _segment(file, run)).frames:
            layout.append(segment)
    return [*layout, CUT_SHORT] if declared and not counted and present + lost < declared.frames - 1 else layout


def _segment(file: BinaryIO, run: Run) -> Segment:
    rate, samples, _ = run.opening.encoding
    size = run.last - run.first
    if not run.declared:
        # libsndfile stops at the file's size over its first frame's, so the file is made to look long enough.
        padding = max(0, (run.count + 2) * (run.opening.size + 4) - size)
        return Segment(run.first, run.last, padding=padding, rate=rate, frames=run.count * samples)
    segment = Segment(run.first, run.last, padding=max(0, run.declared.size - size))
    frames = max(0, run.count * samples - run.declared.delay)
    return replace(segment, rate=rate, frames=min(frames, segment.described(file).frames or frames))
