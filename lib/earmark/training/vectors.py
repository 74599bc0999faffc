"""A frozen encoder's vectors of a data set. They are made once, fold by fold, and kept in the cache."""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional as F

from earmark.audio.store import cache_root
from earmark.data.corpus import Clip
from earmark.features.cache import Variant
from earmark.features.dataset import Dataset
from earmark.features.windows import covering_starts, cut_windows
from earmark.files import digest_of, write_whole
from earmark.memory import reuse_freed_memory
from earmark.messages import progress_bar
from earmark.networks.frozen_yamnet import FrozenYamnet
from earmark.networks.probe import Encoded, encode
from earmark.networks.waveform_encoder import waveform_encoder
from earmark.networks.yamnet_weights import pretrained_yamnet
from earmark.recipes.settings import YAMNET, Recipe
from earmark.tagging.frame_scorer import preparation
from earmark.tagging.hardware import as_input, best_device, exact_inference, on_all_threads
from earmark.tagging.hardware import training_autocast as halved
from earmark.tagging.model_file import checksum
from earmark.training.losses import MAYBE, PRESENT
from earmark.training.scenes import Scenes
from earmark.training.split import Example, examples_of
from earmark.training.waves import WaveScenes

VERSION = 1  # raise it when the same data and recipe would give other vectors
MOST_CLEAN_WINDOWS, MOST_MIXED_WINDOWS = 6000, 2400  # of all folds; the window head's cost grows with their square
CACHE_BYTES = 4e9
CLIPS_IN_A_FILE = 500
BATCH, BATCHES_AT_A_TIME = 4, 16
SOUNDING_SHARE = 0.1  # of a step's frames

Pair = tuple[np.ndarray, np.ndarray]  # a window and its targets
Place = tuple[int, int]  # an example's row, and the frame at which a window starts


class Vectors(NamedTuple):
    """A row for each window. The first three are an `Encoded`, in float16."""

    window: Tensor
    steps: Tensor
    audioset: Tensor
    truth: Tensor  # (windows, steps, tags)
    marks: Tensor  # by which the same window is known again


class Part(NamedTuple):
    """One fold's clips, as tagging hears them, and mixed only with each other, so that no other fold is in them."""

    clean: Vectors
    mixed: Vectors


_yamnet = functools.cache(pretrained_yamnet)


@functools.lru_cache(maxsize=1)
def _frozen_yamnet(recipe: Recipe) -> FrozenYamnet:
    return FrozenYamnet(recipe, _yamnet().state_dict()).to(best_device())


def encoder_of(recipe: Recipe) -> nn.Module:
    if recipe.encoder == YAMNET:
        return _frozen_yamnet(recipe)
    return waveform_encoder(recipe.encoder, recipe.windows.frames * recipe.feature.hop)


def mark(window: np.ndarray) -> int:
    return int(digest_of(np.ascontiguousarray(window, np.float32).data)[:15], 16)


def scenes_of(examples: Sequence[Example], recipe: Recipe, dataset: Dataset) -> Scenes:
    kind = WaveScenes if recipe.feature.is_waveform else Scenes
    return kind(examples, recipe, dataset.corpus.tags, dataset.cache)


def _starts(scenes: Scenes, row: int) -> np.ndarray:
    return covering_starts(len(scenes.spectrogram(scenes.examples[row])), scenes.recipe.windows)


def _heard(scenes: Scenes, places: Iterable[Place]) -> Iterable[Pair]:
    """Windows exactly as tagging cuts them."""
    for row, start in places:
        cut = cut_windows(scenes.spectrogram(scenes.examples[row]), np.array([start]), scenes.recipe.windows)
        yield preparation(scenes.recipe)(cut)[0], scenes.targets_at(row, start)


def fair_share(scenes: Scenes, most: int, rng: np.random.Generator) -> list[Place]:
    """Every window or, where there are too many, as many of each tag as can be, from as many clips as can be."""
    places = [(row, start) for row in rng.permutation(len(scenes.examples)) for start in _starts(scenes, row)]
    if len(places) <= most:
        return places
    shuffled = [places[n] for n in rng.permutation(len(places))]
    by_clip = _in_turns(shuffled, lambda row: row)
    return sorted(_in_turns(by_clip, lambda row: scenes.examples[row].tags[:1])[:most])


def _in_turns(places: Sequence[Place], group: Callable[[int], Hashable]) -> list[Place]:
    """Each group's first, then each group's second, and so on."""
    turns = defaultdict[Hashable, Iterator[int]](itertools.count)
    return sorted(places, key=lambda place: next(turns[group(place[0])]))


