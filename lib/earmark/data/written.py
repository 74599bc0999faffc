"""Telling what earmark wrote from what a person has made or corrected.

Each output is noted in a journal in its folder, which moves with the folder, and in one in the cache, which knows a
file that was copied alone. A Raven table also carries its own fingerprint. Files with none of these go by their form.
"""

import functools
import json
import re
from contextlib import suppress
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

from earmark.data.fingerprint import STAMP_COLUMN, Row, fingerprint, rows_of
from earmark.files import cache_home, digest_of

JOURNAL = ".earmark-written"
CLOCK_SLACK_SECONDS = 2  # zips and FAT round a file's time
TRACES_KEPT = 16
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")

# Exactly as `scan` writes them. Raven and spreadsheets save numbers and line ends in their own ways.
_NUMBER = r"\d+\.(?:0|\d{0,3}[1-9])"
_EVENT = rf"[^\r\n]+,{_NUMBER},{_NUMBER},(?!_background,)[^\r\n]+,{_NUMBER}"
_CLOCK = r"[\d-]+T[\d:]+\.\d{3}[-+\d:]*"
EVENTS_FORM = rf"fname,start,end,tag,score(?:\n(?:{_EVENT}\n)*+|,time\n(?:{_EVENT},(?:{_CLOCK})?\n)*+)\Z"
RAVEN_FORM = (
    rf"Selection\tView\t[^\r\n]+\tHigh Freq \(Hz\)\tAnnotation\tScore(?:\t{STAMP_COLUMN})?\n"
    rf"(?:\d+\tSpectrogram 1\t1\t{_NUMBER}\t{_NUMBER}\t[\d.]+\t[\d.]+\t(?!_background\t)[^\t\n]+\t{_NUMBER}\n)*+\Z"
)


class Origin(StrEnum):
    MODEL = auto()  # a model's labels, unchanged
    COMMAND = auto()  # any other output, unchanged
    PERSON = auto()  # an output that was corrected or confirmed
    UNKNOWN = auto()


class Entry(NamedTuple):
    name: str
    key: str
    origin: str
    time: float
    traces: list[str]
    digest: str = ""  # of the bytes, so that an unchanged table need not be parsed


class _Journal:
    """A file with a line for each entry. Lines are only appended, so several commands can share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read()

    def _read(self) -> None:
        self._stamp_read = self._stamp()
        self.by_name: dict[str, Entry] = {}
        self.by_key: dict[str, Entry] = {}
        self.since: dict[str, float] = {}  # when each key and trace was first written
        with suppress(OSError):
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a line that was cut short
                    self._index(Entry(*json.loads(line)))

    def _stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):
            return (status := self.path.stat()).st_size, status.st_mtime_ns
        return None

    def _index(self, entry: Entry) -> None:
        self.by_name[entry.name] = self.by_key[entry.key] = entry
        for key in (entry.key, *entry.traces):
            self.since.setdefault(key, entry.time)

    def current(self) -> "_Journal":
        if self._stamp() != self._stamp_read:
            self._read()
        return self

    def add(self, entry: Entry) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="ascii") as file:
            file.write(f"\n{json.dumps(entry)}")
        self._index(entry)
        self._stamp_read = self._stamp()

    def wrote_before(self, key: str, time: float) -> bool:
        """A file that is older than an output is no copy of it, though a perfect model may agree with it."""
        return key in self.since and self.since[key] <= time + CLOCK_SLACK_SECONDS


_journal = functools.lru_cache(maxsize=64)(_Journal)


def _journals(path: Path) -> tuple[_Journal, _Journal]:
    """The folder's and the user's."""
    return _journal(path.absolute().with_name(JOURNAL)).current(), _journal(cache_home() / JOURNAL).current()


def _key(path: Path, rows: list[Row]) -> str:
    return fingerprint(rows or [{"empty": path.name}])  # only their names tell empty tables apart


def _traces(rows: list[Row]) -> list[str]:
    """What is left of an event when its tag is corrected. They show that a table descends from an output."""
    return [fingerprint([{key: row.get(key, "") for key in ("start", "end", "score")}]) for row in rows if "end" in row]


def record(path: Path, origin: Origin) -> None:
    """Note who stands behind the file as it is now."""
    content = path.read_bytes()
    rows = [] if origin is Origin.COMMAND else rows_of(content)
    digest, traces = digest_of(content), _traces(rows[:: len(rows) // TRACES_KEPT + 1])
    key = digest if origin is Origin.COMMAND else _key(path, rows)
    entry = Entry(path.name, key, origin, path.stat().st_mtime, traces, digest)
    in_folder, in_cache = _journals(path)
    in_folder.add(entry)
    with suppress(OSError):  # a service's account may have no home
        in_cache.add(entry)


def origin_of(path: Path) -> Origin:
    """Who stands behind a file, as far as the journals and its own fingerprint tell."""
    content, time, (in_folder, in_cache) = path.read_bytes(), path.stat().st_mtime, _journals(path)
    last, digest = in_folder.by_name.get(path.name), digest_of(content)
    if last and digest in (last.key, last.digest):
        return Origin(last.origin)
    is_table = path.suffix.lower() in TEXT_SUFFIXES or (last and last.origin != Origin.COMMAND)
    rows = rows_of(content) if is_table else []
    key = _key(path, rows) if is_table else digest
    if last and last.key == key:
        return Origin(last.origin)
    for journal in (in_folder, in_cache):
        for known in (key, digest):
            # A correction may bring a table back to what an earlier scan found, so only later outputs count.
            if journal.wrote_before(known, time) and not (last and journal.by_key[known].time <= last.time):
                return Origin(journal.by_key[known].origin)
    stamps = {row.get(STAMP_COLUMN) for row in rows}
    if not last and stamps == {key}:
        return Origin.MODEL
    descends = any(journal.wrote_before(trace, time) for trace in _traces(rows) for journal in (in_folder, in_cache))
    return Origin.PERSON if last or descends or any(stamps) else Origin.UNKNOWN


def has_form(path: Path, form: str) -> bool:
    return bool(re.match(form, path.read_bytes().decode(errors="replace")))


def is_untouched(path: Path) -> bool:
    """Whether the file is a model's output that nobody has changed or confirmed since."""
    if not path.is_file():
        return False
    origin = origin_of(path)
    return origin is Origin.MODEL or (origin is Origin.UNKNOWN and has_form(path, f"{EVENTS_FORM}|{RAVEN_FORM}"))
