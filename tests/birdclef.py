"""A tiny competition in BirdCLEF's form, whose species are tones."""

import numpy as np
import pandas as pd
import soundfile

from helpers import RATE, recording, tone, write_audio

SPECIES = {"22961": 300, "gretin1": 1200, "47158son16": 4000}  # the pitches of `recording`'s low, middle and high
UNHEARD = "noaud1"
TAGS = ["gretin1", UNHEARD, "22961", "47158son16"]
STEM = "BC2026_Test_{:04}_S05_20250227_010002"


def write_birdclef(root, per_tag=12, table="train.csv"):
    """As it is downloaded: with no test audio, and three rows in the sample. Every sixth clip has a second tag."""
    rng, rows = np.random.default_rng(0), []
    for tag, hertz in SPECIES.items():
        for index in range(per_tag):
            secondary = [] if index % 6 else [next(other for other in SPECIES if other != tag)]
            seconds = rng.uniform(0.5, 1)
            samples = sum(
                tone(pitch * rng.uniform(0.9, 1.1), seconds, level=0.3)
                for pitch in (hertz, *map(SPECIES.get, secondary))
            )
            write_audio(root / f"train_audio/{tag}/XC{len(rows)}.ogg", samples + rng.normal(0, 0.001, len(samples)))
            rows.append(
                (
                    tag,
                    str(secondary),
                    "['call']",
                    f"Bird {tag}",
                    "Aves",
                    f"Lee, A{index % 8}",
                    4.5,
                    f"{tag}/XC{len(rows)}.ogg",
                )
            )
    headings = [
        "primary_label",
        "secondary_labels",
        "type",
        "common_name",
        "class_name",
        "author",
        "rating",
        "filename",
    ]
    pd.DataFrame(rows, columns=headings).to_csv(root / table, index=False)
    pd.DataFrame({"primary_label": TAGS, "class_name": "Aves"}).to_csv(root / "taxonomy.csv", index=False)
    write_audio(root / "train_soundscapes/unlabelled.ogg", recording(6))
    (root / "test_soundscapes").mkdir()
    (root / "test_soundscapes/readme.txt").write_text("hidden")
    write_sample(root, [f"{STEM.format(1)}_{end}" for end in (5, 10, 15)])
    return root


def write_sample(root, rows, tags=TAGS):
    pd.DataFrame(0.25, pd.Index(rows, name="row_id"), tags).to_csv(root / "sample_submission.csv")


def write_soundscape(root, number, seconds, *events):
    samples = recording(int(np.ceil(seconds)), *events)[: round(seconds * RATE)]
    path = root / f"test_soundscapes/{STEM.format(number)}.ogg"
    path.parent.mkdir(exist_ok=True)
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for start in range(0, len(samples), RATE):  # the Vorbis encoder crashes on one long write
            file.write(samples[start : start + RATE])
    return path


def read_rows(path):
    return pd.read_csv(path, index_col="row_id")
