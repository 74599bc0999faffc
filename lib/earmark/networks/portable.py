"""Recording a network as an ONNX graph of one window, so that scoring needs none of its code."""

import contextlib
import io
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from earmark.errors import EarmarkError
from earmark.graphs.proto import OPSET, Model, messages, without_notes
from earmark.graphs.stored import graph_key


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporters report on their own workings in warnings, logs and prints."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


def recorded(network: nn.Module, example: Tensor) -> Model:
    """The network as an ONNX model, for inputs of that shape. With fixed shapes, more networks can be exported."""
    try:
        with _quietly():
            program = torch.onnx.export(network.eval(), (example,), dynamo=True, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise EarmarkError(f"torch cannot export this network to ONNX, so it was not saved: {reason}") from error
    assert program is not None
    return without_notes(program.model_proto)


class _Traceable(TorchFunctionMode):
    """Makes sizes plain numbers, and rewrites the operations that the tracer lacks or that run slowly in ONNX."""

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        attribute = getattr(func, "__self__", None)
        if attribute is Tensor.mT:
            return args[0].transpose(-1, -2)
        if func is F.adaptive_avg_pool1d:
            return args[0] @ _untraced(lambda: func(torch.eye(args[0].shape[-1]), args[1]))
        if func is Tensor.unfold:
            values, axis, size, step = args
            places = _untraced(lambda: torch.arange(values.shape[axis]).unfold(0, size, step))
            cut = values.index_select(axis, _untraced(places.flatten))
            return cut.reshape(_untraced(lambda: cut.unflatten(axis, places.shape).shape)).movedim(axis + 1, -1)
        if attribute is Tensor.shape or func is Tensor.size:
            return _untraced(lambda: func(*args, **kwargs or {}))
        return func(*args, **kwargs or {})


def _untraced(work: Callable[[], Any]) -> Any:
    tracer: Any = torch._C
    state = tracer._get_tracing_state()
    tracer._set_tracing_state(None)
    try:
        return work()
    finally:
        tracer._set_tracing_state(state)


class _Traced(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, windows: Tensor) -> Tensor:
        with _Traceable():
            return self.network(windows)


def traced(network: nn.Module, example: Tensor, weights_of: nn.Module | None = None, any_batch: bool = False) -> Model:
    """As `recorded`, twenty times sooner, for a network whose steps do not depend on its input's values.

    The weights of `weights_of`, the network or a part of it, may be left out: they become inputs, under their names.
    """
    whole, file = _Traced(network).eval(), io.BytesIO()
    options: dict[str, Any] = {"input_names": ["input"], "dynamic_axes": {"input": {0: "batch"}} if any_batch else None}
    if weights_of is not None:
        options |= {"export_params": False, "do_constant_folding": False, "keep_initializers_as_inputs": True}
    try:
        torch._C._jit_set_onnx_log_enabled(False)  # or a failure prints the whole trace
        with _quietly(), torch.no_grad():
            torch.onnx.export(whole, (example,), file, dynamo=False, opset_version=OPSET, **options)  # type: ignore[arg-type]
    except Exception:  # the tracer is deprecated, and knows fewer operations
        return recorded(network, example)
    model = without_notes(messages().ModelProto.FromString(file.getvalue()))
    if weights_of is not None:
        prefix = next(name for name, part in whole.named_modules() if part is weights_of) + "."
        for given in model.graph.input:
            given.name = given.name.removeprefix(prefix)
        for node in model.graph.node:
            node.input[:] = [name.removeprefix(prefix) for name in node.input]
    return model


def as_tensor(graph: bytes) -> Tensor:
    return torch.frombuffer(bytearray(graph), dtype=torch.uint8)


def portable_state(network: nn.Module, bins: int, widths: Sequence[int]) -> dict[str, Tensor]:
    """A graph for one window of each width, as bytes."""
    device = next(network.parameters()).device
    graphs = {width: recorded(network, torch.zeros(1, 1, bins, width, device=device)) for width in widths}
    return {graph_key(width): as_tensor(graph.SerializeToString()) for width, graph in graphs.items()}
