"""The feature cache: one unpadded float16 file per clip and feature, keyed by audio content and settings."""

import functools
import io
import os
import re
import shutil
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from platformdirs import user_cache_path
from pydantic import BaseModel

from earmark.audio.decode import LONGEST_CLIP_SECONDS, decode
from earmark.audio.effects import Effect
from earmark.audio.loudness import level_of
from earmark.audio.silence import DETECTORS, peak_of
from earmark.audio.source import Source
from earmark.errors import UnreadableAudio
from earmark.features.extract import Extractor
from earmark.files import digest_of, write_whole
from earmark.messages import progress_bar
from earmark.parallel import on_all_cores
from earmark.recipes.settings import Feature

VERSION = 1  # raise it when the same audio and settings would give other values
# numpy reads a header with `ast`, which fails at random in some Python 3.11 and 3.12 releases if threads overlap.
HEADER_LOCK = threading.Lock()


class Kept(BaseModel):
    """What a silence method leaves of a clip, in seconds: its first and last moment, and the total."""

    start: float
    stop: float
    seconds: float


class Summary(BaseModel):
    """What is known of a clip without decoding it again."""

    digest: str
    seconds: float
    peak: float
    level: float  # of the loudest moment, in dB
    kept: dict[str, Kept]


class Variant(NamedTuple):
    feature: Feature
    effect: Effect | None = None


def _summarise(extractor: Extractor) -> Summary:
    samples, rate = extractor.sound
    masks = {method: extractor.kept(method) for method in DETECTORS}
    return Summary(
        digest=digest_of(str(rate).encode(), np.ascontiguousarray(samples).data),
        seconds=extractor.sound.seconds,
        peak=peak_of(samples),
        level=level_of(extractor.sound),
        kept={
            method: Kept(
                start=keep.argmax() / rate,
                stop=(len(keep) - keep[::-1].argmax()) / rate,
                seconds=np.count_nonzero(keep) / rate,
            )
            for method, keep in masks.items()
        },
    )


@functools.cache
def _folder_name(feature: Feature) -> str:
    return f"{feature.name}-{digest_of(feature.model_dump_json(exclude={'name'}, exclude_none=True).encode())[:12]}"


class Cache:
    """Lives in `EARMARK_CACHE`, else in the user's cache folder. Any number of processes may share it."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = Path(home or os.environ.get("EARMARK_CACHE") or user_cache_path("earmark")).absolute()
        self.root = self.home / f"v{VERSION}"

    def _folders(self) -> list[Path]:
        """Only the cache's own, since `EARMARK_CACHE` may name a folder that holds other things."""
        return [path for path in sorted(self.root.glob("*")) if re.fullmatch(r"summaries|.+-[0-9a-f]{12}", path.name)]

    def sizes(self) -> dict[str, int]:
        """Bytes in each of its folders."""
        return {folder.name: sum(file.stat().st_size for file in folder.iterdir()) for folder in self._folders()}

    def clear(self) -> None:
        for folder in self._folders():
            shutil.rmtree(folder)

    def _entry(self, digest: str, variant: Variant) -> Path:
        name = f"{digest}-{variant.effect}.npy" if variant.effect else f"{digest}.npy"
        return self.root / _folder_name(variant.feature) / name

    def read(self, digest: str, variant: Variant) -> np.ndarray:
        """(frames, bins), mapped: only the frames that are used get read."""
        with HEADER_LOCK:
            return np.load(self._entry(digest, variant), mmap_mode="r")

    def _has(self, digest: str, variant: Variant) -> bool:
        try:
            self.read(digest, variant)
        except (OSError, ValueError, EOFError):  # missing, or cut short by a power failure
            return False
        return True

    def _summary_file(self, source: Source) -> Path:
        return self.root / "summaries" / f"{digest_of(os.fsencode(source.stamp()))}.json"

    def _warm(self, source: Source, variants: Sequence[Variant]) -> Summary | None:
        try:
            summary = Summary.model_validate_json(self._summary_file(source).read_bytes())
        except (OSError, ValueError):
            return None
        complete = summary.kept.keys() == DETECTORS.keys() and all(self._has(summary.digest, v) for v in variants)
        return summary if complete else None

    def _build(self, source: Source, variants: Sequence[Variant]) -> Summary | UnreadableAudio:
        try:
            extractor = Extractor(decode(source, LONGEST_CLIP_SECONDS))
        except UnreadableAudio as reason:
            return reason
        summary = _summarise(extractor)
        for variant in variants:
            if not self._has(summary.digest, variant):
                content = io.BytesIO()
                np.save(content, extractor.stored(*variant))
                write_whole(self._entry(summary.digest, variant), content.getvalue())
        write_whole(self._summary_file(source), summary.model_dump_json())
        return summary

    def fill(self, wanted: Mapping[Source, Sequence[Variant]]) -> dict[Source, Summary | UnreadableAudio]:
        """Make what is missing, decoding each clip at most once. Gives each clip's summary, or why it has none."""
        warm = {source: summary for source in wanted if (summary := self._warm(source, wanted[source]))}
        cold = [source for source in wanted if source not in warm]
        with progress_bar(len(cold), "features") as bar:
            built = on_all_cores(lambda source: self._build(source, wanted[source]), cold, bar.update)
        return {**warm, **dict(zip(cold, built, strict=True))}
