"""One pass of a model over a soundscape, for a submission by rows."""

from collections.abc import Iterator

import numpy as np

from earmark.audio.decode import Sound, blocks
from earmark.audio.source import Source
from earmark.tagging.tagger import Tagger

STEPS_PER_ROW = 20


def soundscape_steps(tagger: Tagger, audio: Source | Sound, row_seconds: float) -> tuple[np.ndarray, int]:
    """(steps, tags) and the steps in a row: what `row_scores` takes. Raises `UnreadableAudio`.

    A model that scores frames hears across the rows' edges, and a step has the best score of its frames. Any other
    hears each row as a clip.
    """
    if not tagger.plan.hears_time:
        return np.concatenate([tagger.score_sounds(rows) for rows in _rows(audio, row_seconds)]), 1
    numbers, peaks = [], []
    for times, scores in tagger.frame_scores(audio):
        steps, firsts = np.unique((times * STEPS_PER_ROW / row_seconds + 1e-6).astype(int), return_index=True)
        numbers.append(steps)
        peaks.append(np.maximum.reduceat(scores, firsts))
    # Two pieces may share a step, and where frames are longer than steps, one frame stands for several.
    steps, firsts = np.unique(np.concatenate(numbers), return_index=True)
    count = max(1, steps[-1] + (steps[-1] % STEPS_PER_ROW > 0))  # the frame at the very end starts no row
    latest = (np.searchsorted(steps, np.arange(count), "right") - 1).clip(min=0)
    return np.maximum.reduceat(np.concatenate(peaks), firsts)[latest], STEPS_PER_ROW


def _rows(audio: Source | Sound, row_seconds: float) -> Iterator[list[Sound]]:
    """The rows' sounds, several at a time. The last may be shorter, but a few stray samples make no row."""
    held, least = np.zeros(0, np.float32), 0.0
    for samples, rate in blocks(audio):
        held, size = np.concatenate([held, samples]), round(row_seconds * rate)
        whole = len(held) - len(held) % size
        yield [Sound(row, rate) for row in held[:whole].reshape(-1, size)]
        held, least = held[whole:], size / STEPS_PER_ROW if whole else least
    yield [Sound(held, rate)] if len(held) > least else []
