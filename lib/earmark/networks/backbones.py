"""Pretrained timm networks, from the Hugging Face hub or a folder."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from earmark.errors import EarmarkError, unknown

STRIDE = 16
FILES = ("config.json", "model.safetensors")
FOLDERS_VARIABLE = "EARMARK_BACKBONES"


def weights_folder(name: str, files: Sequence[str], kind: str, repository: Callable[[str], str] = str) -> Path:
    """Where a pretrained model's files are: in the folder `name`, under `EARMARK_BACKBONES`, or in the hub's cache."""
    for folder in (Path(name), Path(os.environ.get(FOLDERS_VARIABLE, "")) / name.lstrip("/")):
        if folder.is_dir():
            if missing := [file for file in files if not (folder / file).is_file()]:
                raise EarmarkError(f"the {kind}'s folder {folder} has no {' or '.join(missing)}")
            return folder
    if name.startswith(("/", ".", "~")) or name.count("/") > 1:
        raise EarmarkError(f"there is no folder {name} to take the {kind} from")
    return _from_hub(name.removeprefix("hf-hub:") if "/" in name else repository(name), files, kind)


def backbone_folder(name: str) -> Path:
    return weights_folder(name, FILES, "backbone", _repository)


def _repository(name: str) -> str:
    import timm

    known = timm.list_pretrained()
    if name not in known and not timm.is_model_pretrained(name):
        raise unknown("backbone", name, known)
    return timm.get_pretrained_cfg(name).hf_hub_id  # type: ignore[union-attr, return-value]


def _from_hub(repository: str, files: Sequence[str], kind: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def fetched(file: str) -> str:
        cached = try_to_load_from_cache(repository, file)
        return cached if isinstance(cached, str) else hf_hub_download(repository, file)

    try:
        return Path([fetched(file) for file in files][-1]).parent
    except Exception as error:  # the hub's client has an error for each way that a network can fail
        raise EarmarkError(
            f"cannot fetch the pretrained weights {repository} ({type(error).__name__}); without a network, "
            f"use --recipe scratch, or --set {kind}=FOLDER"
        ) from None


def freeze_first(network: nn.Module, share: float) -> None:
    """Keep that share of the weights, from the input on, as they are."""
    fixed = share * sum(parameter.numel() for parameter in network.parameters())
    for parameter in network.parameters():
        parameter.requires_grad_((fixed := fixed - parameter.numel()) < 0)


class Backbone(nn.Module):
    """A timm network up to its last stage of stride 16: windows to (batch, channels, frequency, time).

    Later stages see so much of a spectrogram at once that they learn clips by heart, and they cost a third of the time.
    """

    def __init__(self, name: str, bins: int, frames: int, frozen: float, inputs: int = 1) -> None:
        import timm

        super().__init__()
        source = f"local-dir:{backbone_folder(name)}"
        try:
            network: Any = timm.create_model(source, pretrained=True, in_chans=inputs, num_classes=0)
        except Exception as error:  # whatever is wrong with the files
            raise EarmarkError(f"timm cannot load the backbone {name}: {str(error).partition(chr(10))[0]}") from None
        described = network.pretrained_cfg
        self.size = tuple(described["input_size"][1:]) if described.get("fixed_input_size") else None
        self.channels_last = str(getattr(network, "output_fmt", "")).endswith("NHWC")
        self.stage = None  # a few families can only give their last one
        if hasattr(network, "prune_intermediate_layers"):
            strides = [stage["reduction"] for stage in network.feature_info]
            self.stage = max((place for place, stride in enumerate(strides) if stride <= STRIDE), default=0)
            network.prune_intermediate_layers([self.stage], prune_norm=True)
        self.timm = network
        with torch.no_grad():
            self.channels = self.eval()(torch.zeros(1, inputs, bins, frames)).shape[1]
        self.train()
        freeze_first(self, frozen)

    def forward(self, windows: Tensor) -> Tensor:
        if self.size:
            windows = nn.functional.interpolate(windows, self.size, mode="bilinear")
        if self.stage is not None:
            return self.timm.forward_intermediates(windows, [self.stage], stop_early=True, intermediates_only=True)[0]
        maps = self.timm.forward_features(windows)
        if maps.ndim == 3:  # a transformer's tokens
            return maps.transpose(1, 2).unsqueeze(3)
        return maps.permute(0, 3, 1, 2) if self.channels_last else maps
