"""What both Kaggle kernels do, given the folder where Kaggle mounts their inputs."""

import json
import os
import time
from pathlib import Path

import numpy as np

import earmark
from earmark.audio.decode import decode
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
SAMPLED_CLIPS = 100
CACHE_MARGIN = 1.2


def find_competition(input_root: Path, slug: str) -> Path:
    """The folder with a sample submission: `<slug>`, `competitions/<slug>` or `datasets/<owner>/<slug>`.

    If several are mounted, it is the one called `slug`.
    """
    found = [sample.parent for depth in range(5) for sample in sorted(input_root.glob("*/" * depth + SAMPLE))]
    named = [folder for folder in found if slug in folder.relative_to(input_root).parts]
    if not (named or len(found) == 1):
        seen = ", ".join(map(str, found)) or "none"
        raise EarmarkError(f"attach the competition {slug}; folders with {SAMPLE} under {input_root}: {seen}")
    return (named or found)[0]


def submit(dataset: Path, competition: Path, output_dir: Path, fast: bool = False) -> list[str]:
    """Write `submission.csv`. Gives notes for the reader."""
    from earmark.tagging.submit import write_submission
    from earmark.tagging.tagger import Tagger

    add_wheels(Path(earmark.__file__).parents[1])
    exam = require_exam(competition)
    notes = write_submission(Tagger.load(dataset, fast), exam, output_dir / "submission.csv")
    return [*notes, f"Wrote {len(exam.clips):,} rows to {output_dir / 'submission.csv'}"]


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
    # The notebooks run in kernels of their own, which must find this package, its backbones and this cache.
    os.environ["EARMARK_CACHE"], os.environ[FOLDERS_VARIABLE] = str(cache), str(unpacked / BACKBONES)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(unpacked), os.environ.get("PYTHONPATH")]))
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
