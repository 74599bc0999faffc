"""The losses: the papers' cross-entropy, and earmark's for scores per clip and per frame."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from earmark.errors import EarmarkError
from earmark.recipes.settings import CUSTOM, Recipe
from earmark.scoring.frames import PLAIN_POOLINGS
from earmark.tagging.scorer import probabilities

PRESENT, ONSET, MAYBE, UNKNOWN = range(4)  # the planes of a window's targets; only decisions bring the last
IGNORED_LOGIT = -100.0  # against a target of 0, it adds to neither the loss nor a softmax
SOFTMAX_WEIGHT, FRAME_SOFTMAX_WEIGHT = 3, 0.3
QUIET_WEIGHT = 4  # of frames with no sound, outside annotated windows
BLOCK_FRAMES = 16
BRIEF_FRAMES = 4  # a tag that sounds for no longer counts for half or less in the softmax term
FOCAL_POWER = 2


def _softmax_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return SOFTMAX_WEIGHT * F.cross_entropy(logits, targets / targets.sum(dim=1, keepdim=True).clamp_min(1))


def _binary_loss(logits: Tensor, targets: Tensor, kind: str, weights: Tensor | None = None) -> Tensor:
    """Summed binary cross-entropy. The focal kind (Lin and others, 2017) shrinks it where the score is nearly right."""
    if kind != "focal":
        return F.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")
    losses = F.binary_cross_entropy_with_logits(logits, targets, weights, reduction="none")
    return (losses * (logits.sigmoid() - targets).abs() ** FOCAL_POWER).sum()


def sigmoid_loss(logits: Tensor, targets: Tensor, kind: str = "default") -> Tensor:
    """Binary cross-entropy, which makes each output a probability; by default with a softmax term, to rank sooner."""
    binary = _binary_loss(logits, targets, kind) / len(logits)
    return binary + _softmax_loss(logits, targets) if kind == "default" else binary


def window_targets(targets: Tensor) -> Tensor:
    """(batch, tags): whether each tag sounds anywhere in the window."""
    return targets if targets.ndim == 2 else (targets[:, PRESENT] + targets[:, MAYBE]).amax(dim=2).clamp(max=1)


def as_whole_windows(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """(batch, tags) logits with targets to match, from targets per frame."""
    if targets.ndim > 2 and targets.shape[1] > UNKNOWN:
        logits, targets = _without_unknown(logits, targets)
    return logits, window_targets(targets)


def frame_loss(logits: Tensor, targets: Tensor, kind: str = "default", pooling: str = "default") -> Tensor:
    """The loss of (batch, 2, tags, frames) logits against (batch, 3, tags, frames) targets, per window.

    Frames whose answer is known get binary cross-entropy, and by default a softmax term ranks annotated tags sooner.
    A network that scores whole windows gets `sigmoid_loss`.
    """
    if logits.ndim == 2:
        return sigmoid_loss(*as_whole_windows(logits, targets), kind)
    if targets.shape[1] > UNKNOWN:
        logits, targets = _without_unknown(logits, targets)
    present, maybe = targets[:, PRESENT], targets[:, MAYBE]
    quiet = (1 - maybe.amax(dim=1, keepdim=True)) * (1 - present.amax(dim=(1, 2), keepdim=True))
    weights = (1 - maybe + (QUIET_WEIGHT - 1) * quiet)[:, None] / logits.shape[3]
    known = _binary_loss(logits, targets[:, :MAYBE], kind, weights)
    if kind == "default":
        shares = present / (present.sum(dim=2, keepdim=True) + BRIEF_FRAMES)
        known = known + -FRAME_SOFTMAX_WEIGHT * (shares * F.log_softmax(logits[:, PRESENT], dim=1)).sum()
    return known / len(logits) + _pooled_loss(logits[:, PRESENT], maybe, kind, pooling)


def _without_unknown(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """With no loss, and so no gradient, where nobody has said whether a tag sounds."""
    unknown = (targets[:, UNKNOWN] > 0) & (targets[:, PRESENT] + targets[:, MAYBE] == 0)
    ignored = unknown[:, None] if logits.ndim > 2 else unknown.any(dim=2) & (targets[:, PRESENT].amax(dim=2) == 0)
    return logits.masked_fill(ignored, IGNORED_LOGIT), targets[:, :UNKNOWN] * ~unknown[:, None]


def _pooled_loss(logits: Tensor, maybe: Tensor, kind: str, pooling: str) -> Tensor:
    """For tags that are somewhere in the `maybe` frames: their pooled scores should be 1, and rank first.

    The plain mean spreads a tag over its whole sound. A mean that weighs blocks by their own scores lets it keep away
    from the pauses; over single frames, one spike would satisfy that.
    """
    somewhere, sizes = maybe.amax(dim=2), F.avg_pool1d(maybe, BLOCK_FRAMES, ceil_mode=True) + 1e-6
    sums = F.avg_pool1d(maybe * logits.sigmoid(), BLOCK_FRAMES, ceil_mode=True) + 1e-12
    mean, weighted = sums.sum(dim=2) / sizes.sum(dim=2), (sums**2 / sizes).sum(dim=2) / sums.sum(dim=2)
    if pooling in PLAIN_POOLINGS:
        mean = weighted = mean if pooling == "mean" else (maybe * logits.sigmoid()).amax(dim=2) + 1e-12
    if kind != "default":
        power = FOCAL_POWER if kind == "focal" else 0
        missed = (1 - mean) ** power * mean.log() + (1 - weighted) ** power * weighted.log()
        return -(somewhere * missed).sum() / len(logits)
    audible = maybe.amax(dim=1, keepdim=True)
    typical = (logits * audible).sum(dim=2) / (audible.sum(dim=2) + 1e-6)
    return _softmax_loss(typical, somewhere) - (somewhere * (mean.log() + weighted.log())).sum() / len(logits)


class RecipeLoss:
    """The loss that a recipe's `activation`, `loss` and `pooling` ask for, in the form that fastai expects."""

    def __init__(self, recipe: Recipe) -> None:
        if recipe.loss == CUSTOM:
            raise EarmarkError("loss=custom stands for a loss written in a notebook; train its other folds there too")
        self.recipe, self.reduction = recipe, "mean"
        # The papers' cross-entropy takes multi-hot targets as they are.
        self.function: Callable[[Tensor, Tensor], Tensor] = F.cross_entropy
        if recipe.hears_time:
            self.function = partial(frame_loss, kind=recipe.loss, pooling=recipe.pooling)
        elif recipe.activation == "sigmoid":
            self.function = partial(sigmoid_loss, kind=recipe.loss)
        self.__wrapped__: Any = getattr(self.function, "func", self.function)  # whose source `inspect` shows
        self.__name__ = self.__wrapped__.__name__ + ("" if recipe.loss == "default" else f"({recipe.loss})")

    def __repr__(self) -> str:
        return self.__name__

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.reduction == "none":
            return torch.stack([*map(self.function, logits.split(1), targets.split(1))])
        return self.function(logits, targets)

    def activation(self, logits: Tensor) -> Tensor:
        return probabilities(self.recipe, logits)

    def decodes(self, scores: Tensor) -> Tensor:
        return scores > 0.5 if self.recipe.activation == "sigmoid" else scores == scores.amax(dim=1, keepdim=True)
