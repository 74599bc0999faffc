"""Fitting each tag's rule for events on out-of-fold recordings, and measuring what those rules find."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from earmark.data.corpus import Clip
from earmark.data.events import Event
from earmark.recipes.settings import Plan
from earmark.scoring.decoding import CONTEXT_FRAMES, Rule, as_events, find_runs, join_runs
from earmark.scoring.events import Comparison, fitting_pairs
from earmark.scoring.frames import fused_frames

# The candidates, with the usual one first. Times are shares of the tag's median length.
SMOOTHINGS, FLOORS, SPLITS = (0.25, 0, 0.6), (0.15, 0.05, 0.3), (0.3, 0.15, 0.5, 0)
LEAST_GAPS, LEAST_LENGTHS = (0, 0.15, 0.5), (0.15, 0.35)
THRESHOLDS = np.array(sorted(np.linspace(0.1, 0.9, 17).round(2), key=lambda threshold: abs(threshold - 0.5)))
GRID: tuple[Any, ...] = (SMOOTHINGS, FLOORS, SPLITS, LEAST_GAPS, LEAST_LENGTHS, THRESHOLDS)
# A tag departs from what suits all tags only for so many more right events, plus so many times the root of its count.
OWN_RULE_GAIN, OWN_RULE_NOISE = 2, 0.5
NEGLIGIBLE = 0.002


def compressed(scores: np.ndarray) -> sparse.csr_array:
    """(frames, 2, tags) scores as (frames, 2 x tags), without the values that no rule can tell from zero."""
    flat = scores.reshape(len(scores), -1)
    return sparse.csr_array(np.where(flat < NEGLIGIBLE, np.float32(0), flat))


def fused_recording(plan: Plan, members: Mapping[str, sparse.csr_array]) -> sparse.csr_array:
    """The members' `compressed` scores of one recording, fused as `scan` fuses them."""
    dense = {name: (0.0, matrix.toarray().reshape(matrix.shape[0], 2, -1)) for name, matrix in members.items()}
    return compressed(fused_frames(plan, dense, np.arange(max(matrix.shape[0] for matrix in members.values()))))


def _candidate(index: int, length: float) -> Rule:
    places = np.unravel_index(index, [len(values) for values in GRID])
    smoothing, floor, split, gap, least, threshold = (values[at] for values, at in zip(GRID, places, strict=True))
    times = {"smoothing": smoothing, "least_gap": gap, "least_length": least}
    seconds = {name: round(share * length, 5) for name, share in times.items()}
    return Rule(threshold=threshold, floor=floor, split=split, **seconds)


def usual_rules(clips: Sequence[Clip], plan: Plan) -> dict[str, Rule]:
    """For each annotated tag, where no recordings were held out to fit a rule on."""
    events = [event for clip in clips for event in clip.events or ()] if plan.hears_time else []
    lengths = {tag: [e.end - e.start for e in events if e.tag == tag] for tag in sorted({e.tag for e in events})}
    return {tag: _candidate(0, float(np.median(seconds))) for tag, seconds in lengths.items()}


