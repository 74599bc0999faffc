"""Spectrograms to scores per frame, with the networks of a recipe that hears time."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from earmark.features.levels import levelled, peak_normalised
from earmark.features.windows import covering_starts
from earmark.recipes.settings import PROBE, YAMNET, Recipe, Windows
from earmark.scoring.frames import pooled_over_time
from earmark.tagging.batching import Network, is_module, outputs_of
from earmark.tagging.scorer import Networks, Scorer, require_finite, sigmoid
from earmark.tagging.yamnet_model import at_true_level


def frame_probabilities(logits: np.ndarray) -> np.ndarray:
    """(batch, frames, 2, tags). A network that scores whole windows gives one frame for all, and no onsets."""
    scores = sigmoid(logits)
    if scores.ndim == 4:
        return scores.transpose(0, 3, 1, 2)
    return np.stack([scores, np.zeros_like(scores)], axis=1)[:, None]


def preparation(recipe: Recipe) -> Callable[[np.ndarray], np.ndarray]:
    """What is done to windows of the feature before the network hears them."""
    if recipe.feature.is_waveform:
        return peak_normalised
    return at_true_level if recipe.network == YAMNET else levelled


def taper(frames: int) -> np.ndarray:
    """Each frame's weight in a blend: a window's edges have the least context."""
    return np.hanning(frames + 2)[1:-1].astype(np.float32)


def blended(scored: Iterable[np.ndarray], starts: np.ndarray, frames: int, wanted: range) -> np.ndarray:
    """The weighted mean of windows' scores at the `wanted` frames. One window is taken for each start."""
    weights, shares = np.zeros(starts[-1] - starts[0] + frames, np.float32), taper(frames)
    places = (starts - starts[0]).tolist()
    for place in places:
        weights[place : place + frames] += shares
    for place, scores in zip(places, scored, strict=False):
        if not place:
            total = np.zeros((len(weights), *scores.shape[1:]), np.float32)
        planes = 1 if len(scores) < frames else 2  # a window's one score has no onsets
        span = slice(place, place + frames)
        total[span, :planes] += scores[:, :planes] * (shares / weights[span])[:, None, None]
    total = total[wanted.start - starts[0] : wanted.stop - starts[0]]
    return np.minimum(total, 1, out=total)


class FrameScorer:
    """Overlapping windows are levelled and scored one by one, and blended where they overlap.

    `fast` leaves no overlap between the windows of a frozen encoder. A trained network needs it, for its edges.
    """

    def __init__(self, recipe: Recipe, networks: Networks, fast: bool = False) -> None:
        self.recipe, self.networks = recipe, networks
        self.windows = recipe.windows.overlapping(0) if fast and recipe.network in (PROBE, YAMNET) else recipe.windows

    def __call__(self, spectrograms: Sequence[np.ndarray]) -> np.ndarray:
        """(clips, tags)."""
        return np.stack([pooled_over_time(scores[:, 0], self.recipe.pooling) for scores in self.frames(spectrograms)])

    def frames(self, spectrograms: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """For each (frames, bins) spectrogram, (frames, 2, tags) scores of presence and onset."""
        starts = [covering_starts(len(spectrogram), self.windows) for spectrogram in spectrograms]
        scored = self.scored_windows(spectrograms, starts)
        for spectrogram, clip_starts in zip(spectrograms, starts, strict=True):
            yield blended(scored, clip_starts, self.windows.frames, range(len(spectrogram)))

    def scored_windows(self, spectrograms: Sequence[np.ndarray], starts: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Each window's `frame_probabilities`, in order."""
        networks, prepared = self.networks(self.windows.frames), preparation(self.recipe)
        for step in outputs_of(networks, spectrograms, starts, self.windows, prepared):
            first, *others = map(frame_probabilities, step)
            require_finite(scores := sum(others, first) / len(step))
            yield from np.ascontiguousarray(scores)


class FrameStream:
    """What `FrameScorer.frames` gives for a whole spectrogram, from its pieces. Each window is scored once."""

    def __init__(self, scorer: FrameScorer, windows: Windows) -> None:
        self.scorer, self.windows = scorer, windows
        self.done = 0  # frames whose scores have been given
        self._held: list[np.ndarray] = []  # the spectrogram from there on
        self._scored: dict[int, np.ndarray] = {}  # the windows that reach beyond, by their starts

    def add(self, spectrogram: np.ndarray, is_last: bool) -> np.ndarray | None:
        """The scores of the next frames, if any are settled."""
        held, frames = np.concatenate([*self._held, spectrogram]), self.windows.frames
        known = self.done + len(held)
        # The last window ends where the recording does, so it could still start anywhere after this.
        settled = known if is_last else known - frames
        if not is_last and (known <= self.windows.repeat_to or settled <= self.done):
            self._held = [held]
            return None
        starts = covering_starts(known, self.windows)[: None if is_last else -1]
        new = starts[starts >= self.done]
        self._scored |= zip(new.tolist(), self.scorer.scored_windows([held], [new - self.done]), strict=True)
        scores = blended(self._scored.values(), np.array([*self._scored]), frames, range(self.done, settled))
        self._held, self.done = [held[settled - self.done :]], settled
        self._scored = {start: window for start, window in self._scored.items() if start + frames > settled}
        return scores


def scorer_of(recipe: Recipe, networks: Networks, fast: bool = False) -> FrameScorer | Scorer:
    return (FrameScorer if recipe.hears_time else Scorer)(recipe, networks, fast)


def scorer_for(recipe: Recipe, networks: Sequence[Network]) -> FrameScorer | Scorer:
    """With networks that take windows of any width, such as one that is being trained."""
    from earmark.tagging.hardware import for_scoring

    ready = [for_scoring(network) if is_module(network) else network for network in networks]
    return scorer_of(recipe, lambda frames: ready)
