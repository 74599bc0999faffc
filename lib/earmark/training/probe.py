"""Solving for a `Probe`'s heads by ridge regression, in place of gradient steps."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from earmark.networks.head import Whitening
from earmark.networks.probe import Encoded, Heads, Probe, StepHead, WindowHead
from earmark.recipes.settings import Recipe
from earmark.tagging.hardware import best_device
from earmark.training.vectors import Part, Vectors, as_encoded, joined, mark

WINDOW_RIDGE, STEP_RIDGE = 0.2, 0.1
CENTRES, MOST_STEPS = 1000, 40_000
EMPTY_STEP_ODDS = 0.25  # of being a centre, against a step with a tag
MIXED_WEIGHT = 0.3
BLOCK_ROWS = 4096


class Rows(NamedTuple):
    """What a window head is solved on."""

    windows: Tensor  # as `Encoded.window`
    truth: Tensor  # (windows, tags)
    weights: Tensor


def ranking_rows(parts: Sequence[Part]) -> list[Rows]:
    """Mixed windows weigh less than clean ones."""
    kinds = [(part.clean, 1.0) for part in parts] + [(part.mixed, MIXED_WEIGHT) for part in parts]
    return [Rows(x.window, x.truth.any(dim=1), torch.full((len(x.window),), weight)) for x, weight in kinds]


def window_head(rows: Sequence[Rows]) -> WindowHead:
    """Weighted ridge regression."""
    windows, truth, weights = (torch.cat(column).to(best_device()) for column in zip(*rows, strict=True))
    whitening = Whitening.fitted(Whitening.moments(windows[weights == weights.max()]))
    inputs = whitening(windows).flatten(1)
    gram = inputs @ inputs.T
    gram.diagonal().add_(WINDOW_RIDGE / weights)
    return WindowHead(whitening, torch.cholesky_solve(truth.float(), torch.linalg.cholesky(gram)).T @ inputs)


def step_head(steps: Tensor, truth: Tensor, rng: np.random.Generator) -> StepHead:
    """Kernel ridge regression on sampled centres, with no intercept, from (steps, dimensions) to (steps, tags)."""
    if len(steps) > MOST_STEPS:
        rows = rng.choice(len(steps), MOST_STEPS, replace=False)
        steps, truth = steps[rows], truth[rows]
    odds = np.where(truth.any(dim=1).numpy(), 1, EMPTY_STEP_ODDS)
    chosen = rng.choice(len(steps), min(CENTRES, len(steps)), replace=False, p=odds / odds.sum())
    steps, truth = steps.to(best_device()), truth.to(best_device(), torch.float32)
    whitening = Whitening.fitted(sum(map(Whitening.moments, steps.split(BLOCK_ROWS))))
    head = StepHead(whitening, whitening(steps[chosen]), torch.zeros(0))
    inputs = torch.cat([head.nearness(block) for block in steps.split(BLOCK_ROWS)])
    gram = (inputs.T @ inputs).double() + STEP_RIDGE * inputs[chosen].double()
    gram.diagonal().add_(1e-6 * gram.diagonal().mean())  # centres may be alike
    head.weight = torch.linalg.solve(gram, (inputs.T @ truth).double()).T.float()
    return head


def _familiar(clean: Vectors) -> Tensor:
    peaks = torch.cat([clean.audioset.float(), torch.zeros(*clean.audioset.shape[:2], 1)], dim=2).amax(dim=2)
    usual = [peaks[has].median(dim=0).values if has.any() else 0 * peaks[0] for has in clean.truth.any(dim=1).T]
    return torch.stack(usual).to(best_device())


def solve_heads(parts: Sequence[Part], rng: np.random.Generator, noisy: Sequence[Rows] = ()) -> Heads:
    both = [vectors for part in parts for vectors in part]
    steps, truth = (torch.cat([getattr(x, field).flatten(0, 1) for x in both]) for field in ("steps", "truth"))
    familiar = _familiar(joined([part.clean for part in parts]))
    return Heads(window_head([*ranking_rows(parts), *noisy]), step_head(steps, truth, rng), familiar)


def held_out_errors(parts: Mapping[int, Part]) -> dict[int, Tensor]:
    """For each fold's clean windows that hold a tag: whether the other folds' window head ranks a wrong one first."""
    errors = {}
    for fold, (clean, _) in parts.items():
        head = window_head(ranking_rows([part for other, part in parts.items() if other != fold]))
        truth, scores = clean.truth.any(dim=1), head(clean.window.to(best_device())).cpu()
        lowest_true = scores.masked_fill(~truth, np.inf).amin(dim=1)
        errors[fold] = (scores.masked_fill(truth, -np.inf).amax(dim=1) >= lowest_true)[truth.any(dim=1)]
    return errors


class Remembering(Probe):
    """A `Probe` that does not encode these windows again."""

    def __init__(self, encoder: nn.Module, heads: Heads, recipe: Recipe, known: Vectors) -> None:
        super().__init__(encoder, [heads], recipe)
        self.known, self.rows = known, {name: row for row, name in enumerate(known.marks.tolist())}

    def encoded(self, windows: Tensor) -> Encoded:
        rows = [self.rows.get(mark(window)) for window in windows[:, 0].cpu().numpy()]
        return super().encoded(windows) if None in rows else as_encoded(self.known, torch.tensor(rows))
