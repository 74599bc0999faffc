"""`earmark.pyz`: all that a kernel needs beside its model, as it has no internet and cannot install anything."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import earmark
from earmark.data.competitions import Competition
from earmark.errors import EarmarkError
from earmark.files import shipped_notebooks
from earmark.kaggle.inputs import BACKBONES, COMPETITION_FILE
from earmark.kaggle.wheels import WHEELS
from earmark.messages import say
from earmark.networks.backbones import FILES, backbone_folder
from earmark.networks.waveform_encoder import HUB_FILES, hub_folder, is_onnx_file, onnx_file
from earmark.networks.yamnet_weights import FILE as YAMNET_FILE
from earmark.networks.yamnet_weights import yamnet_file
from earmark.recipes.settings import YAMNET, Plan

PACKAGE_FILE = "earmark.pyz"  # a zip under another name, since Kaggle unpacks a dataset's .zip files


def _weight_files(name: str, is_backbone: bool) -> dict[str, Path]:
    if name == YAMNET:
        return {YAMNET_FILE.as_posix(): yamnet_file()}
    if is_onnx_file(name):
        return {name.lstrip("/"): onnx_file(name)}
    folder, files = (backbone_folder(name), FILES) if is_backbone else (hub_folder(name), HUB_FILES)
    return {f"{name.lstrip('/')}/{file}": folder / file for file in files}


def pretrained_files(plan: Plan) -> dict[str, Path]:
    """All the outside weights that a plan trains from, by their places in a folder of `EARMARK_BACKBONES`.

    A search does without those that cannot be fetched, as it does here.
    """
    files: dict[str, Path] = {}
    for name in plan.pretrained:
        try:
            files |= _weight_files(name, name in plan.backbones)
        except EarmarkError as error:
            if not plan.search:
                raise
            say(f"The kernel will train without {name}: {error}")
    return files


def package(competition: Competition, weights: Mapping[str, Path] | None = None, wheels: Sequence[Path] = ()) -> bytes:
    """This package, its notebooks, the competition's entry, and any weights or wheels. The same bytes each time."""
    folder = Path(earmark.__file__).parent
    files = {
        f"earmark/{p.relative_to(folder).as_posix()}": p for p in folder.rglob("*") if p.suffix in (".py", ".toml")
    }
    files |= {f"earmark/notebooks/{path.name}": path for path in shipped_notebooks()}
    files |= {f"{WHEELS}/{wheel.name}": wheel for wheel in wheels}
    files |= {f"{BACKBONES}/{place}": path for place, path in (weights or {}).items()}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(zipfile.ZipInfo(COMPETITION_FILE), competition.model_dump_json(indent=1))
        for name, path in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
    return content.getvalue()
