"""A dataset folder and a kernel folder, ready for the `kaggle` command."""

import io
import json
import os
import re
import shlex
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

import earmark
from earmark.data.folds import FOLDS
from earmark.errors import EarmarkError
from earmark.files import digest_of, project_folder, shipped_notebooks, write_whole
from earmark.kaggle.cost import seconds_per_clip
from earmark.kaggle.inputs import BACKBONES, TRAINING_FILE
from earmark.kaggle.wheels import WHEELS, onnx_wheels
from earmark.messages import counted, duration
from earmark.networks.backbones import FILES, backbone_folder
from earmark.networks.portable import is_portable
from earmark.networks.yamnet_weights import FILE as YAMNET_FILE
from earmark.networks.yamnet_weights import yamnet_file
from earmark.recipes.settings import Plan
from earmark.runs.estimate import Stopwatch
from earmark.runs.run import check_fold
from earmark.tagging.hardware import device_name
from earmark.tagging.model_file import FILE_NAME, load_model, model_path

COMPETITION_2018, COMPETITION_2019 = "freesound-audio-tagging", "freesound-audio-tagging-2019"
TEST_CLIPS = {COMPETITION_2018: 9400, COMPETITION_2019: 4481}
PACKAGE_FILE = "earmark.pyz"  # a zip under another name, since Kaggle unpacks a dataset's .zip files
UNKNOWN_USER = "your-kaggle-name"
CPU_LIMIT_SECONDS = 4 * 3600
CPU_SAFETY = 2  # Kaggle's cores may be slower than these
HARMLESS = {".DS_Store", ".ipynb_checkpoints"}
PAYLOADS = {"submit": FILE_NAME, "train": TRAINING_FILE}


def submission_bundle(
    model: Path, folder: Path, user: str | None, competition: str | None, gpu: bool | None, fast: bool = False
) -> str:
    """The kernel that tags a competition's test set. Gives what to tell the user."""
    _check_folder(folder, "submit")
    header, weights = load_model(model)
    notes = []
    if not (competition or header.layout.endswith("competition")):
        notes.append("This model was not trained on either competition: name the one that it fits with --competition.")
    competition = competition or (COMPETITION_2018 if header.layout.startswith("2018") else COMPETITION_2019)
    each, clips = seconds_per_clip(header, weights, fast), TEST_CLIPS.get(competition, TEST_CLIPS[COMPETITION_2019])
    fits_cpu = device_name() == "CPU" and CPU_SAFETY * each * clips < CPU_LIMIT_SECONDS
    gpu = not fits_cpu if gpu is None else gpu
    notes += [
        f"This model takes {each:.2f} s a clip on this {device_name()}: {duration(each * clips)} for {clips:,} clips.",
        f"The 2019 limits are 4 h of CPU or 1 h of GPU. The kernel asks for {'a T4 GPU' if gpu else 'no GPU'}.",
    ]
    if not (gpu or fits_cpu):
        notes.append("Without a GPU it may run out of time.")
    wheels = onnx_wheels() if any(map(is_portable, weights.values())) else []
    files = {FILE_NAME: model_path(model).read_bytes(), PACKAGE_FILE: _package(wheels=wheels)}
    return "\n".join([*notes, _write(folder, "submit", header.plan.name, files, user, competition, gpu, fast=fast)])


def training_bundle(
    plan: Plan,
    folds: Sequence[int],
    folder: Path,
    user: str | None,
    competition: str | None,
    gpu: bool | None,
    after: str | None = None,
) -> str:
    """The kernel that trains on Kaggle and leaves a run folder as its output. It resumes from the kernel `after`."""
    if after and not re.fullmatch(r"[\w.-]+/[\w-]+", after):
        raise EarmarkError(f"{after!r} is not a kernel's name, which is OWNER/SLUG")
    _check_folder(folder, "train")
    competition = competition or (COMPETITION_2018 if plan.name.startswith("agafonov") else COMPETITION_2019)
    for fold in folds if competition in TEST_CLIPS else []:
        check_fold(fold, list(range(1, FOLDS + 1)))
    watch = Stopwatch(tags=2)
    for recipe in plan.networks:
        watch.speed(recipe)  # a recipe that cannot run should fail here, not on Kaggle
    jobs, epochs = len(plan.recipes) * (len(set(folds)) or FOLDS), max(recipe.epochs for recipe in plan.recipes)
    note = (
        f"The kernel trains {counted(jobs, 'job')} of {counted(epochs, 'epoch')}. "
        "Time a small one first, with --fold 1 --set epochs=2."
    )
    payload = json.dumps({"plan": plan.model_dump(), "folds": list(folds)}, indent=1).encode()
    files = {TRAINING_FILE: payload, PACKAGE_FILE: _package(plan)}
    return "\n".join(
        [note, _write(folder, "train", plan.name, files, user, competition, gpu is not False, after=after)]
    )


