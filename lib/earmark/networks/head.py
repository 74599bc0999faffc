"""A linear classifier on an encoder's vectors; see `training/head.py`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SPREAD_FLOOR = 0.5  # of the mean spread, so that a dimension which hardly varies is not blown up
PRIOR_STEPS = 8  # of zeros, or in very little audio the wanted sound itself would be what is usual
SLOPE, MIDPOINT = 16, 0.25  # of the sigmoid that makes a ridge score a probability


class Whitening(nn.Module):
    """Vectors less their usual value, in units of their spread and scaled to a length of 1."""

    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(mean), nn.Buffer(scale)

    @staticmethod
    def moments(vectors: Tensor) -> Tensor:
        """(3, ...): the count, sum and sum of squares of (steps, ..., dimensions). They add up over blocks."""
        vectors = vectors.float()
        return torch.stack(
            [torch.full_like(vectors[0], len(vectors)), vectors.sum(0), vectors.square().sum(0)]
        ).double()

    @classmethod
    def fitted(cls, moments: Any) -> "Whitening":
        """From summed `moments`."""
        mean, square = moments[1:] / (moments[0] + PRIOR_STEPS)
        spread = (square - mean**2).clamp(min=0).sqrt().float()
        return cls(mean.float(), 1 / (spread + SPREAD_FLOOR * spread.mean(dim=-1, keepdim=True)).clamp(min=1e-6))

    def forward(self, vectors: Tensor) -> Tensor:
        centred = vectors.to(torch.float32, copy=True).sub_(self.mean).mul_(self.scale)
        return centred.div_(centred.norm(dim=-1, keepdim=True).clamp(min=1e-12))


class Head(nn.Module):
    """Vectors (steps, dimensions) to logits (steps, tags)."""

    def __init__(self, whitening: Whitening, weight: Tensor) -> None:
        super().__init__()
        self.whitening, self.weight = whitening, nn.Buffer(weight)

    @classmethod
    def averaged(cls, states: Sequence[dict[str, Tensor]]) -> "Head":
        """The heads of several folds as one, which gives the mean of their logits. They share one whitening."""
        weight = torch.stack([state["weight"] for state in states]).mean(dim=0)
        return cls(Whitening(states[0]["whitening.mean"], states[0]["whitening.scale"]), weight)

    def forward(self, vectors: Tensor) -> Tensor:
        return SLOPE * (F.linear(self.whitening(vectors), self.weight) - MIDPOINT)
