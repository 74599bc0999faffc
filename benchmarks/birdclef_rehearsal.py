"""BirdCLEF at its real size: loading a table of 35,000 recordings, and a kernel of 234 tags on 700 soundscapes.

python benchmarks/birdclef_rehearsal.py DATA_FOLDER WORK_FOLDER [--recipe birdclef] [--soundscapes 700]

DATA_FOLDER holds wild-birds/, whose recordings make the audio. The model is trained for one epoch on made-up tags, as
only its cost counts. The table's files are empty, since loading reads no audio. The soundscapes are copies of a dozen,
which the kernel decodes and scores one by one. Pin it to two cores, as with `taskset -c 0,1`. Needs Linux.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from birdclef_standin import RATE, SLUG, end_to_end, read_recordings, write_ogg, write_soundscapes
from common import earmark, print_table, seconds_of
from earmark.data.folds import assign_folds
from earmark.data.layouts import load_corpus
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Fusion, Plan
from earmark.runs.train import train_plan
from rehearsal import measured, papermill

TAGS, RECORDINGS, AUTHORS, ROWS = 234, 35_000, 2_500, 12
CLIPS_PER_TAG, CLIP_SECONDS = 2, 6


def write_tables(root: Path, tags: list[str], primary: np.ndarray, rng: np.random.Generator) -> list[Path]:
    """`train.csv` with these primary labels and the real one's columns, and the sample. Gives the clips' paths."""
    authors = 1 / np.arange(5, AUTHORS + 5)
    table = pd.DataFrame({"primary_label": primary}).assign(
        secondary_labels=[str(rng.choice(tags, count).tolist()) for count in rng.poisson(0.2, len(primary))],
        type="['song', 'call']",
        latitude=rng.uniform(-30, 10, len(primary)).round(4),
        longitude=rng.uniform(-80, -40, len(primary)).round(4),
        scientific_name=[f"Avis {tag}" for tag in primary],
        common_name=[f"Bird {tag}" for tag in primary],
        class_name="Aves",
        author=[f"Recordist {number}" for number in rng.choice(AUTHORS, len(primary), p=authors / authors.sum())],
        license="cc-by-nc-sa 4.0",
        rating=rng.integers(0, 11, len(primary)) / 2,
        url=[f"https://example.org/{number}" for number in range(len(primary))],
        filename=[f"{tag}/XC{number}.ogg" for number, tag in enumerate(primary)],
    )
    for tag in tags:
        (root / "train_audio" / tag).mkdir(parents=True)
    table.to_csv(root / "train.csv", index=False)
    pd.DataFrame(0, pd.Index(["example_5"], name="row_id"), tags).to_csv(root / "sample_submission.csv")
    return [root / "train_audio" / name for name in table.filename]


def time_table(root: Path, tags: list[str], recordings: int, rng: np.random.Generator) -> list[tuple]:
    for path in write_tables(root, tags, rng.choice(tags, recordings), rng):
        path.touch()
    command, clips = measured("earmark", "labels", root), load_corpus(root).clips
    assert len(clips) == recordings
    return [
        (f"`earmark labels`, {recordings:,} recordings", f"{command['seconds']:.1f}", f"{command['GiB']:.2f}"),
        ("Their folds", f"{seconds_of(lambda: assign_folds(clips)):.1f}", ""),
    ]


def time_kernel(options: argparse.Namespace, work: Path, tags: list[str], rng: np.random.Generator) -> tuple:
    root, inputs, run = work / "input" / SLUG, work / "input", work / "run"
    stream, _ = end_to_end(read_recordings(options.data / "wild-birds/test"), 1, rng)
    for path in write_tables(root, tags, np.repeat(tags, CLIPS_PER_TAG), rng):
        write_ogg(path, stream[rng.integers(len(stream) - CLIP_SECONDS * RATE) :][: CLIP_SECONDS * RATE])
    plan = Catalog().plan(options.recipe)
    brief = tuple(recipe.model_copy(update={"epochs": 1}) for recipe in plan.recipes)
    every_member = Fusion(
        name=plan.name, method="geometric", parts=tuple(plan.by_name)
    )  # on these tags, none would stay
    train_plan(root, run, Plan(recipes=brief, fusion=every_member), options.fold or ())
    print(earmark("kernel", run, "-o", inputs / "bundle").partition("Wrote")[0], end="")
    write_soundscapes(stream, work / "soundscapes", "Test")
    originals = sorted((work / "soundscapes").iterdir())
    (root / "test_soundscapes").mkdir()
    for number in range(options.soundscapes):
        shutil.copy(originals[number % len(originals)], root / f"test_soundscapes/soundscape_{number}.ogg")
    kernel = papermill(inputs / "bundle/kernel/submit.ipynb", work, input_root=inputs, output_dir=work)
    written = pd.read_csv(work / "submission.csv", index_col="row_id")
    assert written.shape == (ROWS * options.soundscapes, len(tags)) and (written.nunique(axis=1) > 1).all()
    assert "Short of time" not in (work / "submit.ipynb").read_text("utf-8")
    title = f"Kernel of `{options.recipe}`, {len(tags)} tags, {options.soundscapes:,} soundscapes"
    return title, f"{kernel['seconds']:.0f}", f"{kernel['GiB']:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--recipe", default="birdclef")
    parser.add_argument(
        "--fold", type=int, action="append", help="Train only this fold; repeatable. Default: all four."
    )
    parser.add_argument("--soundscapes", type=int, default=700)
    parser.add_argument("--recordings", type=int, default=RECORDINGS)
    options = parser.parse_args()
    rng, tags = np.random.default_rng(0), [f"bird{n}" if n % 4 else str(22961 + n) for n in range(TAGS)]
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.work.absolute()) as scratch:
        os.environ["EARMARK_CACHE"] = f"{scratch}/cache"
        rows = time_table(Path(scratch, "table", SLUG), tags, options.recordings, rng)
        print_table(["Stage", "Seconds", "Peak GiB"], [*rows, time_kernel(options, Path(scratch), tags, rng)])


if __name__ == "__main__":
    main()
