"""Annotated recordings to stretches: clips that tile them completely and keep their events' times."""

import itertools
from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from earmark.data.corpus import Clip
from earmark.data.events import Event
from earmark.data.folds import FOLDS
from earmark.data.gaps import Recording, Span, busy_spans, span_at, split_note, with_length

WHOLE_SECONDS = 125  # a two-minute recording is often a little over
PIECE_SECONDS = 60
LONGEST_PIECE_SECONDS = 600
# A tag's only recording is split if it has several of its events, unless it is a short one among many.
SEVERAL_EVENTS, LONG_SECONDS, MANY_RECORDINGS = 3, 30, 20


def stretches(recordings: Sequence[Recording], other_clips: Sequence[Clip] = ()) -> tuple[list[Clip], list[str]]:
    """The stretches, and warnings about the split. `other_clips` train beside them, and so help to fill the folds."""
    to_spread = _tags_to_spread(recordings, other_clips)
    clips, split = [], []
    for recording in recordings:
        events = sorted(with_length(event, recording.seconds) for event in recording.events if event.tag)
        busy = busy_spans(events, recording.seconds)
        tags = to_spread.get(recording.name)
        borders = [] if tags is None else _fold_borders(events, busy, recording.seconds, tags)
        edges = [0.0]
        for end in (*borders, recording.seconds):
            edges += _piece_ends(edges[-1], end, busy)
        for span, inside in zip(itertools.pairwise(edges), _events_by_piece(events, edges), strict=True):
            part = f", part {1 + bisect_right(borders, span[0])}" if borders else ""
            clips.append(_stretch(recording, span if edges[2:] else None, inside, part))
        if borders:
            split.append(recording.name)
    return clips, split_note(split)


def _stretch(recording: Recording, span: Span | None, events: Sequence[Event], part: str) -> Clip:
    span = (round(span[0], 3), round(span[1], 3)) if span else None
    return Clip(
        f"{recording.name}@{span[0]:.3f}-{span[1]:.3f}" if span else recording.name,
        tuple(sorted({event.tag for event in events})),
        replace(recording.source, span=span),
        recording.noisy,
        group=(recording.group or recording.name) + part,
        fold=recording.fold,
        events=tuple(events),
    )


def _tags_to_spread(recordings: Sequence[Recording], other_clips: Sequence[Clip]) -> dict[str, set[str]]:
    """The recordings to split across folds, each with the tags that every fold should get from it."""
    homes: dict[str, set[str]] = defaultdict(set)
    curated = [recording for recording in recordings if not recording.noisy]
    for recording in curated:
        for event in recording.events:
            homes[event.tag].add(recording.group or recording.name)
    for clip in other_clips:
        for tag in () if clip.noisy else clip.tags:
            homes[tag].add(clip.group or clip.name)
    homes.pop("", None)
    groups = len(set().union(*homes.values()))
    to_spread = {}
    for recording in curated:
        if recording.fold is not None or recording.group:  # the table has said what stays together
            continue
        counts = Counter(event.tag for event in recording.events if event.tag)
        if groups < FOLDS:
            to_spread[recording.name] = set(counts)
        elif recording.seconds >= LONG_SECONDS or groups < MANY_RECORDINGS:
            only_here = {tag for tag, count in counts.items() if count >= SEVERAL_EVENTS and len(homes[tag]) == 1}
            to_spread |= {recording.name: only_here} if only_here else {}
    return to_spread


def _fold_borders(events: Sequence[Event], busy: Sequence[Span], length: float, tags: Collection[str]) -> list[float]:
    """Times in gaps that part each tag's events, and all of them together, into a share for each fold."""
    if not busy:
        return [round(length * part / FOLDS, 3) for part in range(1, FOLDS)] if length >= LONG_SECONDS else []
    places: dict[str, set[int]] = defaultdict(set)
    for event in events:
        if event.tag in tags:
            places[event.tag].add(span_at(busy, event.start))
    cuts: list[int] = []  # each lies just before the busy span of that index
    for spans in sorted(map(sorted, [*places.values(), set().union(*places.values())]), key=len):
        slack = len(spans) // (4 * FOLDS)
        for rank in sorted({len(spans) * part // FOLDS for part in range(1, FOLDS)} - {0}):
            after, until = spans[rank - slack - 1], spans[rank + slack]
            if bisect_right(cuts, after) == bisect_right(cuts, until):  # no cut made for another tag will do
                insort(cuts, (spans[rank - 1] + spans[rank] + 1) // 2)
    return [round((busy[cut - 1][1] + busy[cut][0]) / 2, 3) for cut in cuts]


def _piece_ends(start: float, end: float, busy: Sequence[Span]) -> list[float]:
    """Where the pieces from `start` to `end` end: about every minute, in the nearest gap."""
    ends: list[float] = []
    while end - start > (1.5 * PIECE_SECONDS if ends else WHOLE_SECONDS):
        wanted = start + PIECE_SECONDS
        index = span_at(busy, wanted)
        nearest = busy[index] if index >= 0 and wanted < busy[index][1] else (wanted,)
        earliest, latest = start + PIECE_SECONDS / 4, min(start + LONGEST_PIECE_SECONDS, end - PIECE_SECONDS / 4)
        if gaps := [time for time in nearest if earliest <= time <= latest]:
            wanted = min(gaps, key=lambda time: abs(time - start - PIECE_SECONDS))
        elif end - start <= LONGEST_PIECE_SECONDS:
            break
        ends.append(start := round(wanted, 3))
    return [*ends, end]


def _events_by_piece(events: Sequence[Event], edges: Sequence[float]) -> list[list[Event]]:
    """Each piece's events in seconds from its start. One that had to be cut is in each piece that it reaches."""
    pieces: list[list[Event]] = [[] for _ in edges[1:]]
    for event in events:
        first = min(bisect_right(edges, event.start), len(pieces)) - 1
        last = min(bisect_left(edges, event.end), len(pieces)) - 1
        for index in range(first, max(first, last) + 1):
            start, end = edges[index : index + 2]
            times = (round(min(max(time, start), end) - start, 6) for time in event[:2])
            pieces[index].append(Event(next(times), next(times), event.tag, event.score))
    return pieces
