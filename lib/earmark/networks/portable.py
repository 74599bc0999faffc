"""Any network as ONNX graphs among a model file's tensors, so that scoring needs none of its code.

A graph is arithmetic on the window and on weights that it holds. One that names a file is refused.
"""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from earmark.errors import EarmarkError

GRAPH = "onnx:"  # a graph's name in a model file is this and its window's frames
STANDARD_DOMAINS = ("", "ai.onnx")


def is_portable(state: Mapping[str, Tensor]) -> bool:
    return any(key.startswith(GRAPH) for key in state)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter reports on its own workings in warnings, logs and prints."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


def recorded(network: nn.Module, example: Tensor) -> Any:
    """The network as an ONNX model, for inputs of that shape. With fixed shapes, more networks can be exported."""
    try:
        with _quietly():
            program = torch.onnx.export(network.eval(), (example,), dynamo=True, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise EarmarkError(f"torch cannot export this network to ONNX, so it was not saved: {reason}") from error
    assert program is not None
    model = program.model_proto
    for part in _parts(model):  # these hold stack traces, with the paths and code of the user's machine
        for field in {"metadata_props", "doc_string"} & set(part.DESCRIPTOR.fields_by_name):
            part.ClearField(field)
    return model


def as_tensor(graph: bytes) -> Tensor:
    return torch.frombuffer(bytearray(graph), dtype=torch.uint8)


def portable_state(network: nn.Module, bins: int, widths: Sequence[int]) -> dict[str, Tensor]:
    """A graph for one window of each width, as bytes."""
    device = next(network.parameters()).device
    graphs = {width: recorded(network, torch.zeros(1, 1, bins, width, device=device)) for width in widths}
    return {f"{GRAPH}{width}": as_tensor(graph.SerializeToString()) for width, graph in graphs.items()}


def _parts(message: Any) -> Iterator[Any]:
    """A protobuf message and all that are nested in it."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(part)


def session_of(graph: bytes) -> Any:
    """An ONNX Runtime session on one thread."""
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4  # the scorer gives each thread whole steps
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        model = onnx.load_model_from_string(graph)
        model.DiscardUnknownFields()
        for part in _parts(model):
            if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
                raise ValueError("it names a file of weights")
            if isinstance(part, onnx.NodeProto) and part.domain not in STANDARD_DOMAINS:
                raise ValueError(f"{part.op_type} is not a standard operation")
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # protobuf's and onnxruntime's errors have no other base in common
        raise EarmarkError(f"the model's ONNX graph cannot be used: {str(error).splitlines()[0]}") from None


class Portable(nn.Module):
    """The graphs of `portable_state`, run on the CPU: (batch, 1, bins, frames) windows to logits."""

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.sessions = {key: session_of(graph.numpy().tobytes()) for key, graph in state.items()}

    def forward(self, windows: Tensor) -> Tensor:
        try:
            session = self.sessions[f"{GRAPH}{windows.shape[3]}"]
            name = session.get_inputs()[0].name
            logits = [session.run(None, {name: window[None]})[0] for window in windows.cpu().contiguous().numpy()]
        except Exception as error:  # as in `session_of`
            raise EarmarkError(f"the model's ONNX graph fails on its windows: {str(error).splitlines()[0]}") from None
        return torch.from_numpy(np.concatenate(logits)).to(windows.device)
