"""`scan` on hours made of held-out clips, and the search for wrong labels.

python benchmarks/recordings.py DATA_FOLDER [--only events length peer labels] [--peer-python PYTHON]
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy import signal

from common import earmark, linked_folder, print_table, seconds_of
from earmark.audio.decode import decode
from earmark.audio.source import Source
from earmark.tagging.tagger import Tagger

RATE, HOUR = 44100, 3600
BACKGROUND_DB = (-65, -45)
AUDIBLE_SECONDS = 0.05
LABEL_FLAGS = ["--set=epochs=10"]


def background(rng: np.random.Generator) -> np.ndarray:
    """Five minutes of white, pink or brown noise, half of the time with mains hum."""
    white = rng.standard_normal(300 * RATE, np.float32)
    poles = [[0], [0.99, 0.9, 0.3], [0.995]][rng.integers(3)]
    noise = sum(signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], white) for pole in poles)
    noise = noise / noise.std() + rng.integers(2) * np.sin(2 * np.pi * 50 / RATE * np.arange(len(noise)))
    return noise * 10 ** (rng.uniform(*BACKGROUND_DB) / 20) / noise.std()


def write_hour(path: Path, clips: pd.DataFrame, audio: Path) -> list[tuple[float, float, str]]:
    """Gives the truth: the moments at which a clip is louder than its background."""
    rng, truth, size = np.random.default_rng(0), [], int(AUDIBLE_SECONDS * RATE)
    backgrounds, clips = np.random.default_rng(1), clips.sample(frac=1, random_state=0)
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for part in range(12):
            samples = background(backgrounds)
            floor = samples.std()
            for place, clip in enumerate(clips[part::12].itertuples()):
                sound, start = decode(Source(audio / clip.fname)).samples, int((40 * place + rng.uniform(2, 32)) * RATE)
                samples[start : start + len(sound)] += sound
                loud = sound[: len(sound) // size * size].reshape(-1, size).std(axis=1) > floor
                edges = np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2)
                truth += [(*(300 * part + (start + size * span) / RATE), clip.labels) for span in edges]
            file.write(samples.clip(-1, 1))
    return truth


def events(data: Path, run: Path, work: Path, peer: str) -> Iterator[tuple[str, object]]:
    from sed_scores_eval import segment_based
    from sed_scores_eval.base_modules.scores import create_score_dataframe

    clips = pd.read_csv(data / "esc10/labels.csv").query("fold == 5")
    truth, tagger = write_hour(work / "hour.wav", clips, data / "esc10/audio"), Tagger.load(run)
    write_hour(work / "background.wav", clips[:0], data)
    found, scores = tagger.scan(work / "hour.wav"), np.zeros((HOUR, len(tagger.tags)))
    for event in found.itertuples():
        scores[int(event.start) : int(np.ceil(event.end)), tagger.tags.index(event.tag)] = 1
    table = create_score_dataframe(scores, np.arange(HOUR + 1.0), tagger.tags)
    f1, precision, recall, _ = segment_based.fscore({"a": table}, {"a": truth}, {"a": HOUR}, 0.5, segment_length=1.0)
    for name, figure in (("F1", f1), ("Precision", precision), ("Recall", recall)):
        yield f"{name} on one-second segments", f"{figure['micro_average']:.3f}"
    yield "Events in an hour of the backgrounds alone", len(tagger.scan(work / "background.wav"))


def length(data: Path, run: Path, work: Path, peer: str) -> Iterator[tuple[str, object]]:
    if not (work / "hour.wav").exists():
        write_hour(work / "hour.wav", pd.read_csv(data / "esc10/labels.csv").query("fold == 5"), data / "esc10/audio")
    with soundfile.SoundFile(work / "ten.wav", "w", RATE, 1) as file:
        for _ in range(10):
            for block in soundfile.blocks(work / "hour.wav", 1 << 22, dtype="int16"):
                file.write(block)
    # A small process starts each one, since a child's peak counts what its parent held.
    program = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    for title, name in (("One hour", "hour.wav"), ("Ten hours", "ten.wav")):
        command = [sys.executable, "-m", "earmark", "scan", run, work / name, "-o", work / "events.csv"]
        start = time.perf_counter()
        kilobytes = subprocess.check_output([sys.executable, "-c", program, *command]).split()[-1]
        yield title, f"{time.perf_counter() - start:.1f} s, {int(kilobytes) / 1024:.0f} MiB"
    (work / "ten.wav").unlink()


def peer(data: Path, run: Path, work: Path, python: str) -> Iterator[tuple[str, object]]:
    """One network each, on ten minutes with no silence, where `scan` has to score every window."""
    clips = [decode(Source(path)).samples for path in sorted((data / "esc10/audio").iterdir())[::3]]
    samples = np.concatenate(clips)[: 600 * RATE]
    soundfile.write(
        work / "dense.wav", (samples + np.random.default_rng(0).normal(0, 0.03, len(samples))).clip(-1, 1), RATE
    )
    tagger, script = Tagger.load(run / "jobs/default/fold-1"), Path(__file__).with_name("opensoundscape_peer.py")
    tagger.scan(samples[: 20 * RATE], rate=RATE)
    for workers in (0, os.cpu_count()):
        theirs = subprocess.check_output([python, script, work / "dense.wav", str(workers)]).split()[-1]
        yield f"Ten busy minutes, OpenSoundscape with {workers} workers", f"{float(theirs):.2f} s"
    yield "Ten busy minutes, `scan`", f"{seconds_of(lambda: tagger.scan(work / 'dense.wav')):.2f} s"


def labels(data: Path, run: Path, work: Path, peer: str) -> Iterator[tuple[str, object]]:
    rows, rng = pd.read_csv(data / "esc10/labels.csv"), np.random.default_rng(0)
    swapped, tags = rng.choice(len(rows), 40, replace=False), sorted(set(rows.labels))
    rows.loc[swapped, "labels"] = [rng.choice([tag for tag in tags if tag != own]) for own in rows.labels[swapped]]
    earmark("train", linked_folder(work / "swapped", rows, data / "esc10/audio"), "-o", work / "run", *LABEL_FLAGS)
    first = pd.read_csv(work / "run/suspects.csv").fname[:50]
    yield "Of 40 swapped labels, in the first 50 suspects", first.isin(rows.fname[swapped]).sum()


def main() -> None:
    parts = {part.__name__: part for part in (events, length, peer, labels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds esc10")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/recordings"))
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--peer-python", default=sys.executable, help="one that has opensoundscape and earmark")
    options = parser.parse_args()
    # Fold 5 is not in the data at all, so it shapes neither the weights nor the thresholds.
    rows, run = pd.read_csv(options.data / "esc10/labels.csv").query("fold != 5"), options.output / "model"
    if options.only != ["labels"] and not (run / "report.html").exists():
        data = linked_folder(options.output / "data", rows, options.data / "esc10/audio")
        earmark("train", data, "-o", run, "--fold=1", "--fold=2")
    given = options.data, run, options.output, options.peer_python
    print_table(["Measure", "Result"], (row for name in options.only for row in parts[name](*given)))


if __name__ == "__main__":
    main()
