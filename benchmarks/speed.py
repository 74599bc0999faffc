"""earmark beside the plain versions, on the same cores and clips, in turns within one run.

python benchmarks/speed.py DATA_FOLDER [--only features competition effects training scoring start notebooks loader]
"""

import argparse
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import soundfile
import torch
from fastai.callback.core import Callback
from torch.utils.flop_counter import FlopCounterMode

import peers
from common import earmark, linked_folder, print_table, python, seconds_of
from earmark.audio.decode import decode
from earmark.audio.source import Source
from earmark.data.layouts import load_corpus
from earmark.execution.notebooks import Step, execute
from earmark.features.cache import Cache, Variant
from earmark.features.dataset import prepare
from earmark.features.windows import covering_starts
from earmark.networks import build_network
from earmark.parallel import cores
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Recipe
from earmark.runs.run import Run
from earmark.tagging.hardware import best_device, training_dtype
from earmark.tagging.model_file import Header
from earmark.tagging.tagger import Tagger
from earmark.training.learner import make_learner

TURNS = 3
SIX = list(peers.plain.FEATURES)
Timed = Callable[[], float]


class Row(NamedTuple):
    work: str
    theirs: np.ndarray  # seconds in each turn
    ours: np.ndarray
    peak_share: float | None = None

    def cells(self) -> list[str]:
        ratios = self.theirs / self.ours
        times = [f"{np.median(seconds):.3g} s" for seconds in (self.theirs, self.ours)]
        share = f"{self.peak_share:.0%}" if self.peak_share else ""
        return [self.work, *times, f"{np.median(ratios):.2f}", f"{ratios.min():.2f} to {ratios.max():.2f}", share]


def timed(work: Callable[..., object], *arguments: object) -> Timed:
    return partial(seconds_of, partial(work, *arguments))


def in_turns(*sides: Timed, warm: bool = True) -> np.ndarray:
    """(sides, turns), after a turn that builds filters and kernels."""
    return np.array([[side() for side in sides] for _ in range(TURNS + warm)])[warm:].T


def apart(workers: int = 1) -> ProcessPoolExecutor:
    """The other side gets processes of its own, where earmark has set nothing."""
    return ProcessPoolExecutor(workers, get_context("spawn"), peers.share_cores, (workers,))


def result(pool: ProcessPoolExecutor, work: Callable[..., float], *arguments: object) -> float:
    return pool.submit(work, *arguments).result()


def peak(dtype: torch.dtype) -> float:
    """Operations a second in oneDNN's largest matrix product."""
    matrix = torch.randn(2048, 2048).to(dtype)
    product = timed(torch.ops.mkldnn._linear_pointwise, matrix, matrix, None, "none", [], "")
    return 2 * 2048**3 / min(product() for _ in range(8))


def operations(recipe: Recipe) -> int:
    """In one window's forward pass, done directly."""
    with FlopCounterMode(display=False) as counter:
        build_network(recipe, 10).eval()(torch.zeros(1, 1, recipe.feature.bins, recipe.windows.frames))
    return counter.get_total_flops()


