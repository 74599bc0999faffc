"""What a scan of one recording gives."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from earmark.audio.clock import clock_time
from earmark.data.events import Event
from earmark.data.output import csv_text

MOST_CURVES = 8
SUMMARY_COLUMNS = ("fname", "time", "hours", "tag", "events", "seconds")


class Curve(NamedTuple):
    """A tag's highest score in each stretch of `step` seconds."""

    tag: str
    threshold: float
    step: float
    scores: np.ndarray


class Findings(NamedTuple):
    """`start` is the time of the recording's first sample, where that is known."""

    events: list[Event]
    seconds: float
    curves: Sequence[Curve] = ()
    start: datetime | None = None


def chosen_curves(
    events: Sequence[Event], thresholds: Mapping[str, float], step: float, scores: np.ndarray
) -> list[Curve]:
    """From (columns, tags): the tags with most events, then those that came nearest to their thresholds."""
    counts = Counter(event.tag for event in events)
    curves = [
        Curve(tag, float(limit), step, row) for (tag, limit), row in zip(thresholds.items(), scores.T, strict=True)
    ]
    curves.sort(key=lambda curve: (-counts[curve.tag], curve.threshold - curve.scores.max(initial=0)))
    return [curve._replace(scores=curve.scores.copy()) for curve in curves[:MOST_CURVES]]


def summary_text(recordings: Mapping[str, Findings], tags: Sequence[str]) -> str:
    """A row for every recording and tag: when it began, its hours, the tag's events and the seconds that they last."""
    rows: list[tuple] = [SUMMARY_COLUMNS]
    for name, found in recordings.items():
        lengths = defaultdict(list)
        for event in found.events:
            lengths[event.tag].append(event.end - event.start)
        recording = name, clock_time(found.start) or "", f"{found.seconds / 3600:.6f}"
        rows += [(*recording, tag, len(lengths[tag]), round(math.fsum(lengths[tag]), 4)) for tag in tags]
    return csv_text(rows)
