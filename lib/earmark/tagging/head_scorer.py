"""Tagging and scanning with a model of heads, from cached vectors wherever there are any."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from earmark.audio.decode import Sound
from earmark.audio.source import Source
from earmark.data.findings import Findings, chosen_curves
from earmark.features.peaks import Peaks
from earmark.scoring.decoding import Rule, as_events, find_runs, join_runs
from earmark.tagging.batching import Network, is_module
from earmark.tagging.encoder import Block
from earmark.tagging.scorer import sigmoid
from earmark.tagging.steps import STEPS_PER_SECOND
from earmark.tagging.vector_cache import VectorCache

SCAN_CACHE_BYTES = 4e9  # a season's vectors would fill the disk


def _logits(head: Network, vectors: np.ndarray) -> np.ndarray:
    if not is_module(head):
        return head(vectors)
    import torch

    return head(torch.from_numpy(vectors)).numpy()


def step_scores(head: Network, blocks: Iterable[Block]) -> tuple[np.ndarray, float]:
    """(steps, tags), and the recording's seconds."""
    scored = [(sigmoid(_logits(head, block.vectors)), block.until) for block in blocks]
    return np.concatenate([scores for scores, _ in scored]), scored[-1][1]


def per_frame(scores: np.ndarray, seconds: float, rate: float) -> np.ndarray:
    """One tag's scores at each step to (2, frames) of presence and onset. A head knows no onsets."""
    times, steps = np.arange(1 + int(seconds * rate)) / rate, (np.arange(len(scores)) + 0.5) / STEPS_PER_SECOND
    return np.stack([np.interp(times, steps, scores).astype(np.float32), np.zeros(len(times), np.float32)])


class HeadScanner:
    """`rate` is the frames a second at which the rules were fitted."""

    def __init__(self, head: Network, vectors: VectorCache, rules: Mapping[str, Rule], rate: float) -> None:
        self.head, self.vectors, self.rules, self.rate = head, vectors, rules, rate

    def frame_scores(self, audio: Source | Sound) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """As `Scanner`'s, with the encoder's steps for frames."""
        scores, _ = step_scores(self.head, self.vectors.blocks(audio))
        yield (np.arange(len(scores)) + 0.5) / STEPS_PER_SECOND, scores

    def findings(self, audio: Source | Sound, name: str = "") -> Findings:
        """As `Scanner`'s, but for the events' bands."""
        scores, seconds = step_scores(self.head, self.vectors.blocks(audio))
        events = []
        for column, (tag, rule) in zip(scores.T, self.rules.items(), strict=True):
            if column.max() >= rule.threshold:
                runs = find_runs(per_frame(column, seconds, self.rate), rule, self.rate)
                events += as_events(join_runs(runs, rule, self.rate), tag, rule.threshold, seconds)
        peaks = Peaks(len(self.rules), 1 / STEPS_PER_SECOND)
        peaks.add(0, scores)
        thresholds = {tag: rule.threshold for tag, rule in self.rules.items()}
        return Findings(sorted(events), seconds, chosen_curves(events, thresholds, peaks.width, peaks.values))
