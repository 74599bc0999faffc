"""Frozen encoders that take samples, as ONNX graphs: a user's file, or one recorded from a model of transformers."""

import functools
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark.errors import EarmarkError, choose
from earmark.files import cache_home, digest_of, write_whole
from earmark.graphs.session import session_of
from earmark.networks.backbones import FOLDERS_VARIABLE, weights_folder
from earmark.networks.portable import as_tensor, recorded

HUB_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
GRAPH_VERSION = 1  # raise it when the same weights would be recorded otherwise
STEP_FRAMES = 16
LEAST_HALVED = 1024  # values in a weight that is stored as float16
RATES_BY_WINDOW = {160_000: 32_000, 144_000: 48_000}  # Perch and BirdNET, whose files do not state theirs


class Hearing(NamedTuple):
    """What an encoder asks of its input, where it says."""

    rate: int | None
    samples: int | None = None


def is_onnx_file(name: str) -> bool:
    return name.lower().endswith(".onnx")


def hub_folder(name: str) -> Path:
    return weights_folder(name, HUB_FILES, "encoder")


def onnx_file(name: str) -> Path:
    """Where it is named, or under `EARMARK_BACKBONES`, where a training kernel has it."""
    for path in (Path(name), Path(os.environ.get(FOLDERS_VARIABLE, "")) / name.lstrip("/")):
        if path.is_file():
            return path
    raise EarmarkError(f"there is no file {name} to take the encoder from")


def hearing_of(name: str) -> Hearing:
    """Fetches the encoder if need be."""
    if not is_onnx_file(name):
        return Hearing(json.loads((hub_folder(name) / HUB_FILES[1]).read_bytes()).get("sampling_rate"))
    session = session_of(onnx_file(name).read_bytes())
    if len(inputs := session.get_inputs()) != 1 or len(inputs[0].shape) != 2:
        raise EarmarkError(f"{name} must take one input, a waveform of (batch, samples)")
    samples = length if isinstance(length := inputs[0].shape[1], int) else None
    stated = session.get_modelmeta().custom_metadata_map.get("sample_rate", "")
    return Hearing(int(stated) if stated.isdecimal() else RATES_BY_WINDOW.get(samples or 0), samples)


def _halved(model: Any) -> Any:
    """With its large weights stored as float16. They are widened again as the graph is loaded."""
    from onnx import TensorProto, helper, numpy_helper

    for weight in model.graph.initializer:
        values, name = numpy_helper.to_array(weight), weight.name
        if values.dtype == np.float32 and values.size >= LEAST_HALVED and (values.astype(np.float16) == values).all():
            weight.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            model.graph.node.insert(0, helper.make_node("Cast", [weight.name], [name], to=TensorProto.FLOAT))
    return model


def _hub_graph(name: str, samples: int) -> bytes:
    """Recorded once for each length of window."""
    from earmark.networks.hub_encoders import FAMILIES, hub_encoder

    files = [hub_folder(name) / file for file in HUB_FILES]
    choose("kind of encoder", json.loads(files[0].read_bytes()).get("model_type", ""), FAMILIES)
    key = digest_of(f"{GRAPH_VERSION} {samples}".encode(), *(file.read_bytes() for file in files))
    if not (path := cache_home() / "weights" / f"{key}.onnx").exists():
        try:
            network = hub_encoder(files[0].parent, samples)
        except Exception as error:  # whatever is wrong with the files
            reason = str(error).partition("\n")[0]
            raise EarmarkError(f"transformers cannot load the encoder {name}: {reason}") from None
        write_whole(path, _halved(recorded(network, torch.zeros(1, samples))).SerializeToString())
    return path.read_bytes()


class WaveformEncoder(nn.Module):
    """Windows of the `waveform` feature to the `window` and the `steps` of an `Encoded`. It runs on the CPU."""

    def __init__(self, graph: Tensor) -> None:
        super().__init__()
        self.graph, self.session = nn.Buffer(graph), session_of(graph.cpu().numpy().tobytes())
        outputs = [output.name for output in self.session.get_outputs()]
        self.output = min(outputs, key=lambda name: (name != "embedding", "embedding" not in name))

    def vectors(self, windows: Tensor) -> Tensor:
        """(batch, dimensions, steps), at the encoder's own rate."""
        name, samples = self.session.get_inputs()[0].name, windows[:, 0].mT.flatten(1).cpu().numpy()
        try:
            vectors = np.concatenate([self.session.run([self.output], {name: row[None]})[0] for row in samples])
        except Exception as error:  # onnxruntime's errors have no other base in common
            raise EarmarkError(f"the encoder fails on its windows: {str(error).splitlines()[0]}") from None
        steps = vectors.shape[1] if vectors.ndim > 2 else 1
        return torch.from_numpy(vectors).float().reshape(len(vectors), steps, -1, vectors.shape[-1]).mean(dim=2).mT

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        vectors = self.vectors(windows).to(windows.device)
        steps = F.adaptive_avg_pool1d(vectors, min(vectors.shape[2], -(-windows.shape[3] // STEP_FRAMES)))
        return torch.stack([vectors.mean(dim=2), vectors.std(dim=2, correction=0)], dim=1), steps.mT


@functools.lru_cache(1)
def waveform_encoder(name: str, samples: int) -> WaveformEncoder:
    """An ONNX file, a model of the Hugging Face hub or a folder with one, for windows of so many samples."""
    return WaveformEncoder(as_tensor(onnx_file(name).read_bytes() if is_onnx_file(name) else _hub_graph(name, samples)))
