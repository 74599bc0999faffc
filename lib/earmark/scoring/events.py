"""Found events against true ones: event F1 and segment F1."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from earmark.data.events import Event

LEAST_OVERLAP = 0.3  # of the two events' union, as in DCASE's few-shot task
COUNTS = ("true", "found", "right", "true segments", "found segments", "right segments")

Events = Mapping[str, Sequence[Event]]  # by recording


def fitting_pairs(found: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `found` and of `truth` that overlap enough. Both are (events, 2), and `found` is sorted by start."""
    first = np.searchsorted(np.maximum.accumulate(found[:, 1]), truth[:, 0])
    counts = np.maximum(0, np.searchsorted(found[:, 0], truth[:, 1], "right") - first)
    true_rows = np.repeat(np.arange(len(truth)), counts)
    found_rows = np.arange(counts.sum()) + np.repeat(first + counts - np.cumsum(counts), counts)
    low, high = np.minimum(found[found_rows], truth[true_rows]), np.maximum(found[found_rows], truth[true_rows])
    fits = low[:, 1] - high[:, 0] >= LEAST_OVERLAP * (high[:, 1] - low[:, 0])
    return found_rows[fits], true_rows[fits]


def _spans(events: Sequence[Event]) -> np.ndarray:
    return np.array([event[:2] for event in events], dtype=float).reshape(-1, 2)


def _partners(found: Sequence[Event], truth: Sequence[Event]) -> np.ndarray:
    """For each found event, the true one that it is matched with, or -1. As many as possible are matched, once each."""
    pairs = fitting_pairs(_spans(found), _spans(truth))
    if not len(pairs[0]):
        return np.full(len(found), -1)
    graph = csr_array((np.ones(len(pairs[0]), bool), np.array(pairs, np.int32)), shape=(len(found), len(truth)))
    return maximum_bipartite_matching(graph, perm_type="column")


def _segments(events: Sequence[Event]) -> set[int]:
    """The whole seconds that the events touch."""
    return {second for e in events for second in range(int(e.start), max(int(e.start) + 1, math.ceil(e.end)))}


def _f1(right: float, found: float, true: float) -> float:
    return 2 * right / (found + true) if found + true else math.nan


class Comparison:
    """A found event is right if a true one has its tag, and their overlap is at least 0.3 of their union.

    `misses` and `false_alarms` hold (recording, event), and `onset_errors` the right events' errors in seconds.
    """

    def __init__(self, found: Events, truth: Events) -> None:
        groups: dict[tuple[str, str], tuple[list[Event], list[Event]]] = defaultdict(lambda: ([], []))
        for side, recordings in enumerate((found, truth)):
            for name, events in recordings.items():
                for event in sorted(events):
                    groups[name, event.tag][side].append(event)
        self.misses: list[tuple[str, Event]] = []
        self.false_alarms: list[tuple[str, Event]] = []
        self.onset_errors: list[float] = []
        counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(COUNTS), dtype=int))
        for (name, tag), (guesses, answers) in groups.items():
            partners = _partners(guesses, answers).tolist()
            matched = {answer: guess for guess, answer in zip(guesses, partners, strict=True) if answer >= 0}
            self.misses += [(name, event) for row, event in enumerate(answers) if row not in matched]
            self.false_alarms += [(name, event) for event, row in zip(guesses, partners, strict=True) if row < 0]
            self.onset_errors += [abs(guess.start - answers[row].start) for row, guess in matched.items()]
            true, guessed = _segments(answers), _segments(guesses)
            counts[tag] += [len(answers), len(guesses), len(matched), len(true), len(guessed), len(true & guessed)]
        self.counts = dict(sorted(counts.items()))

    @staticmethod
    def _figures(counts: np.ndarray) -> dict[str, float]:
        true, found, right, true_segments, found_segments, right_segments = counts.tolist()
        return {
            "event_f1": _f1(right, found, true),
            "precision": right / max(1, found),
            "recall": right / max(1, true),
            "segment_f1": _f1(right_segments, found_segments, true_segments),
            "events": true,
            "found": found,
        }

    def overall(self) -> dict[str, float]:
        """All tags pooled. Segment F1 asks of each second and tag whether the tag is in it."""
        figures = self._figures(sum(self.counts.values(), np.zeros(len(COUNTS), dtype=int)))
        return figures | ({"onset_error": float(np.median(self.onset_errors))} if self.onset_errors else {})

    def per_tag(self) -> dict[str, dict[str, float]]:
        return {tag: self._figures(counts) for tag, counts in self.counts.items()}

    def table(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(self.per_tag(), orient="index")


def event_line(figures: Mapping[str, float]) -> str:
    return (
        f"event F1 {figures['event_f1']:.4f} (precision {figures['precision']:.4f}, recall {figures['recall']:.4f}), "
        f"segment F1 {figures['segment_f1']:.4f} on {figures['events']:,} annotated events"
    )
