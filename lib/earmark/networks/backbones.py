"""Pretrained timm networks, from the Hugging Face hub or a folder."""

import os
from pathlib import Path

from torch import Tensor, nn

from earmark.errors import EarmarkError, unknown

FILES = ("config.json", "model.safetensors")
FOLDERS_VARIABLE = "EARMARK_BACKBONES"


def backbone_folder(name: str) -> Path:
    """Where a backbone's files are: in the folder `name`, under `EARMARK_BACKBONES`, or in the hub's cache."""
    for folder in (Path(name), Path(os.environ.get(FOLDERS_VARIABLE, "")) / name.lstrip("/")):
        if folder.is_dir():
            if missing := [file for file in FILES if not (folder / file).is_file()]:
                raise EarmarkError(f"the backbone's folder {folder} has no {' or '.join(missing)}")
            return folder
    if name.startswith(("/", ".", "~")) or name.count("/") > 1:
        raise EarmarkError(f"there is no folder {name} to take the backbone from")
    return _from_hub(name.removeprefix("hf-hub:") if "/" in name else _repository(name))


def _repository(name: str) -> str:
    import timm

    known = timm.list_pretrained()
    if name not in known and not timm.is_model_pretrained(name):
        raise unknown("backbone", name, known)
    return timm.get_pretrained_cfg(name).hf_hub_id  # type: ignore[union-attr, return-value]


def _from_hub(repository: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def fetched(file: str) -> str:
        cached = try_to_load_from_cache(repository, file)
        return cached if isinstance(cached, str) else hf_hub_download(repository, file)

    try:
        return Path([fetched(file) for file in FILES][-1]).parent
    except Exception as error:  # the hub's client has an error for each way that a network can fail
        raise EarmarkError(
            f"cannot fetch the pretrained weights {repository} ({type(error).__name__}); without a network, "
            "use --recipe scratch, or --set backbone=FOLDER"
        ) from None


class Backbone(nn.Module):
    """A timm network without its classifier: windows to (batch, channels, frequency, time)."""

    def __init__(self, name: str, bins: int, frames: int, frozen: float) -> None:
        import timm

        super().__init__()
        source = f"local-dir:{backbone_folder(name)}"
        try:
            try:  # transformers are built for one size of image; the others do not take the option
                self.timm = timm.create_model(source, True, in_chans=1, num_classes=0, img_size=(bins, frames))
            except TypeError:
                self.timm = timm.create_model(source, True, in_chans=1, num_classes=0)
        except Exception as error:
            raise EarmarkError(f"timm cannot load the backbone {name}: {str(error).partition(chr(10))[0]}") from None
        self.channels: int = self.timm.num_features  # type: ignore[assignment]
        self.channels_last = str(getattr(self.timm, "output_fmt", "")).endswith("NHWC")
        self._drop_unused()
        fixed = frozen * sum(parameter.numel() for parameter in self.parameters())
        for parameter in self.parameters():
            parameter.requires_grad_((fixed := fixed - parameter.numel()) < 0)

    def _drop_unused(self) -> None:
        """The layers after timm's own pooling would only fill the model file."""
        for name in ("conv_head", "norm_head") if self.channels != getattr(self.timm, "head_hidden_size", 0) else ():
            if hasattr(self.timm, name):
                setattr(self.timm, name, nn.Identity())

    def forward(self, windows: Tensor) -> Tensor:
        maps = self.timm.forward_features(windows)  # type: ignore[operator]
        if maps.ndim == 3:  # a transformer's tokens
            return maps.transpose(1, 2).unsqueeze(3)
        return maps.permute(0, 3, 1, 2) if self.channels_last else maps
