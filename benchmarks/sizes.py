"""Every command and Python call, on short and long clips and on few and many files.

python benchmarks/sizes.py DATA_FOLDER
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

import earmark as library
from common import earmark, print_table, seconds_of

SHAPES = [(10, 0.3), (10, 30), (2000, 0.3), (2000, 30)]
RATE, TAGS = 16000, "ab"


def write_competition(folder: Path, audio: np.ndarray, files: int, seconds: float) -> list[Path]:
    """Different cuts of real sound. The same files are the test set."""
    (folder / "audio").mkdir(parents=True)
    (folder / "test").symlink_to("audio")
    names, size = [f"{index}.wav" for index in range(files)], int(seconds * RATE)
    for name, start in zip(names, np.linspace(0, len(audio) - size, files).astype(int), strict=True):
        soundfile.write(folder / "audio" / name, audio[start : start + size], RATE)
    pd.DataFrame({"fname": names, "labels": np.resize(list(TAGS), files)}).to_csv(folder / "labels.csv", index=False)
    return [folder / "audio" / name for name in names]


def calls(work: Path, clips: list[Path]) -> dict[str, Callable[[], object]]:
    data, run, quick, audio = (work / name for name in ("data", "run", "quick", "data/audio"))
    sample = pd.DataFrame({"fname": [clip.name for clip in clips]} | dict.fromkeys(TAGS, 0))
    truth, scores = np.eye(80)[np.arange(len(clips)) % 80], np.random.default_rng(0).random((len(clips), 80))

    example = max(clips[:10], key=lambda clip: soundfile.read(clip)[0].std())  # some are silent

    def submit() -> None:
        sample.to_csv(data / "sample_submission.csv", index=False)
        earmark("submit", run, data, "-o", work / "submission.csv")

    return {
        "`labels`": lambda: earmark("labels", data),
        "`features`, cold": lambda: earmark("features", data, "--feature", "logmel"),
        "`features`, warm": lambda: earmark("features", data, "--feature", "logmel"),
        "`train`, one fold of one epoch": lambda: earmark("train", data, "-o", run, "--fold=1", "--set=epochs=1"),
        "`train --recipe quick`, one fold": lambda: earmark("train", data, "-o", quick, "--recipe=quick", "--fold=1"),
        "`blend`": lambda: earmark("blend", run, "-o", work / "blend"),
        "`compare`": lambda: earmark("compare", run, work / "blend"),
        "`export`": lambda: earmark("export", run, "-o", work / "model.onnx"),
        "`tag`": lambda: earmark("tag", run, audio, "-o", work / "scores.csv"),
        "`scan`": lambda: earmark("scan", run, audio, "-o", work / "events.csv"),
        "`similar`": lambda: earmark("similar", run, example, audio, "-o", work / "hits.csv"),
        "`cut`": lambda: earmark("cut", work / "hits.csv", audio, "-o", work / "cut", "--tag=a"),
        "`submit`": submit,
        "`score`": lambda: earmark("score", work / "scores.csv", data / "labels.csv"),
        "`kernel`": lambda: earmark("kernel", run, "-o", work / "bundle"),
        "`cache`": lambda: earmark("cache"),
        "`Tagger.load(...).tag`": lambda: library.Tagger.load(run).tag(clips),
        "`Tagger.load(...).embed`": lambda: library.Tagger.load(run).embed(clips),
        "`extract` of each": lambda: sum(library.extract(clip, "logmel").size for clip in clips),
        "`lwlrap` and `map3`": lambda: (library.lwlrap(truth, scores), library.map3(truth, scores)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds esc50-16k")
    sources = sorted((parser.parse_args().data / "esc50-16k/audio").iterdir())[::4]
    audio, columns = np.concatenate([soundfile.read(path, dtype="float32")[0] for path in sources]), []
    assert library.Tagger and library.extract and library.lwlrap  # imported now, so that no cell pays for it
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EARMARK_CACHE"] = f"{folder}/work/cache"
        for files, seconds in SHAPES:
            work = Path(folder) / "work"
            clips = write_competition(work / "data", audio, files, seconds)
            columns.append({name: f"{seconds_of(call):.2f}" for name, call in calls(work, clips).items()})
            shutil.rmtree(work)
    headings = ["Seconds", *(f"{files:,} x {seconds} s" for files, seconds in SHAPES)]
    print_table(headings, [(name, *(column[name] for column in columns)) for name in columns[0]])


if __name__ == "__main__":
    main()
