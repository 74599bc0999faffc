"""The losses: the papers' cross-entropy, and earmark's for scores per clip and per frame."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F

from earmark.recipes.settings import Recipe

PRESENT, ONSET, MAYBE, UNKNOWN = range(4)  # the planes of a window's targets; only decisions bring the last
IGNORED_LOGIT = -100.0  # against a target of 0, it adds to neither the loss nor a softmax
SOFTMAX_WEIGHT, FRAME_SOFTMAX_WEIGHT = 3, 0.3
QUIET_WEIGHT = 4  # of frames with no sound, outside annotated windows
BLOCK_FRAMES = 16
BRIEF_FRAMES = 4  # a tag that sounds for no longer counts for half or less in the softmax term


def _softmax_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return SOFTMAX_WEIGHT * F.cross_entropy(logits, targets / targets.sum(dim=1, keepdim=True).clamp_min(1))


def sigmoid_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy, which makes each output a probability, plus a softmax term, which ranks them sooner."""
    each = F.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(logits)
    return each + _softmax_loss(logits, targets)


def frame_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """The loss of (batch, 2, tags, frames) logits against (batch, 3, tags, frames) targets, per window.

    Frames whose answer is known get binary cross-entropy, and a softmax term ranks annotated tags sooner. A network
    that scores whole windows gets `sigmoid_loss`.
    """
    if targets.shape[1] > UNKNOWN:
        logits, targets = _without_unknown(logits, targets)
    present, maybe = targets[:, PRESENT], targets[:, MAYBE]
    if logits.ndim == 2:
        return sigmoid_loss(logits, (present + maybe).amax(dim=2).clamp(max=1))
    quiet = (1 - maybe.amax(dim=1, keepdim=True)) * (1 - present.amax(dim=(1, 2), keepdim=True))
    weights = (1 - maybe + (QUIET_WEIGHT - 1) * quiet)[:, None] / logits.shape[3]
    known = F.binary_cross_entropy_with_logits(logits, targets[:, :MAYBE], weights, reduction="sum")
    shares = present / (present.sum(dim=2, keepdim=True) + BRIEF_FRAMES)
    ranking = -FRAME_SOFTMAX_WEIGHT * (shares * F.log_softmax(logits[:, PRESENT], dim=1)).sum()
    return (known + ranking) / len(logits) + _pooled_loss(logits[:, PRESENT], maybe)


def _without_unknown(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """With no loss, and so no gradient, where nobody has said whether a tag sounds."""
    unknown = (targets[:, UNKNOWN] > 0) & (targets[:, PRESENT] + targets[:, MAYBE] == 0)
    ignored = unknown[:, None] if logits.ndim > 2 else unknown.any(dim=2) & (targets[:, PRESENT].amax(dim=2) == 0)
    return logits.masked_fill(ignored, IGNORED_LOGIT), targets[:, :UNKNOWN] * ~unknown[:, None]


def _pooled_loss(logits: Tensor, maybe: Tensor) -> Tensor:
    """For tags that are somewhere in the `maybe` frames: their pooled scores should be 1, and rank first.

    The plain mean spreads a tag over its whole sound. A mean that weighs blocks by their own scores lets it keep away
    from the pauses; over single frames, one spike would satisfy that.
    """
    somewhere, sizes = maybe.amax(dim=2), F.avg_pool1d(maybe, BLOCK_FRAMES, ceil_mode=True) + 1e-6
    sums = F.avg_pool1d(maybe * logits.sigmoid(), BLOCK_FRAMES, ceil_mode=True) + 1e-12
    mean, weighted = sums.sum(dim=2) / sizes.sum(dim=2), (sums**2 / sizes).sum(dim=2) / sums.sum(dim=2)
    audible = maybe.amax(dim=1, keepdim=True)
    typical = (logits * audible).sum(dim=2) / (audible.sum(dim=2) + 1e-6)
    return _softmax_loss(typical, somewhere) - (somewhere * (mean.log() + weighted.log())).sum() / len(logits)


def loss_of(recipe: Recipe) -> Callable[[Tensor, Tensor], Tensor]:
    if recipe.hears_time:
        return frame_loss
    # The papers' cross-entropy takes multi-hot targets as they are.
    return sigmoid_loss if recipe.activation == "sigmoid" else F.cross_entropy
