"""YAMNet as a frozen encoder: levelled windows to the vectors that a probe's heads read."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from earmark.features.levels import DB_PER_UNIT
from earmark.features.yamnet import LOG_OFFSET, RATE
from earmark.networks.yamnet import PATCH_FRAMES, YAMNet, frames_per_step
from earmark.recipes.settings import PLAIN_VIEW, Recipe, View

WINDOW_LAYERS, STEP_LAYERS = (12, 14, 16, 18, 20, 21, 22, 23, 24), (12, 16, 20, 24)
PITCH_WINDOW_LAYERS, PITCH_STEP_LAYERS = (8, 10, 12, 14), (12,)  # deeper ones have few bands left
STEP_FRAMES = 32  # at YAMNet's own rate


def as_log_mel(windows: Tensor, view: View = PLAIN_VIEW) -> Tensor:
    """Levelled windows to YAMNet's input."""
    if view.flattening:
        windows = windows - view.flattening * windows.mean(dim=3, keepdim=True)
    magnitudes = 10 ** ((windows - windows.amax(dim=(2, 3), keepdim=True)) * (DB_PER_UNIT / 20))
    loudest = magnitudes.norm(dim=2, keepdim=True).amax(dim=3, keepdim=True)
    return (magnitudes * (view.level / loudest) + LOG_OFFSET).log()


class FrozenYamnet(YAMNet):
    """YAMNet with these weights, hearing as the recipe's `views`, `keeps_pitch` and rate say."""

    def __init__(self, recipe: Recipe, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.load_state_dict(state)
        self.views, self.keeps_pitch = recipe.views, recipe.keeps_pitch
        self.step_frames = STEP_FRAMES * max(1, round(recipe.feature.rate / RATE))
        self.knows_its_tags = recipe.feature.rate == RATE and not recipe.keeps_pitch

    def vectors(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The `window` and the `steps` of an `Encoded`, as means over the views."""
        first, *others = (self._of_view(as_log_mel(windows, view)) for view in self.views)
        window, steps = (sum(rest, own) / len(self.views) for own, *rest in zip(first, *others, strict=True))
        return window, steps

    def own_tags(self, windows: Tensor) -> Tensor:
        return self(as_log_mel(windows), hop=PATCH_FRAMES).float().sigmoid()

    def _of_view(self, log_mel: Tensor) -> tuple[Tensor, Tensor]:
        if self.keeps_pitch:
            by_band = self.maps(log_mel, PITCH_WINDOW_LAYERS)
            maps = {n: x.flatten(1, 2).float() for n, x in zip(PITCH_WINDOW_LAYERS, by_band, strict=True)}
        else:
            averaged = self.forward_features(log_mel, WINDOW_LAYERS)
            maps = {n: x.float() for n, x in zip(WINDOW_LAYERS, averaged, strict=True)}
        summary = [torch.stack([layer.amax(dim=2), layer.std(dim=2)], dim=1) for layer in maps.values()]
        steps = [
            F.max_pool1d(maps[n], self.step_frames // frames_per_step(n), ceil_mode=True)
            for n in (PITCH_STEP_LAYERS if self.keeps_pitch else STEP_LAYERS)
        ]
        return torch.cat(summary, dim=2).sqrt(), torch.cat(steps, dim=1).mT.sqrt()
