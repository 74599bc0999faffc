"""The MODEL that a command is given."""

import gc
import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from earmark.tagging.tagger import Tagger


def model_identity(model: Path) -> str:
    """Text that differs for another model, found without loading it. What is no file goes by its name."""
    path = model / "model.safetensors" if model.is_dir() else model
    if not path.is_file():
        return model.name
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load_tagger(model: Path, fast: bool) -> "Tagger":
    """For a process that does nothing else."""
    gc.disable()  # importing makes many objects that stay, and the collector would go over them again and again
    from earmark.tagging.tagger import Tagger

    tagger = Tagger.load(model, fast)
    gc.freeze()
    gc.enable()
    return tagger
