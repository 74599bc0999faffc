"""Random changes to training windows. Heights are shares of the bins, and levels are in the windows' units."""

import numpy as np
import torch
from fastai.callback.core import Callback
from torch import Tensor

from earmark.recipes.settings import Recipe

COLOUR_BANDS = 5
HISS_UNDER_PEAK = (1.5, 4)
HISS_TILT, HISS_ROUGHNESS = 1.5, 0.15


class Augment(Callback):
    """Shift, colour, add hiss to and mask each window, on the device."""

    order, run_valid = -1, False

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def _drawn(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self.xb[0].device, non_blocking=True)

    def _shifted(self, windows: Tensor) -> Tensor:
        count, bins, _ = windows.shape
        most = round(self.recipe.shift * bins)
        rows = np.clip(np.arange(bins) + self.rng.integers(-most, most + 1, (count, 1)), 0, bins - 1)
        return windows.take_along_dim(self._drawn(rows).long()[:, :, None], dim=1)

    def _coloured(self, windows: Tensor) -> Tensor:
        """Another microphone or room: a smooth random equaliser, and more or less contrast."""
        count, bins, _ = windows.shape
        gains = self._drawn(self.rng.normal(0, self.recipe.colour, (count, 1, COLOUR_BANDS)))
        curve = torch.nn.functional.interpolate(gains, bins, mode="linear", align_corners=True).mT
        scale, offset = self._drawn(self.rng.uniform(-0.5, 0.5, (2, count, 1, 1)) * self.recipe.colour)
        return (windows + curve) * scale.exp() + offset

    def _over_hiss(self, windows: Tensor) -> Tensor:
        """Levels are logarithms, so the sum of two sounds is about the higher one."""
        count, bins, _ = windows.shape
        under = np.where(self.rng.random(count) < self.recipe.hiss, self.rng.uniform(*HISS_UNDER_PEAK, count), 1e3)
        floor = under[:, None] + self.rng.uniform(0, HISS_TILT, (count, 1)) * np.linspace(0, 1, bins)
        hiss = windows.amax(dim=(1, 2), keepdim=True) - self._drawn(floor)[:, :, None]
        return torch.maximum(windows, hiss + HISS_ROUGHNESS * torch.randn_like(windows))

    def _masked(self, windows: Tensor) -> Tensor:
        """SpecAugment: one band and one stretch of time become the clip's mean."""

        def kept(size: int) -> Tensor:
            width = self.rng.integers(round(self.recipe.mask * size) + 1, size=(len(windows), 1))
            places = np.arange(size) - self.rng.integers(size - width + 1)
            return self._drawn((places < 0) | (places >= width))

        return windows * kept(windows.shape[1])[:, :, None] * kept(windows.shape[2])[:, None]

    def before_batch(self) -> None:
        recipe, windows = self.recipe, self.xb[0][:, 0]
        hiss = 0 if recipe.hears_time else recipe.hiss  # `Scenes` has mixed in real hiss
        amounts = recipe.shift, recipe.colour, hiss, recipe.mask
        for amount, change in zip(amounts, (self._shifted, self._coloured, self._over_hiss, self._masked), strict=True):
            windows = change(windows) if amount else windows
        self.learn.xb = (windows.contiguous().unsqueeze(3).permute(0, 3, 1, 2),)
