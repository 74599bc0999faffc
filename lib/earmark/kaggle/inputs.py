"""What both Kaggle kernels do, given the folder where Kaggle mounts their inputs."""

import json
import os
import time
from pathlib import Path

import numpy as np

import earmark
from earmark.audio.decode import decode
from earmark.data.competitions import FILE_VARIABLE, from_file
from earmark.data.corpus import Corpus
from earmark.data.folder import SAMPLE
from earmark.data.layouts import load_corpus
from earmark.data.names import walk
from earmark.data.testset import require_exam
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.features.cache import Cache
from earmark.files import require_space, write_whole
from earmark.kaggle.wheels import add_wheels
from earmark.recipes.settings import Plan
from earmark.training.split import examples_with_copies

TRAINING_FILE = "training.json"
BACKBONES = "backbones"
COMPETITION_FILE = "competition.json"  # in the package's zip
USABLE_SHARE = 0.9  # of the time limit; the rest is for the session's start and for writing
SAMPLED_CLIPS = 100
CACHE_MARGIN = 1.2


def find_competition(input_root: Path, slug: str) -> Path:
    """The folder with a sample submission: `<slug>`, `competitions/<slug>` or `datasets/<owner>/<slug>`.

    If several are mounted, it is the one called `slug`.
    """
    found: list[Path] = []
    for depth in range(5):  # the nearest first, since listing a competition's audio takes long
        found += [sample.parent for sample in sorted(input_root.glob("*/" * depth + SAMPLE))]
        if named := [folder for folder in found if slug in folder.relative_to(input_root).parts]:
            return named[0]
    if len(found) != 1:
        seen = ", ".join(map(str, found)) or "none"
        raise EarmarkError(f"attach the competition {slug}; folders with {SAMPLE} under {input_root}: {seen}")
    return found[0]


def submit(
    dataset: Path, data: Path, output_dir: Path, *, fast: bool, smooth: float, started: float, minutes: float
) -> list[str]:
    """Write `submission.csv` within `minutes`, if not 0, of `started` on `time.monotonic`'s clock. Gives notes."""
    add_wheels(unpacked := Path(earmark.__file__).parents[1])
    competition = from_file(unpacked / COMPETITION_FILE)
    from earmark.kaggle.cost import cost_line, seconds_per_file
    from earmark.tagging.model_file import load_model
    from earmark.tagging.pace import Pace
    from earmark.tagging.submit import write_submission
    from earmark.tagging.tagger import Tagger

    exam, (header, weights), path = require_exam(data, competition), load_model(dataset), output_dir / "submission.csv"
    pace = Pace(weights, fast, started + USABLE_SHARE * 60 * minutes) if minutes else None
    notes = write_submission(tagger := Tagger(header, weights, fast), exam, path, pace, smooth)
    if not any(exam.clips.values()):  # a model that cannot run here must fail on saving, which costs no submission
        notes.append(cost_line(seconds_per_file(tagger, competition), competition))
    return [*notes, f"Wrote {len(exam.clips):,} rows to {path}"]


def cache_bytes(corpus: Corpus, plan: Plan) -> float:
    """The cache's size with a margin, from the lengths of an even sample of the clips."""
    seconds = []
    for clip in corpus.clips[:: max(1, len(corpus.clips) // SAMPLED_CLIPS)]:
        try:
            seconds.append(decode(clip.source).seconds)
        except UnreadableAudio:
            seconds.append(0)
    total = 0.0
    for feature in plan.features:
        if plan.search and feature.is_waveform:  # a candidate that may never be tried
            continue
        curated = max(examples_with_copies(corpus, recipe) for recipe in plan.recipes if recipe.feature == feature)
        total += (curated + len(corpus.noisy)) * feature.stored_bytes(float(np.mean(seconds)))
    return CACHE_MARGIN * total


def earlier_run(input_root: Path, plan: Plan) -> Path | None:
    """The attached run of this plan that has got furthest: the output of an earlier session."""
    from earmark.runs.run import RECORD, Run

    runs = [Run(record.parent) for depth in range(6) for record in input_root.glob("*/" * depth + f"run/{RECORD}")]
    if runs and all(run.asked != plan for run in runs):
        raise EarmarkError(f"the attached run {runs[0].folder} has other settings; make the kernel with the same ones")
    folders = [run.folder for run in runs if run.asked == plan]
    return max(folders, key=lambda run: sum(log.stat().st_size for log in run.glob("jobs/*/*/log.txt")), default=None)


def train(dataset: Path, competition: Path, output_dir: Path, cache: Path, input_root: Path, hours: float) -> str:
    """Train the dataset's plan into `output_dir/run`, for at most `hours`. Gives the summary."""
    from earmark.execution.drive import OutOfTime
    from earmark.networks.backbones import FOLDERS_VARIABLE
    from earmark.runs.results import summary
    from earmark.runs.train import train_plan

    deadline, unpacked, folder = time.monotonic() + 3600 * hours, Path(earmark.__file__).parents[1], output_dir / "run"
    # The notebooks run in kernels of their own, which must find this package, its weights and wheels, and this cache.
    os.environ["EARMARK_CACHE"], os.environ[FOLDERS_VARIABLE] = str(cache), str(unpacked / BACKBONES)
    paths = unpacked, os.environ.get("PYTHONPATH"), add_wheels(unpacked)
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, paths)))
    if (unpacked / COMPETITION_FILE).exists():
        os.environ[FILE_VARIABLE] = str(unpacked / COMPETITION_FILE)
    wanted = json.loads((dataset / TRAINING_FILE).read_bytes())
    plan = Plan.model_validate(wanted["plan"])
    require_space(Cache().root, cache_bytes(load_corpus(competition, plan), plan), "the feature cache")
    if not folder.exists() and (earlier := earlier_run(input_root, plan)):
        for name, path in walk(earlier):  # file by file, since the inputs are read-only and a copy would be too
            write_whole(folder / name, path.read_bytes())
    try:
        return summary(train_plan(competition, folder, plan, wanted["folds"], deadline=deadline))
    except EarmarkError as error:
        if not any(folder.glob("jobs/*/*/*.safetensors")) and not isinstance(error, OutOfTime):
            raise
        # Failing would put the finished work at risk.
        return f"Not finished: {error}. To resume, make the kernel again with --after and this kernel's name."
