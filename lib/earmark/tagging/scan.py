"""Finding events with a model that scores frames, in one pass and in memory that does not grow with the recording.

The recording is scored in pieces with margins. Frames and windows lie where they would in the whole recording, so the
events depend neither on the pieces nor on the blocks that the decoder gives.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from earmark.audio.decode import Sound, blocks, resample
from earmark.audio.source import Source
from earmark.data.findings import Findings, chosen_curves
from earmark.features.bands import Bands
from earmark.features.extract import Extractor
from earmark.features.peaks import Peaks
from earmark.messages import progress_bar
from earmark.parallel import on_all_cores
from earmark.recipes.settings import Plan
from earmark.scoring.decoding import CONTEXT_FRAMES, RUN, Rule, as_events, find_runs, join_runs
from earmark.scoring.frames import fused_frames
from earmark.tagging.frame_scorer import FrameScorer

PIECE_FRAMES = 1 << 14  # of the finest feature


class Piece(NamedTuple):
    sound: Sound
    begins: int  # the second at which the sound begins, margin included
    start: int  # the seconds that this piece answers for
    stop: float


class Scored(NamedTuple):
    spectrogram: np.ndarray  # of the finest feature
    scores: np.ndarray  # (frames, 2, tags)
    first: int  # the number of the first frame, in the whole recording
    part: slice  # the frames that the piece answers for


class Scanner:
    """`overlap` replaces the share of a window that the next one hears again."""

    def __init__(
        self, plan: Plan, scorers: Mapping[str, FrameScorer], rules: Mapping[str, Rule], overlap: float | None = None
    ) -> None:
        self.plan, self.scorers, self.rules, self.rate = plan, scorers, rules, plan.finest.frame_rate
        self.windows = {n: s.windows if overlap is None else s.windows.overlapping(overlap) for n, s in scorers.items()}
        # Whole seconds, at which the samples of every rate line up.
        self.margin = math.ceil(2.1 * max(r.window_seconds for r in plan.recipes) + CONTEXT_FRAMES / self.rate)
        self.length = max(math.ceil(PIECE_FRAMES / self.rate), 4 * self.margin)

    def _pieces(self, audio: Source | Sound) -> Iterator[Piece]:
        held, begins, start = list[np.ndarray](), 0, 0
        for samples, rate in blocks(audio):
            held.append(samples)
            while sum(map(len, held)) >= (size := (start + self.length + self.margin - begins) * rate):
                joined = np.concatenate(held)
                yield Piece(Sound(joined[:size], rate), begins, start, start + self.length)
                start += self.length
                held, begins = [joined[(start - self.margin - begins) * rate :]], start - self.margin
        yield Piece(Sound(np.concatenate(held), rate), begins, start, math.inf)

    def _spectrogram(self, piece: Piece, member: str) -> tuple[float, np.ndarray]:
        """The member's feature from the first moment at which one of its windows starts, and that moment."""
        feature = self.plan.by_name[member].feature
        skipped = -piece.begins * feature.rate % (self.windows[member].hop * feature.hop)
        samples = resample(piece.sound, feature.rate).samples[skipped:]
        return piece.begins + skipped / feature.rate, Extractor(Sound(samples, feature.rate)).stored(feature)

    def _scored(self, piece: Piece) -> Scored:
        members = list(self.scorers)
        heard = dict(zip(members, on_all_cores(lambda name: self._spectrogram(piece, name), members), strict=True))
        scored = {
            name: (begins, next(self.scorers[name].frames([spectrogram], self.windows[name])))
            for name, (begins, spectrogram) in heard.items()
        }
        begins, spectrogram = next(heard[r.name] for r in self.plan.recipes if r.feature == self.plan.finest)
        first = round(begins * self.rate)
        scores = fused_frames(self.plan, scored, first + np.arange(len(spectrogram)))
        part = slice(*(math.ceil(min(second * self.rate - first, len(scores))) for second in piece[2:]))
        return Scored(spectrogram, scores, first, part)

    def frame_scores(self, audio: Source | Sound) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Piece by piece: the frames' times in seconds, and their (frames, tags) scores of presence."""
        for piece in self._pieces(audio):
            _, scores, first, part = self._scored(piece)
            yield (first + np.arange(len(scores))[part]) / self.rate, scores[part, 0]

    def _runs(self, piece: Piece, peaks: Peaks) -> Iterator[tuple[str, np.ndarray]]:
        spectrogram, scores, first, part = self._scored(piece)
        peaks.add((first + part.start) / self.rate, scores[part, 0])
        bands, highest = Bands(spectrogram, self.plan.finest), scores[:, 0].max(axis=0)
        for column, (tag, rule) in enumerate(self.rules.items()):
            if highest[column] > rule.floor:
                runs = find_runs(scores[:, :, column].T, rule, self.rate, part)
                for row in np.flatnonzero(runs["score"] >= rule.threshold):
                    runs["low"][row], runs["high"][row] = bands.of(int(runs["start"][row]), int(runs["stop"][row]))
                for field in ("start", "stop", "onset"):
                    runs[field] += first
                yield tag, runs

    def findings(self, audio: Source | Sound, name: str = "") -> Findings:
        peaks = Peaks(len(self.rules), 1 / self.rate)
        runs = {tag: [np.zeros(0, RUN)] for tag in self.rules}
        with progress_bar(None, name, "s of audio") as bar:
            for piece in self._pieces(audio):
                for tag, found in self._runs(piece, peaks):
                    runs[tag].append(found)
                seconds = piece.begins + piece.sound.seconds
                bar.update(round(min(seconds, piece.stop) - piece.start))
        events = sorted(
            event
            for tag, rule in self.rules.items()
            for event in as_events(join_runs(np.concatenate(runs[tag]), rule, self.rate), tag, rule.threshold, seconds)
        )
        thresholds = {tag: rule.threshold for tag, rule in self.rules.items()}
        return Findings(events, seconds, chosen_curves(events, thresholds, peaks.width, peaks.values))
