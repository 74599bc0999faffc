"""A graph whose convolutions multiply whole numbers of eight bits."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from earmark.graphs.proto import messages

# Between a network's gates, converting costs what int8 gains. A transformer's rare large values do not survive it.
UNSUITED = {"HardSigmoid", "HardSwish", "Erf", "Gelu", "Softmax", "Scan"}


def in_int8(graph: bytes, examples: Callable[[], np.ndarray]) -> bytes:
    """The graph as it is, where int8 does not suit it. `examples` gives windows that set the layers' ranges."""
    from onnxruntime import quantization

    model = messages().ModelProto.FromString(graph)
    kinds, name = {node.op_type for node in model.graph.node}, model.graph.input[0].name
    if kinds & UNSUITED or "Conv" not in kinds:
        return graph

    class Examples(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            self.remaining = iter(examples())

        def get_next(self) -> dict | None:
            return next(({name: window[None, None]} for window in self.remaining), None)

    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # it advises on its own use
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder) / "float.onnx", Path(folder) / "int8.onnx"
            _simplify(graph, source)
            quantization.quantize_static(
                source,
                target,
                Examples(),
                op_types_to_quantize=["Conv", "Clip", "Relu", "Pad", "MaxPool"],
                nodes_to_exclude=_first_convolutions(source),
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # without VNNI, a CPU adds pairs of products in 16 bits, which could overflow
            )
            return target.read_bytes()
    finally:
        logging.disable(disabled)


def _simplify(graph: bytes, path: Path) -> None:
    """Fold batch norms and constants, so that each layer's weights are plain."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(path), 4
    onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _first_convolutions(path: Path) -> list[str]:
    """Those that read the spectrogram itself, which loses most by rounding."""
    graph = messages().ModelProto.FromString(path.read_bytes()).graph
    channels = {weight.name: weight.dims[1] for weight in graph.initializer if len(weight.dims) == 4}
    dense = [n for n in graph.node if n.op_type == "Conv" and all(a.name != "group" or a.i == 1 for a in n.attribute)]
    return [node.name for node in dense if channels.get(node.input[1], 0) <= 3]
