"""The four plain CNNs of Agafonov and Shuranov (2018), section 2.3, with Keras's initial weights."""

import torch
from torch import Tensor, nn

from earmark.networks.layers import Pair, initialised, same_conv


def glorot_uniform(*layers: nn.Module) -> nn.Module:
    return initialised(nn.Sequential(*layers), nn.init.xavier_uniform_)


def conv_relu(inputs: int, filters: int, size: Pair, stride: Pair = 1) -> nn.Module:
    return nn.Sequential(same_conv(inputs, filters, size, stride), nn.ReLU(inplace=True))


def dense_relu(inputs: int, units: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, units), nn.ReLU(inplace=True))


class StatisticsPooling(nn.Module):
    """Each channel's mean and standard deviation over time, side by side."""

    def forward(self, maps: Tensor) -> Tensor:
        frames = maps.flatten(1, 2).float()
        # The floor keeps the gradient finite for a channel that never changes.
        deviation = frames.var(dim=2, correction=0).clamp_min(1e-8).sqrt()
        return torch.cat([frames.mean(dim=2), deviation], dim=1)


# fmt: off
def cnn1(tags: int, bins: int) -> nn.Module:
    return glorot_uniform(
        conv_relu(1, 64, (7, 3), stride=(1, 2)), nn.MaxPool2d((4, 1), stride=(2, 1)), nn.BatchNorm2d(64),
        conv_relu(64, 128, (7, 1)), nn.MaxPool2d((4, 2), stride=(2, 2)), nn.BatchNorm2d(128),
        conv_relu(128, 128, (5, 1)), nn.BatchNorm2d(128),
        conv_relu(128, 128, (1, 5)), nn.BatchNorm2d(128),
        nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Dropout(0.25), nn.BatchNorm1d(128),
        dense_relu(128, 64), nn.Dropout(0.25),
        dense_relu(64, 64), nn.Dropout(0.25),
        nn.Linear(64, tags),
    )


def second_model_block(inputs: int, size: int) -> nn.Module:
    return nn.Sequential(
        nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), same_conv(inputs, size, 3),
        nn.BatchNorm2d(size), nn.ReLU(inplace=True), same_conv(size, size, 3),
    )


def cnn2(tags: int, bins: int, units: int = 512) -> nn.Module:
    return glorot_uniform(
        second_model_block(1, 64), nn.MaxPool2d(3),
        second_model_block(64, 128), nn.MaxPool2d(3),
        second_model_block(128, 64),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(),
        nn.Linear(64, units), nn.Dropout(0.25),
        nn.Linear(units, tags),
    )


def third_model_block(inputs: int, size: int, pool: int = 4) -> nn.Module:
    # The ReLU follows the pool: the two commute, and the map is smaller by then.
    return nn.Sequential(same_conv(inputs, size, 3), nn.BatchNorm2d(size), nn.MaxPool2d((pool, 1)), nn.ReLU())


def cnn3(tags: int, bins: int) -> nn.Module:
    return glorot_uniform(
        third_model_block(1, 64),
        third_model_block(64, 128),
        conv_relu(128, 128, 3), nn.MaxPool2d((4, 1)),
        StatisticsPooling(),
        dense_relu(2 * 128 * (bins // 64), 128), nn.Dropout(0.25),
        dense_relu(128, 64), nn.Dropout(0.25),
        nn.Linear(64, tags),
    )
# fmt: on


def cnn4(tags: int, bins: int) -> nn.Module:
    return cnn2(tags, bins, units=1024)
