"""The model file: one safetensors file whose header describes it. The same form holds one fold or an ensemble."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from earmark.errors import EarmarkError
from earmark.files import write_whole
from earmark.migrations import FORMAT, check_format
from earmark.networks.graph import Graphs
from earmark.recipes.settings import Frozen, Plan
from earmark.scoring.decoding import Rule

FILE_NAME = "model.safetensors"

State = dict[str, torch.Tensor]
Weights = Mapping[tuple[str, int], State]  # by (recipe, fold)


class Header(Frozen):
    format: int = FORMAT
    tags: tuple[str, ...]
    plan: Plan
    folds: tuple[int, ...]
    layout: str = ""  # of the training data
    validation: dict[str, float] = Field(default_factory=dict)
    thresholds: dict[str, float] = Field(default_factory=dict)
    rules: dict[str, Rule] = Field(default_factory=dict)  # for events, if annotations were there to fit them on
    # Only for models that score whole windows: how loud each tag's quieter training clips are, in dB.
    levels: dict[str, float] = Field(default_factory=dict)
    graphs: dict[str, Graphs] = Field(default_factory=dict)  # by recipe, for those that have a timm backbone
    encoder: "Header | None" = None  # of a model of heads: the network whose vectors they read


def checksum(tensors: State) -> str:
    """Text that changes with the values."""
    crc = 0
    for _, tensor in sorted(tensors.items()):
        crc = zlib.crc32(tensor.numpy().reshape(-1).data, crc)
    return f"{crc:08x}"


def save_model(path: Path, header: Header, weights: Weights) -> None:
    tensors = {
        f"{recipe}/{fold}/{key}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for (recipe, fold), state in weights.items()
        for key, tensor in state.items()
    }
    metadata = {"earmark": json.dumps(header.model_dump()), "crc32": checksum(tensors)}
    write_whole(path, save(tensors, metadata=metadata))


def model_path(model: Path) -> Path:
    return model / FILE_NAME if model.is_dir() else model


def load_model(model: Path, of_a_job: bool = False) -> tuple[Header, Weights]:
    """Open a run folder or its model file. Nothing in the file is ever run as code."""
    path = model_path(model)
    if not path.is_file():
        raise EarmarkError(f"there is no model at {path}; give a finished run or its {FILE_NAME}")
    try:
        with safe_open(path, framework="pt") as file:
            described = json.loads(file.metadata()["earmark"])
            check_format(path, described["format"], of_a_job)
            header = Header.model_validate(described)
            weights: dict[tuple[str, int], State] = {(r, f): {} for r in header.plan.by_name for f in header.folds}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            for name, tensor in tensors.items():
                recipe, fold, key = name.split("/")
                weights[recipe, int(fold)][key] = tensor
            changed = (stored := file.metadata().get("crc32")) and stored != checksum(tensors)
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise EarmarkError(f"{path} is not an earmark model, or is cut short") from None
    if changed or not all(np.isfinite(tensor.numpy()).all() for tensor in tensors.values()):
        raise EarmarkError(f"the weights in {path} are damaged; copy it again, or train again")
    return header, weights
