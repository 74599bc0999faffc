"""Finding events with a model that scores whole windows, such as the papers', in
memory that does not grow with their length.

A window moves along the recording, and its audible part is scored as a clip. Time is counted in slices of a window.
Each slice gets the mean score of the windows that heard it, and an event is a run of slices at a tag's threshold.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from earmark.audio.decode import Sound, blocks
from earmark.audio.loudness import loudness
from earmark.audio.source import Source
from earmark.data.events import Event
from earmark.data.findings import Findings, chosen_curves
from earmark.features.peaks import Peaks
from earmark.messages import progress_bar
from earmark.parallel import on_all_cores
from earmark.tagging.model_file import Header
from earmark.tagging.presence import Presence

SLICES = 40  # in a window
JOIN_SLICES = 10  # events of one tag that are no further apart become one
WINDOWS_AT_A_TIME = 96
USUAL_OVERLAP = 0.5


class WindowScanner:
    """`window` is in seconds, by default the model's own. `thresholds` has one for each tag."""

    def __init__(
        self,
        header: Header,
        score: Callable[[Sequence[Sound]], np.ndarray],
        thresholds: np.ndarray,
        window: float | None = None,
        overlap: float | None = None,
    ) -> None:
        self.tags, self.score, self.presence = header.tags, score, Presence(header)
        self.window = window or header.plan.shortest_window_seconds
        self.hop = max(1, round(SLICES * (1 - (USUAL_OVERLAP if overlap is None else overlap))))
        self.thresholds = thresholds

    def _slice_size(self, rate: int) -> int:
        return max(2, int(self.window * rate / SLICES))

    def _windows(self, audio: Source | Sound) -> Iterator[Sound]:
        """The last ones are shorter, and run to the end of the recording."""
        held = np.zeros(0, dtype=np.float32)
        for samples, rate in blocks(audio):
            held, size = np.concatenate([held, samples]), self._slice_size(rate)
            while len(held) >= SLICES * size:
                yield Sound(held[: SLICES * size], rate)
                held = held[self.hop * size :]
        yield from (Sound(held[start:], rate) for start in range(0, len(held), self.hop * size))

    def _slice_scores(self, windows: Sequence[Sound], carried: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(slices, tags) up to where the next window starts, and the sums that reach beyond, to be carried."""
        size = self._slice_size(windows[0].rate)
        measured = on_all_cores(lambda window: loudness(window, size), windows)
        possible = [self.presence.possible(own) for own in measured]
        spans = {place: own.audible for place, own in enumerate(measured) if possible[place].any()}
        parts = [Sound(windows[p].samples[s.start * size : s.stop * size], windows[p].rate) for p, s in spans.items()]
        done = len(windows) * self.hop
        sums = np.pad(carried, ((0, done), (0, 0)))  # the last column is the weight
        for (place, span), scores in zip(spans.items(), self.score(parts), strict=True):
            # A window that caught only the edge of a sound has little say.
            sums[place * self.hop :][span] += (span.stop - span.start) * np.append(scores * possible[place], 1)
        return sums[:done, :-1] / np.maximum(sums[:done, -1:], 1), sums[done:]

    def findings(self, audio: Source | Sound, name: str = "") -> Findings:
        runs: list[list[list[float]]] = [[] for _ in self.tags]  # for each tag: start, stop and best score
        windows, carried, done, end = self._windows(audio), np.zeros((SLICES, len(self.tags) + 1)), 0, 0.0
        with progress_bar(None, name, "s of audio") as bar:
            while batch := list(islice(windows, WINDOWS_AT_A_TIME)):
                scores, carried = self._slice_scores(batch, carried)
                edges = np.diff((scores >= self.thresholds).T, axis=1, prepend=False, append=False)
                for (tag, start), (_, stop) in np.argwhere(edges).reshape(-1, 2, 2).tolist():
                    _extend(runs[tag], done + start, done + stop, scores[start:stop, tag].max())
                seconds = self._slice_size(batch[0].rate) / batch[0].rate
                if not done:
                    peaks = Peaks(len(self.tags), seconds)
                peaks.add(done * seconds, scores)
                done += len(scores)
                end = (done - self.hop) * seconds + batch[-1].seconds
                bar.update(round(len(scores) * seconds))
        events = sorted(
            Event(round(start * seconds, 4), round(min(stop * seconds, end), 4), tag, round(float(score), 4))
            for tag, own in zip(self.tags, runs, strict=True)
            for start, stop, score in own
        )
        thresholds = dict(zip(self.tags, self.thresholds, strict=True))
        return Findings(events, end, chosen_curves(events, thresholds, peaks.width, peaks.values))


def _extend(runs: list[list[float]], start: int, stop: int, score: float) -> None:
    if runs and start - runs[-1][1] <= JOIN_SLICES:
        runs[-1][1:] = stop, max(runs[-1][2], score)
    else:
        runs.append([start, stop, score])
