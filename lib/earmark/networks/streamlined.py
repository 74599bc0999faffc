"""The 2019 networks rewritten for scoring on a CPU: the same function, in fewer passes and multiplications."""

import torch
from torch import Tensor, nn

from earmark.networks.paischer import Block

# Winograd's F(4 x 4, 3 x 3), from Lavin and Gray (2016): 36 products give the 16 outputs that would take 144.
# fmt: off
INPUT = [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
         [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]]
FILTER = [[1 / 4, 0, 0], [-1 / 6, -1 / 6, -1 / 6], [-1 / 6, 1 / 6, -1 / 6],
          [1 / 24, 1 / 12, 1 / 6], [1 / 24, -1 / 12, 1 / 6], [0, 0, 1]]
OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
# fmt: on
# With fewer channels its transforms cost what it saves; with more, its filters take too much memory.
WINOGRAD_CHANNELS = range(256, 385)


def _both_ways(matrix: list) -> Tensor:
    """A transform of a tile's rows and then its columns, as one matrix."""
    return torch.kron(torch.tensor(matrix), torch.tensor(matrix)).float()


class Packed(nn.Module):
    """A convolution whose filters oneDNN lays out once, not on every call, with an optional ReLU in the same pass."""

    def __init__(self, weight: Tensor, bias: Tensor | None, stride: int, groups: int, then: str) -> None:
        super().__init__()
        self.bias, self.then = bias, then
        self.padding, self.stride, self.groups = [weight.shape[2] // 2] * 2, [stride] * 2, groups
        self.filters = weight

    def forward(self, maps: Tensor) -> Tensor:
        shape = (self.padding, self.stride, [1, 1], self.groups)
        if not (filters := self.filters).is_mkldnn:
            self.filters = filters = torch.ops.mkldnn._reorder_convolution_weight(filters, *shape, list(maps.shape))
        return torch.ops.mkldnn._convolution_pointwise(maps, filters, self.bias, *shape, self.then, [], "")


class Winograd(nn.Module):
    """A 3 x 3 convolution with `same` padding, then ReLU."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        filters, channels = weight.shape[:2]
        spread = _both_ways(FILTER) @ weight.reshape(-1, 9).T
        self.products = Packed(spread.view(36 * filters, channels, 1, 1), None, stride=1, groups=36, then="none")
        self.bias, self.inputs, self.outputs = bias, _both_ways(INPUT), _both_ways(OUTPUT)

    def forward(self, maps: Tensor) -> Tensor:
        count, channels, height, width = maps.shape
        padded = nn.functional.pad(maps.permute(0, 2, 3, 1), (0, 0, 1, 1 + -width % 4, 1, 1 + -height % 4))
        tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(0, 1, 2, 4, 5, 3)
        rows, columns = tiles.shape[1:3]
        spread = (self.inputs @ tiles.reshape(-1, 36, channels)).view(count, rows, columns, -1)
        products = self.products(spread.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        tiles = (self.outputs @ products.reshape(-1, 36, len(self.bias))).view(count, rows, columns, 4, 4, -1)
        whole = tiles.transpose(2, 3).reshape(count, 4 * rows, 4 * columns, -1)
        return (whole[:, :height, :width] + self.bias).relu_().permute(0, 3, 1, 2)


class Rescale(nn.Module):
    """Batch norm with fixed statistics, in place."""

    def __init__(self, norm: nn.BatchNorm2d, dtype: torch.dtype) -> None:
        super().__init__()
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        self.scale, self.shift = (x.to(dtype)[:, None, None] for x in (scale, norm.bias - scale * norm.running_mean))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.addcmul(self.shift, maps, self.scale, out=maps)


class Pool(nn.Module):
    """Pooling over whole slices, which is faster than torch's own: that also notes where each maximum was."""

    def __init__(self, pool: nn.MaxPool2d | nn.AvgPool2d) -> None:
        super().__init__()
        self.size, self.mean = nn.modules.utils._pair(pool.kernel_size), isinstance(pool, nn.AvgPool2d)

    def forward(self, maps: Tensor) -> Tensor:
        high, wide = self.size
        height, width = maps.shape[2] // high * high, maps.shape[3] // wide * wide
        first, second, *rest = (maps[:, :, y:height:high, x:width:wide] for y in range(high) for x in range(wide))
        join = torch.add if self.mean else torch.maximum
        pooled = join(first, second)
        for part in rest:
            join(pooled, part, out=pooled)
        return pooled.div_(high * wide) if self.mean else pooled


class Cast(nn.Module):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, maps: Tensor) -> Tensor:
        return maps.to(self.dtype)


@torch.no_grad()
def streamlined(network: nn.Module, dtype: torch.dtype = torch.float32) -> nn.Module:
    """The network, with its leading blocks of (convolution, ReLU, batch norm) replaced and computing in `dtype`."""
    if not (isinstance(network, nn.Sequential) and isinstance(network[0], Block)):
        return network
    layers: list[nn.Module] = [Cast(dtype)]
    rest = list(network)
    while isinstance(rest[0], Block | nn.MaxPool2d | nn.AvgPool2d | nn.Dropout):
        layer = rest.pop(0)
        if isinstance(layer, Block):
            conv, norm = layer[0], layer[2]
            assert isinstance(conv, nn.Conv2d) and conv.bias is not None and isinstance(norm, nn.BatchNorm2d)
            weight, bias = conv.weight.detach().to(dtype), conv.bias.detach().to(dtype)
            wide = conv.kernel_size == (3, 3) and {conv.in_channels, conv.out_channels} <= {*WINOGRAD_CHANNELS}
            exact = dtype == torch.float32  # Winograd's rounding errors would swamp bfloat16
            layers.append(Winograd(weight, bias) if wide and exact else Packed(weight, bias, conv.stride[0], 1, "relu"))
            layers.append(Rescale(norm, dtype))
        elif isinstance(layer, nn.AvgPool2d):
            layers.insert(-1, Pool(layer))  # a mean commutes with the rescaling, which then has less to do
        elif isinstance(layer, nn.MaxPool2d):
            layers.append(Pool(layer))
    return nn.Sequential(*layers, Cast(torch.float32), *rest)
