"""What a night costs on top of a scanned season, and whether a scan that is killed ten times ends with the same table.

    python benchmarks/season.py MODEL SOUNDS WORK [--recordings 1000] [--night 10] [--seconds 60]

The recordings are pieced together from the clips in SOUNDS, such as ESC-10's, and named as an AudioMoth would.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import soundfile

from common import earmark, print_table, seconds_of
from earmark.audio.decode import decode, resample
from earmark.data.names import audio_under

RATE, CLIPS, KILLS, REPEATS = 16000, 200, 10, 3
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def make_recordings(sounds: Path, folder: Path, count: int, seconds: int) -> list[Path]:
    clips = [resample(decode(source), RATE).samples for source in list(audio_under(sounds).values())[:CLIPS]]
    folder.mkdir(parents=True, exist_ok=True)
    starts = (datetime(2024, 4, 1, 20) + timedelta(days=number // 10, hours=number % 10) for number in range(count))
    paths = [folder / f"{start:%Y%m%d_%H%M%S}.WAV" for start in starts]
    for number, path in enumerate(paths):
        rng, samples = np.random.default_rng(number), np.zeros(0, np.float32)
        while len(samples) < seconds * RATE:
            samples = np.append(samples, clips[rng.integers(len(clips))])
        soundfile.write(path, samples[: seconds * RATE].clip(-1, 1), RATE)
    return paths


def scan_command(model: Path, audio: Path, home: Path) -> list[str]:
    """Points the cache into `home` too."""
    os.environ["EARMARK_CACHE"] = str(home / "cache")
    outputs = ["-o", home / "events.csv", "--summary", home / "summary.csv", "--raven", home / "raven"]
    return [*map(str, ["scan", model, audio, *outputs])]


def tables(home: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in [*home.glob("*.csv"), *home.glob("raven/*.txt")]}


def keeping_up(model: Path, season: Path, nights: list[list[Path]], work: Path) -> None:
    def timed(audio: Path, home: Path) -> float:
        return seconds_of(lambda: earmark(*scan_command(model, audio, home)))

    whole, alone, added = timed(season, work / "growing"), [], []
    for number, night in enumerate(nights):
        (folder := work / f"night-{number}/audio").mkdir(parents=True)
        for path in night:
            shutil.copy(path, folder)
            shutil.copy(path, season)
        alone.append(timed(folder, folder.parent))
        added.append(timed(season, work / "growing"))
    nothing = [timed(season, work / "growing") for _ in nights]
    events = (work / "growing/events.csv").read_text().count("\n") - 1
    rows = {"The first scan": [whole], "A night alone": alone, "A night added": added, "Nothing new": nothing}
    print_table([f"{events:,} events", "Seconds"], [(name, f"{np.median(times):.1f}") for name, times in rows.items()])


@contextmanager
def cluster(folder: Path) -> Iterator[list[str]]:
    """A scheduler and two workers on loopback. Gives the options that use them."""
    from distributed import Client

    file = folder / "scheduler.json"
    common = ["--host", "127.0.0.1", "--scheduler-file", file, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1", "--memory-limit", "0"]] * 2]
    processes = [subprocess.Popen([sys.executable, "-m", "dask", *command, *common], **QUIET) for command in commands]
    try:
        with Client(scheduler_file=file, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield ["--scheduler", client.scheduler.address]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def killed(model: Path, season: Path, home: Path, options: list[str], expected: dict[str, bytes]) -> list[object]:
    """Each kill comes a random moment after another twelfth of the recordings is done."""
    command, rng, kills = [*scan_command(model, season, home), *options], np.random.default_rng(0), 0
    total, began = len(audio_under(season)), time.perf_counter()
    for number in range(1, KILLS + 1):
        process = subprocess.Popen([sys.executable, "-m", "earmark", *command], **QUIET)
        while process.poll() is None and len(list(home.glob("raven/*.txt"))) < number * total / (KILLS + 2):
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 0.1))
        kills += process.poll() is None
        process.kill()
        process.wait()
    earmark(*command)
    return [kills, f"{time.perf_counter() - began:.0f}", "yes" if tables(home) == expected else "NO"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "sounds", "work"):
        parser.add_argument(name, type=Path)
    for name, default in {"recordings": 1000, "night": 10, "seconds": 60}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    (work := given.work.absolute()).mkdir(parents=True)
    made = make_recordings(given.sounds, work / "cards", given.recordings + REPEATS * given.night, given.seconds)
    (season := work / "season").mkdir()
    for path in made[: given.recordings]:
        path.rename(season / path.name)
    keeping_up(given.model, season, [made[given.recordings + n :: REPEATS] for n in range(REPEATS)], work)

    earmark(*scan_command(given.model, season, work / "whole"))
    expected = tables(work / "whole")
    rows = [["Night by night", 0, "", "yes" if tables(work / "growing") == expected else "NO"]]
    rows.append(["One job", *killed(given.model, season, work / "one", [], expected)])
    rows.append(["`--jobs 2`", *killed(given.model, season, work / "two", ["--jobs", "2"], expected)])
    with cluster(work) as options:
        rows.append(["Dask, two workers", *killed(given.model, season, work / "dask", options, expected)])
    print_table(["Scan", "Kills", "Seconds", "Tables equal an uninterrupted scan's"], rows)


if __name__ == "__main__":
    main()
