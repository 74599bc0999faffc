"""Annotated recordings to clips: one for each event, and some with no tag from the stretches between."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from earmark.audio.source import Source
from earmark.data.annotations import Annotated
from earmark.data.corpus import Clip
from earmark.data.events import Event
from earmark.data.folds import FOLDS
from earmark.messages import say, some

CONTEXT_SECONDS = 0.25  # kept on both sides of an event, as far as the event is itself that long
LONGEST_SECONDS = 10
BACKGROUND_SECONDS = 3
LEAST_BACKGROUNDS = 8  # from each recording that has room; else as many as it has events

Span = tuple[float, float]


def _event_spans(event: Event, length: float) -> Iterator[Span]:
    context = min(CONTEXT_SECONDS, event.end - event.start) or 2 * CONTEXT_SECONDS  # a point label has no length
    start, end = max(0, event.start - context), min(event.end + context, max(length, event.start + context))
    edges = np.linspace(start, end, 1 + math.ceil((end - start) / LONGEST_SECONDS)).round(3).tolist()
    return itertools.pairwise(edges)


def _background_spans(spans: Sequence[Span], length: float) -> list[Span]:
    free, reached = [], 0.0
    for start, end in [*sorted(spans), (length, length)]:
        starts = np.arange(reached, min(start, length) - BACKGROUND_SECONDS / 3, BACKGROUND_SECONDS).tolist()
        free += [(round(at, 3), round(min(at + BACKGROUND_SECONDS, start), 3)) for at in starts]
        reached = max(reached, end)
    count = min(len(free), max(LEAST_BACKGROUNDS, len(spans)))
    return [free[index] for index in np.linspace(0, len(free) - 1, count).round().astype(int)]


def _tagged_spans(events: Sequence[Event], length: float) -> dict[Span, set[str]]:
    """A clip also gets the tag of any event that it holds half of, or that fills half of it."""
    starts, ends = np.array([event.start for event in events]), np.array([event.end for event in events])
    spans: dict[Span, set[str]] = {}
    for event in events:
        for start, end in _event_spans(event, length):
            shared = np.minimum(ends, end) - np.maximum(starts, start)
            others = np.flatnonzero(2 * shared >= np.minimum(ends - starts, end - start)).tolist()
            spans[start, end] = {event.tag, *(events[index].tag for index in others)} - {""}
    return spans | {span: set() for span in _background_spans(list(spans), length)}


def excerpts(recordings: Mapping[str, tuple[Source, float, Annotated]]) -> list[Clip]:
    """Each recording is given with its length in seconds. Its clips form one group, and so share a fold."""
    clips = [
        Clip(
            f"{name}@{start:.3f}-{end:.3f}",
            tuple(sorted(tags)),
            replace(source, span=(start, end)),
            annotated.noisy,
            group=annotated.group or name,
            fold=annotated.fold,
        )
        for name, (source, length, annotated) in recordings.items()
        for (start, end), tags in sorted(_tagged_spans(annotated.events, length).items())
    ]
    given = {annotated.group for _, _, annotated in recordings.values()}
    return clips if any(clip.fold is not None for clip in clips) else _quartered(clips, given)


def _quartered(clips: list[Clip], given_groups: set[str | None]) -> list[Clip]:
    """A tag that only one recording has could never be both learnt and validated, so that recording is split."""
    homes = defaultdict(list)
    for clip in clips:
        for tag in clip.tags:
            homes[tag].append(clip.group)
    groups = {group for own in homes.values() for group in own}
    sole = {own[0] for own in homes.values() if len(set(own)) == 1 and (len(own) >= FOLDS or len(groups) == 1)}
    quarters: dict[Clip, str] = {}
    for group in (sole := sole - given_groups):
        own = [clip for clip in clips if clip.group == group]
        quarters |= {clip: f"{group}, part {1 + FOLDS * place // len(own)}" for place, clip in enumerate(own)}
    if sole:
        named = some(sorted(map(str, sole)))
        say(f"Split across folds, as a tag's only recording; expect lower scores on others: {named}")
    return [replace(clip, group=quarters.get(clip, clip.group)) for clip in clips]
