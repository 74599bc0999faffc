"""Ways to use a noisy set, at equal steps, on data shaped like the 2019 competition. It can stop and go on.

python benchmarks/noisy_labels.py DATA_FOLDER [--choose]
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy import signal

from common import earmark, print_table, remembered, tuning_rows, validate_all

RATE = 16000
CURATED, WRONG, TWO_TAGS = 0.2, 0.4, 0.15
BUDGET = {"epochs": 15, "clips_per_epoch": 480}
METHODS = {
    "curated only": {"noisy_share": 0, "relabel": False},
    "every fifth epoch": {"noisy_share": 0, "noisy_every": 5, "relabel": False},
    "mixed in as given": {"relabel": False},
    "mixed in, judged": {},
}


def degraded(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Band-limited, reverberant and over a background, as sound from a video is."""
    band = signal.butter(4, [rng.uniform(100, 300), rng.uniform(3000, 5000)], "bandpass", fs=RATE, output="sos")
    tail = rng.normal(size=RATE // 2) * np.exp(-6.9 * np.arange(RATE // 2) / (rng.uniform(0.2, 0.6) * RATE))
    room = np.r_[1, tail / np.linalg.norm(tail) * rng.uniform(0.3, 1)]
    heard = signal.sosfilt(band, signal.fftconvolve(samples, room)[: len(samples)])
    background = signal.lfilter([1], [1, -rng.uniform(0.5, 0.98)], rng.normal(size=len(heard)))
    return heard + background * heard.std() / background.std() * 10 ** (-rng.uniform(5, 20) / 20)


def build(folder: Path, rows: pd.DataFrame, audio: Path, held_out: int) -> Path:
    """A fifth of each class's training clips stay curated. A second tag comes from a clip of the same part."""
    if (folder / "labels.csv").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    rng, tags, written = np.random.default_rng(0), sorted(set(rows.labels)), []
    training = rows[rows.fold != held_out]
    curated = training.groupby("labels").sample(frac=CURATED, random_state=0)
    parts = [(rows[rows.fold == held_out], held_out, False), (curated, 0, False)]
    for part, fold, noisy in [*parts, (training.drop(curated.index), None, True)]:
        for clip in part.itertuples():
            others = part[part.labels != clip.labels].sample(int(rng.random() < TWO_TAGS), random_state=rng)
            sounds = [soundfile.read(audio / name)[0] for name in [clip.fname, *others.fname]]
            samples = sum(np.resize(sound, len(sounds[0])) / (np.abs(sound).max() or 1) for sound in sounds)
            labels = [clip.labels, *others.labels]
            if noisy:
                samples = degraded(samples, rng)
                wrong = [tag for tag in tags if tag not in labels]
                labels = [rng.choice(wrong) if rng.random() < WRONG else label for label in labels]
            soundfile.write(folder / clip.fname, 0.9 * samples / (np.abs(samples).max() or 1), RATE)
            written.append((clip.fname, ",".join(labels), fold, noisy))
    table = pd.DataFrame(written, columns=["fname", "labels", "fold", "noisy"], dtype=object)
    table.to_csv(folder / "labels.csv", index=False)
    return folder


def heads_score(data: Path, work: Path, fold: int, relabel: bool, seed: int) -> float:
    def measure() -> float:
        settings = ["--set", f"relabel={relabel}", "--set", f"seed={seed}"]
        earmark("train", data, "-o", run, "--recipe", "quick", "--fold", fold, *settings)
        return json.loads((run / "metrics.json").read_bytes())["lwlrap"]

    run = work / f"quick-{relabel}-{seed}"
    return remembered(run.with_suffix(".json"), measure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds esc50-16k and esc10")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/noisy"))
    parser.add_argument("--choose", action="store_true", help="on the tuning classes' fold 3")
    options = parser.parse_args()
    source, work = options.data / "esc50-16k", options.output / ("choose" if options.choose else "report")
    rows = tuning_rows(options.data) if options.choose else pd.read_csv(source / "labels.csv")
    fold, seeds = (3, [0]) if options.choose else (5, [0, 1, 2])
    data = build(work / "data", rows, source / "audio", fold)
    jobs = [
        (work / f"{place}-{seed}.json", data, "default", fold, BUDGET | settings | {"seed": seed})
        for place, settings in enumerate(METHODS.values())
        for seed in seeds
    ]
    trained = np.reshape([result["lwlrap"] for result in validate_all(jobs)], (len(METHODS), -1))
    scores = {f"Network, {name}": row for name, row in zip(METHODS, trained, strict=True)}
    for name, relabel in {"curated only": False, "with the judged clips": True}.items():
        scores[f"`quick`, {name}"] = np.array([heads_score(data, work, fold, relabel, seed) for seed in seeds])
    cells = [(name, f"{own.mean():.3f}", ", ".join(f"{x:.3f}" for x in own)) for name, own in scores.items()]
    print_table(["Method", "lwlrap", "Each seed"], cells)


if __name__ == "__main__":
    main()
