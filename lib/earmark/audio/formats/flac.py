"""FLAC (RFC 9639): joined files, and damage. Each frame's header holds its time, so a gap's length is known."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import soundfile

from earmark.audio.formats.segment import Layout, Segment, find_all, read_at
from earmark.audio.gaps import CUT_SHORT, Gap

MARKER = re.compile(rb"fLaC[\0\x80]\0\0\x22")
SYNC = re.compile(rb"\xff(?=[\xf8\xf9])")
TOTAL_MASK = (1 << 36) - 1
FRAMES_PER_SEGMENT = 256  # a mended file is read without seeking, so its segments are short
BLOCK_SIZES = {1: 192} | {code: 144 << code for code in range(2, 6)} | {code: 1 << code for code in range(8, 16)}


class Frame(NamedTuple):
    first: int  # byte
    start: int  # sample
    stop: int


def survey(file: BinaryIO, first: int, size: int) -> Layout:
    """A segment for each of the files that were joined. Damage is looked for only once the decoder meets it."""
    starts = [0, *find_all(file, MARKER, first + 4, size), size]
    layout: Layout = []
    for begin, last in itertools.pairwise(starts):
        if len(head := read_at(file, begin or first, 42)) < 42 or not MARKER.match(head):
            return []
        stream = Stream(begin or first, last, head[8:])
        if not stream.rate:
            return []
        whole = stream.ends_as_declared(file)
        segment = Segment(begin, last, rate=stream.rate, frames=stream.total if whole else None, mend=stream.mended)
        layout += (stream.mended(file) if stream.total and not whole else []) or [segment]
    return layout


@dataclass
class Stream:
    """One FLAC file's bytes, and its STREAMINFO block."""

    first: int
    last: int
    info: bytes
    _mended: Layout | None = None

    def __post_init__(self) -> None:
        packed = int.from_bytes(self.info[10:18])
        self.block_size, self.rate, self.total = int.from_bytes(self.info[2:4]), packed >> 44, packed & TOTAL_MASK
        # For a run of frames from anywhere in the file: no other metadata, and no end in sight.
        self.header = b"fLaC\x80\0\0\x22" + self.info[:10] + (packed | TOTAL_MASK).to_bytes(8) + bytes(16)

    def ends_as_declared(self, file: BinaryIO) -> bool:
        """Whether the frame that the header says is the last lies at the end of the file."""
        largest_frame = int.from_bytes(self.info[7:10]) or 1 << 18
        near_end = max(self.first, self.last - largest_frame - 128)
        return any(frame.stop == self.total for frame in self._frames(file, near_end))

    def mended(self, file: BinaryIO) -> Layout:
        """The runs of frames that decode, and the gaps between them. Empty if libsndfile can read none."""
        if self._mended is None:
            self._mended = self._mend(file)
        return self._mended

    def _mend(self, file: BinaryIO) -> Layout:
        audio_start = self._audio_start(file)
        layout: Layout = []
        reached = 0
        for run, last in self._runs(file, audio_start):
            while run:
                if good := self._decodable(file, run, last):
                    start, stop = run[0].start, run[good - 1].stop
                    if start > reached and run[0].first != audio_start:  # a file cut from a stream starts late
                        layout.append(Gap((start - reached) / self.rate))
                    layout.append(Segment(run[0].first, last, self.header, 0, self.rate, stop - start, seekable=False))
                    reached = stop
                run = run[good + 1 :]
        if layout and reached < self.total:
            layout.append(Gap((self.total - reached) / self.rate) if self.ends_as_declared(file) else CUT_SHORT)
        return layout

    def _audio_start(self, file: BinaryIO) -> int:
        at = self.first + 4
        while len(head := read_at(file, at, 4)) == 4 and any(head):
            at += 4 + int.from_bytes(head[1:])
            if head[0] & 0x80:
                return at
        return self.first + 42

    def _runs(self, file: BinaryIO, at: int) -> Iterator[tuple[list[Frame], int]]:
        """Frames whose times follow on, and the byte at which they end."""
        run: list[Frame] = []
        beyond = Frame(self.last, -1, -1)
        for frame, following in itertools.pairwise(itertools.chain(self._frames(file, at), [beyond])):
            follows_on = frame.start == (run[-1].stop if run else 0)
            leads_on = frame.stop == following.start and (not run or frame.start > run[-1].stop)
            if not (follows_on or leads_on):  # sound that looks like a header by chance
                continue
            if run and (not follows_on or len(run) == FRAMES_PER_SEGMENT):
                yield run, frame.first
                run = []
            run.append(frame)
        yield run, self.last

    def _decodable(self, file: BinaryIO, run: list[Frame], last: int) -> int:
        """How many frames at the start of a run pass the decoder's checks."""
        good = 0
        try:
            with Segment(run[0].first, last, self.header).open(file) as audio:
                for frame in run:
                    if len(audio.read(frame.stop - frame.start, dtype="float32")) < frame.stop - frame.start:
                        break
                    good += 1
        except soundfile.SoundFileError:
            return good
        return good

    def _frames(self, file: BinaryIO, at: int) -> Iterator[Frame]:
        for found in find_all(file, SYNC, at, self.last):
            if frame := self._frame(found, read_at(file, found, 16).ljust(16, b"\0")):
                yield frame

    def _frame(self, first: int, head: bytes) -> Frame | None:
        size_code, rate_code = divmod(head[2], 16)
        ones = 8 - (head[4] ^ 0xFF).bit_length()  # the frame's number is coded as UTF-8 codes a character
        if not size_code or rate_code == 15 or head[3] & 1 or head[3] >> 4 > 10 or ones in (1, 8):
            return None
        number, at = head[4] & 0x7F >> ones, 4 + max(1, ones)
        for byte in head[5:at]:
            number = number << 6 | byte & 0x3F
        size_bytes, rate_bytes = {6: 1, 7: 2}.get(size_code, 0), {12: 1, 13: 2, 14: 2}.get(rate_code, 0)
        if _crc8(head[: at + size_bytes + rate_bytes + 1]):
            return None
        start = number if head[1] & 1 else number * self.block_size
        return Frame(first, start, start + BLOCK_SIZES.get(size_code, 1 + int.from_bytes(head[at : at + size_bytes])))


def _crc8(content: bytes) -> int:
    remainder = 0
    for byte in content:
        remainder ^= byte
        for _ in range(8):
            remainder = remainder << 1 ^ (0x107 if remainder & 0x80 else 0)
    return remainder
