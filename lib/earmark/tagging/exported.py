"""Opening a file that `earmark export` wrote. It holds each network whole, so it scores as its model does."""

import json
from pathlib import Path

import numpy as np

from earmark.errors import EarmarkError
from earmark.graphs.proto import messages, model_of
from earmark.graphs.stored import Part, graph_key
from earmark.migrations import check_format
from earmark.tagging.model_file import Header, State, Weights

SUFFIX = ".onnx"
HEADER_KEY = "earmark"
NETWORK = "network/"  # how the name of a node that runs one starts


def is_exported(model: Path) -> bool:
    return model.suffix.lower() == SUFFIX and not model.is_dir()


def node_name(recipe: str, fold: int, part: Part) -> str:
    return f"{NETWORK}{recipe}/{fold}/{graph_key(part)}"


def read_exported(path: Path) -> tuple[Header, Weights]:
    """As `read_model`, with graphs for weights."""
    from google.protobuf.message import DecodeError

    if not path.is_file():
        raise EarmarkError(f"there is no model at {path}")
    try:
        model = messages().ModelProto.FromString(path.read_bytes())
        described = json.loads({entry.key: entry.value for entry in model.metadata_props}[HEADER_KEY])
        check_format(path, described["format"])
        header = Header.model_validate(described)
        weights: dict[tuple[str, int], State] = {(r, f): {} for r in header.plan.by_name for f in header.folds}
        nodes = list(model.graph.node)
        while nodes:
            if (node := nodes.pop()).op_type != "Scan":
                continue
            (body,) = (attribute.g for attribute in node.attribute if attribute.name == "body")
            if node.name.startswith(NETWORK):
                _, recipe, fold, key = node.name.split("/")
                weights[recipe, int(fold)][key] = np.frombuffer(model_of(body).SerializeToString(), np.uint8)
            else:
                nodes += body.node
        if not all(weights[recipe, header.folds[0]] for recipe in header.plan.by_name):
            raise ValueError
    except (DecodeError, KeyError, TypeError, ValueError):
        raise EarmarkError(f"{path} is not as `earmark export` wrote it, or is cut short") from None
    return header, weights
