"""The optimisers."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from earmark.recipes.settings import Recipe
from earmark.tagging.hardware import training_dtype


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

    torch's own takes no convolutions.
    """

    ADAM_RATE = 0.3  # as a share of the filters' rate

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        rate = group["lr"]
        for weight in group["params"]:
            if weight.ndim == 4 and weight.shape[1] > 4 and weight.grad is not None:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.1)
                # Flattened in the order of memory, which is channels-last.
                wanted = weight.grad.lerp_(momentum, 0.9).permute(0, 2, 3, 1)
                move = orthogonalised(wanted.flatten(1))
                size = 0.2 * max(move.shape) ** 0.5  # as large as Adam's steps
                weight.mul_(1 - rate * group["weight_decay"])
                weight.sub_(move.reshape(wanted.shape).permute(0, 3, 1, 2), alpha=rate * size)
                weight.grad = None
        group["lr"] = rate * self.ADAM_RATE
        super().step()
        group["lr"] = rate


def make_optimiser(recipe: Recipe, parameters: Iterable[Any], lr: float) -> torch.optim.Optimizer:
    """With no weight decay, AdamW is the papers' Adam."""
    if recipe.optimiser == "muon":  # fused Adam would do its own loss scaling, and leave Muon's gradients scaled
        return Muon(parameters, lr, weight_decay=recipe.weight_decay, foreach=True)
    return torch.optim.AdamW(parameters, lr, weight_decay=recipe.weight_decay, fused=True)
