"""The time and memory of `scan`, and the search for wrong labels.

python benchmarks/recordings.py DATA_FOLDER [--only length labels]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy import signal

from common import earmark, linked_folder, print_table
from earmark.audio.decode import decode
from earmark.audio.source import Source

RATE = 44100
BACKGROUND_DB = (-65, -45)
LABEL_FLAGS = ["--set=epochs=10"]


def background(rng: np.random.Generator) -> np.ndarray:
    """Five minutes of white, pink or brown noise, half of the time with mains hum."""
    white = rng.standard_normal(300 * RATE, np.float32)
    poles = [[0], [0.99, 0.9, 0.3], [0.995]][rng.integers(3)]
    noise = sum(signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], white) for pole in poles)
    noise = noise / noise.std() + rng.integers(2) * np.sin(2 * np.pi * 50 / RATE * np.arange(len(noise)))
    return noise * 10 ** (rng.uniform(*BACKGROUND_DB) / 20) / noise.std()


def write_hour(path: Path, clips: pd.DataFrame, audio: Path) -> None:
    rng, clips = np.random.default_rng(0), clips.sample(frac=1, random_state=0)
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for part in range(12):
            samples = background(rng)
            for place, name in enumerate(clips.fname[part::12]):
                sound, start = decode(Source(audio / name)).samples, int((40 * place + rng.uniform(2, 32)) * RATE)
                samples[start : start + len(sound)] += sound
            file.write(samples.clip(-1, 1))


def length(data: Path, run: Path, work: Path) -> Iterator[tuple[str, object]]:
    if not (work / "hour.wav").exists():
        write_hour(work / "hour.wav", pd.read_csv(data / "esc10/labels.csv").query("fold == 5"), data / "esc10/audio")
    with soundfile.SoundFile(work / "longer.wav", "w", RATE, 1) as file:
        for _ in range(3):
            for block in soundfile.blocks(work / "hour.wav", 1 << 22, dtype="int16"):
                file.write(block)
    # A small process starts each one, since a child's peak counts what its parent held.
    program = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    for title, name in (("One hour", "hour.wav"), ("Three hours", "longer.wav")):
        command = [sys.executable, "-m", "earmark", "scan", run, work / name, "-o", work / "events.csv"]
        os.environ["EARMARK_CACHE"] = tempfile.mkdtemp(dir=work)  # or `scan` would remember the recording
        start = time.perf_counter()
        kilobytes = subprocess.check_output([sys.executable, "-c", program, *command]).split()[-1]
        yield title, f"{time.perf_counter() - start:.1f} s, {int(kilobytes) / 1024:.0f} MiB"
    (work / "longer.wav").unlink()


def labels(data: Path, run: Path, work: Path) -> Iterator[tuple[str, object]]:
    rows, rng = pd.read_csv(data / "esc10/labels.csv"), np.random.default_rng(0)
    swapped, tags = rng.choice(len(rows), 40, replace=False), sorted(set(rows.labels))
    rows.loc[swapped, "labels"] = [rng.choice([tag for tag in tags if tag != own]) for own in rows.labels[swapped]]
    earmark("train", linked_folder(work / "swapped", rows, data / "esc10/audio"), "-o", work / "run", *LABEL_FLAGS)
    first = pd.read_csv(work / "run/suspects.csv").fname[:50]
    yield "Of 40 swapped labels, in the first 50 suspects", first.isin(rows.fname[swapped]).sum()


def main() -> None:
    parts = {part.__name__: part for part in (length, labels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds esc10")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/recordings"))
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    # Fold 5 is not in the data at all, so it shapes neither the weights nor the thresholds.
    rows, run = pd.read_csv(options.data / "esc10/labels.csv").query("fold != 5"), options.output / "model"
    if options.only != ["labels"] and not (run / "report.html").exists():
        data = linked_folder(options.output / "data", rows, options.data / "esc10/audio")
        earmark("train", data, "-o", run)
    given = options.data, run, options.output
    print_table(["Measure", "Result"], (row for name in options.only for row in parts[name](*given)))


if __name__ == "__main__":
    main()
