"""Search by example: the stretches whose mean vector is most like the example's."""

import heapq
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from earmark.audio.decode import Sound, decode, length_of
from earmark.audio.source import Source
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.networks.head import Whitening
from earmark.tagging.encoder import STEPS_PER_SECOND, Block, Encoder
from earmark.tagging.many import each_readable
from earmark.tagging.vector_cache import VectorCache

LONGEST_EXAMPLE_SECONDS = 60
TILE_SECONDS = 10  # a part of a recording is encoded with its surroundings, in the windows that the search has
SAMPLED_STEPS = 24  # of each block, for the usual vector


class Hit(NamedTuple):
    fname: str
    start: float
    end: float
    score: float


class Query(NamedTuple):
    vectors: Tensor
    weights: Tensor  # each step's share of the example's energy, so that the pauses in it count for little
    seconds: float


def query_of(encoder: Encoder, example: Source, start: float | None = None, end: float | None = None) -> Query:
    """The example, or its part between two times in seconds."""
    try:
        length = length_of(example)
        start, end = start or 0, length if end is None else min(end, length)
        if not 0 <= start < end:
            raise EarmarkError(f"{example} is {length:g} s long, so it has no part from {start:g} to {end:g} s")
        if end - start > LONGEST_EXAMPLE_SECONDS:
            raise EarmarkError(f"an example is at most {LONGEST_EXAMPLE_SECONDS} s; give the call's --start and --end")
        first = start // TILE_SECONDS * TILE_SECONDS
        sound = decode(replace(example, span=(first, math.ceil(end / TILE_SECONDS) * TILE_SECONDS)))
    except UnreadableAudio as reason:
        raise UnreadableAudio(f"cannot read {example}: {reason}") from None
    vectors = np.concatenate([block.vectors for block in encoder.blocks(sound)])
    if not (power := _power_by_step(sound, start - first, end - first, len(vectors))).any():
        raise EarmarkError(f"the example in {example} is silent")
    return Query(torch.from_numpy(vectors), torch.from_numpy(power / power.sum()).float(), end - start)


def _power_by_step(sound: Sound, start: float, end: float, steps: int) -> np.ndarray:
    """Of the samples between the two times alone, and 0 for a step that they only graze."""
    places = np.arange(int(start * sound.rate), min(math.ceil(end * sound.rate), len(sound.samples)))
    owners = places * STEPS_PER_SECOND // sound.rate
    counts = np.bincount(owners, minlength=steps)
    return np.bincount(owners, sound.samples[places].astype(float) ** 2, steps) * (2 * counts >= counts.max())


def _sample(block: Block) -> Tensor:
    return torch.from_numpy(block.vectors[:: max(1, len(block.vectors) // SAMPLED_STEPS)])


def _cosines(blocks: Iterable[Block], whitening: Whitening, wanted: Tensor, steps: int) -> tuple[np.ndarray, float]:
    """The score of each run of so many steps, and the recording's seconds. A shorter recording has one score."""
    held, scores = torch.zeros(0, len(wanted)), []
    for block in blocks:
        held = torch.cat([held, whitening(torch.from_numpy(block.vectors))])
        if len(held) >= steps:
            sums = held.unfold(0, steps, 1).sum(dim=2)
            scores.append(sums @ wanted / sums.norm(dim=1).clamp(min=1e-6))
            held = held[len(sums) :]
    return torch.cat(scores or [F.normalize(held.sum(dim=0, keepdim=True)) @ wanted]).numpy(), block.until


def best_stretches(scores: np.ndarray, starts: np.ndarray, length: float, top: int, least: float) -> list[int]:
    """Up to `top` places that score above `least`, best first. None overlaps a better one; `starts` ascend."""
    free, chosen = np.ones(len(scores), bool), list[int]()
    for place in np.argsort(-scores, kind="stable"):
        if len(chosen) == top or scores[place] <= least:
            break
        if free[place]:
            chosen.append(place)
            free[slice(*np.searchsorted(starts, starts[place] + np.array([-1, 1]) * (length - 1e-6)))] = False
    return chosen


def search(
    cache: VectorCache,
    query: Query,
    recordings: Mapping[str, Source],
    top: int,
    on_unreadable: Callable[[str, UnreadableAudio], object],
) -> list[Hit]:
    """The best stretches. A score is a cosine, after what is usual in these recordings has been taken from both."""

    def moments_of(audio: Source | Sound) -> Tensor:
        return sum((Whitening.moments(_sample(block)) for block in cache.blocks(audio)), torch.zeros(()))

    readable, moments = {}, torch.zeros(())
    for name, own in each_readable(recordings, moments_of, on_unreadable, "vectors", cache.encoder.is_thread_safe):
        readable[name], moments = recordings[name], moments + own
    if not readable:
        return []
    whitening = Whitening.fitted(moments)
    wanted = F.normalize(query.weights @ whitening(query.vectors), dim=0)
    steps, hits = max(1, round(query.seconds * STEPS_PER_SECOND)), list[Hit]()
    for name, source in readable.items():
        scores, seconds = _cosines(cache.blocks(source), whitening, wanted, steps)
        middles, length = (np.arange(len(scores)) + steps / 2) / STEPS_PER_SECOND, round(min(query.seconds, seconds), 4)
        starts = (middles - length / 2).clip(0, max(0, seconds - length)).round(4)
        places = best_stretches(scores, starts, length, top, hits[-1].score if len(hits) == top else -math.inf)
        hits += [Hit(name, float(starts[at]), round(float(starts[at]) + length, 4), float(scores[at])) for at in places]
        hits = heapq.nlargest(top, hits, key=lambda hit: hit.score)
    return [hit._replace(score=round(hit.score, 4)) for hit in hits]
