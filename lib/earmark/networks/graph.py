"""The timm networks of format 2, which stored each as a list of torch's tensor operations.

A graph is data. Replaying it can only call arithmetic on tensors, never other code.
"""

import operator
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from earmark.errors import EarmarkError
from earmark.migrations import Graph, Graphs

ON_SIZES = {name: getattr(operator, name) for name in ("getitem", "add", "sub", "mul", "floordiv", "mod")}
MAKERS = {"arange", "linspace", "zeros", "ones", "full"}
TORCH_VALUES = (torch.dtype, torch.memory_format, torch.layout)


def operation(name: str) -> Callable[..., Any]:
    """Public ATen operations that take a tensor or make one from numbers. None of those touches a file."""
    if name in ON_SIZES:
        return ON_SIZES[name]
    family, _, overload = name.partition(".")
    found = getattr(getattr(torch.ops.aten, family, None), overload, None)
    if isinstance(found, torch._ops.OpOverload) and (family.startswith("_upsample") or not family.startswith("_")):
        takes = [str(argument.type) for argument in found._schema.arguments[:1]]
        if family in MAKERS or takes in (["Tensor"], ["List[Tensor]"]):
            return found
    raise EarmarkError(f"a model file cannot hold the operation {name}")


class _Result(int):
    """Stands for what an earlier step gave."""


def _torch_value(name: str) -> Any:
    value = vars(torch).get(name.removeprefix("torch."))
    if not isinstance(value, TORCH_VALUES):
        raise EarmarkError(f"a model file cannot hold the value {name}")
    return value


def _results_in(value: Any) -> list[int]:
    if isinstance(value, list):
        return [result for item in value for result in _results_in(item)]
    return [value] if isinstance(value, _Result) else []


class Replay(nn.Module):
    """A recorded network with its weights, for scoring."""

    def __init__(self, graphs: Graphs, weights: Mapping[str, Tensor], device: torch.device) -> None:
        super().__init__()
        self.programs = {int(width): _Program(graph, weights, device) for width, graph in graphs.items()}

    def forward(self, windows: Tensor) -> Tensor:
        return self.programs[max(width for width in self.programs if width <= windows.shape[3])](windows)


class _Program:
    def __init__(self, graph: Graph, weights: Mapping[str, Tensor], device: torch.device) -> None:
        def read(value: Any) -> Any:
            match value:
                case list():
                    return [read(item) for item in value]
                case {"step": step}:
                    return _Result(step)
                case {"weight": name}:
                    layout = torch.channels_last if weights[name].ndim == 4 else torch.preserve_format
                    return weights[name].to(device, memory_format=layout)
                case {"constant": numbers, "type": name}:
                    return torch.tensor(numbers, dtype=_torch_value(name), device=device)
                case {"torch": name}:
                    return _torch_value(name)
                case {"device": _}:
                    return device
            return value

        self.steps = [(operation(name), read(given), [*named], read([*named.values()])) for name, given, named in graph]
        uses = [(result, at) for at, step in enumerate(self.steps) for result in _results_in([step[1], step[3]])]
        self._fold_norms(Counter(result for result, _ in uses))
        self.spent: list[list[int]] = [[] for _ in self.steps]  # results that no later step needs
        for result, last in dict(uses).items():
            self.spent[last].append(result)

    def _fold_norms(self, uses: Mapping[int, int]) -> None:
        """A batch norm that follows a convolution goes into its weights."""
        for at, (step, given, _, _) in enumerate(self.steps):
            if step is torch.ops.aten.batch_norm.default and given[0] >= 0 and uses[given[0]] == 1:
                before, settings, _, _ = self.steps[given[0]]
                if before is torch.ops.aten.conv2d.default and not _results_in(settings[1:] + given[1:]):
                    scale, shift, mean, variance, _, _, eps = given[1:8]
                    weight, bias = settings[1], settings[2] if settings[2:] else None
                    fused = nn.utils.fuse_conv_bn_weights(weight, bias, mean, variance, eps, scale, shift)
                    settings[1:3] = [part.detach() for part in fused]
                    self.steps[at] = (lambda maps: maps, given[:1], [], [])

    def __call__(self, windows: Tensor) -> Tensor:
        results: dict[int, Any] = {-1: windows}

        def filled(values: list[Any]) -> list[Any]:
            return [results[v] if type(v) is _Result else filled(v) if type(v) is list else v for v in values]

        for at, (step, given, names, values) in enumerate(self.steps):
            results[at] = step(*filled(given), **dict(zip(names, filled(values), strict=True)))
            for result in self.spent[at]:
                del results[result]
        return results[len(self.steps) - 1]
