"""Reviewed recordings to clips: the surroundings of each decision, in which all that was not decided is unknown."""

import math
from collections.abc import Sequence
from dataclasses import replace

from earmark.audio.source import Source
from earmark.data.corpus import Clip
from earmark.data.decisions import Decision
from earmark.data.events import Event
from earmark.data.folds import FOLDS
from earmark.data.gaps import Span, split_note, with_length
from earmark.labels.table import LabelTable

TILE_SECONDS = 5  # clips start on this grid, so that later decisions leave most of them, and their cache, as they were
MOST_TILES = 12


def reviewed_clips(table: LabelTable) -> tuple[list[Clip], list[str]]:
    """The clips, and a warning if too few recordings have an accepted event to keep each in one fold."""
    together = sum(any(row.accepted for row in rows) for rows in table.reviewed.values()) >= FOLDS
    clips, split = [], []
    for name, decisions in table.reviewed.items():
        length, groups = table.seconds[name], set()
        events = [(_event(decision, length), decision.accepted) for decision in decisions]
        for first, last in _tile_ranges([event for event, _ in events]):
            groups.add(group := name if together else f"{name}, from {first * TILE_SECONDS} s")
            for tile in range(first, last, MOST_TILES):
                span = tile * TILE_SECONDS, min(min(tile + MOST_TILES, last) * TILE_SECONDS, round(length, 3))
                clips.append(_clip(name, table.audio[name], span, events, group))
        split += [name] if len(groups) > 1 else []
    return [clip for clip in clips if clip.reviewed], split_note(split)


def _event(decision: Decision, length: float) -> Event:
    event = with_length(Event(decision.start or 0, decision.end or 0, decision.tag))
    return event._replace(start=max(0, event.start), end=min(length, event.end))


def _tile_ranges(events: Sequence[Event]) -> list[list[int]]:
    """The tiles that the events touch, joined where an event crosses from one to the next."""
    ranges: list[list[int]] = []
    for event in sorted(events):
        first, last = int(event.start // TILE_SECONDS), math.ceil(event.end / TILE_SECONDS)
        if ranges and first < ranges[-1][1]:
            ranges[-1][1] = max(last, ranges[-1][1])
        else:
            ranges.append([first, last])
    return ranges


def _clip(name: str, source: Source, span: Span, events: Sequence[tuple[Event, bool]], group: str) -> Clip:
    start, end = span
    inside = sorted(
        (Event(round(max(event.start, start) - start, 6), round(min(event.end, end) - start, 6), event.tag), accepted)
        for event, accepted in events
        if event.start < end and event.end > start
    )
    present = tuple(event for event, accepted in inside if accepted)
    return Clip(
        f"{name}@{start:.3f}-{end:.3f}",
        tuple(sorted({event.tag for event in present})),
        replace(source, span=span),
        group=group,
        events=present,
        reviewed=tuple(event for event, _ in inside),
    )
