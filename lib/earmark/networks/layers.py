"""Layers that both papers' networks use. Maps are (batch, channels, frequency, time)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Pair = int | tuple[int, int]


def same_conv(
    inputs: int, filters: int, size: Pair, stride: Pair = 1, bias: bool = True, dilation: Pair = 1
) -> nn.Conv2d:
    """A convolution with `same` padding: the map shrinks by the stride alone."""
    height, width = (size, size) if isinstance(size, int) else size
    down, across = (dilation, dilation) if isinstance(dilation, int) else dilation
    padding = (down * (height - 1) // 2, across * (width - 1) // 2)
    return nn.Conv2d(inputs, filters, size, stride, padding, dilation, bias=bias)


def initialised(network: nn.Module, draw: Callable[[Tensor], Tensor]) -> nn.Module:
    """Draw the weights of every convolution and dense layer, and zero their biases."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            draw(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network


class Dropout(nn.Dropout):
    """Dropout that takes four decisions from each 64-bit draw, since drawing dominates its cost on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or input.device.type != "cpu" or input.ndim != 4:
            return super().forward(input)
        batch, channels, height, width = input.shape
        draws = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        draws = draws[: input.numel()].view(batch, height, width, channels).permute(0, 3, 1, 2)
        keep = draws.ge_(round(self.p * 2**16) - 2**15).to(input.dtype)
        return input * keep.mul_(1 / (1 - self.p))
