"""What a file really holds, found from its framing without decoding it.

libsndfile believes the first header that it meets, and stops or skips at damage. So each format's module lays a file
out as segments that libsndfile reads right, and the gaps between them. A sound file is one segment: itself.
"""

from typing import BinaryIO

from earmark.audio.formats import flac, mp3, mp4, ogg, wav
from earmark.audio.formats.segment import Layout, Segment, after_id3, read_at, size_of
from earmark.audio.gaps import CUT_SHORT, Gap
from earmark.errors import UnreadableAudio


def survey(file: BinaryIO) -> Layout:
    """The file's segments and gaps, in order. The gaps do not know their starts yet."""
    if not (size := size_of(file)):
        raise UnreadableAudio("the file is empty")
    head = read_at(file, first := after_id3(file, 0), 12)
    if head[:4] == b"RIFF" and head[8:] == b"WAVE":
        layout = wav.survey(file, first, size)
    elif head[:4] == b"fLaC":
        layout = flac.survey(file, first, size)
    elif head[:4] == b"OggS":
        layout = ogg.survey(file, first, size)
    elif head[4:8] == b"ftyp":
        layout = mp4.survey(file, first, size)
    else:
        layout = mp3.survey(file, first, size)
    if not any(isinstance(item, Segment) for item in layout):
        return [Segment(0, size)]
    # Where one of several joined files is cut short, nothing says how much time passed before the next.
    return [Gap(0.0, "estimated") if item is CUT_SHORT else item for item in layout[:-1]] + layout[-1:]


def seeks_exactly(file: BinaryIO) -> bool:
    """Whether the format is one in which a seek is quick, and gives the samples that reading from the start would."""
    return read_at(file, after_id3(file, 0), 4) in (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"fLaC")
