"""Where a recording may be cut without parting an event from its context, or from an event that overlaps it."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from earmark.audio.source import Source
from earmark.data.events import Event
from earmark.messages import some

CONTEXT_SECONDS = 0.25  # kept on both sides of an event, as far as the event is itself that long

Span = tuple[float, float]


@dataclass(frozen=True)
class Recording:
    """An annotated recording. An event with an empty tag marks a stretch of none of the tags."""

    name: str
    source: Source
    seconds: float
    events: Sequence[Event]
    fold: int | None = None
    group: str | None = None
    noisy: bool = False


def with_length(event: Event, seconds: float = math.inf) -> Event:
    """A point label stands for the moments around it, in a recording of so many seconds."""
    if event.end > event.start:
        return event
    return event._replace(start=max(0, event.start - CONTEXT_SECONDS), end=min(seconds, event.end + CONTEXT_SECONDS))


def with_context(event: Event, length: float) -> Span:
    context = min(CONTEXT_SECONDS, event.end - event.start) or 2 * CONTEXT_SECONDS  # a point label has no length
    return max(0, event.start - context), min(event.end + context, max(length, event.start + context))


def busy_spans(events: Iterable[Event], length: float) -> list[Span]:
    """The events with their context, in order, joined where they overlap. The gaps lie between these."""
    spans: list[Span] = []
    for start, end in sorted(with_context(event, length) for event in events):
        if spans and start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def span_at(spans: Sequence[Span], time: float) -> int:
    """The index of the last span that starts at or before `time`; -1 if none does."""
    return bisect_left(spans, (time, math.inf)) - 1


def split_note(names: Iterable[str]) -> list[str]:
    """The warning for recordings that were split across folds, if any were."""
    why = "for want of other recordings with their tags; expect lower scores on new recordings"
    return [f"Split across folds, in gaps between events, {why}: {listed}"] if (listed := some(sorted(names))) else []
