"""What a person decided about events: the file that `review` writes, and that `cut` and training read."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from earmark.audio.source import Source
from earmark.data.output import csv_text, from_text
from earmark.data.tables import plain_heading, read_table
from earmark.errors import EarmarkError

DECISIONS_SUFFIX = ".decisions.csv"
ACCEPTED, REJECTED = "accepted", "rejected"
REQUIRED_COLUMNS = ("fname", "start", "end", "tag", "decision")
COLUMNS = (*REQUIRED_COLUMNS, "score", "offered_start", "offered_end", "offered_tag")
TIME_DECIMALS = 6


class EventKey(NamedTuple):
    """What tells an event from all others, whichever row of a table it is in. A whole clip has no times."""

    fname: str
    start: float | None
    end: float | None
    tag: str


class Decision(NamedTuple):
    """That `tag` is, or is not, heard from `start` to `end` in seconds or, without them, in the whole clip."""

    fname: str
    start: float | None
    end: float | None
    tag: str
    accepted: bool
    score: float | None = None
    offered: EventKey | None = None  # the event before it was dragged or retagged; None for an added one
    remarks: tuple[tuple[str, str], ...] = ()  # cells under the headings that a person added

    @property
    def key(self) -> EventKey:
        """The event that this is about. The two rows of a retag share it."""
        return self.offered or EventKey(self.fname, self.start, self.end, self.tag)


def decisions_path(events: Path) -> Path:
    """Where the decisions on a table, or on a folder of annotations, are kept unless another file is named."""
    if events.is_dir():
        return (folder := Path(os.path.normpath(events.absolute()))).with_name(folder.name + DECISIONS_SUFFIX)
    return events.with_name(events.stem + DECISIONS_SUFFIX)


def holds_decisions(path: Path) -> bool:
    """Whether a file, under any name, is a table of decisions. Its rejected rows must never be read as labels."""
    with path.open("rb") as file:
        header = file.readline(2000).decode(errors="ignore").replace("\0", "")
    return {*REQUIRED_COLUMNS} <= {*re.findall(r"\w+", header.lower())}


def number_in(cell: str, where: str) -> float | None:
    """A cell's number, with a decimal point or comma; None if the cell is empty."""
    if not cell:
        return None
    with suppress(ValueError):
        if math.isfinite(number := float(cell.replace(",", "."))):
            return number
    raise EarmarkError(f"{where}: {cell!r} is not a number")


def span_in(start: str, end: str, where: str) -> tuple[float | None, float | None]:
    """Two cells of seconds, rounded as keys are. Both are empty for a whole clip."""
    first, last = number_in(start, where), number_in(end, where)
    if first is None and last is None:
        return None, None
    if first is None or last is None or not 0 <= first <= last:
        raise EarmarkError(f"{where}: from {start!r} to {end!r} is no stretch of a recording")
    return round(first, TIME_DECIMALS), round(last, TIME_DECIMALS)


def read_decisions(path: Path) -> list[Decision]:
    """The rows of a decisions file, in the order in which they were made, even after a spreadsheet has saved it."""
    if not path.stat().st_size:
        return []
    table = read_table(Source(path))
    headings = [plain_heading(name) if plain_heading(name) in COLUMNS else name for name in table.columns]
    if missing := [name for name in REQUIRED_COLUMNS if name not in headings]:
        raise EarmarkError(f"{path} is not a file of decisions: it has no column {missing[0]}")
    rows = zip(table.index, table.to_numpy().tolist(), strict=True)
    return [_decision(dict(zip(headings, cells, strict=True)), f"{path}, line {line}") for line, cells in rows]


def _decision(row: dict[str, str], where: str) -> Decision:
    fname, start, end, tag, verdict, score, *offer = (from_text(row.get(name, "")) for name in COLUMNS)
    if verdict.lower() not in (ACCEPTED, REJECTED):
        raise EarmarkError(f"{where}: the decision must be {ACCEPTED} or {REJECTED}, not {verdict!r}")
    if not (fname and tag):
        raise EarmarkError(f"{where}: a decision needs a file name and a tag")
    span, offered_span = span_in(start, end, where), span_in(offer[0], offer[1], where)
    offered = EventKey(fname, *offered_span, offer[2]) if offer[2] else None
    remarks = tuple((heading, from_text(cell)) for heading, cell in row.items() if heading not in COLUMNS and cell)
    accepted = verdict.lower() == ACCEPTED
    return Decision(fname, *span, tag, accepted, number_in(score, where), offered, remarks)


def write_decisions(path: Path, decisions: Iterable[Decision]) -> None:
    """Replace the file. Once this returns, it survives a crash or a power cut."""
    _write(path, list(decisions), {})


def _write(path: Path, decisions: list[Decision], lines: dict[tuple[Decision, tuple[str, ...]], str]) -> None:
    """`lines` remembers each row's text, so that a key press costs little after ten thousand others."""
    added = tuple(dict.fromkeys(heading for decision in decisions for heading, _ in decision.remarks))
    text = [csv_text([(*COLUMNS, *added)])]
    for decision in decisions:
        if not (line := lines.get((decision, added))):
            line = lines[decision, added] = _line(decision, added)
        text.append(line)
    _replace_durably(path.resolve(), "".join(text))


def _line(row: Decision, added: tuple[str, ...]) -> str:
    verdict, remarks = ACCEPTED if row.accepted else REJECTED, dict(row.remarks)
    cells = (*row[:4], verdict, row.score, *(row.offered or (None,) * 4)[1:], *map(remarks.get, added))
    return csv_text([["" if cell is None else cell for cell in cells]])


def _replace_durably(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # Windows and some network shares cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


class DecisionFile:
    """The decisions by event. The file need not exist yet, and others may change it meanwhile."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.by_event: dict[EventKey, list[Decision]] = {}
        self._lines: dict[tuple[Decision, tuple[str, ...]], str] = {}
        self._stamp_read: str | None = None
        self.refresh()

    def _stamp(self) -> str | None:
        return Source(self.path).stamp() if self.path.exists() else None

    def refresh(self) -> None:
        """Read the file again if it has changed. If it has gone, the next change brings all of it back."""
        if (stamp := self._stamp()) not in (None, self._stamp_read):
            by_event: dict[EventKey, list[Decision]] = {}
            for decision in read_decisions(self.path):
                by_event.setdefault(decision.key, []).append(decision)
            self.by_event, self._stamp_read = by_event, stamp

    def change(self, changes: Mapping[EventKey, list[Decision]]) -> None:
        """Put these rows in place of each event's, and save. No rows make it undecided. A failure changes nothing."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            self.refresh()
            by_event = dict(self.by_event)
            for key, rows in changes.items():
                remarks = dict(remark for row in by_event.pop(key, []) for remark in row.remarks)
                if rows:
                    by_event[key] = [row._replace(remarks=(*remarks.items(),)) for row in rows]
            _write(self.path, [row for rows in by_event.values() for row in rows], self._lines)
            self.by_event, self._stamp_read = by_event, self._stamp()
