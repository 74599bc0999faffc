"""`scan`, `tag`, `yamnet` and an exported model, side by side with an earlier checkout and with peers.

python benchmarks/scoring_speed.py DATA_FOLDER EARLIER_CHECKOUT [--only PART...] [--peer-python PYTHON] [--share 1]

The models are trained once, in the output folder. Each time is of a whole command, with graphs but no scans cached.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile

from common import linked_folder, print_table
from earmark.audio.decode import decode, resample
from earmark.audio.source import Source
from earmark.data.events import Event
from earmark.scoring.events import Comparison

HERE = Path(__file__).absolute().parent
RATE, CLIP_SECONDS = 44100, 5
# A small process starts each command, since a child's peak memory counts what its parent held.
STARTER = """import os, sys
_, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(bool(status))"""

Row = tuple[str, str, str, str]


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    mebibytes: float
    printed: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.processor_seconds:.2f} s of CPU)"


def compared(title: str, theirs: Cost, ours: Cost) -> Row:
    ratios = theirs.seconds / ours.seconds, theirs.processor_seconds / ours.processor_seconds
    return title, str(theirs), str(ours), "{:.2f} ({:.2f})".format(*ratios)


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.work, self.earlier, self.share = options.output.absolute(), options.earlier.absolute(), options.share
        self.audio, self.peer = options.data.absolute() / "esc10/audio", options.peer_python
        self.rows, self.given_model = pd.read_csv(options.data / "esc10/labels.csv"), options.model
        self.work.mkdir(parents=True, exist_ok=True)

    def run(self, *command: object, checkout: Path = HERE.parent, python: str = sys.executable) -> Cost:
        cache = self.work / f"cache-{'earlier' if checkout == self.earlier else 'now'}"
        for remembered in cache.glob("*/scans-*"):
            shutil.rmtree(remembered)
        variables = {"PYTHONPATH": str(checkout / "lib"), "EARMARK_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": ""}
        whole, began = [sys.executable, "-S", "-c", STARTER, python, *map(str, command)], time.perf_counter()
        result = subprocess.run(whole, env=os.environ | variables, capture_output=True, text=True)
        if result.returncode:
            sys.exit(result.stderr)
        printed, _, used = result.stdout.rstrip().rpartition("\n")
        return Cost(time.perf_counter() - began, *map(float, used.split()), printed)

    def earmark(self, *arguments: object, earlier: bool = False) -> Cost:
        (self.work / "out.csv").unlink(missing_ok=True)
        return self.run("-m", "earmark", *arguments, checkout=self.earlier if earlier else HERE.parent)

    def _trained(self, name: str, *flags: str) -> Path:
        """Fold 5 is not in the data at all. A first clip is tagged, so that graphs are in the cache."""
        run, earlier = self.work / name, name == "earlier"
        if not (run / "report.html").exists():
            data = linked_folder(self.work / "data", self.rows.query("fold != 5"), self.audio)
            self.earmark("train", data, "-o", run, *flags, earlier=earlier)
        return run if earlier else self._warmed(run)

    def _warmed(self, model: Path) -> Path:
        self.earmark("tag", model, self.audio / self.rows.fname[0], "--fast")
        return model

    @cached_property
    def old(self) -> Path:
        """Its speed does not depend on its epochs."""
        return self._trained("earlier", "--set=epochs=1")

    @cached_property
    def default(self) -> Path:
        return self._warmed(self.given_model) if self.given_model else self._trained("default")

    @cached_property
    def detector(self) -> Path:
        """What `default` leaves for brief events that it finds nearly perfectly."""
        return self._trained("detector", "--fold=1", "--set=epochs=6")

    @cached_property
    def detectors(self) -> Path:
        """What it leaves for harder ones."""
        return self._trained("detectors", "--set=epochs=6")

    @cached_property
    def hour(self) -> tuple[Path, list[Event]]:
        """Fold 5's clips back to back over hiss, again and again, and where they are."""
        rng, held_out = np.random.default_rng(0), self.rows.query("fold == 5")
        chosen = held_out.sample(round(self.share * 3600 / CLIP_SECONDS), replace=True, random_state=0)
        sounds = {name: resample(decode(Source(self.audio / name)), RATE).samples for name in held_out.fname}
        with soundfile.SoundFile(path := self.work / "hour.wav", "w", RATE, 1) as file:
            for name in chosen.fname:
                sound = np.resize(sounds[name], CLIP_SECONDS * RATE)
                file.write((sound + 0.003 * rng.standard_normal(len(sound), np.float32)).clip(-1, 1))
        return path, [Event(n * CLIP_SECONDS, (n + 1) * CLIP_SECONDS, tag) for n, tag in enumerate(chosen.labels)]

    def _f1(self) -> float:
        events = [Event(*row) for row in pd.read_csv(self.work / "out.csv")[["start", "end", "tag"]].to_numpy()]
        return Comparison({"hour": events}, {"hour": self.hour[1]}).overall()["segment_f1"]

    def scan(self) -> Iterator[Row]:
        given = self.hour[0], "-o", self.work / "out.csv"
        theirs = self.earmark("scan", self.old, *given, earlier=True)
        models = {"`default`": self.default, "one detector": self.detector, "four detectors": self.detectors}
        for name, model in models.items():
            for flags in ((), ("--fast",)):
                ours = self.earmark("scan", model, *given, *flags)
                title = f"`{' '.join(['scan', *flags])}` of a busy hour, {name}, segment F1 {self._f1():.3f}"
                yield compared(title, theirs, ours)

    def opensoundscape(self) -> Iterator[Row]:
        """Ten minutes, timed within each process after a first pass."""
        samples, path = soundfile.read(self.hour[0], 600 * RATE, dtype="int16")[0], self.work / "minutes.wav"
        soundfile.write(path, samples, RATE)

        def inside(*command: object, python: str = sys.executable) -> Cost:
            return Cost(*map(float, self.run(*command, python=python).printed.split()[-2:]), 0, "")

        peers = [inside(HERE / "opensoundscape_peer.py", path, workers, python=self.peer) for workers in (0, 2)]
        ours = inside(HERE / "timed_scan.py", self.detector, path)
        yield compared("`scan` against OpenSoundscape, ten busy minutes", min(peers), ours)

    def yamnet(self) -> Iterator[Row]:
        soundfile.write(path := self.work / "16k.wav", *resample(decode(Source(self.hour[0])), 16000))
        self._warmed(Path("yamnet"))
        theirs = min(self.run(HERE / "litert_peer.py", path, threads) for threads in (1, 2))
        for flags in ((), ("--fast",)):
            ours = self.earmark("scan", "yamnet", path, "--overlap=0.5", "-o", self.work / "out.csv", *flags)
            yield compared(f"`{' '.join(['scan yamnet', *flags])}` of an hour against LiteRT", theirs, ours)

    def _files(self, seconds: float, count: int) -> Iterator[Row]:
        samples = resample(decode(Source(self.hour[0], span=(0, 600))), 16000).samples
        shutil.rmtree(folder := self.work / "files", ignore_errors=True)
        folder.mkdir()
        size = round(seconds * 16000)
        for place, start in enumerate(np.linspace(0, len(samples) - size, round(self.share * count)).astype(int)):
            soundfile.write(folder / f"{place}.wav", samples[start : start + size], 16000)
        for command in ("tag", "scan"):
            theirs = self.earmark(command, self.old, folder, "-o", self.work / "out.csv", earlier=True)
            for name, model in (("`default`", self.default), ("one detector", self.detector)):
                ours = self.earmark(command, model, folder, "-o", self.work / "out.csv")
                yield compared(f"`{command}` of {place + 1:,} files of {seconds} s, {name}", theirs, ours)
        shutil.rmtree(folder)

    def short(self) -> Iterator[Row]:
        return self._files(0.3, 2000)

    def long(self) -> Iterator[Row]:
        """A twentieth of 2,000 files, which would take the earlier code four minutes a command."""
        return self._files(30, 100)

    def export(self) -> Iterator[Row]:
        theirs = min(self.run("-c", "import torch") for _ in range(5))
        for name, model in (("`default`", self.default), ("one detector", self.detector)):
            self.earmark("export", model, "-o", exported := self.work / "model.onnx")
            ours = min(self.earmark("tag", exported, self.audio / self.rows.fname[0]) for _ in range(5))
            yield compared(f"`tag` of one clip, {name} exported, against `import torch`", theirs, ours)

    def memory(self) -> Iterator[Row]:
        """Long files are streamed one at a time, so one of eight hours stands for sixteen. Silence is quicker."""
        (folder := self.work / "nights").mkdir(exist_ok=True)
        for place in range(16):
            with soundfile.SoundFile(folder / f"{place}.wav", "w", 16000, 1) as file:
                for _ in range(round(self.share * (10 if place else 480))):
                    file.write(np.zeros(60 * 16000, np.int16))
        ours = self.earmark("tag", self.default, self.hour[0], folder)
        shutil.rmtree(folder)
        yield "`tag` of a busy hour, a file of eight hours and 15 of ten minutes", "", f"{ours.mebibytes:.0f} MiB", ""


def main() -> None:
    parts = ["scan", "opensoundscape", "yamnet", "short", "long", "export", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds esc10")
    parser.add_argument("earlier", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/scoring-speed"))
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--model", type=Path, help="a run of default on ESC-10 without fold 5; else one is trained")
    parser.add_argument("--peer-python", default=sys.executable, help="one that has opensoundscape")
    parser.add_argument("--share", type=float, default=1, help="of the audio, for a trial")
    bench = Bench(options := parser.parse_args())
    rows = (row for part in options.only for row in getattr(bench, part)())
    print_table(["Work", "Earlier or peer", "Now", "Ratio (of CPU time)"], rows)


if __name__ == "__main__":
    main()
