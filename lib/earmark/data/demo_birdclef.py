"""A small generated competition in BirdCLEF's form, whose species are the demo's synthetic sounds."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from numpy.random import Generator

from earmark.data.demo import RATE, SOUNDS
from earmark.data.folder import SAMPLE
from earmark.files import cache_home, write_whole

SPECIES = ("Alarm", "Bell", "Bird", "Siren", "Steam")
UNHEARD = "Engine"  # in the sample and in no audio, as some of the real tags are
CLIPS, AUTHORS, SOUNDSCAPES = 60, 8, 4
ROW_SECONDS, ROWS, CALLS = 5, 6, 6
SOLUTION = "solution.csv"  # beside the competition's folder


def _recording(tags: list[str], seconds: int, rng: Generator) -> tuple[np.ndarray, list[tuple[float, float, str]]]:
    """Hiss with a call of each tag at a random time, and those calls."""
    samples, calls = 0.01 * rng.normal(size=seconds * RATE), []
    for tag in tags:
        call = SOUNDS[tag](np.arange(int(RATE * rng.uniform(1, 2))) / RATE, rng)
        start = int(rng.integers(len(samples) - len(call)))
        samples[start : start + len(call)] += call / call.std() * rng.uniform(0.02, 0.08)
        calls.append((start / RATE, (start + len(call)) / RATE, tag))
    return samples, calls


def generate_birdclef() -> Path:
    """Write it into the cache, the same every time, unless it is there. Unlike a download, it has test audio."""
    root = cache_home() / "demo-birdclef/birdclef-2026"
    if (root / SAMPLE).exists():
        return root
    rng, clips, truth = np.random.default_rng(2026), [], {}

    def write(name: str, tags: list[str], seconds: int) -> list[tuple[float, float, str]]:
        samples, calls = _recording(tags, seconds, rng)
        soundfile.write(content := io.BytesIO(), samples, RATE, format="OGG")
        write_whole(root / name, content.getvalue())
        return calls

    for number in range(CLIPS):
        primary = SPECIES[number % len(SPECIES)]
        secondary = [tag for tag in SPECIES if tag != primary and rng.random() < 0.08]
        clips.append((primary, str(secondary), f"Recordist {rng.integers(AUTHORS)}", f"{primary}/XC{number}.ogg"))
        write(f"train_audio/{clips[-1][-1]}", [primary, *secondary], int(rng.integers(3, 6)))
    for number in range(SOUNDSCAPES):
        write(f"train_soundscapes/train_{number}.ogg", rng.choice(SPECIES, CALLS).tolist(), ROWS * ROW_SECONDS)
        calls = write(f"test_soundscapes/test_{number}.ogg", rng.choice(SPECIES, CALLS).tolist(), ROWS * ROW_SECONDS)
        for end in range(ROW_SECONDS, (ROWS + 1) * ROW_SECONDS, ROW_SECONDS):
            heard = {tag for start, stop, tag in calls if start < end and stop > end - ROW_SECONDS}
            truth[f"test_{number}_{end}"] = {tag: int(tag in heard) for tag in (*SPECIES, UNHEARD)}
    table = pd.DataFrame(clips, columns=["primary_label", "secondary_labels", "author", "filename"])
    solution = pd.DataFrame.from_dict(truth, orient="index").rename_axis("row_id")
    write_whole(root / "train.csv", table.to_csv(index=False))
    write_whole(root.parent / SOLUTION, solution.to_csv())
    write_whole(root / SAMPLE, (0 * solution[:3]).to_csv())
    return root
