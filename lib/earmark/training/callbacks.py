"""The papers' training methods as fastai callbacks. They run in ascending `order`.

`Mixup`, `NoisyEpochs` and `WeightAveraging` work in any fastai `Learner`.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from fastai.callback.core import Callback, CancelValidException
from fastai.callback.fp16 import MixedPrecision
from fastai.callback.progress import CSVLogger, ShowGraphCallback
from fastai.callback.schedule import LRFinder, ParamScheduler
from fastai.callback.tracker import ReduceLROnPlateau, TrackerCallback
from fastai.layers import NoneReduce
from torch import Tensor

from earmark.recipes.settings import Recipe
from earmark.training.batches import Batches
from earmark.training.loaders import fresh_generator
from earmark.training.losses import as_whole_windows
from earmark.training.optimisers import set_rates
from earmark.training.schedule import averaged_epochs, cycle_rate, is_noisy_epoch, plan_epochs, round_of, scheduled_rate


def has_callback(learn: Any, *kinds: type) -> bool:
    return any(isinstance(callback, kinds) for callback in learn.cbs)


class Resumable(Callback):
    """A callback whose `tensors` go into a job's checkpoint, and come back when the job resumes."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}


class Shuffle(Callback):
    """Derive all of an epoch's randomness from (seed, fold, epoch), and draw its curated batches."""

    order = -5

    def __init__(self, seed: int, fold: int) -> None:
        self.seed, self.fold = seed, fold

    def before_train(self) -> None:
        self.learn.rng = np.random.default_rng([self.seed, abs(self.fold), self.earlier_epochs + self.epoch + 1])
        torch.manual_seed(self.rng.integers(2**63))
        self.learn.dl = self.dls.train.epoch(self.rng)


class _Steps:
    """So many batches of a loader, which starts again when it runs out."""

    def __init__(self, loader: Any, steps: int) -> None:
        self.loader, self.steps = loader, steps

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Any]:
        passes = itertools.repeat(self.loader, self.steps)
        return itertools.islice(itertools.chain.from_iterable(passes), self.steps)


class NoisyEpochs(Callback):
    """Spend every few epochs on a set with unreliable labels, at a lower learning rate.

    Args:
        noisy_set: A loader of (inputs, targets) batches. A noisy epoch takes as many steps as any other.
        every: Which epochs are noisy. The last one never is, or batch norm would end on the wrong data.
        rate_share: Their learning rate, as a share of the scheduled one.
    """

    order, run_valid = -4, False

    def __init__(self, noisy_set: Any, every: int = 5, rate_share: float = 0.1) -> None:
        self.noisy_set, self.every, self.rate_share = noisy_set, every, rate_share
        self.full_rates: list[float] = []

    def before_train(self) -> None:
        self.full_rates = []
        noisy = is_noisy_epoch(self.epoch + 1, self.n_epoch, self.every) and not has_callback(self.learn, LRFinder)
        self.learn.epoch_is_noisy = noisy
        if noisy and isinstance(self.noisy_set, Batches) and isinstance(self.dl, Batches):
            self.learn.dl = self.noisy_set.drawn(len(self.dl.examples), self.rng)
        elif noisy:
            self.learn.dl = _Steps(self.noisy_set, len(self.dl))

    def before_backward(self) -> None:  # by now every scheduler has set this step's rates
        if self.epoch_is_noisy:
            self.full_rates = [group["lr"] for group in self.opt.param_groups]
            set_rates(self.opt, [rate * self.rate_share for rate in self.full_rates])

    def _restore_rates(self) -> None:
        if self.full_rates:
            set_rates(self.opt, self.full_rates)
            self.full_rates = []

    before_batch = after_train = _restore_rates


class RateSchedule(Callback):
    """Follow the recipe's learning-rate schedule, unless the fit was given a rate or a scheduler of its own."""

    order, run_valid = -3, False

    def __init__(self, recipe: Recipe, has_noisy_set: bool, rounds: int = 1) -> None:
        self.planned, self.epochs, self.rounds = recipe, plan_epochs(recipe, has_noisy_set), rounds

    @property
    def applies(self) -> bool:
        return self.fitting and not self.rate_given and not has_callback(self.learn, ParamScheduler, ReduceLROnPlateau)

    def before_batch(self) -> None:
        if not self.applies:
            return
        _, epoch, epochs = round_of(self.epoch, self.n_epoch, self.rounds)  # each round goes through the whole schedule
        recipe = self.planned.model_copy(update={"epochs": epochs, "learning_rate": self.lr})
        rate = scheduled_rate(recipe, epoch + 1)
        if recipe.schedule.fall == "cycle":
            middle, now = ((epoch + part) / epochs for part in (0.5, (self.iter + 0.5) / self.n_iter))
            rate *= cycle_rate(recipe, now) / cycle_rate(recipe, middle)
        set_rates(self.opt, rate)


