"""When a recording began, by its name or its own metadata. Never by its modification time, which copying changes."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import PurePath
from typing import BinaryIO

from earmark.audio.source import Source
from earmark.errors import UnreadableAudio
from earmark.messages import say

YEARS = range(1990, 2100)  # a clock that was never set says 1970 or 1980
HEX_YEARS = range(2017, 2030)  # narrow, since many other names are eight hexadecimal digits too
SAME_MOMENT = timedelta(seconds=2)
METADATA_BYTES, MOST_CHUNKS = 1 << 16, 64

_DATE, _TIME = r"(\d{4})[-_.]?(\d\d)[-_.]?(\d\d)", r"(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)"
NAME = rf"(?<!\d){_DATE}([-_ T$]){_TIME}(Z(?![A-Za-z])|[-+][01]\d:?(?:00|30|45))?(?!\d)"
HEX_NAME = r"(?=.*[A-F])[0-9A-F]{8}"
TRIGGERED_NAME = r".*\d{8}_\d{6}T"  # an AudioMoth cuts the silence out of these
AUDIOMOTH = rb"Recorded at (\d\d:\d\d:\d\d(?:\.\d+)?) (\d\d)/(\d\d)/(\d{4}) \(UTC(?:([-+])(\d+)(?::(\d\d))?)?\)"
GUANO_TIME, GUANO_EXPANDED = rb"(?m)^[ \t]*Timestamp\s*:([^\n\0]*)", rb"(?m)^[ \t]*TE\s*:\s*(?:[2-9]|1\d)"
WAMD_TIME, WAMD_EXPANSION = 0x05, 0x0F
BEXT_ORIGINATION = slice(320, 338)


def start_of(source: Source) -> datetime | None:
    """The time of the first sample, with a zone only if the file gives one.

    None where it is unknown, and where a second of the file is no second of the clock: in time-expanded recordings,
    and in an AudioMoth's triggered ones.
    """
    name = PurePath(source.member or source.path).stem
    try:
        with source.open() as file:
            head, chunks = file.read(METADATA_BYTES), dict(_wav_chunks(file))
    except OSError as error:
        raise UnreadableAudio(error.strerror or str(error)) from None
    guano, wamd = chunks.get(b"guan", b""), dict(_wamd_fields(chunks.get(b"wamd", b"")))
    expanded = re.search(GUANO_EXPANDED, guano) or int.from_bytes(wamd.get(WAMD_EXPANSION, b""), "little") > 1
    if expanded or re.fullmatch(TRIGGERED_NAME, name):
        return None
    stated = [
        *map(_from_iso, re.findall(GUANO_TIME, guano)),
        _from_audiomoth(head + chunks.get(b"LIST", b"")),
        _from_iso(wamd.get(WAMD_TIME, b"")),
        _from_bext(chunks.get(b"bext", b"")),
    ]
    inside = min(filter(None, stated), key=lambda time: time.tzinfo is None, default=None)
    named = _from_name(name)
    if not (inside and named):
        return inside or named
    zoned = inside.replace(tzinfo=inside.tzinfo or named.tzinfo)
    if abs(zoned - named.replace(tzinfo=named.tzinfo or inside.tzinfo)) <= SAME_MOMENT:
        return zoned
    # People rename files to mend a wrong clock, and programs that split a file copy its header into every part.
    say(f"{source} is taken to start at {named.isoformat()}, as named; its metadata says {inside.isoformat()}")
    return named


def clock_time(start: datetime | None, seconds: float = 0) -> str | None:
    """The moment `seconds` after `start` in ISO 8601, always to the millisecond so that a column has one format."""
    if start is None:
        return None
    return (start + timedelta(seconds=round(seconds, 3))).isoformat(timespec="milliseconds")


def _from_iso(text: bytes) -> datetime | None:
    """None for a date alone, and for what is no time."""
    with suppress(ValueError):
        stripped = text.strip(b"\0 \t\r").decode()
        if (time := datetime.fromisoformat(stripped)).year in YEARS and len(stripped) > len("2024-05-01"):
            return time
    return None


def _from_name(stem: str) -> datetime | None:
    if re.fullmatch(HEX_NAME, stem):  # the first AudioMoths': seconds since 1970
        time = datetime.fromtimestamp(int(stem, 16), UTC)
        return time if time.year in HEX_YEARS else None
    for found in re.finditer(NAME, stem):
        year, month, day, between, hour, minute, second, zone = found.groups("")
        if between != "T" and zone != "Z":  # 20240501_053000-0100 may well be part 100
            zone = ""
        if named := _from_iso(f"{year}-{month}-{day}T{hour}:{minute}:{second}{zone}".encode()):
            return named
    return None


def _from_audiomoth(content: bytes) -> datetime | None:
    """Its comment is plain text, in the WAV and in the tags of a FLAC, Ogg or MP3 that was made from it."""
    if not (found := re.search(AUDIOMOTH, content)):
        return None
    time, day, month, year, sign, hours, minutes = found.groups(b"")
    return _from_iso(b"%b-%b-%bT%b%b%b:%b" % (year, month, day, time, sign or b"+", hours.zfill(2), minutes.zfill(2)))


def _from_bext(chunk: bytes) -> datetime | None:
    """Broadcast Wave allows several separators."""
    found = re.fullmatch(rb"(\d{4}).(\d\d).(\d\d)(\d\d).(\d\d).(\d\d)", chunk[BEXT_ORIGINATION])
    return _from_iso(b"%b-%b-%bT%b:%b:%b" % found.groups()) if found else None


def _wav_chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """The name and first bytes of each chunk but the samples. Recorders put some after those."""
    end = file.seek(0, io.SEEK_END)
    file.seek(0)
    if not re.match(rb"(?s)(RIFF|RF64|BW64)....WAVE", file.read(12)):
        return
    long_size = 0
    for _ in range(MOST_CHUNKS):
        if len(header := file.read(8)) < 8:
            return
        (name, size), start = struct.unpack("<4sI", header), file.tell()
        if name == b"data":
            size = long_size or size
        elif name == b"ds64":
            long_size = int.from_bytes(file.read(16)[8:], "little")
        else:
            yield name, file.read(min(size, METADATA_BYTES))
        file.seek(min(end, start + size + size % 2))


def _wamd_fields(chunk: bytes) -> Iterator[tuple[int, bytes]]:
    """Wildlife Acoustics' chunk is a row of fields, each with a number and a length."""
    at = 0
    while at + 6 <= len(chunk):
        number, size = struct.unpack_from("<HI", chunk, at)
        yield number, chunk[at + 6 : at + 6 + size]
        at += 6 + size
