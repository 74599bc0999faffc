"""Sounds with a start and an end, in three formats: CSV, Raven's selection tables and Audacity's labels."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from earmark.audio.clock import clock_time
from earmark.data.fingerprint import STAMP_COLUMN, fingerprint, rows_of
from earmark.data.output import csv_text
from earmark.files import write_whole

EVENT_COLUMNS = ("fname", "start", "end", "tag", "score")
NO_STARTS: Mapping[str, datetime | None] = {}
RAVEN_SUFFIX, AUDACITY_SUFFIX = ".Table.1.selections.txt", ".txt"
RAVEN_COLUMNS = ("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)")


class Event(NamedTuple):
    start: float
    end: float
    tag: str
    score: float = math.nan
    low: float = math.nan  # Hz, where the band is known
    high: float = math.nan


def event_table(
    recordings: Mapping[str, Sequence[Event]], starts: Mapping[str, datetime | None] = NO_STARTS
) -> list[tuple]:
    """The headings, then a row for each event. If any recording's start is known, the last column is `time`."""
    rows = [(name, *event[:4]) for name, events in recordings.items() for event in events]
    if not any(starts.values()):
        return [EVENT_COLUMNS, *rows]
    return [(*EVENT_COLUMNS, "time"), *((*row, clock_time(starts.get(row[0]), row[1])) for row in rows)]


def events_text(recordings: Mapping[str, Sequence[Event]], starts: Mapping[str, datetime | None] = NO_STARTS) -> str:
    """`event_table` as CSV."""
    return csv_text(row if row[-1] is not None else (*row[:-1], "") for row in event_table(recordings, starts))


def _tab_separated(rows: Iterable[Iterable[object]]) -> str:
    return "".join("\t".join(re.sub(r"[\t\r\n]", " ", str(cell)) for cell in row) + "\n" for row in rows)


def _box(event: Event, band: tuple[float, float]) -> tuple[float, float]:
    high = band[1] if math.isnan(event.high) else min(event.high, band[1])
    low = band[0] if math.isnan(event.low) else event.low
    return float(math.floor(low if low < high else 0)), float(math.floor(high))  # Raven saves few decimals


def raven_text(events: Sequence[Event], band: tuple[float, float], stamped: bool = False) -> str:
    """`band`, in Hz, is for events that have none, and its top caps all. `stamped` marks a model's table as such."""
    header = (*RAVEN_COLUMNS, "Annotation", "Score")
    rows = [(n, "Spectrogram 1", 1, e.start, e.end, *_box(e, band), e.tag, e.score) for n, e in enumerate(events, 1)]
    text = _tab_separated([header, *rows])
    if not stamped:
        return text
    stamp = fingerprint(rows_of(text.encode()))
    return _tab_separated([(*header, STAMP_COLUMN), *((*row, stamp) for row in rows)])


def audacity_text(events: Sequence[Event]) -> str:
    return _tab_separated((f"{event.start:.6f}", f"{event.end:.6f}", event.tag) for event in events)


def write_events(path: Path, recordings: Mapping[str, Sequence[Event]]) -> None:
    write_whole(path, events_text(recordings))


def write_raven(path: Path, events: Sequence[Event], band: tuple[float, float]) -> None:
    write_whole(path, raven_text(events, band))


def write_audacity(path: Path, events: Sequence[Event]) -> None:
    write_whole(path, audacity_text(events))


def paths_beside(folder: Path, names: Iterable[str], suffix: str) -> dict[str, Path]:
    """A file in `folder` for each recording."""
    inside = {name: [part for part in PurePosixPath(name).parts if part not in ("/", "..")] for name in names}
    paths = {name: folder.joinpath(*parts).with_suffix(suffix) for name, parts in inside.items()}
    if len(set(paths.values())) < len(paths):  # a.wav beside a.flac
        paths = {name: folder.joinpath(*parts[:-1], parts[-1] + suffix) for name, parts in inside.items()}
    return paths
