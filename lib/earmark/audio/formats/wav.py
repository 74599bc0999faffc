"""WAV files whose size field is wrong: wrapped at 4 GiB, never written or out of date. Joined ones too."""

import re
import struct
from typing import BinaryIO

from earmark.audio.formats import mp3
from earmark.audio.formats.segment import Layout, Segment, read_at

WRAP = 1 << 32
MP3_ENCODING = b"\x55\0"
MOST_CHUNKS = 1000
LEAST_UNCOUNTED_BYTES = 4096  # fewer after the samples are padding or a tag
CHUNK_NAME = re.compile(rb"[\w ]{4}")


def survey(file: BinaryIO, first: int, size: int) -> Layout:
    """Empty if the header is right, or is not understood."""
    layout: Layout = []
    while found := _samples_of(file, first):
        encoding, start, declared = found
        if encoding.startswith(MP3_ENCODING) and not layout:
            return mp3.survey(file, start, min(size, start + declared) if declared else size)
        length = _true_length(file, start, declared, size)
        following = _next_file(file, start + length)
        if not layout and following is None and length <= declared:
            break
        if length:
            layout.append(Segment(start, start + length, _header(encoding, length)))
        if following is None:
            break
        first = following
    return layout


def _chunk_at(file: BinaryIO, at: int) -> tuple[bytes, int] | None:
    head = read_at(file, at, 8)
    return (head[:4], int.from_bytes(head[4:], "little")) if len(head) == 8 and CHUNK_NAME.match(head) else None


def _samples_of(file: BinaryIO, first: int) -> tuple[bytes, int, int] | None:
    """The `fmt` chunk, where the samples start, and how many bytes of them the header declares."""
    at, encoding = first + 12, b""
    for _ in range(MOST_CHUNKS):
        if not (chunk := _chunk_at(file, at)):
            break
        name, length = chunk
        if name == b"data":
            return (encoding, at + 8, length) if len(encoding) >= 16 else None
        if name == b"fmt ":
            encoding = read_at(file, at + 8, min(length, 1024))
        at += 8 + length + length % 2
    return None


def _true_length(file: BinaryIO, start: int, declared: int, size: int) -> int:
    present = size - start
    if declared >= present:
        return present
    # The field holds the length modulo 4 GiB, if only other chunks or tags follow that.
    length = declared + (present - declared) // WRAP * WRAP
    for candidate in dict.fromkeys((length, declared)):
        if _only_metadata_follows(file, start + candidate, size):
            return candidate
    if not declared or present >= WRAP:
        return present
    tail = read_at(file, start + declared, LEAST_UNCOUNTED_BYTES)
    return present if len(tail) == LEAST_UNCOUNTED_BYTES and any(tail) else declared


def _only_metadata_follows(file: BinaryIO, end: int, size: int) -> bool:
    for at in (end + end % 2, end):  # not every writer pads a chunk to an even length
        chunk, head = _chunk_at(file, at), read_at(file, at, 8)
        if at >= size or head.startswith((b"RIFF", b"LIST", b"ID3", b"TAG", b"APETAGEX")):
            return True
        if chunk and at + 8 + chunk[1] <= size and (chunk[1] < 1 << 24 or at + 9 + chunk[1] >= size):
            return True
    return False


def _next_file(file: BinaryIO, at: int) -> int | None:
    """Where another WAV file starts, after the chunks that follow the samples."""
    for _ in range(MOST_CHUNKS):
        at += read_at(file, at, 1) == b"\0"
        if not (chunk := _chunk_at(file, at)):
            break
        if chunk[0] == b"RIFF":
            return at
        at += 8 + chunk[1]
    return None


def _header(encoding: bytes, length: int) -> bytes:
    """A header with the right sizes: RF64's where RIFF's are too small."""
    chunks = b"fmt " + struct.pack("<I", len(encoding)) + encoding + bytes(len(encoding) % 2) + b"data"
    if (total := 8 + len(chunks) + length) < WRAP:
        return b"RIFF" + struct.pack("<I", total) + b"WAVE" + chunks + struct.pack("<I", length)
    frames = length // max(1, int.from_bytes(encoding[12:14], "little"))
    sizes = b"ds64" + struct.pack("<IQQQI", 28, total + 36, length, frames, 0)
    return b"RF64\xff\xff\xff\xffWAVE" + sizes + chunks + b"\xff\xff\xff\xff"
