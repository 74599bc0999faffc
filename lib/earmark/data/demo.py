"""A small generated competition in the 2019 layout: eight synthetic sounds that overlap, and a noisy set."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from numpy.random import Generator

from earmark.data.tables import write_table
from earmark.errors import EarmarkError
from earmark.files import write_whole

RATE = 16000
SIZES = {"train_curated": 240, "train_noisy": 240, "test": 120}
SECOND_TAG_SHARE = 0.3
WRONG_NOISY_SHARE = 0.3


def tone(hertz: np.ndarray, harmonics: int = 1) -> np.ndarray:
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    return np.sum([np.sin(k * phase) / k for k in range(1, harmonics + 1)], axis=0)


def band_noise(length: int, rng: Generator, low: float, high: float) -> np.ndarray:
    hertz = np.fft.rfftfreq(length, 1 / RATE)
    return np.fft.irfft(np.fft.rfft(rng.normal(size=length)) * ((hertz >= low) & (hertz <= high)), length)


def strikes(time: np.ndarray, per_second: float, decay: float) -> np.ndarray:
    return np.exp(-decay * (time % (1 / per_second)))


def bell(time: np.ndarray, rng: Generator) -> np.ndarray:
    partials = rng.uniform(400, 900) * np.array([1, 2.76, 5.4])
    return np.sin(2 * np.pi * partials[:, None] * time).sum(axis=0) * strikes(time, rng.uniform(1, 2), 5)


SOUNDS: dict[str, Callable[[np.ndarray, Generator], np.ndarray]] = {
    "Alarm": lambda t, rng: tone(np.full_like(t, rng.uniform(900, 2400)), 2) * (t * rng.uniform(3, 6) % 1 < 0.5),
    "Bell": bell,
    "Bird": lambda t, rng: tone(rng.uniform(2200, 3500) + 3000 * ((s := rng.uniform(4, 8)) * t % 1)) * strikes(t, s, 9),
    "Clock": lambda t, rng: band_noise(len(t), rng, 1000, 7000) * strikes(t, rng.uniform(3, 7), 150),
    "Drum": lambda t, rng: band_noise(len(t), rng, 40, rng.uniform(250, 600)) * strikes(t, rng.uniform(2, 4), 18),
    "Engine": lambda t, rng: tone(rng.uniform(60, 130) + 4 * np.sin(rng.uniform(20, 50) * t), 14),
    "Siren": lambda t, rng: tone(rng.uniform(700, 1200) + 350 * np.sin(2 * np.pi * rng.uniform(1, 2.5) * t), 3),
    "Steam": lambda t, rng: band_noise(len(t), rng, rng.uniform(2000, 4000), 7800),
}


def _clip(tags: list[str], hiss: float, rng: Generator) -> bytes:
    time = np.arange(int(RATE * np.exp(rng.uniform(np.log(0.6), np.log(6))))) / RATE
    sounds = [SOUNDS[tag](time, rng) for tag in tags]
    mix = np.sum([sound / sound.std() * rng.uniform(0.5, 1) for sound in sounds], axis=0)
    mix = np.pad(mix + hiss * rng.normal(size=len(time)), rng.integers(RATE // 2, size=2))  # silence at both ends
    content = io.BytesIO()
    soundfile.write(content, mix / np.abs(mix).max() * rng.uniform(0.1, 0.9), RATE, format="WAV")
    return content.getvalue()


def generate_competition(root: Path) -> Path:
    """Write the competition, the same every time, unless it is there. `test_post_competition.csv` has the answers."""
    sample = root / "sample_submission.csv"
    marker = root / "generated-by-earmark.txt"
    if not marker.exists() and root.exists() and any(root.iterdir()):
        raise EarmarkError(f"the demo would write its data into {root}, which holds other files; choose another folder")
    if sample.exists():
        return root
    write_whole(marker, "Synthetic sounds, made by `earmark demo`.\n")
    rng, names = np.random.default_rng(2019), list(SOUNDS)
    for part, size in SIZES.items():
        labels = {}
        for index in range(size):
            tags = [names[index % len(names)]]
            if rng.random() < SECOND_TAG_SHARE:
                tags.append(str(rng.choice([name for name in names if name not in tags])))
            name, noisy = f"{rng.integers(16**8):08x}.wav", part == "train_noisy"
            write_whole(root / part / name, _clip(tags, rng.uniform(0.2, 0.8) if noisy else rng.uniform(0, 0.2), rng))
            labels[name] = str(rng.choice(names)) if noisy and rng.random() < WRONG_NOISY_SHARE else ",".join(tags)
        table = pd.DataFrame({"labels": labels}).sort_index()
        if part == "test":
            usage = np.where(np.arange(size) % 4 == 0, "Public", "Private")
            write_table(table.assign(usage=usage), root / "test_post_competition.csv")
            write_table(pd.DataFrame(0, index=table.index, columns=names), sample)
        else:
            write_table(table, root / f"{part}.csv")
    return root
