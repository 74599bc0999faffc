"""Annotated recordings to clips: one for each event, and some with no tag from the stretches between."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from earmark.data.corpus import Clip
from earmark.data.events import Event
from earmark.data.folds import FOLDS
from earmark.data.gaps import Recording, Span, busy_spans, span_at, split_note, with_context

LONGEST_SECONDS = 10
BACKGROUND_SECONDS = 3
LEAST_BACKGROUNDS = 8  # from each recording that has room; else as many as it has events


def _event_spans(event: Event, length: float) -> Iterator[Span]:
    start, end = with_context(event, length)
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


def excerpts(recordings: Sequence[Recording], other_clips: Sequence[Clip] = ()) -> tuple[list[Clip], list[str]]:
    """The clips, and warnings about the split. A recording's clips form one group, and so share a fold."""
    cut = [(recording, _excerpts_of(recording)) for recording in recordings]
    sole = _sole_groups([*other_clips, *(clip for _, clips in cut for clip in clips)])
    result, split = [], []
    for recording, clips in cut:
        if recording.name in sole and recording.fold is None and not recording.group:
            clips = _quartered(recording, clips)
            split += [recording.name] if clips[0].group != clips[-1].group else []
        result += clips
    return result, split_note(split)


def _excerpts_of(recording: Recording) -> list[Clip]:
    return [
        Clip(
            f"{recording.name}@{start:.3f}-{end:.3f}",
            tuple(sorted(tags)),
            replace(recording.source, span=(start, end)),
            recording.noisy,
            group=recording.group or recording.name,
            fold=recording.fold,
        )
        for (start, end), tags in sorted(_tagged_spans(recording.events, recording.seconds).items())
    ]


def _sole_groups(clips: Sequence[Clip]) -> set[str]:
    """A tag that only one recording has could never be both learnt and validated, unless that recording is split."""
    homes = defaultdict(list)
    for clip in clips:
        for tag in clip.tags:
            homes[tag].append(clip.group or clip.name)
    only_one = len({group for groups in homes.values() for group in groups}) == 1
    return {groups[0] for groups in homes.values() if len(set(groups)) == 1 and (len(groups) >= FOLDS or only_one)}


def _quartered(recording: Recording, clips: Sequence[Clip]) -> list[Clip]:
    """A group for each quarter of the clips. Those of one busy span go where its first goes."""
    busy = busy_spans(recording.events, recording.seconds)
    parts: dict[int, int] = {}
    quartered = []
    for place, clip in enumerate(clips):
        middle, part = sum(clip.source.span or ()) / 2, 1 + FOLDS * place // len(clips)
        if (index := span_at(busy, middle)) >= 0 and middle <= busy[index][1]:
            part = parts.setdefault(index, part)
        quartered.append(replace(clip, group=f"{recording.name}, part {part}"))
    return quartered