class Mixup(Callback):
    """Blend each input and its targets with another clip's, by a share drawn from Beta(alpha, alpha).

    Args:
        alpha: Near 0, most blends are almost one input. At 1, every share is as likely.
        windows_per_clip: How many neighbouring rows of a batch come from one clip.
    """

    order, run_valid = 0, False

    def __init__(self, alpha: float = 0.3, windows_per_clip: int = 1) -> None:
        self.alpha, self.windows_per_clip = alpha, windows_per_clip
        self.other_classes: tuple[Tensor, Tensor] | None = None

    def before_batch(self) -> None:
        (inputs,), (targets,) = self.xb, self.yb
        count, per_clip, self.other_classes = len(inputs), self.windows_per_clip, None
        if count <= per_clip:
            return
        rng = getattr(self.learn, "rng", None) or fresh_generator()
        # Counting round the batch from the next clip's first window never reaches the window's own clip.
        next_clip = (np.arange(count) // per_clip + 1) * per_clip
        partners = (next_clip + rng.integers(count - per_clip, size=count)) % count
        others = torch.from_numpy(partners).to(inputs.device, non_blocking=True)
        share = torch.from_numpy(rng.beta(self.alpha, self.alpha, count)).float().to(inputs.device, non_blocking=True)

        def blended(rows: Tensor) -> Tensor:
            return rows.clone().lerp_(rows[others], share.view(-1, *[1] * (rows.ndim - 1)).to(rows.dtype))

        self.learn.xb = (blended(inputs),)
        if targets.is_floating_point():
            self.learn.yb = (blended(targets),)
        else:
            self.other_classes = targets[others], share

    def after_loss(self) -> None:
        """Class numbers cannot be blended, so their losses are."""
        if self.other_classes:
            targets, share = self.other_classes
            with NoneReduce(self.loss_func) as loss:
                self.learn.loss_grad = torch.lerp(loss(self.pred, *self.yb), loss(self.pred, targets), share).mean()
            self.learn.loss = self.loss_grad.clone()


class WindowTargets(Callback):
    """Give a network that scores whole windows one target a tag, in place of one for each frame."""

    order = 11  # after the predictions are back in float32

    def after_pred(self) -> None:
        if self.yb and self.pred.ndim == 2 < self.yb[0].ndim:
            self.learn.pred, targets = as_whole_windows(self.pred, self.yb[0])
            self.learn.yb = (targets,)


class ValidateEvery(Callback):
    """Validate only after every so many epochs of the recipe's fit, where whole clips would take much of the time."""

    def __init__(self, epochs: int) -> None:
        self.spacing = epochs

    def before_validate(self) -> None:
        watched = has_callback(self.learn, TrackerCallback, CSVLogger, ShowGraphCallback)
        recipes_fit = self.uses_schedule and self.n_epoch == self.recipe.epochs
        if recipes_fit and not watched and (self.n_epoch - 1 - self.epoch) % self.spacing:
            raise CancelValidException


class NeverValidate(Callback):
    """For a fit on all the data, which holds nothing out."""

    def before_validate(self) -> None:
        raise CancelValidException


class WeightAveraging(Resumable):
    """SWA: end a fit with the mean of its last epochs' weights and batch-norm statistics.

    Args:
        share: Of the fit's epochs, though never fewer than two.
    """

    order = 20

    def __init__(self, share: float = 0.075) -> None:
        super().__init__()
        self.share = share

    def before_fit(self) -> None:
        self.tensors = {}

    def after_train(self) -> None:
        count = self.epoch + 1 - max(0, self.n_epoch - averaged_epochs(self.n_epoch, self.share))
        self.learn.epoch_is_averaged = count > 0 and not has_callback(self.learn, LRFinder)
        if self.epoch_is_averaged:
            for key, value in self.model.state_dict().items():
                if value.is_floating_point():
                    self.tensors[key] = self.tensors.get(key, value).lerp(value, 1 / count)

    def after_fit(self) -> None:
        if self.tensors:
            self.model.load_state_dict(self.model.state_dict() | self.tensors)


class HalfPrecision(Callback):
    """Run the network in half precision while fitting. fastai's own callback does nothing on a CPU."""

    order = 9

    def __init__(self, autocast: torch.autocast) -> None:
        self.with_autocast = autocast

    def before_fit(self) -> None:
        # Entering and leaving in two events would leave autocast on after an interrupt.
        if self.fitting:
            self.learn.while_fitting(self.model, "forward", self.with_autocast(self.model.forward))

    def after_pred(self) -> None:
        self.learn.pred = self.pred.float()


class LossScaling(MixedPrecision):
    """Scale the loss so that float16 gradients do not vanish: fastai's mixed precision, less its autocast."""

    def before_batch(self) -> None: ...

    def after_loss(self) -> None: ...
