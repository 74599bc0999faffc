"""Agafonov and Shuranov's fifth model: SE-ResNet18 with a 4 x 4 stem and a first pool of stride 1."""

from torch import Tensor, nn

from earmark.networks.agafonov import glorot_uniform
from earmark.networks.layers import same_conv

SQUEEZE_RATIO = 16


def conv_norm(inputs: int, filters: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(same_conv(inputs, filters, size, stride, bias=False), nn.BatchNorm2d(filters))


class SqueezeExcitation(nn.Module):
    """Scale each channel by a gate computed from all the channels' means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        squeezed = channels // SQUEEZE_RATIO
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, squeezed, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(squeezed, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, maps: Tensor) -> Tensor:
        return maps * self.gate(maps)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, filters: int, stride: int = 1) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            conv_norm(inputs, filters, 3, stride),
            nn.ReLU(inplace=True),
            conv_norm(filters, filters, 3),
            SqueezeExcitation(filters),
        )
        self.shortcut = nn.Identity() if stride == 1 else conv_norm(inputs, filters, 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return (self.residual(maps) + self.shortcut(maps)).relu_()


# fmt: off
def seresnet(tags: int, bins: int) -> nn.Module:
    return glorot_uniform(
        nn.ZeroPad2d((0, 1, 0, 0)),  # `same` for an even kernel: an odd number of frames needs one more at the end
        conv_norm(1, 64, 4, stride=2), nn.ReLU(inplace=True), nn.MaxPool2d(2, stride=1),
        ResidualBlock(64, 64), ResidualBlock(64, 64),
        ResidualBlock(64, 128, stride=2), ResidualBlock(128, 128),
        ResidualBlock(128, 256, stride=2), ResidualBlock(256, 256),
        ResidualBlock(256, 512, stride=2), ResidualBlock(512, 512),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, tags),
    )
# fmt: on