def _encoded(recipe: Recipe, pairs: Iterable[Pair], exact: bool, tell: Callable[[int], object]) -> Vectors:
    """Windows that are never scored need neither float32 nor YAMNet's own tags."""
    encoder, device, remaining, done = encoder_of(recipe), best_device(), iter(pairs), []

    def work(first: int) -> Vectors:
        windows, targets = map(np.stack, zip(*taken[first : first + BATCH], strict=True))
        with torch.inference_mode(), torch.autocast(device.type, enabled=False) if exact else halved(device):
            encoded = encode(encoder, as_input(windows, device), audioset=exact)
        sounding = torch.from_numpy(targets[:, PRESENT] + targets[:, MAYBE])
        truth = F.adaptive_avg_pool1d(sounding, encoded.steps.shape[1]).mT > SOUNDING_SHARE
        window, steps, audioset = (x.clamp(-6e4, 6e4).half().cpu() for x in encoded)
        return Vectors(window, steps, audioset, truth, torch.tensor([*map(mark, windows)]))

    reuse_freed_memory()
    while taken := list(itertools.islice(remaining, BATCH * BATCHES_AT_A_TIME)):
        with exact_inference():
            done += on_all_threads(work, range(0, len(taken), BATCH), device)
        tell(len(taken))
    return joined(done)


def joined(pieces: Sequence[Vectors]) -> Vectors:
    return Vectors(*map(torch.cat, zip(*pieces, strict=True)))


def _cached(name: str, make: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """Once the folder is full, what was used longest ago goes."""
    path = cache_root() / f"probes-{VERSION:012x}" / f"{name}.safetensors"
    with suppress(OSError, SafetensorError):  # missing, or cut short by a power failure
        os.utime(path)
        return load_file(path)
    tensors = {key: tensor.contiguous() for key, tensor in make().items()}
    write_whole(path, save(tensors))
    with suppress(FileNotFoundError):  # another process is making room too
        files = sorted(path.parent.glob("*.safetensors"), key=lambda file: -file.stat().st_mtime)
        for file, total in zip(files, itertools.accumulate(file.stat().st_size for file in files), strict=True):
            if total > CACHE_BYTES:
                file.unlink()
    return tensors


def _name(recipe: Recipe, dataset: Dataset, clips: Sequence[Clip], *more: object) -> str:
    facts = [(clip.digest, sorted(clip.tags), [event[:3] for event in clip.events or ()]) for clip in clips]
    encoder = checksum(encoder_of(recipe).state_dict()) if recipe.encoder != YAMNET else ""
    settings = recipe.model_dump_json(exclude={"name"})
    return digest_of(f"{VERSION}{settings}{encoder}{dataset.corpus.tags}{facts}{more}".encode())


def _part(dataset: Dataset, recipe: Recipe, fold: int, tell: Callable[[int], object]) -> Part:
    curated = dataset.corpus.curated
    clips = sorted((clip for clip in curated if clip.fold == fold), key=lambda clip: clip.name)
    share, rng = len(clips) / len(curated), np.random.default_rng([recipe.seed, abs(fold)])

    def make() -> dict[str, Tensor]:
        dataset.cache.fill({clip.source: [Variant(recipe.feature)] for clip in clips})
        whole = scenes_of([*map(Example, clips)], recipe, dataset)
        places = fair_share(whole, max(1, round(share * MOST_CLEAN_WINDOWS)), rng)
        clean = _encoded(recipe, _heard(whole, places), True, tell)
        count = max(1, round(share * min(MOST_MIXED_WINDOWS, recipe.epochs * recipe.clips_per_epoch)))
        scenes = scenes_of([example for clip in clips for example in examples_of(clip)], recipe, dataset)
        mixed = _encoded(recipe, scenes.drawn(count, rng).pairs(), False, tell)
        return {f"{n}.{key}": x for n, kind in enumerate((clean, mixed)) for key, x in kind._asdict().items()}

    tensors = _cached(_name(recipe, dataset, clips, fold, share), make)
    return Part(*(Vectors(*(tensors[f"{n}.{key}"] for key in Vectors._fields)) for n in range(2)))


def parts_of(dataset: Dataset, recipe: Recipe) -> dict[int, Part]:
    """Every fold's vectors, for a recipe that has been fitted to the data."""
    with progress_bar(None, recipe.name, " windows") as bar:
        return {fold: _part(dataset, recipe, fold, bar.update) for fold in dataset.corpus.folds}


def clip_vectors(dataset: Dataset, recipe: Recipe, clips: Sequence[Clip]) -> Tensor:
    """Each clip's `Encoded.window`, as the mean of its windows'."""

    def make(chunk: Sequence[Clip]) -> dict[str, Tensor]:
        dataset.cache.fill({clip.source: [Variant(recipe.feature)] for clip in chunk})
        scenes = scenes_of([*map(Example, chunk)], recipe, dataset)
        starts = [_starts(scenes, row) for row in range(len(chunk))]
        heard = _heard(scenes, ((row, start) for row, of_clip in enumerate(starts) for start in of_clip))
        windows = _encoded(recipe, heard, False, bar.update).window.split([*map(len, starts)])
        return {"clips": torch.stack([rows.float().mean(dim=0) for rows in windows]).half()}

    chunks = [clips[first : first + CLIPS_IN_A_FILE] for first in range(0, len(clips), CLIPS_IN_A_FILE)]
    with progress_bar(None, "noisy clips", " windows") as bar:
        return torch.cat([_cached(_name(recipe, dataset, x), functools.partial(make, x))["clips"] for x in chunks])


def as_encoded(vectors: Vectors, rows: Tensor | slice = slice(None)) -> Encoded:
    return Encoded(*(x[rows].to(best_device(), torch.float32) for x in vectors[:3]))
