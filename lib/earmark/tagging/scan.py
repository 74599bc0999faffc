"""Finding events with a model that scores frames, in one pass and in memory that does not grow with the recording.

Frames and windows lie where they would in the whole recording, so the events depend neither on the pieces nor on the
blocks that the decoder gives.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from earmark.audio.decode import Sound
from earmark.audio.source import Source
from earmark.data.findings import Findings, chosen_curves
from earmark.features.bands import Bands
from earmark.features.peaks import Peaks
from earmark.messages import progress_bar
from earmark.recipes.settings import Plan
from earmark.scoring.decoding import CONTEXT_FRAMES, RUN, Rule, as_events, find_runs, join_runs
from earmark.scoring.frames import fused_frames
from earmark.tagging.frame_scorer import FrameScorer, FrameStream
from earmark.tagging.stream import heard, member_scores


class Scored(NamedTuple):
    spectrogram: np.ndarray  # of the finest feature
    scores: np.ndarray  # (frames, 2, tags)
    first: int  # the number of the first frame, in the whole recording
    part: slice  # the frames that it answers for; the others are their context
    until: float  # the seconds that have been read


class _Recent:
    """The latest rows of a long array."""

    def __init__(self) -> None:
        self.first, self.rows = 0, np.zeros(0)

    @property
    def stop(self) -> int:
        return self.first + len(self.rows)

    def add(self, rows: np.ndarray) -> None:
        self.rows = np.concatenate([self.rows, rows]) if len(self.rows) else rows

    def forget(self, before: int) -> None:
        if before > self.first:
            self.first, self.rows = before, self.rows[before - self.first :]


class Scanner:
    """`overlap` replaces the share of a window that the next one hears again."""

    def __init__(
        self, plan: Plan, scorers: Mapping[str, FrameScorer], rules: Mapping[str, Rule], overlap: float | None = None
    ) -> None:
        self.plan, self.scorers, self.rules, self.finest = plan, scorers, rules, plan.finest
        self.rate, self.rates = self.finest.frame_rate, {r.name: r.feature.frame_rate for r in plan.recipes}
        self.windows = {n: s.windows if overlap is None else s.windows.overlapping(overlap) for n, s in scorers.items()}

    def _scored(self, audio: Source | Sound) -> Iterator[Scored]:
        streams = {name: FrameStream(scorer, self.windows[name]) for name, scorer in self.scorers.items()}
        members, spectrogram, done = {name: _Recent() for name in streams}, _Recent(), 0
        for piece in heard(self.plan, len(self.rules), audio):
            spectrogram.add(piece.spectrograms[self.finest])
            for name, scores in member_scores(streams, piece).items():
                members[name].add(scores)
            reached = min((scores.stop - 1) / self.rates[name] for name, scores in members.items())
            known = spectrogram.stop if piece.is_last else math.floor(reached * self.rate)
            first, stop = spectrogram.first, known if piece.is_last else known - CONTEXT_FRAMES
            if stop <= done:
                continue
            fused = self._fused(members, first, known)
            yield Scored(spectrogram.rows, fused, first, slice(done - first, stop - first), piece.until)
            spectrogram.forget((done := stop) - CONTEXT_FRAMES)
            for name, recent in members.items():
                recent.forget(math.floor(spectrogram.first / self.rate * self.rates[name] + 1e-6))

    def _fused(self, members: Mapping[str, _Recent], first: int, stop: int) -> np.ndarray:
        if len(members) == 1:
            (alone,) = members.values()
            return alone.rows[first - alone.first : stop - alone.first]
        timed = {name: (scores.first / self.rates[name], scores.rows) for name, scores in members.items()}
        return fused_frames(self.plan, timed, np.arange(first, stop))

    def frame_scores(self, audio: Source | Sound) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Piece by piece: the frames' times in seconds, and their (frames, tags) scores of presence."""
        for _, scores, first, part, _ in self._scored(audio):
            yield (first + np.arange(len(scores))[part]) / self.rate, scores[part, 0]

    def _runs(self, scored: Scored) -> Iterator[tuple[str, np.ndarray]]:
        spectrogram, scores, first, part, _ = scored
        bands, highest = Bands(spectrogram, self.finest), scores[:, 0].max(axis=0)
        for column, (tag, rule) in enumerate(self.rules.items()):
            if highest[column] > rule.floor:
                runs = find_runs(scores[:, :, column].T, rule, self.rate, part)
                for row in np.flatnonzero(runs["score"] >= rule.threshold):
                    runs["low"][row], runs["high"][row] = bands.of(int(runs["start"][row]), int(runs["stop"][row]))
                for field in ("start", "stop", "onset"):
                    runs[field] += first
                yield tag, runs

    def findings(self, audio: Source | Sound, name: str = "") -> Findings:
        peaks, runs, seconds = Peaks(len(self.rules), 1 / self.rate), dict[str, list[np.ndarray]](), 0.0
        with progress_bar(None, name, "s of audio") as bar:
            for scored in self._scored(audio):
                peaks.add((scored.first + scored.part.start) / self.rate, scored.scores[scored.part, 0])
                for tag, found in self._runs(scored):
                    runs.setdefault(tag, [np.zeros(0, RUN)]).append(found)
                bar.update(round(scored.until) - round(seconds))
                seconds = scored.until
        events = sorted(
            event
            for tag, found in runs.items()
            for rule in [self.rules[tag]]
            for event in as_events(join_runs(np.concatenate(found), rule, self.rate), tag, rule.threshold, seconds)
        )
        thresholds = {tag: rule.threshold for tag, rule in self.rules.items()}
        return Findings(events, seconds, chosen_curves(events, thresholds, peaks.width, peaks.values))
