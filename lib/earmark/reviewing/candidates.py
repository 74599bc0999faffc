"""The events that are offered for a decision, from any table or annotations, and their audio."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from earmark.audio.source import Source
from earmark.data.decisions import TIME_DECIMALS, Decision, EventKey, holds_decisions, number_in, span_in
from earmark.data.names import is_audio
from earmark.data.output import from_text
from earmark.data.tables import plain_heading, read_table
from earmark.errors import EarmarkError
from earmark.labels.reading import read_annotations
from earmark.labels.table import NO_TAG_NAME
from earmark.messages import say

SCORED_COLUMNS = {"fname", "start", "end", "score"}
SCORE_HEADINGS = ("score", "confidence")


class Candidate(NamedTuple):
    """An event or a whole clip. Its tag is empty if it came from a search by example."""

    key: EventKey
    score: float | None = None
    time: str = ""  # on the clock
    doubt: float | None = None  # where a run has measured it
    suggestion: str = ""  # a tag that the model prefers
    note: str = ""


def read_candidates(path: Path) -> list[Candidate]:
    """Each event once, from the table of `scan` or `similar`, or from whatever `train` reads."""
    if not path.exists():
        raise EarmarkError(f"there is no file {path}")
    if is_audio(path.name):
        raise EarmarkError(f"{path} is audio; name the events first, and then their recordings")
    if path.is_file() and holds_decisions(path):
        raise EarmarkError(f"{path} holds decisions; name the events that they are about")
    found = _from_scored_table(path) if path.is_file() else None
    return list({one.key: one for one in (_from_annotations(path) if found is None else found)}.values())


def _from_scored_table(path: Path) -> list[Candidate] | None:
    try:
        table = read_table(Source(path)).rename(columns=plain_heading)
    except EarmarkError:
        return None  # the reader of annotations knows more forms, and says what is wrong
    if not SCORED_COLUMNS <= {*table.columns} <= {*SCORED_COLUMNS, "tag", "time"} or not table.columns.is_unique:
        return None
    rows = table.reindex(columns=["fname", "start", "end", "tag", "score", "time"], fill_value="").to_numpy().tolist()
    found, name, has_tags = [], str(path), "tag" in table
    plain = {cell: from_text(cell) for cell in {cell for row in rows for cell in (row[0], row[3])}}
    for line, (fname, start, end, tag, score, time) in zip(table.index, rows, strict=True):
        if has_tags and tag in ("", NO_TAG_NAME):
            continue
        if ":" in start:
            return None
        where = f"{name}, line {line}"
        key = EventKey(plain[fname], *span_in(start, end, where), plain[tag])
        found.append(Candidate(key, number_in(score, where), time))
    return found


def _from_annotations(path: Path) -> list[Candidate]:
    table = read_annotations(path, keep_outputs=True)
    for note in table.notes:
        say(note)
    scores = {str(file): _scores_by_line(file) for file in table.files}
    found = []
    for label in table.labels:
        if label.tag:
            start, end = (time and round(time, TIME_DECIMALS) for time in (label.start, label.end))
            score = scores.get(label.origin, {}).get(label.line)
            found.append(Candidate(EventKey(label.recording, start, end, label.tag), score))
    return found


def _scores_by_line(path: Path) -> dict[int, float | None]:
    """Raven's tables from a detector have scores, which labels do not keep."""
    with suppress(EarmarkError):
        cells = read_table(Source(path), SCORE_HEADINGS).iloc[:, 0]
        return {line: number_in(cell, "") for line, cell in cells.items()}
    return {}


def checked_tag(text: str) -> str:
    """A tag as it was typed, in the form in which a table gives it back."""
    if not (tag := text.strip()) or not tag.isprintable():
        raise EarmarkError("a tag must be one line of text")
    if tag == NO_TAG_NAME:
        raise EarmarkError(f"{NO_TAG_NAME} is no tag; reject the event instead")
    return tag


def named(candidates: Iterable[Candidate], tag: str) -> list[Candidate]:
    """With this tag on those that have none."""
    return [one if one.key.tag else one._replace(key=one.key._replace(tag=tag)) for one in candidates]


def earlier_name(candidates: Sequence[Candidate], decisions: Iterable[Decision]) -> str:
    """What the hits of this very search were called before, if anything. Another search has other scores."""
    hits = {(*one.key[:3], one.score) for one in candidates if not one.key.tag}
    names = [row.offered.tag for row in decisions if row.offered and (*row.offered[:3], row.score) in hits]
    return names[-1] if names else ""
