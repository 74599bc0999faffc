"""The papers' training methods as fastai callbacks. They run in ascending `order`."""

from collections.abc import Sequence

import numpy as np
import torch
from fastai.callback.core import Callback, CancelValidException
from fastai.callback.fp16 import MixedPrecision

from earmark.recipes.settings import Recipe
from earmark.training.batches import Batches
from earmark.training.schedule import Epoch, cycle_rate


class Shuffle(Callback):
    """Derive all of an epoch's randomness from (seed, fold, epoch), and draw its curated batches."""

    order = -5

    def __init__(self, seed: int, fold: int, clips: int) -> None:
        self.seed, self.fold, self.clips = seed, fold, clips

    def before_train(self) -> None:
        self.learn.rng = np.random.default_rng([self.seed, abs(self.fold), self.epoch + 1])
        torch.manual_seed(self.rng.integers(2**63))
        self.learn.dl = self.dls.train.drawn(self.clips, self.rng)


class NoisyEpochs(Callback):
    """In a noisy epoch, take as many steps on a fresh random subset of the noisy set."""

    order = -4

    def __init__(self, epochs: Sequence[Epoch], noisy_set: Batches) -> None:
        self.epochs, self.noisy_set = epochs, noisy_set

    def before_train(self) -> None:
        if self.epochs[self.epoch].noisy:
            self.learn.dl = self.noisy_set.drawn(len(self.dl.examples), self.rng)


class RateSchedule(Callback):
    """The only callback that sets the learning rate."""

    order = -3

    def __init__(self, epochs: Sequence[Epoch], recipe: Recipe) -> None:
        self.epochs, self.recipe = epochs, recipe

    def before_train(self) -> None:
        self.opt.set_hyper("lr", self.epochs[self.epoch].rate)

    def before_batch(self) -> None:
        if self.training and self.recipe.schedule.fall == "cycle":
            middle, now = ((self.epoch + part) / self.n_epoch for part in (0.5, (self.iter + 0.5) / self.n_iter))
            change = cycle_rate(self.recipe, now) / cycle_rate(self.recipe, middle)
            self.opt.set_hyper("lr", self.epochs[self.epoch].rate * change)


class Mixup(Callback):
    """Blend each window and its targets with a window of another clip, by a share drawn from Beta(alpha, alpha)."""

    order, run_valid = 0, False

    def __init__(self, alpha: float, windows_per_clip: int) -> None:
        self.alpha, self.windows_per_clip = alpha, windows_per_clip

    def before_batch(self) -> None:
        (windows,), (targets,) = self.xb, self.yb
        count, each = len(windows), self.windows_per_clip
        # Counting round the batch from the next clip's first window never reaches the window's own clip.
        next_clip = (np.arange(count) // each + 1) * each
        partners = (next_clip + self.rng.integers(count - each, size=count)) % count
        others = torch.from_numpy(partners).to(windows.device, non_blocking=True)
        share = torch.from_numpy(self.rng.beta(self.alpha, self.alpha, count)).float()
        share = share.to(windows.device, non_blocking=True)
        self.learn.xb = (windows.lerp_(windows[others], share[:, None, None, None]),)
        self.learn.yb = (targets.lerp(targets[others], share.view(-1, *[1] * (targets.ndim - 1))),)


class ValidateEvery(Callback):
    """Validate only after every so many epochs, and the last, where whole clips would take much of the time."""

    def __init__(self, epochs: int) -> None:
        self.epochs = epochs

    def before_validate(self) -> None:
        if (self.n_epoch - 1 - self.epoch) % self.epochs:
            raise CancelValidException


class WeightAveraging(Callback):
    """SWA: end with the mean of the marked epochs' weights and batch-norm statistics."""

    order = 20

    def __init__(self, epochs: Sequence[Epoch]) -> None:
        self.epochs = epochs
        self.kept: dict[str, torch.Tensor] = {}

    def after_train(self) -> None:
        if self.epochs[self.epoch].averaged:
            count = sum(epoch.averaged for epoch in self.epochs[: self.epoch + 1])
            for key, value in self.model.state_dict().items():
                if value.is_floating_point():
                    self.kept[key] = self.kept.get(key, value).lerp(value, 1 / count)

    def after_fit(self) -> None:
        self.model.load_state_dict(self.model.state_dict() | self.kept)


class HalfPrecision(Callback):
    """Run the network in half precision while fitting. fastai's own callback does nothing on a CPU."""

    order = 9

    def __init__(self, autocast: torch.autocast) -> None:
        self.wrap = autocast

    def before_fit(self) -> None:
        # Entering and leaving in two events would leave autocast on after an interrupt.
        self.model.forward = self.wrap(self.model.forward)

    def after_pred(self) -> None:
        self.learn.pred = self.pred.float()

    def after_fit(self) -> None:
        del self.model.forward


class LossScaling(MixedPrecision):
    """Scale the loss so that float16 gradients do not vanish: fastai's mixed precision, less its autocast."""

    def before_batch(self) -> None: ...

    def after_loss(self) -> None: ...
