"""`train`, `scan` and `score` on annotated recordings, with no other flags. It can stop and go on.

python benchmarks/events.py DATA_FOLDER [--only finch wild-birds finch-tenth long-calls]
"""

import argparse
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from common import earmark, print_table, remembered, seconds_of
from robustness import BACKGROUNDS, RATE, levels, read

CALLERS = ("cat", "cow", "crow", "pig", "sheep")
CALL_SECONDS, SLICE_SECONDS = (1, 2), 0.05


def calls_in(samples: np.ndarray) -> list[np.ndarray]:
    """The stretches of one to two seconds that stay within 20 dB of the clip's loudest moment."""
    loudness = levels(samples, SLICE_SECONDS)
    runs = np.flatnonzero(np.diff(loudness > loudness.max() / 10, prepend=False, append=False)).reshape(-1, 2)
    spans = (span for span in runs * SLICE_SECONDS if CALL_SECONDS[0] <= span[1] - span[0] <= CALL_SECONDS[1])
    return [samples[round(start * RATE) : round(stop * RATE)] for start, stop in spans]


def write_long_calls(data: Path, folder: Path) -> Path:
    """Animals' calls 0 to 15 dB over real backgrounds. No source clip is in two folds, and ESC's fold 5 is the test."""
    clips, audio, rng = pd.read_csv(data / "esc50-16k/labels.csv"), data / "esc50-16k/audio", np.random.default_rng(0)
    for part, folds in (("train", (1, 2, 3)), ("test", (5,))):
        (folder / part).mkdir(parents=True, exist_ok=True)
        rows = []
        for fold in folds:
            sources = clips[clips.fold == fold]
            animals, others = (sources[sources.labels.isin(tags)] for tags in (CALLERS, BACKGROUNDS))
            calls = [
                (call, clip.labels) for clip in animals.itertuples() for call in calls_in(read(audio / clip.fname))
            ]
            for number, background in enumerate(others.fname.sample(24, random_state=rng)):
                samples = np.resize(np.trim_zeros(read(audio / background)), 20 * RATE)
                samples /= samples.std()
                for slot in range(4):
                    (call, tag), start = calls[rng.integers(len(calls))], int((5 * slot + rng.uniform(0, 3)) * RATE)
                    samples[start : start + len(call)] += call / call.std() * 10 ** (rng.uniform(0, 15) / 20)
                    rows.append((f"{fold}-{number}.flac", start / RATE, (start + len(call)) / RATE, tag, fold))
                soundfile.write(folder / part / rows[-1][0], samples / np.abs(samples).max() / 2, RATE)
        table = pd.DataFrame(rows, columns=["fname", "start", "end", "labels", "fold"])
        table.to_csv(folder / part / "annotations.csv", index=False)
    return folder


def write_tenth(source: Path, folder: Path) -> Path:
    """Every tenth training recording, and the same test set."""
    table = pd.read_csv(source / "train/annotations.csv")
    names = sorted(set(table.fname))[::10]
    (folder / "train").mkdir(parents=True, exist_ok=True)
    for name in names:
        shutil.copyfile(source / "train" / name, folder / "train" / name)
    table[table.fname.isin(names)].to_csv(folder / "train/annotations.csv", index=False)
    if not (folder / "test").exists():
        (folder / "test").symlink_to((source / "test").resolve())
    return folder


def measure(data: Path, work: Path) -> dict:
    """From an empty cache. An interrupted run is timed afresh."""
    for folder in ("run", "cache"):
        shutil.rmtree(work / folder, ignore_errors=True)
    os.environ["EARMARK_CACHE"] = str(work / "cache")
    seconds = seconds_of(lambda: earmark("train", data / "train", "-o", work / "run"))
    earmark("scan", work / "run", data / "test", "-o", work / "events.csv")
    test = json.loads(earmark("score", work / "events.csv", data / "test/annotations.csv", "--json"))["all"]
    return {"minutes": seconds / 60, "test": test, "oof": json.loads((work / "run/metrics.json").read_text())["events"]}


def main() -> None:
    sets = {
        "finch": lambda data, work: data / "finch",
        "finch-tenth": lambda data, work: write_tenth(data / "finch", work / "data"),
        "wild-birds": lambda data, work: data / "wild-birds",
        "long-calls": lambda data, work: write_long_calls(data, work / "data"),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds finch, wild-birds and esc50-16k")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/events"))
    parser.add_argument("--only", nargs="+", choices=sets, default=list(sets))
    options, rows = parser.parse_args(), []
    for name in options.only:
        work = options.output / name
        result = remembered(work / "result.json", lambda n=name, w=work: measure(sets[n](options.data, w), w))
        test = result["test"]
        figures = (result["oof"]["event_f1"], *(test[key] for key in ("event_f1", "precision", "recall", "segment_f1")))
        rows.append(
            (name, *(f"{x:.3f}" for x in figures), f"{1000 * test['onset_error']:.1f}", f"{result['minutes']:.1f}")
        )
    headings = "Set", "Out-of-fold F1", "Test F1", "Precision", "Recall", "Segment F1", "Onset error (ms)", "Minutes"
    print_table(headings, rows)


if __name__ == "__main__":
    main()
