"""Agafonov and Shuranov's sixth model, the CRNN of Adavanne and Virtanen (2017)."""

import torch
from torch import Tensor, nn

from earmark.networks.agafonov import glorot_uniform, third_model_block
from earmark.networks.layers import Dropout


class Frames(nn.Module):
    """(batch, channels, frequency, time) to (batch, time, channels x frequency)."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.flatten(1, 2).transpose(1, 2)


class MultipliedGRU(nn.Module):
    """A bidirectional GRU whose two directions are multiplied."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, units, batch_first=True, bidirectional=True)

    def forward(self, frames: Tensor) -> Tensor:
        # Rounding errors build up over hundreds of steps, so the recurrence stays in single precision.
        with torch.autocast(frames.device.type, enabled=False):
            forwards, backwards = self.gru(frames.float())[0].chunk(2, dim=2)
        return forwards * backwards


class MeanOverTime(nn.Module):
    def forward(self, frames: Tensor) -> Tensor:
        return frames.mean(dim=1)


# fmt: off
def crnn(tags: int, bins: int) -> nn.Module:
    return glorot_uniform(
        third_model_block(1, 128, pool=5), Dropout(0.5),
        third_model_block(128, 128, pool=2), Dropout(0.5),
        third_model_block(128, 128, pool=2), Dropout(0.5),
        Frames(),
        MultipliedGRU(128 * (bins // 20), 32),
        MultipliedGRU(32, 32),
        nn.Linear(32, 32),
        nn.Linear(32, tags), MeanOverTime(),
    )
# fmt: on
