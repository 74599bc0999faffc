"""The 2019 competition at its real size: its real tables, with audio cut from ESC-10. Needs Linux and 45 GB of disk.

python benchmarks/rehearsal.py DATA_FOLDER WORK_FOLDER

DATA_FOLDER holds esc10/ and fsd2019/. Each stage runs at a tenth of the size and then at full size. The audio and the
cache are deleted afterwards; the figures stay in WORK_FOLDER/figures.json, and a size that is there is not run again.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import soundfile

from earmark.files import project_folder

RATE = 44100
HOURS = {"train_curated": 10.5, "train_noisy": 80, "test": 12.9}
SETTINGS = "epochs=3 noisy_every=2 windows_per_clip=1"


def lengths(part: str, count: int, full_count: int, rng: np.random.Generator) -> np.ndarray:
    """Seconds per clip, with the real set's mean: noisy clips are mostly 15 s, the others spread from 0.3 to 30 s."""
    seconds = rng.normal(15, 1, count) if part == "train_noisy" else rng.exponential(1, count)
    for _ in range(20):
        seconds = np.clip(seconds * HOURS[part] * 3600 / full_count / seconds.mean(), 0.3, 30)
    return seconds


def build_competition(data: Path, root: Path, every: int) -> None:
    """Every clip is its own file with its own samples, so the cache can skip nothing."""
    pool = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in sorted((data / "esc10/audio").iterdir())])
    rng = np.random.default_rng(0)
    for part in HOURS:
        whole = pd.read_csv(data / "fsd2019" / ("test_post_competition.csv" if part == "test" else f"{part}.csv"))
        table = whole[::every]
        (root / part).mkdir(parents=True)
        for name, seconds in zip(table.fname, lengths(part, len(table), len(whole), rng), strict=True):
            start, count = rng.integers(len(pool) - 30 * RATE), int(seconds * RATE)
            samples = pool[start : start + count].copy()
            samples[:64] = rng.integers(-9, 9, 64)  # two stretches of digital silence still differ
            soundfile.write(root / part / name, samples, RATE)
        if part == "test":
            tags = pd.read_csv(data / "fsd2019/sample_submission.csv", nrows=0).columns[1:]
            pd.DataFrame(0, index=table.fname, columns=tags).to_csv(root / "sample_submission.csv")
        else:
            table.to_csv(root / f"{part}.csv", index=False)


def measured(*command: object) -> dict[str, float]:
    """Seconds, and the most memory that any one process held, mapped files aside."""
    start, most = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", *map(str, command)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            held = [member.memory_info() for member in [process, *process.children(recursive=True)]]
            most = max(most, *(memory.rss - memory.shared for memory in held))
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.25)
    if process.returncode:
        sys.exit(f"failed: {command}")
    return {"seconds": time.perf_counter() - start, "GiB": most / 2**30}


def papermill(notebook: Path, work: Path, **parameters: object) -> dict[str, float]:
    flags = [part for name, value in parameters.items() for part in ("-p", name, value)]
    figures = measured("papermill", "--no-progress-bar", notebook, work / notebook.name, *flags)
    print(work.name, notebook.name, figures, file=sys.stderr, flush=True)
    return figures


def rehearse(data: Path, work: Path, every: int) -> dict[str, dict[str, float]]:
    shutil.rmtree(work, ignore_errors=True)
    inputs, run, notebooks = work / "input", work / "run", project_folder("notebooks")
    root = inputs / "competitions/freesound-audio-tagging-2019"
    os.environ["EARMARK_CACHE"] = str(work / "cache")
    try:
        build_competition(data, root, every)
        os.sync()
        stages = {"EDA": papermill(notebooks / "01_eda.ipynb", work, data=root)}
        stages["Features"] = papermill(notebooks / "02_features.ipynb", work, data=root, features="mel")
        training = {"data": root, "run": run, "recipe": "mel-avg", "fold": 1, "settings": SETTINGS}
        stages["Training and validation"] = papermill(notebooks / "03_train.ipynb", work, **training)
        stages["Ensemble"] = papermill(notebooks / "04_ensemble.ipynb", work, run=run)
        measured("earmark", "kernel", run, "-o", inputs / "bundle")
        stages["Kernel"] = papermill(inputs / "bundle/kernel/submit.ipynb", work, input_root=inputs, output_dir=work)
    finally:
        shutil.rmtree(inputs, ignore_errors=True)
        shutil.rmtree(work / "cache", ignore_errors=True)
    return stages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    kept = options.work / "figures.json"
    figures = json.loads(kept.read_text()) if kept.exists() else {}
    for size, every in (("tenth", 10), ("full", 1)):
        if size not in figures:
            figures[size] = rehearse(options.data, options.work.absolute() / size, every)
            kept.write_text(json.dumps(figures, indent=1))
    print("| Stage | Seconds at a tenth | At full size | Ratio | GiB at a tenth | At full size |")
    print("|---|--:|--:|--:|--:|--:|")
    for stage, full in figures["full"].items():
        tenth = figures["tenth"][stage]
        times = f"{tenth['seconds']:.0f} | {full['seconds']:.0f} | {full['seconds'] / tenth['seconds']:.1f}"
        print(f"| {stage} | {times} | {tenth['GiB']:.2f} | {full['GiB']:.2f} |")


if __name__ == "__main__":
    main()
