"""MP4 and M4A files that were joined end to end."""

import itertools
from typing import BinaryIO

from earmark.audio.formats.segment import Layout, Segment, read_at


def survey(file: BinaryIO, at: int, size: int) -> Layout:
    """A segment for each `ftyp` box that has an index after it."""
    starts, opened = [], None
    while len(head := read_at(file, at, 16)) >= 8:
        if head[4:8] == b"ftyp":
            opened = at
        elif head[4:8] == b"moov" and opened is not None:
            starts.append(opened)
            opened = None
        if (length := int.from_bytes(head[8:] if head[:4] == b"\0\0\0\1" else head[:4])) < 8:
            break
        at = min(at + length, size)
    return [Segment(first, last) for first, last in itertools.pairwise([*starts, size])]
