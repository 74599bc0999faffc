"""Sounds with a start and an end, in three formats: CSV, Raven's selection tables and Audacity's labels."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from earmark.data.output import write_rows
from earmark.errors import EarmarkError
from earmark.files import write_whole
from earmark.messages import some

RAVEN_SUFFIX, AUDACITY_SUFFIX = ".Table.1.selections.txt", ".txt"
RAVEN_COLUMNS = ("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)")


class Event(NamedTuple):
    start: float
    end: float
    tag: str
    score: float = math.nan


def write_events(path: Path, recordings: Mapping[str, Sequence[Event]]) -> None:
    write_rows(path, [("fname", *Event._fields), *((name, *e) for name, events in recordings.items() for e in events)])


def _tab_separated(rows: Iterable[Iterable[object]]) -> str:
    return "".join("\t".join(re.sub(r"[\t\r\n]", " ", str(cell)) for cell in row) + "\n" for row in rows)


def write_raven(path: Path, events: Sequence[Event], band: tuple[float, float]) -> None:
    """`band` is what the model hears, in Hz: it does not say where in that band a sound lies."""
    rows = [(n, "Spectrogram 1", 1, e.start, e.end, *band, e.tag, e.score) for n, e in enumerate(events, 1)]
    write_whole(path, _tab_separated([(*RAVEN_COLUMNS, "Annotation", "Score"), *rows]))


def write_audacity(path: Path, events: Sequence[Event]) -> None:
    write_whole(path, _tab_separated((f"{event.start:.6f}", f"{event.end:.6f}", event.tag) for event in events))


def paths_beside(folder: Path, names: Iterable[str], suffix: str) -> dict[str, Path]:
    """A file in `folder` for each recording. People correct these by hand, so none is ever replaced."""
    inside = {name: [part for part in PurePosixPath(name).parts if part not in ("/", "..")] for name in names}
    paths = {name: folder.joinpath(*parts).with_suffix(suffix) for name, parts in inside.items()}
    if len(set(paths.values())) < len(paths):  # a.wav beside a.flac
        paths = {name: folder.joinpath(*parts[:-1], parts[-1] + suffix) for name, parts in inside.items()}
    if folder.is_file() or (taken := [path for path in paths.values() if path.exists()]):
        raise EarmarkError(f"{folder if folder.is_file() else some(taken, 2)} exists; choose another folder")
    return paths
