"""What a model costs per test file, measured here."""

import tempfile
import time
from pathlib import Path

import torch

from earmark.audio.source import Source
from earmark.data.competitions import Competition
from earmark.kaggle.probes import write_probe
from earmark.messages import duration
from earmark.tagging.hardware import device_name
from earmark.tagging.soundscapes import soundscape_steps
from earmark.tagging.tagger import Tagger

CLIP_SECONDS = (2, 7, 22)  # their mean is the 2019 test set's
LONGEST_PROBE_SECONDS = 60  # a longer soundscape costs in proportion


def seconds_per_file(tagger: Tagger, competition: Competition, cores: int | None = None) -> float:
    """From a clip's or a soundscape's file to its scores, on at most so many cores."""
    row_seconds, threads = competition.row_seconds, torch.get_num_threads()
    lengths = [min(competition.test_seconds, LONGEST_PROBE_SECONDS)] if row_seconds else CLIP_SECONDS

    def score(paths: list[Path]) -> object:
        return soundscape_steps(tagger, Source(paths[0]), row_seconds) if row_seconds else tagger.tag(paths)

    with tempfile.TemporaryDirectory() as folder:
        # The first only builds filters and kernels. It has a length of its own, so that no cache serves the others.
        first, *timed = (
            write_probe(Path(folder), str(place), seconds, bool(row_seconds))
            for place, seconds in enumerate([0.9 * lengths[0], *lengths])
        )
        torch.set_num_threads(min(threads, cores or threads))
        try:
            score([first])
            start = time.perf_counter()
            score(timed)
            each = (time.perf_counter() - start) / len(timed)
        finally:
            torch.set_num_threads(threads)
    return each * competition.test_seconds / lengths[0] if row_seconds else each


def cost_line(each: float, competition: Competition) -> str:
    """`seconds_per_file` in words, with the whole test set's time."""
    noun, files = "soundscape" if competition.row_seconds else "clip", competition.test_files
    whole = f"{duration(each * files)} for {files:,} {noun}s"
    return f"This model takes {each:.2f} s a {noun} on this {device_name()}: {whole}."
