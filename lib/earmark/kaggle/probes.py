"""Noise in the form of a competition's test audio."""

from pathlib import Path

import numpy as np
import soundfile

CLIP_RATE, SOUNDSCAPE_RATE = 44100, 32000


def write_probe(folder: Path, stem: str, seconds: float, is_soundscape: bool) -> Path:
    """An Ogg file for a soundscape and a WAV file for a clip, as the known competitions have them."""
    path, rate = (folder / f"{stem}.ogg", SOUNDSCAPE_RATE) if is_soundscape else (folder / f"{stem}.wav", CLIP_RATE)
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, round(seconds * rate))
    with soundfile.SoundFile(path, "w", rate, 1) as file:
        for start in range(0, len(samples), rate):  # libsndfile's Vorbis encoder crashes on one long write
            file.write(samples[start : start + rate])
    return path
