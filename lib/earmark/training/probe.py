"""Solving for a `Probe`'s heads by ridge regression, in place of gradient steps."""

from typing import Any

import numpy as np
import torch
from fastai.callback.core import Callback, CancelBatchException
from torch import Tensor
from torch.nn import functional as F

from earmark.networks.probe import CENTRES, STEP_FRAMES, Heads, encode
from earmark.tagging.hardware import training_autocast
from earmark.training.losses import MAYBE, PRESENT

WINDOW_RIDGE, STEP_RIDGE = 0.2, 0.1
MOST_CLEAN_WINDOWS = 4000  # the window head's cost grows with their square
SOUNDING_SHARE = 0.1  # of a step's frames
EMPTY_STEP_ODDS = 0.25  # of being a centre, against a step with a tag
MIXED_WEIGHT = 0.3
BLOCK_ROWS = 4096


def _step_targets(targets: Tensor) -> Tensor:
    """(batch, steps, tags)."""
    sounding = F.avg_pool1d(targets[:, PRESENT] + targets[:, MAYBE], STEP_FRAMES, ceil_mode=True)
    return (sounding > SOUNDING_SHARE).mT


def solve_window_head(heads: Heads, vectors: Tensor, truth: Tensor, mixed: int) -> None:
    """Ridge regression, in which the first `mixed` windows weigh less than the clean ones."""
    heads.window_mean.copy_(vectors[mixed:].mean(dim=0))
    inputs = heads.window_inputs(vectors)
    gram = inputs @ inputs.T
    gram.diagonal()[:mixed] += WINDOW_RIDGE / MIXED_WEIGHT
    gram.diagonal()[mixed:] += WINDOW_RIDGE
    heads.window_head.weight.copy_(torch.linalg.solve(gram, truth).T @ inputs)


def solve_step_head(heads: Heads, steps: Tensor, truth: Tensor, rng: np.random.Generator) -> Tensor:
    """Kernel ridge regression on sampled centres, with no intercept. Gives the mean squared error."""
    odds = np.where(truth.any(dim=1).cpu().numpy(), 1, EMPTY_STEP_ODDS)
    chosen = rng.choice(len(steps), CENTRES, replace=len(steps) < CENTRES, p=odds / odds.sum())
    heads.step_mean.copy_(steps.mean(dim=0, dtype=torch.float32))
    heads.centres.copy_(F.normalize(steps[chosen] - heads.step_mean))
    inputs, truth = torch.cat([heads.step_inputs(block) for block in steps.split(BLOCK_ROWS)]), truth.float()
    gram = (inputs.T @ inputs).double() + STEP_RIDGE * inputs[chosen].double()
    gram.diagonal().add_(1e-6 * gram.diagonal().mean())  # centres may repeat
    heads.step_head.weight.copy_(torch.linalg.solve(gram, (inputs.T @ truth).double()).T)
    return F.mse_loss(heads.step_head(inputs), truth)


class SolveHeads(Callback):
    """Encode an epoch's mixed windows and the clean training clips, and solve for the heads after its last batch."""

    order = 5  # after the augmentation

    def before_train(self) -> None:
        self.windows: list[Tensor] = []
        self.steps: list[Tensor] = []
        self.truth: list[Tensor] = []

    def _encode(self, windows: Tensor, targets: Tensor, audioset: bool) -> Any:
        with training_autocast(windows.device):
            encoded = encode(self.model.encoder, windows, audioset)
        self.windows.append(encoded.window)
        self.steps.append(encoded.steps.flatten(0, 1).half())
        self.truth.append(_step_targets(targets))
        return encoded.audioset

    @torch.no_grad()
    def before_batch(self) -> None:
        if self.training:
            self._encode(self.xb[0], self.yb[0], audioset=False)
            # The epoch's loss is the mean of its batches'.
            self.learn.loss = self._solve() * self.n_iter if self.iter == self.n_iter - 1 else self.xb[0].new_zeros(())
            raise CancelBatchException

    def _solve(self) -> Tensor:
        (heads,), mixed = self.model.heads, sum(map(len, self.windows))
        clean = self.dls.train.unchanged(MOST_CLEAN_WINDOWS, self.rng)
        peaks = torch.cat([self._encode(windows, targets, audioset=True).amax(dim=2) for windows, targets in clean])
        step_truth = torch.cat(self.truth)
        truth = step_truth.any(dim=1)
        for tag, has_it in enumerate(truth[mixed:].T):
            heads.familiar[tag] = peaks[has_it].median(dim=0).values if has_it.any() else 0
        solve_window_head(heads, torch.cat(self.windows), truth.float(), mixed)
        return solve_step_head(heads, torch.cat(self.steps), step_truth.flatten(0, 1), self.rng)
