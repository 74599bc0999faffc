"""The model file: one safetensors file whose header describes it. The same form holds one fold or an ensemble."""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from pydantic import Field
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from earmark.errors import EarmarkError
from earmark.files import write_whole
from earmark.networks.graph import Graphs
from earmark.recipes.settings import Frozen, Plan

FORMAT = 2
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
    # Format 1 has none of the rest.
    thresholds: dict[str, float] = Field(default_factory=dict)
    levels: dict[str, float] = Field(default_factory=dict)  # how loud each tag's quieter training clips are, in dB
    graphs: dict[str, Graphs] = Field(default_factory=dict)  # by recipe, for those that have a timm backbone


def save_model(path: Path, header: Header, weights: Weights) -> None:
    tensors = {
        f"{recipe}/{fold}/{key}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for (recipe, fold), state in weights.items()
        for key, tensor in state.items()
    }
    write_whole(path, save(tensors, metadata={"earmark": json.dumps(header.model_dump())}))


def model_path(model: Path) -> Path:
    return model / FILE_NAME if model.is_dir() else model


def load_model(model: Path) -> tuple[Header, Weights]:
    """Open a run folder or its model file. Nothing in the file is ever run as code."""
    path = model_path(model)
    if not path.is_file():
        raise EarmarkError(f"there is no model at {path}; give a finished run or its {FILE_NAME}")
    try:
        with safe_open(path, framework="pt") as file:
            described = json.loads(file.metadata()["earmark"])
            if described["format"] > FORMAT:
                raise EarmarkError(f"{path} has format {described['format']}, from a later earmark; upgrade to open it")
            header = Header.model_validate(described)
            weights: dict[tuple[str, int], State] = {(r, f): {} for r in header.plan.by_name for f in header.folds}
            for name in file.keys():  # noqa: SIM118 (not a dict)
                recipe, fold, key = name.split("/")
                weights[recipe, int(fold)][key] = file.get_tensor(name)
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise EarmarkError(f"{path} is not an earmark model, or is cut short") from None
    return header, weights
