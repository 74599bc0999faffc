"""Graphs among a model's tensors, as bytes.

A graph is known by its part: the frames of the window that it scores, `VECTORS` or `HEAD`. Its inputs are a window,
and any weights that lie beside it.
"""

from collections.abc import Mapping

import numpy as np

from earmark.graphs.proto import parsed, with_weights

GRAPH = "onnx:"  # a graph's name is this and its part
VECTORS, HEAD = "vectors", "head"

Part = int | str


def graph_key(part: Part) -> str:
    return f"{GRAPH}{part}"


def is_portable(state: Mapping[str, object]) -> bool:
    """Whether there are only graphs, and so nothing for torch to run."""
    return all(key.startswith(GRAPH) for key in state)


def stored_graph(state: Mapping[str, np.ndarray], part: Part) -> bytes:
    """Checked, and with its weights."""
    return with_weights(parsed(state[graph_key(part)].tobytes()), state).SerializeToString()
