"""A few generated recordings with annotated events, on which to learn about finding events."""

import io
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator

from earmark.data.demo import RATE, band_noise, tone
from earmark.data.output import write_rows
from earmark.files import cache_home, write_whole

RECORDINGS, SECONDS = 12, 12
CALLS = {"hoot": (450, 400, 3), "chirp": (2500, 4500, 1), "whistle": (3000, 1800, 2)}  # from Hz, to Hz, harmonics


def _call(tag: str, rng: Generator) -> np.ndarray:
    first, last, harmonics = CALLS[tag]
    length = int(RATE * rng.uniform(0.2, 0.5))
    hertz = np.linspace(first, last, length) * rng.uniform(0.85, 1.15)
    return tone(hertz, harmonics) * np.hanning(length) ** 0.3 * 10 ** rng.uniform(-2.2, -0.7)


def generate_recordings() -> Path:
    """A folder in the cache, with loud and faint calls over noise, and `annotations.csv`. The same every time."""
    root, rng, rows = cache_home() / "demo-recordings", np.random.default_rng(6), list[tuple]()
    for name in (f"night-{number + 1:02}.wav" for number in range(RECORDINGS)):
        samples = band_noise(SECONDS * RATE, rng, 0, 1000) * 0.05 + rng.normal(0, 0.01, SECONDS * RATE)
        for tag in CALLS:
            for start in rng.choice(SECONDS - 1, 4, replace=False) + rng.uniform(0, 0.4, 4):
                call = _call(tag, rng)
                samples[round(start * RATE) :][: len(call)] += call
                rows.append((name, round(start, 3), round(start + len(call) / RATE, 3), tag))
        soundfile.write(content := io.BytesIO(), samples, RATE, format="WAV")
        write_whole(root / name, content.getvalue())
    write_rows(root / "annotations.csv", [("fname", "start", "end", "tag"), *sorted(rows)])
    return root
