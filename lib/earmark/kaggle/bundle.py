"""A dataset folder and a kernel folder, ready for the `kaggle` command."""

import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from earmark.data.competitions import FREESOUND_2018, FREESOUND_2019, Competition, built_in, by_layout
from earmark.data.folds import FOLDS
from earmark.errors import EarmarkError
from earmark.files import digest_of, project_folder, write_whole
from earmark.kaggle.cost import cost_line, seconds_per_file
from earmark.kaggle.inputs import TRAINING_FILE
from earmark.kaggle.package import PACKAGE_FILE, package, pretrained_files
from earmark.kaggle.rehearsal import RehearsalFailed, rehearse
from earmark.kaggle.rules import chosen_competition, limit_minutes, limit_notes, pretrained_notes, wants_gpu
from earmark.kaggle.wheels import LIBRARIES, onnx_wheels
from earmark.messages import counted, say
from earmark.networks.waveform_encoder import is_onnx_file
from earmark.recipes.settings import Plan
from earmark.runs.estimate import Stopwatch
from earmark.runs.run import check_fold
from earmark.scoring.rows import NEIGHBOURS
from earmark.tagging.model_file import FILE_NAME, load_model, model_path
from earmark.tagging.tagger import Tagger

UNKNOWN_USER = "your-kaggle-name"
TIMED_CORES = 2  # a big machine must not promise what a small kernel cannot keep
HARMLESS = {".DS_Store", ".ipynb_checkpoints"}
PAYLOADS = {"submit": FILE_NAME, "train": TRAINING_FILE}


class Kernel(NamedTuple):
    """What a bundle holds. `parameters` replace the defaults in its notebook's first cell."""

    job: str  # submit or train
    recipe: str
    files: dict[str, bytes]  # its dataset's
    competition: Competition
    gpu: bool
    parameters: dict[str, object]
    after: str | None = None

    @property
    def stem(self) -> str:
        """Named by content: a new model is a new dataset, so a kernel can never pick up an older version."""
        words = re.sub("[^a-z0-9]+", "-", self.recipe.lower())[:26].strip("-")
        digest = digest_of(*self.files.values(), (self.after or "").encode())[:6]
        return "-".join(filter(None, ["earmark", words, digest]))

    def notebook(self) -> str:
        text = (project_folder("kernels") / f"{self.job}.ipynb").read_text("utf-8")
        for name, value in (
            self.parameters | {"competition": self.competition.slug, "dataset": f"{self.stem}-files"}
        ).items():
            # In the notebook's JSON, a parameter's line is a string that ends at a comment or with the line.
            text = re.sub(rf'"{name} = .*?(?=  #|(\\n)?",?\n)', f'"{name} = {value!r}', text, count=1)
        return text


def submission_bundle(
    model: Path,
    folder: Path,
    user: str | None,
    competition: str | None,
    gpu: bool | None,
    fast: bool = False,
    smooth: float | None = None,
) -> str:
    """The kernel that scores a competition's test set, written only once it has passed a rehearsal.

    `competition` is a slug or a TOML file; by default, the one that the model was trained on. Gives what to tell the
    user.
    """
    _check_folder(folder, "submit")
    user, (header, weights), notes = _kaggle_user(user), load_model(model), []
    trained_on = by_layout(header.layout)
    if not (competition or trained_on):
        if header.layout.endswith("competition"):
            raise EarmarkError(f"this model is of the {header.layout}; give its entry with --competition FILE.toml")
        notes.append("This model was not trained on a competition: name the one that it fits with --competition.")
    entry = chosen_competition(competition, trained_on or built_in()[FREESOUND_2019])
    if trained_on and not trained_on.yearly and trained_on.slug != entry.slug:
        notes.append(f"This model was trained on {trained_on.slug}; the kernel stops if the sample has other tags.")
    if gpu is False or not entry.allows_gpu:  # the CPU's time is what counts
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    each = seconds_per_file(Tagger(header, weights, fast), entry, TIMED_CORES)
    gpu = wants_gpu(entry, each * entry.test_files, gpu)
    notes += [cost_line(each, entry), *limit_notes(entry, each * entry.test_files, gpu)]
    parameters: dict[str, object] = {"fast": fast, "minutes": limit_minutes(entry, gpu) or 0}
    parameters["smooth"] = NEIGHBOURS if smooth is None else smooth
    files = {FILE_NAME: model_path(model).read_bytes(), PACKAGE_FILE: package(entry)}
    kernel = Kernel("submit", header.plan.name, files, entry, gpu, parameters)
    kernel, rehearsed = _rehearsed(kernel, header.tags, header.plan.hears_time and not gpu and _can_fetch_runtime())
    return "\n".join([*notes, *pretrained_notes(entry, header.plan), rehearsed, _write(folder, kernel, user)])


def _can_fetch_runtime() -> bool:
    try:
        onnx_wheels()
    except EarmarkError as error:
        say(f"The kernel will score in torch, which may take twice as long as stated: {error}")
        return False
    return True