def esc_clips(data: Path, count: int) -> list[Path]:
    return sorted((data / "esc10/audio").iterdir())[3 :: 400 // count][:count]


def features(data: Path, work: Path) -> Iterator[Row]:
    clips = esc_clips(data, 40)

    def ours(names: list[str]) -> float:
        shutil.rmtree(work / "cold", ignore_errors=True)
        variants = [Variant(Catalog().feature(name)) for name in names]
        return seconds_of(lambda: Cache(work / "cold").fill({Source(clip): variants for clip in clips}))

    with apart(cores()) as pool:

        def theirs(make: Callable, names: list[str]) -> Timed:
            return timed(lambda: list(pool.map(partial(peers.save, make, names, work), clips)))

        for title, names in {"all six 2019 features": SIX, **{f"`{name}`": [name] for name in SIX}}.items():
            yield Row(f"40 files to {title}", *in_turns(theirs(peers.plain.features, names), partial(ours, names)))
        for peer, make, name in peers.FEATURE_PEERS:
            yield Row(f"40 files to `{name}`, against {peer}", *in_turns(theirs(make, [name]), partial(ours, [name])))


def competition_clips(data: Path, folder: Path, count: int) -> list[Path]:
    """WAV files of 0.3 to 30 s, with the competition's mean of about 8 s, each cut from another place in its clips."""
    sounds = [soundfile.read(path, dtype="int16") for path in sorted((data / "fsd-clips/audio").iterdir())]
    rng, paths = np.random.default_rng(0), [folder / f"tag-{n % 2}/{n}.wav" for n in range(count)]
    for path, (samples, rate) in zip(paths, itertools.cycle(sounds)):
        path.parent.mkdir(parents=True, exist_ok=True)
        length = round(rate * np.clip(rng.lognormal(1.6, 1.1), 0.3, 30))
        soundfile.write(path, np.resize(np.roll(samples, rng.integers(len(samples))), length), rate)
    return paths


def competition(data: Path, work: Path, count: int = 1200) -> Iterator[Row]:
    """earmark's side is the whole command. The plain side has started and imported already."""
    clips = competition_clips(data, work / "competition", count)

    def ours() -> float:
        shutil.rmtree(work / "cache", ignore_errors=True)
        return seconds_of(lambda: earmark("features", work / "competition", *(f"--feature={name}" for name in SIX)))

    with apart(cores()) as pool:

        def theirs(paths: list[Path]) -> float:
            shutil.rmtree(work / "plain", ignore_errors=True)
            (work / "plain").mkdir()
            save = partial(peers.save, peers.plain.features, SIX, work / "plain")
            return seconds_of(lambda: list(pool.map(save, paths)))

        theirs(clips[: 4 * cores()])
        seconds = in_turns(partial(theirs, clips), ours, warm=False)
        yield Row(f"{count:,} WAV files to all six 2019 features", *seconds)


def effects(data: Path, work: Path) -> Iterator[Row]:
    """Each side has a process for each core, with the samples in memory already."""
    clips = tuple(esc_clips(data, 40))
    shares = [clips[first :: cores()] for first in range(cores())]
    with apart(cores()) as pool:

        def seconds(title: str, side: int) -> float:
            return max(pool.map(partial(peers.effect_seconds, title, side), shares))

        for title in peers.EFFECTS:
            yield Row(f"{title}, 40 clips, against librosa", *in_turns(*(partial(seconds, title, n) for n in (0, 1))))


class TakeTurns(Callback):
    """Run the plain epoch before each of fastai's, and time both."""

    order = -100

    def __init__(self, theirs: Timed) -> None:
        self.theirs, self.seconds = theirs, []

    def before_train(self) -> None:
        self.seconds.append([self.theirs(), time.perf_counter()])

    def after_train(self) -> None:
        self.seconds[-1][1] = time.perf_counter() - self.seconds[-1][1]


def few_clips(data: Path, work: Path) -> Path:
    """Seven clips to train on, which is one of the paper's batches, and two to validate."""
    rows = pd.read_csv(data / "esc10/labels.csv").groupby("labels").head(1)[:9]
    return linked_folder(work / "few", rows.assign(fold=[1, 1, *[2] * 7]), data / "esc10/audio")


def training(data: Path, work: Path) -> Iterator[Row]:
    for name in ("mel-avg", "mel_n-max"):
        recipe = Catalog().recipe(name, epochs=TURNS + 1)
        dataset = prepare(load_corpus(few_clips(data, work)), [recipe.feature])
        paths, theirs = tuple(c.source.path for c in dataset.corpus.clips if c.fold == 2), None
        for dtype in dict.fromkeys([training_dtype(best_device()), torch.float32]):
            with apart() as pool, patch("earmark.training.learner.training_dtype", return_value=dtype):
                # The plain epochs are slow, so the second precision is set against the same ones.
                turns = TakeTurns(
                    partial(next, iter(theirs)) if theirs else partial(result, pool, peers.epoch, recipe, paths)
                )
                make_learner(dataset, recipe, 1).add_cb(turns).fit(recipe.epochs)
            theirs, seconds = [pair[0] for pair in turns.seconds], np.array(turns.seconds[1:]).T
            share = 3 * 105 * operations(recipe) / np.median(seconds[1]) / peak(dtype)
            yield Row(f"An epoch of `{recipe.network}`, 105 windows, {str(dtype)[6:]}", *seconds, share)


def untrained(name: str, fast: bool = False) -> Tagger:
    plan = Catalog().plan(name)
    weights = {(recipe.name, 1): build_network(recipe, 10).state_dict() for recipe in plan.recipes}
    return Tagger(Header(tags=tuple("abcdefghij"), plan=plan, folds=(1,)), weights, fast)


def scoring(data: Path, work: Path) -> Iterator[Row]:
    exact, fast = untrained("paischer-1"), untrained("paischer-1", fast=True)
    sets = {"4 ESC clips": esc_clips(data, 4), "9 competition clips": sorted((data / "fsd-clips/audio").iterdir())}
    with apart() as pool, apart(cores()) as feature_pool:
        for title, clips in sets.items():

            def plain(clips: list[Path] = clips) -> None:
                names = [recipe.feature.name for recipe in exact.plan.recipes]
                made = list(feature_pool.map(partial(peers.plain.features, names=names), clips))
                pool.submit(peers.ensemble, exact.plan, made).result()

            for tagger in (exact, fast):
                tagger.tag(clips[0])
            plain(clips[:2])
            theirs, ours, quick = in_turns(timed(plain), timed(exact.tag, clips), timed(fast.tag, clips), warm=False)
            heard = [exact._spectrograms(decode(Source(clip))) for clip in clips]
            total = sum(
                operations(r) * sum(len(covering_starts(len(own[r.feature]), r.windows)) for own in heard)
                for r in exact.plan.recipes
            )
            yield Row(f"`paischer-1` on {title}", theirs, ours, total / np.median(ours) / peak(torch.float32))
            yield Row(f"`paischer-1 --fast` on {title}", theirs, quick)
        tagger, clips = Tagger.load(trained(data, work, "default")), esc_clips(data, 100)
        baseline = timed(result, pool, peers.baseline_tags, clips)
        yield Row(
            "One fold of `default` on 100 clips, against the baseline", *in_turns(baseline, timed(tagger.tag, clips))
        )


def trained(data: Path, work: Path, recipe: str) -> Path:
    earmark(
        "train",
        few_clips(data, work),
        "-o",
        work / recipe,
        "--recipe",
        recipe,
        "--fold=1",
        "--set=epochs=1",
        "--set=windows_per_clip=1",
    )
    return work / recipe


def start(data: Path, work: Path) -> Iterator[Row]:
    for recipe in ("default", "mel-avg"):
        tag = timed(earmark, "tag", trained(data, work, recipe), esc_clips(data, 1)[0])
        yield Row(
            f"`tag` on one clip with `{recipe}`, against `import torch`",
            *in_turns(timed(python, "-c", "import torch"), tag),
        )
    yield Row(
        "`--help`, against `import torch`", *in_turns(timed(python, "-c", "import torch"), timed(earmark, "--help"))
    )


def notebooks(data: Path, work: Path) -> Iterator[Row]:
    dataset, folder = prepare(load_corpus(few_clips(data, work))), work / "job"
    program = (
        "import sys, pathlib; from earmark.runs.run import Run; run = Run(pathlib.Path(sys.argv[1]));"
        "job = run.job(); learn = job.learner(run.dataset(job.recipe)); learn.fit(1); job.finish(learn)"
    )

    def fresh(job: Timed) -> float:
        shutil.rmtree(folder, ignore_errors=True)
        Run.start(folder, Catalog().plan("mel-avg", epochs=1, windows_per_clip=1), dataset)
        return job()

    notebook = timed(execute, Step("job", "03_train", folder / "out.ipynb", {"run": str(folder)}), {}, lambda: False)
    sides = partial(fresh, timed(python, "-c", program, folder)), partial(fresh, notebook)
    called, driven, imported = in_turns(*sides, timed(python, "-c", "import fastai.vision.all"))
    yield Row("What a notebook adds to a job, against `import fastai.vision.all`", imported, driven - called)


def loader(data: Path, work: Path) -> Iterator[Row]:
    for name in ("mel-avg", "default"):
        recipe = Catalog().recipe(name)
        batches = make_learner(prepare(load_corpus(data / "esc10"), [recipe.feature]), recipe, 1).dls.train
        (seconds,) = in_turns(timed(lambda b=batches: sum(1 for _ in b.drawn(1000, np.random.default_rng(0)))))
        print(
            f"The loader alone, `{name}`: {1000 * recipe.windows_per_clip / np.median(seconds):,.0f} windows a second"
        )
    yield from ()


def main() -> None:
    parts = {
        part.__name__: part for part in (features, competition, effects, start, notebooks, scoring, training, loader)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds esc10 and fsd-clips")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        os.environ["EARMARK_CACHE"] = f"{work}/cache"
        rows = (row.cells() for name in options.only for row in parts[name](options.data, Path(work)))
        print_table(["Work", "Plain", "earmark", "Ratio", "Spread", "Of peak"], rows)
    print(f"\nPeak: {peak(torch.float32) / 1e9:,.0f} GFLOPS in float32, {peak(torch.bfloat16) / 1e9:,.0f} in bfloat16")


if __name__ == "__main__":
    main()
