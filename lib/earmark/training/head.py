"""Fitting a `Head` on cached vectors, by ridge regression in which what nobody reviewed has no say."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from earmark.data.corpus import Clip, covered
from earmark.tagging.steps import STEPS_PER_SECOND

RIDGE = 0.5
EVENT_WEIGHTS = (1, 4)  # an event weighs as its seconds, within these; a second without the tag weighs 1
TOLERANCE, MOST_ITERATIONS = 1e-3, 200


class Evidence(NamedTuple):
    """What a clip's labels say of its steps."""

    absent: np.ndarray  # (steps, tags)
    present: list[tuple[np.ndarray, int]]  # steps, and the tag that sounds somewhere in them


def evidence_of(clip: Clip, tags: Sequence[str], steps: int) -> Evidence:
    """Each event is a piece of evidence, and so is each tag of a clip that has no times."""
    if clip.events is None:
        absent = np.tile([tag not in clip.tags for tag in tags], (steps, 1))
        return Evidence(absent, [(np.arange(steps), tags.index(tag)) for tag in clip.tags])
    times, step = (np.arange(steps) + 0.5) / STEPS_PER_SECOND, 1 / STEPS_PER_SECOND
    present = [(np.flatnonzero(covered([e], [e.tag], times, step)), tags.index(e.tag)) for e in clip.events]
    absent = clip.known(tags, times, step) & ~covered(clip.events, tags, times, step)
    return Evidence(absent, [(rows, tag) for rows, tag in present if len(rows)])


def solve_head(inputs: Sequence[Tensor], evidence: Sequence[Evidence]) -> tuple[Tensor, float]:
    """Weights (tags, dimensions) and the loss per step, from each clip's whitened vectors and its evidence.

    An event's mean should score 1, and each step without the tag 0. With no intercept, so does a usual sound.
    """
    events = [(x[rows], tag) for x, clip in zip(inputs, evidence, strict=True) for rows, tag in clip.present]
    used = [np.flatnonzero(clip.absent.any(axis=1)) for clip in evidence]
    means = [x.mean(dim=0, keepdim=True) for x, _ in events]
    vectors = torch.cat([*means, *(x[rows] for x, rows in zip(inputs, used, strict=True))])
    absent = np.concatenate([clip.absent[rows] for clip, rows in zip(evidence, used, strict=True)])
    targets = torch.zeros(len(vectors), absent.shape[1])
    weights = torch.cat([targets[: len(events)], torch.from_numpy(absent) / STEPS_PER_SECOND])
    for row, (x, tag) in enumerate(events):
        targets[row, tag], weights[row, tag] = 1, float(np.clip(len(x) / STEPS_PER_SECOND, *EVENT_WEIGHTS))
    solved = _conjugate_gradients(
        lambda w: (weights.T * (w @ vectors.T)) @ vectors + RIDGE * w, (weights * targets).T @ vectors
    )
    return solved, float((weights * (vectors @ solved.T - targets) ** 2).sum()) / max(1, len(vectors))


def _conjugate_gradients(product: Callable[[Tensor], Tensor], wanted: Tensor) -> Tensor:
    """Solves `product(x) = wanted`. Each tag has other rows, so there is no one matrix to invert."""
    system = LinearOperator(
        (wanted.numel(),) * 2, lambda x: product(torch.from_numpy(x).view_as(wanted)).numpy().ravel(), dtype=np.float32
    )
    solved, _ = cg(system, wanted.numpy().ravel(), rtol=TOLERANCE, maxiter=MOST_ITERATIONS)
    return torch.from_numpy(solved).view_as(wanted)
