"""The networks of Paischer and Prinz (2019), figures 2 and 3."""

from torch import Tensor, nn

from earmark.networks.layers import Dropout, initialised, same_conv


class GlobalPooling(nn.Module):
    """The mean over frequency, then the maximum over time."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean(dim=2).amax(dim=2)


class Block(nn.Sequential):
    """A convolution, ReLU, then batch norm."""


def conv(inputs: int, filters: int, size: int, stride: int = 1) -> nn.Module:
    return Block(same_conv(inputs, filters, size, stride), nn.ReLU(inplace=True), nn.BatchNorm2d(filters))


def he_normal(*layers: nn.Module) -> nn.Module:
    return initialised(nn.Sequential(*layers), nn.init.kaiming_normal_)


# fmt: off
def max_pooled_body() -> list[nn.Module]:
    return [
        conv(1, 64, 5, stride=2), conv(64, 64, 3), nn.MaxPool2d(2), Dropout(0.3),
        conv(64, 128, 3), conv(128, 128, 3), nn.MaxPool2d(2), Dropout(0.3),
        conv(128, 256, 3), Dropout(0.3),
        conv(256, 256, 3), Dropout(0.3),
        conv(256, 384, 3), Dropout(0.3),
        conv(384, 384, 3), nn.MaxPool2d(2), Dropout(0.3),
        conv(384, 512, 3), conv(512, 512, 3), nn.MaxPool2d((1, 2)), Dropout(0.3),
        conv(512, 512, 3), conv(512, 512, 3), nn.MaxPool2d((1, 2)), Dropout(0.3),
        conv(512, 512, 3), Dropout(0.5),
        conv(512, 512, 1), Dropout(0.5),
    ]


def average_pooled_body() -> list[nn.Module]:
    return [
        conv(1, 64, 5, stride=2), conv(64, 64, 3), nn.AvgPool2d(2), Dropout(0.3),
        conv(64, 128, 3), conv(128, 128, 3), nn.AvgPool2d((2, 3)), Dropout(0.3),
        conv(128, 256, 3), conv(256, 256, 3), nn.AvgPool2d((2, 3)), Dropout(0.3),
        conv(256, 512, 1), Dropout(0.5),
    ]
# fmt: on


def convolutional_head(tags: int) -> list[nn.Module]:
    return [same_conv(512, tags, 1), nn.ReLU(inplace=True), GlobalPooling()]


def max_pooled(tags: int, bins: int) -> nn.Module:
    """Figure 2."""
    return he_normal(*max_pooled_body(), GlobalPooling(), nn.Linear(512, tags))


def average_pooled(tags: int, bins: int) -> nn.Module:
    """Figure 3."""
    return he_normal(*average_pooled_body(), *convolutional_head(tags))


def fully_convolutional(tags: int, bins: int) -> nn.Module:
    """Figure 2 with the head of figure 3."""
    return he_normal(*max_pooled_body(), *convolutional_head(tags))
