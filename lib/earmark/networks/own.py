"""The `compact` network, and the head that scores a whole window where a feature's silence is trimmed."""

import math

from torch import Tensor, nn

from earmark.networks.layers import Pair, same_conv

COMPACT_CHANNELS = 256


class MeanAndMaximum(nn.Module):
    """The mean over frequency; then over time, halfway between the mean and the maximum, for long and short sounds."""

    def forward(self, maps: Tensor) -> Tensor:
        frames = maps.mean(dim=2)
        return (frames.mean(dim=2) + frames.amax(dim=2)) / 2


def conv(inputs: int, filters: int, size: Pair = 3, stride: Pair = 1, dilation: Pair = 1) -> nn.Module:
    convolution = same_conv(inputs, filters, size, stride, bias=False, dilation=dilation)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), nn.ReLU(inplace=True))


def head(channels: int, tags: int) -> list[nn.Module]:
    """It starts by giving every tag the chance of one among them, so no steps go into learning that most are absent."""
    dense = nn.Linear(512, tags)
    nn.init.zeros_(dense.weight)
    nn.init.constant_(dense.bias, -math.log(max(1, tags - 1)))
    centred = nn.BatchNorm1d(512, affine=False)  # what all clips share would drown what tells them apart
    return [conv(channels, 512, 1), MeanAndMaximum(), centred, nn.Dropout(0.2), dense]


class Residual(nn.Module):
    def __init__(self, channels: int, size: Pair = 3, dilation: Pair = 1) -> None:
        super().__init__()
        self.change = conv(channels, channels, size, dilation=dilation)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.change(maps)


# fmt: off
def compact_body(inputs: int) -> list[nn.Module]:
    """Strides in place of pools, so that little time goes into the large early maps."""
    return [
        conv(inputs, 32, 5, stride=2),
        conv(32, 64, stride=2),
        conv(64, 128, stride=2), Residual(128),
        conv(128, COMPACT_CHANNELS, stride=2), Residual(COMPACT_CHANNELS),
    ]
# fmt: on


def compact(tags: int, bins: int) -> nn.Module:
    return nn.Sequential(*compact_body(1), *head(COMPACT_CHANNELS, tags))
