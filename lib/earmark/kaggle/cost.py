"""What a model costs per test clip, measured here."""

import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch

from earmark.tagging.model_file import Header, Weights
from earmark.tagging.tagger import Tagger

PROBE_SECONDS = (2, 7, 22)  # their mean is the 2019 test set's
PROBE_RATE = 44100
TIMED_CORES = 2  # a big machine must not promise what a small kernel cannot keep


def seconds_per_clip(header: Header, weights: Weights, fast: bool = False) -> float:
    """From file to scores."""
    tagger = Tagger(header, weights, fast)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{seconds}.wav" for seconds in PROBE_SECONDS]
        for path, seconds in zip(paths, PROBE_SECONDS, strict=True):
            soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, seconds * PROBE_RATE), PROBE_RATE)
        threads = torch.get_num_threads()
        torch.set_num_threads(min(threads, TIMED_CORES))
        try:
            tagger.tag(paths[0])  # builds filters and kernels
            start = time.perf_counter()
            tagger.tag(paths)
            return (time.perf_counter() - start) / len(paths)
        finally:
            torch.set_num_threads(threads)
