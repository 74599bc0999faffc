"""A run of a file's bytes that a decoder can read as a file of its own."""

import io
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import soundfile

from earmark.audio.gaps import Gap

BUFFER_BYTES = 1 << 18
LONGEST_MATCH_BYTES = 16


@dataclass(frozen=True)
class Segment:
    """Bytes `first` to `last`, after `header` and before `padding` zeros. A `rate` of 0 leaves all to the header."""

    first: int
    last: int
    header: bytes = b""
    padding: int = 0
    rate: int = 0
    frames: int | None = None
    seekable: bool = True
    mend: "Callable[[BinaryIO], Layout] | None" = None  # a closer look, for when the decoder meets damage

    @property
    def seconds(self) -> float | None:
        return None if self.frames is None else self.frames / self.rate

    def view(self, file: BinaryIO) -> BinaryIO:
        """The segment as a file, which is `file` itself where they are the same."""
        if (self.first, self.last, self.header, self.padding) == (0, size_of(file), b"", 0):
            file.seek(0)
            return file
        return io.BufferedReader(_View(file, self), BUFFER_BYTES)

    def open(self, file: BinaryIO) -> soundfile.SoundFile:
        """In libsndfile. Raises `SoundFileError` if it is refused."""
        view = self.view(file)
        if view is not file or isinstance(file, io.BytesIO):
            return _Stream(view)
        return _Descriptor(file.fileno())  # with which libsndfile reads without taking the GIL

    def described(self, file: BinaryIO) -> "Segment":
        """With the rate and length that libsndfile finds in the header, if it can."""
        if self.rate:
            return self
        try:
            with self.open(file) as audio:
                known = 0 < audio.frames < 1e7 * audio.samplerate
                return replace(self, rate=audio.samplerate, frames=audio.frames if known else None)
        except soundfile.SoundFileError:
            return self


Layout = list[Segment | Gap]


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        return False  # or soundfile seeks after every read, which is slow in Ogg and leaves a click in MP3


class _Descriptor(_Stream):
    """Puts the descriptor back where it stood, since Python's buffered file relies on that."""

    def __init__(self, descriptor: int) -> None:
        self._stood_at = os.lseek(descriptor, 0, os.SEEK_CUR)
        os.lseek(descriptor, 0, os.SEEK_SET)
        try:
            super().__init__(os.dup(descriptor))
        except soundfile.SoundFileError:
            os.lseek(descriptor, self._stood_at, os.SEEK_SET)
            raise

    def __exit__(self, *error: object) -> None:
        os.lseek(self.name, self._stood_at, os.SEEK_SET)  # through the copy, which outlives the file
        self.close()


class _View(io.RawIOBase):
    def __init__(self, file: BinaryIO, segment: Segment) -> None:
        self.file, self.segment, self.position = file, segment, 0
        self.padded_from = len(segment.header) + segment.last - segment.first
        self.size = self.padded_from + segment.padding

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, self.size)[whence])
        return self.position

    def readinto(self, buffer: Any) -> int:
        at, header = self.position, self.segment.header
        if at < len(header):
            content = header[at : at + len(buffer)]
        elif at < self.padded_from:
            content = read_at(self.file, self.segment.first + at - len(header), min(len(buffer), self.padded_from - at))
        else:
            content = bytes(max(0, min(len(buffer), self.size - at)))
        buffer[: len(content)] = content
        self.position += len(content)
        return len(content)


def size_of(file: BinaryIO) -> int:
    """In bytes."""
    return file.seek(0, io.SEEK_END)


def read_at(file: BinaryIO, at: int, count: int) -> bytes:
    """`count` bytes from `at`, or as many as there are."""
    file.seek(at)
    return file.read(count)


def find_all(file: BinaryIO, pattern: re.Pattern[bytes], first: int, last: int) -> Iterator[int]:
    """Where a short pattern starts between two bytes, in flat memory."""
    step = 1 << 12  # the first match is often near
    while first < last:
        count = min(step, last - first)
        content = read_at(file, first, count + LONGEST_MATCH_BYTES)
        yield from (first + match.start() for match in pattern.finditer(content) if match.start() < count)
        first, step = first + count, min(2 * step, BUFFER_BYTES)


def after_id3(file: BinaryIO, at: int) -> int:
    """The first byte past any ID3v2 tags that start at `at`."""
    while len(head := read_at(file, at, 10)) == 10 and head[:3] == b"ID3" and max(head[6:]) < 128:
        footer = 10 if head[5] & 0x10 else 0
        at += 10 + footer + sum(byte << shift for byte, shift in zip(head[6:], (21, 14, 7, 0), strict=True))
    return at