class _Timeline:
    """One tag's scores and true events, with the recordings laid end to end and silence between them."""

    def __init__(self, traces: Sequence[np.ndarray], spans: Sequence[np.ndarray], rate: float) -> None:
        self.rate, self.length = rate, max(float(np.median(np.diff(np.concatenate(spans)))), 2 / rate)
        apart = np.zeros((2, CONTEXT_FRAMES // 2 + int(max(LEAST_GAPS) * self.length * rate)), np.float32)
        self.scores = np.hstack([part for trace in traces for part in (trace, apart)])
        self.starts = np.cumsum([0, *(trace.shape[1] + apart.shape[1] for trace in traces[:-1])]) / rate
        self.truth = np.concatenate([own + start for own, start in zip(spans, self.starts, strict=True)])

    def counts(self, groups: np.ndarray, group_count: int) -> np.ndarray:
        """(2, groups, candidates): how many events each candidate gets right, and finds, in each group."""
        results, light = [], len(LEAST_GAPS) * len(LEAST_LENGTHS) * len(THRESHOLDS)
        for first in range(0, int(np.prod([len(values) for values in GRID])), light):
            runs = find_runs(self.scores, _candidate(first, self.length), self.rate)
            for index in range(first, first + light, len(THRESHOLDS)):
                events = join_runs(runs, _candidate(index, self.length), self.rate)
                # Each true event takes its best-scoring match, which is then its match at every threshold.
                found, true = fitting_pairs(np.column_stack([events["start"], events["stop"]]), self.truth)
                order = np.argsort(-events["score"][found], kind="stable")
                right = np.zeros(len(events), dtype=bool)
                right[found[order][np.unique(true[order], return_index=True)[1]]] = True
                homes = groups[np.searchsorted(self.starts, events["stop"]) - 1] == np.arange(group_count)[:, None]
                results.append(np.stack([homes & right, homes]) @ (events["score"][:, None] >= THRESHOLDS).astype("f"))
        return np.concatenate(results, axis=2)


def _pooled_f1(right: np.ndarray, found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Each candidate's, from (tags, candidates) counts."""
    return 2 * right.sum(axis=0) / np.maximum(1, found.sum(axis=0) + true.sum())


def _chosen(right: np.ndarray, found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Each tag's candidate: the best for all tags, unless its own is clearly better."""
    together = _pooled_f1(right, found, true)
    common = int(together.argmax())
    gains = right - together[common] / 2 * found  # what raises the pooled F1
    gains[:, common] += OWN_RULE_GAIN + OWN_RULE_NOISE * np.sqrt(true)
    return gains.argmax(axis=1)


class _Trial:
    """One set of scores, with what every candidate rule finds in each group of recordings."""

    def __init__(
        self,
        clips: Sequence[Clip],
        tags: Sequence[str],
        scores: Iterable[sparse.csr_array],
        rate: float,
        groups: np.ndarray,
    ) -> None:
        self.tags, self.scores = list(tags), [matrix.tocsc() for matrix in scores]
        self.lengths: dict[str, float] = {}  # the median of each annotated tag
        group_count, counts, true = groups.max() + 1, [], []
        for tag in sorted({event.tag for clip in clips for event in clip.events or ()}):
            spans = [np.reshape([e[:2] for e in clip.events or () if e.tag == tag], (-1, 2)) for clip in clips]
            traces = [self.trace(row, tag) for row in range(len(clips))]
            rows = [row for row, trace in enumerate(traces) if trace is not None or len(spans[row])]
            filled = [np.zeros((2, self.scores[r].shape[0]), "f") if (t := traces[r]) is None else t for r in rows]
            timeline = _Timeline(filled, [spans[row] for row in rows], rate)
            counts.append(timeline.counts(groups[rows], group_count))
            true.append(np.bincount(groups, list(map(len, spans)), group_count))
            self.lengths[tag] = timeline.length
        self._counts, self._true = np.stack(counts, axis=2), np.stack(true, axis=1)

    def trace(self, row: int, tag: str) -> np.ndarray | None:
        """A tag's (2, frames) scores in a recording; None where they are too low for any event."""
        matrix, column = self.scores[row], self.tags.index(tag)
        if matrix.data[slice(*matrix.indptr[column : column + 2])].max(initial=0) < THRESHOLDS.min():
            return None
        return matrix[:, [column, len(self.tags) + column]].toarray().T

    def _sums(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        right, found = self._counts[:, groups].sum(axis=1)
        return right, found, self._true[groups].sum(axis=0)

    def quality(self, groups: np.ndarray) -> float:
        return float(_pooled_f1(*self._sums(groups)).max())

    def rules(self, groups: np.ndarray) -> dict[str, Rule]:
        """Fitted on these groups. A tag with no event in the recordings gets what suits all tags."""
        sums = self._sums(groups)
        usual = _candidate(int(_pooled_f1(*sums).argmax()), float(np.median([*self.lengths.values()])))
        chosen = dict(zip(self.lengths, _chosen(*sums), strict=True))
        return {tag: _candidate(chosen[tag], self.lengths[tag]) if tag in chosen else usual for tag in self.tags}


class Detection:
    """Out-of-fold scores per frame of annotated recordings, and the events that they give.

    Each of the `alternatives`, such as ways to fuse the members, gives every recording's `compressed` scores at `rate`
    frames a second. A recording's events come from the alternative and the rules that suit the other `groups` best.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        tags: Sequence[str],
        alternatives: Sequence[Iterable[sparse.csr_array]],
        rate: float,
        groups: np.ndarray,
    ) -> None:
        self.clips, self.rate, self.groups = clips, rate, np.unique(groups, return_inverse=True)[1]
        self.truth = {clip.name: clip.events or () for clip in clips}
        self._trials = [_Trial(clips, tags, scores, rate, self.groups) for scores in alternatives]
        self._given: dict[str, Rule] = {}
        # What the model file gets: fitted on all the recordings.
        self.choice, self.rules = self.fitted(np.unique(self.groups))

    def fitted(self, groups: np.ndarray) -> tuple[int, dict[str, Rule]]:
        """The best alternative for these groups, and its rules."""
        choice = int(np.argmax([trial.quality(groups) for trial in self._trials]))
        return choice, self._trials[choice].rules(groups) | self._given

    def give_rules(self, rules: Mapping[str, Rule]) -> None:
        """Let these tags take these rules in every group, in place of fitted ones."""
        self._given |= rules
        self.rules |= rules

    @cached_property
    def found(self) -> dict[str, list[Event]]:
        return self.events()

    def events(self, threshold: float | None = None) -> dict[str, list[Event]]:
        """Each recording's events, with `threshold` in place of the rules' own if given."""
        found: dict[str, list[Event]] = {clip.name: [] for clip in self.clips}
        for group in np.unique(self.groups):
            choice, rules = self.fitted(np.setdiff1d(self.groups, group))
            for row, (tag, rule) in itertools.product(np.flatnonzero(self.groups == group).tolist(), rules.items()):
                if (trace := self._trials[choice].trace(row, tag)) is not None:
                    events = join_runs(find_runs(trace, rule, self.rate), rule, self.rate)
                    found[self.clips[row].name] += as_events(events, tag, threshold or rule.threshold)
        return {name: sorted(events) for name, events in found.items()}

    @cached_property
    def comparison(self) -> Comparison:
        return Comparison(self.found, self.truth)
