"""The optimisers."""

from collections.abc import Sequence
from typing import Any

import fastai.optimizer
import torch
from torch import Tensor

from earmark.tagging.hardware import training_dtype

# Kaggle's image has fastai 2.8, which wraps torch's optimisers. Later versions take them as they are.
FASTAI_WRAPS = hasattr(fastai.optimizer, "OptimWrapper")


def orthogonalised(matrix: Tensor) -> Tensor:
    """Nearly the same singular vectors, with every singular value near 1: four Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = (matrix / (matrix.norm() + 1e-7)).to(training_dtype(matrix.device))
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.AdamW):
    """Jordan and others (2024): the inner layers' filters move by their orthogonalised momentum; the rest by AdamW.

    torch's own takes no convolutions. timm's always multiplies in bfloat16, which makes a step 19 times as long on a
    CPU with only AVX2.
    """

    ADAM_RATE = 0.3  # as a share of the filters' rate

    def __setstate__(self, state: dict[str, Any]) -> None:
        torch.optim.Optimizer.__setstate__(self, state)  # Adam's own expects a step count for every weight

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        rates = [group["lr"] for group in self.param_groups]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.ndim == 4 and weight.shape[1] > 4 and weight.grad is not None:
                    self._move_filters(weight, weight.grad, group["lr"], group["weight_decay"])
                    weight.grad = None
            group["lr"] *= self.ADAM_RATE
        super().step()
        for group, rate in zip(self.param_groups, rates, strict=True):
            group["lr"] = rate

    def _move_filters(self, weight: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(gradient, 0.1)
        # Flattened in the order of memory, which is channels-last.
        wanted = gradient.lerp_(momentum, 0.9).permute(0, 2, 3, 1)
        move = orthogonalised(wanted.flatten(1))
        size = 0.2 * max(move.shape) ** 0.5  # as large as Adam's steps
        weight.mul_(1 - rate * decay)
        weight.sub_(move.reshape(wanted.shape).permute(0, 3, 1, 2), alpha=rate * size)


def make_optimiser(weights: Sequence[Any], lr: float, kind: str, weight_decay: float) -> Any:
    """`weights` is a list of them, or of groups. With no decay, AdamW is the papers' Adam; fastai's own is not."""
    groups = [{"params": list(group)} for group in ([weights] if isinstance(weights[0], Tensor) else weights)]
    optimiser = (  # fused Adam would do its own loss scaling, and leave Muon's gradients scaled
        Muon(groups, lr, weight_decay=weight_decay, foreach=True)
        if kind == "muon"
        else torch.optim.AdamW(groups, lr, weight_decay=weight_decay, fused=True)
    )
    return fastai.optimizer.OptimWrapper(opt=optimiser) if FASTAI_WRAPS else optimiser


def unwrapped(optimiser: Any) -> Any:
    """The optimiser that holds the state, inside fastai's wrapper or `Lookahead`."""
    return getattr(optimiser, "opt", optimiser)


def set_rates(optimiser: Any, rates: float | list[float]) -> None:
    """One learning rate for all groups of weights, or one for each."""
    if FASTAI_WRAPS:
        optimiser.set_hyper("lr", rates)
    else:
        fastai.optimizer.set_hyper(optimiser, "lr", rates)
