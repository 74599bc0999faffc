"""The model file: one safetensors file whose header describes it. The same form holds one fold or an ensemble."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from earmark.errors import EarmarkError
from earmark.files import write_whole
from earmark.migrations import FORMAT, Graphs, check_format
from earmark.recipes.settings import Frozen, Plan
from earmark.scoring.decoding import Rule

FILE_NAME = "model.safetensors"
ENCODER = "encoder."  # how the names of a frozen encoder's weights start

State = dict[str, Any]  # tensors or arrays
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
    graphs: dict[str, Graphs] = Field(default_factory=dict)  # by recipe, for the timm networks of format 2
    encoder: "Header | None" = None  # of a model of heads: the network whose vectors they read

    def halved(self) -> "Header":
        """With half of its folds, and at least the first, which stores what they share."""
        return self.model_copy(update={"folds": self.folds[: max(1, len(self.folds) // 2)]})


def as_arrays(state: State) -> dict[str, np.ndarray]:
    return {
        key: np.asarray(values if isinstance(values, np.ndarray) else values.detach().cpu().numpy(), order="C")
        for key, values in state.items()
    }


def as_tensors(state: State) -> State:
    import torch

    return {key: torch.as_tensor(values) for key, values in state.items()}


def checksum(tensors: State) -> str:
    """Text that changes with the values."""
    crc = 0
    for _, values in sorted(as_arrays(tensors).items()):
        crc = zlib.crc32(values.reshape(-1).data, crc)
    return f"{crc:08x}"


def save_model(path: Path, header: Header, weights: Weights) -> None:
    tensors = {
        f"{recipe}/{fold}/{key}": values
        for (recipe, fold), state in weights.items()
        for key, values in as_arrays(state).items()
    }
    metadata = {"earmark": json.dumps(header.model_dump()), "crc32": checksum(tensors)}
    write_whole(path, save(tensors, metadata=metadata))


def model_path(model: Path) -> Path:
    return model / FILE_NAME if model.is_dir() else model


def load_model(model: Path, of_a_job: bool = False) -> tuple[Header, Weights]:
    """`read_model`, with torch's tensors for weights."""
    header, weights = read_model(model, of_a_job)
    return header, {job: as_tensors(state) for job, state in weights.items()}


def read_model(model: Path, of_a_job: bool = False) -> tuple[Header, Weights]:
    """Open a run folder or its model file. The weights are arrays. Nothing in the file is ever run as code."""
    path = model_path(model)
    if not path.is_file():
        raise EarmarkError(f"there is no model at {path}; give a finished run or its {FILE_NAME}")
    try:
        with safe_open(path, framework="np") as file:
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
    if changed or not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise EarmarkError(f"the weights in {path} are damaged; copy it again, or train again")
    return header, weights
