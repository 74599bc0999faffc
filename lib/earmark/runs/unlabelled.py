"""The recordings of `--unlabelled`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from earmark.audio.decode import length_of
from earmark.audio.source import Source
from earmark.data.names import name_audio
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.features.cache import Summary, Variant
from earmark.features.dataset import Dataset
from earmark.messages import counted, say, some
from earmark.recipes.settings import HEAD, Feature, Plan

PIECE_SECONDS = 600


def check_unlabelled(folder: Path, plan: Plan) -> None:
    if not folder.is_dir():
        raise EarmarkError(f"there is no folder {folder} to take unlabelled audio from")
    if not (plan.networks and plan.hears_time) or plan.name == HEAD:
        raise EarmarkError(f"{plan.name} cannot learn from unlabelled audio; use default, scratch or birdclef")
    name_audio([folder])


def _pieces(source: Source) -> list[Source]:
    """The file in spans that fit in memory."""
    with suppress(UnreadableAudio):  # the cache will say why
        if (count := math.ceil((seconds := length_of(source)) / PIECE_SECONDS)) > 1:
            return [replace(source, span=(seconds * n / count, seconds * (n + 1) / count)) for n in range(count)]
    return [source]


def with_unlabelled(dataset: Dataset, features: Sequence[Feature]) -> Dataset:
    """With the corpus's unlabelled recordings in the cache, less any that are labelled: those may validate."""
    if not (folder := dataset.corpus.unlabelled):
        return dataset
    clips = dataset.corpus.clips
    labelled = {(clip.source.path.resolve(), clip.source.member) for clip in clips}
    files = {name: s for name, s in name_audio([folder]).items() if (s.path.resolve(), s.member) not in labelled}
    names = {piece: name for name, source in files.items() for piece in _pieces(source)}
    results = dataset.cache.fill({piece: [*map(Variant, features)] for piece in names})
    if unreadable := {names[s]: result for s, result in results.items() if not isinstance(result, Summary)}:
        reasons = some((f"{name} ({reason})" for name, reason in unreadable.items()), 3)
        say(f"Skipped {counted(len(unreadable), 'unlabelled file')}: {reasons}")
    digests = {result.digest for result in results.values() if isinstance(result, Summary)}
    if not (digests := digests - {clip.digest for clip in clips}):
        raise EarmarkError(f"{folder} holds no readable audio that is not labelled already")
    return replace(dataset, unlabelled=tuple(sorted(digests)))