def _rehearsed(kernel: Kernel, tags: Sequence[str], wants_runtime: bool) -> tuple[Kernel, str]:
    """The kernel with the wheels that make it fast or that its rehearsal shows it to need, and what that checked."""
    say("Rehearsing the kernel on a stand-in of the competition")
    if not wants_runtime:
        try:
            checked = rehearse(kernel.notebook(), kernel.files, kernel.competition, tags, carried=(), gpu=kernel.gpu)
        except RehearsalFailed as failure:
            if not re.search(r"ModuleNotFoundError.*onnx", failure.log):
                raise
        else:
            return kernel, checked
    kernel = kernel._replace(files=kernel.files | {PACKAGE_FILE: package(kernel.competition, wheels=onnx_wheels())})
    checked = rehearse(kernel.notebook(), kernel.files, kernel.competition, tags, carried=LIBRARIES, gpu=kernel.gpu)
    return kernel, f"{checked} It carries onnxruntime, which Kaggle's image lacks."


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
    usual = {"agafonov": FREESOUND_2018, "birdclef": "birdclef"}.get(plan.name.partition("-")[0], FREESOUND_2019)
    user, entry = _kaggle_user(user), chosen_competition(competition, built_in()[usual])
    for fold in folds if entry.slug in built_in() else []:  # another's table may have folds of its own
        check_fold(fold, list(range(1, FOLDS + 1)))
    watch = Stopwatch(tags=2)
    for recipe in plan.networks:
        watch.speed(recipe)  # a recipe that cannot run should fail here, not on Kaggle
    if plan.search == "thrifty":  # it seldom uses them, and they would add over a gigabyte to the upload
        larger = [recipe for recipe in plan.probes if not recipe.uses_yamnet][1:]
        plan = plan.with_members([recipe for recipe in plan.recipes if recipe not in larger], plan.search)
    jobs, epochs = len(plan.recipes) * (len(set(folds)) or FOLDS), max(recipe.epochs for recipe in plan.recipes)
    # With a setting, a search's name means other networks.
    trial = "one fold first, with --fold 1" if plan.search else "a small one first, with --fold 1 --set epochs=2"
    note = f"The kernel trains {counted(jobs, 'job')} of {counted(epochs, 'epoch')}. Time {trial}."
    payload = json.dumps({"plan": plan.model_dump(), "folds": list(folds)}, indent=1).encode()
    weights = pretrained_files(plan)
    records = any(recipe.feature.is_waveform and not is_onnx_file(recipe.encoder) for recipe in plan.recipes)
    wheels = onnx_wheels(records) if any(feature.is_waveform for feature in plan.features) else []
    files = {TRAINING_FILE: payload, PACKAGE_FILE: package(entry, weights, wheels)}
    kernel = Kernel("train", plan.name, files, entry, gpu is not False, {}, after)
    return "\n".join([note, *pretrained_notes(entry, plan), _write(folder, kernel, user)])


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


def _write(folder: Path, kernel: Kernel, user: str) -> str:
    """Gives the commands that upload it."""
    stem, job, competition = kernel.stem, kernel.job, kernel.competition.slug
    dataset, name = f"{stem}-files", f"{stem}-{job}"
    metadata = json.loads((project_folder("kernels") / "kernel-metadata.json").read_bytes())
    metadata |= {"id": f"{user}/{name}", "title": name.replace("-", " "), "code_file": f"{job}.ipynb"}
    metadata |= {"dataset_sources": [f"{user}/{dataset}"], "competition_sources": [competition]}
    metadata |= {"enable_gpu": kernel.gpu, "kernel_sources": [kernel.after] if kernel.after else []}
    if not kernel.gpu:
        del metadata["machine_shape"]
    described = {"id": f"{user}/{dataset}", "title": dataset.replace("-", " "), "licenses": [{"name": "other"}]}
    contents: dict[str, dict[str, bytes | str]] = {
        "dataset": {**kernel.files, "dataset-metadata.json": json.dumps(described, indent=2)},
        "kernel": {f"{job}.ipynb": kernel.notebook(), "kernel-metadata.json": json.dumps(metadata, indent=2)},
    }
    for part, files in contents.items():
        for file_name, content in files.items():
            write_whole(folder / part / file_name, content)
    lines = [
        f"Wrote {folder / 'dataset'} and {folder / 'kernel'}, for {competition}. To upload and run:",
        f"  kaggle datasets create -p {shlex.quote(str(folder / 'dataset'))}",
        f"  kaggle datasets status {user}/{dataset}  # until it says ready",
        f"  kaggle kernels push -p {shlex.quote(str(folder / 'kernel'))}",
        f"  kaggle kernels status {user}/{name}  # until it is complete",
        f"  kaggle kernels output {user}/{name} -p {shlex.quote(str(folder / 'output'))}",
    ]
    if user == UNKNOWN_USER:
        lines.append("Your Kaggle name is not known: before you upload, run this command again with --user NAME.")
    return "\n".join(lines)
