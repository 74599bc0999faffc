"""The networks of `default`, `best` and `scratch`: a body that makes maps, under one head."""

import math

from torch import Tensor, nn

from earmark.networks.layers import same_conv


class MeanAndMaximum(nn.Module):
    """The mean over frequency; then over time, halfway between the mean and the maximum, for long and short sounds."""

    def forward(self, maps: Tensor) -> Tensor:
        frames = maps.mean(dim=2)
        return (frames.mean(dim=2) + frames.amax(dim=2)) / 2


def conv(inputs: int, filters: int, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = same_conv(inputs, filters, size, stride, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), nn.ReLU(inplace=True))


def head(channels: int, tags: int) -> list[nn.Module]:
    """It starts by giving every tag the chance of one among them, so no steps go into learning that most are absent."""
    dense = nn.Linear(512, tags)
    nn.init.zeros_(dense.weight)
    nn.init.constant_(dense.bias, -math.log(max(1, tags - 1)))
    centred = nn.BatchNorm1d(512, affine=False)  # what all clips share would drown what tells them apart
    return [conv(channels, 512, 1), MeanAndMaximum(), centred, nn.Dropout(0.2), dense]


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.change = conv(channels, channels)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.change(maps)


# fmt: off
def compact(tags: int, bins: int) -> nn.Module:
    """Strides in place of pools, so that little time goes into the large early maps."""
    return nn.Sequential(
        conv(1, 32, 5, stride=2),
        conv(32, 64, stride=2),
        conv(64, 128, stride=2), Residual(128),
        conv(128, 256, stride=2), Residual(256),
        *head(256, tags),
    )
# fmt: on