def _check_folder(folder: Path, job: str) -> None:
    """Everything in these folders gets uploaded, so they may hold nothing but an earlier bundle of the same kind."""
    own = {"dataset-metadata.json", PACKAGE_FILE, PAYLOADS[job], "kernel-metadata.json", f"{job}.ipynb"}
    for part in ("dataset", "kernel"):
        if foreign := [path for path in (folder / part).glob("*") if path.name not in own | HARMLESS]:
            raise EarmarkError(f"{foreign[0]} would be uploaded too; choose another folder")


def _kaggle_settings() -> Path:
    """The folder where the `kaggle` client looks."""
    if chosen := os.environ.get("KAGGLE_CONFIG_DIR"):
        return Path(chosen)
    if (usual := Path.home() / ".kaggle").exists() or sys.platform != "linux":
        return usual
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "kaggle"


def _kaggle_user(given: str | None) -> str:
    config = _kaggle_settings() / "kaggle.json"
    user = given or os.environ.get("KAGGLE_USERNAME")
    if not user and config.is_file():
        try:
            user = json.loads(config.read_bytes()).get("username")
        except ValueError:
            raise EarmarkError(f"{config} is not JSON; give your Kaggle name with --user") from None
    if user and not re.fullmatch(r"[\w.-]+", user):
        raise EarmarkError(f"{user!r} is not a Kaggle user name")
    return user or UNKNOWN_USER


def _package(plan: Plan | None = None, wheels: Sequence[Path] = ()) -> bytes:
    """This package, its notebooks and any pretrained weights or wheels as a zip, the same bytes for the same code."""
    package = Path(earmark.__file__).parent
    files = {
        f"earmark/{p.relative_to(package).as_posix()}": p for p in package.rglob("*") if p.suffix in (".py", ".toml")
    }
    files |= {f"earmark/notebooks/{path.name}": path for path in shipped_notebooks()}
    files |= {f"{WHEELS}/{wheel.name}": wheel for wheel in wheels}
    if plan and plan.uses_yamnet:
        files[f"{BACKBONES}/{YAMNET_FILE.as_posix()}"] = yamnet_file()
    for name in plan.backbones if plan else ():
        files |= {f"{BACKBONES}/{name.lstrip('/')}/{file}": backbone_folder(name) / file for file in FILES}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, path in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
    return content.getvalue()


def _write(
    folder: Path,
    job: str,
    name: str,
    files: dict[str, bytes],
    user: str | None,
    competition: str,
    gpu: bool,
    fast: bool = False,
    after: str | None = None,
) -> str:
    user = _kaggle_user(user)
    # Named by content: a new model is a new dataset, so a kernel can never pick up an older version.
    words = re.sub("[^a-z0-9]+", "-", name.lower())[:26].strip("-")
    stem = "-".join(filter(None, ["earmark", words, digest_of(*files.values(), (after or "").encode())[:6]]))
    dataset, kernel = f"{stem}-files", f"{stem}-{job}"
    metadata = json.loads((project_folder("kernels") / "kernel-metadata.json").read_bytes())
    metadata |= {"id": f"{user}/{kernel}", "title": kernel.replace("-", " "), "code_file": f"{job}.ipynb"}
    metadata |= {"dataset_sources": [f"{user}/{dataset}"], "competition_sources": [competition], "enable_gpu": gpu}
    metadata["kernel_sources"] = [after] if after else []
    if not gpu:
        del metadata["machine_shape"]
    described = {"id": f"{user}/{dataset}", "title": dataset.replace("-", " "), "licenses": [{"name": "other"}]}
    notebook = (project_folder("kernels") / f"{job}.ipynb").read_text("utf-8")
    if not re.fullmatch(r"[\w-]+", competition):
        raise EarmarkError(f"{competition!r} is not a competition's slug, such as {COMPETITION_2019}")
    notebook = notebook.replace(COMPETITION_2019, competition).replace("earmark-files", dataset)
    notebook = notebook.replace("fast = False", f"fast = {fast}")
    contents: dict[str, dict[str, bytes | str]] = {
        "dataset": {**files, "dataset-metadata.json": json.dumps(described, indent=2)},
        "kernel": {f"{job}.ipynb": notebook, "kernel-metadata.json": json.dumps(metadata, indent=2)},
    }
    for part, own in contents.items():
        for file_name, content in own.items():
            write_whole(folder / part / file_name, content)
    lines = [
        f"Wrote {folder / 'dataset'} and {folder / 'kernel'}, for {competition}. To upload and run:",
        f"  kaggle datasets create -p {shlex.quote(str(folder / 'dataset'))}",
        f"  kaggle datasets status {user}/{dataset}  # until it says ready",
        f"  kaggle kernels push -p {shlex.quote(str(folder / 'kernel'))}",
        f"  kaggle kernels status {user}/{kernel}  # until it is complete",
        f"  kaggle kernels output {user}/{kernel} -p {shlex.quote(str(folder / 'output'))}",
    ]
    if user == UNKNOWN_USER:
        lines.append("Your Kaggle name is not known: before you upload, run this command again with --user NAME.")
    return "\n".join(lines)
