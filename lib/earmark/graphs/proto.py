"""ONNX files as protobuf messages.

A graph is arithmetic on its input and on weights that it holds. One that names a file is refused.
"""

import functools
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from earmark.errors import EarmarkError

OPSET, IR_VERSION = 20, 9
STANDARD_DOMAINS = ("", "ai.onnx")

Model = Any  # an `onnx.ModelProto`


def has_runtime() -> bool:
    """Kaggle's image has none."""
    return all(map(importlib.util.find_spec, ("onnx", "onnxruntime")))


@functools.cache
def messages() -> Any:
    """ONNX's message classes, without the rest of its package, whose import takes longer than tagging a clip."""
    name = "onnx.onnx_ml_pb2"
    if name in sys.modules:
        return sys.modules[name]
    if not (package := importlib.util.find_spec("onnx")) or not package.origin:
        raise ModuleNotFoundError("No module named 'onnx'", name="onnx")
    spec = importlib.util.spec_from_file_location(name, Path(package.origin).with_name("onnx_ml_pb2.py"))
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def parts(message: Any, without: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """A message and all that are nested in it, each after its kind. Those of the kinds `without` are passed over."""
    waiting = [message]
    while waiting:
        part = waiting.pop()
        yield part.DESCRIPTOR.name, part
        for field, value in part.ListFields():
            if field.message_type and field.message_type.name not in without:
                waiting += [value] if hasattr(value, "ListFields") else value


def unusable(error: Exception) -> EarmarkError:
    """For protobuf's and onnxruntime's errors, which have no base in common but `Exception`."""
    return EarmarkError(f"the model's ONNX graph cannot be used: {str(error).splitlines()[0]}")


def parsed(content: bytes) -> Model:
    """A graph from anywhere, checked."""
    model = messages().ModelProto()
    try:
        model.ParseFromString(content)
        model.DiscardUnknownFields()
        for kind, part in parts(model, without=("ValueInfoProto",)):
            if kind == "TensorProto" and (part.external_data or part.data_location):
                raise ValueError("it names a file of weights")
            if kind == "NodeProto" and part.domain not in STANDARD_DOMAINS:
                raise ValueError(f"{part.op_type} is not a standard operation")
    except Exception as error:
        raise unusable(error) from None
    return model


def model_of(graph: Any) -> Model:
    """A graph in `OPSET` as a file of its own."""
    return messages().ModelProto(graph=graph, ir_version=IR_VERSION, opset_import=[{"domain": "", "version": OPSET}])


def with_weights(model: Model, state: Mapping[str, np.ndarray]) -> Model:
    """Fill in the inputs that are named after weights."""
    inputs = model.graph.input
    for place, given in reversed([*enumerate(inputs)]):
        if (values := state.get(given.name)) is not None:
            kind = given.type.tensor_type.elem_type
            model.graph.initializer.add(name=given.name, data_type=kind, dims=values.shape, raw_data=values.tobytes())
            del inputs[place]
    return model


def without_notes(model: Model) -> Model:
    """Exporters note stack traces, with the paths and code of the user's machine."""
    for _, part in parts(model):
        for field in {"metadata_props", "doc_string"} & set(part.DESCRIPTOR.fields_by_name):
            part.ClearField(field)
    return model
