"""The feature cache: one unpadded float16 file per clip and feature, keyed by audio content and settings."""

import functools
import io
import itertools
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from earmark.audio.decode import LONGEST_CLIP_SECONDS
from earmark.audio.effects import Effect
from earmark.audio.gaps import Gap
from earmark.audio.loudness import level_of
from earmark.audio.silence import DETECTORS, peak_of
from earmark.audio.source import Source
from earmark.audio.spans import Decoded, SpanQueue
from earmark.audio.store import cache_root, note_file
from earmark.errors import UnreadableAudio
from earmark.features.extract import Extractor
from earmark.files import digest_of, write_whole
from earmark.memory import reuse_freed_memory
from earmark.messages import progress_bar
from earmark.parallel import cores, on_all_cores
from earmark.recipes.settings import Feature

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
    gaps: list[Gap] = []  # in the clip or before it, by the recording's clock


class Variant(NamedTuple):
    feature: Feature
    effect: Effect | None = None


def _summarise(extractor: Extractor, gaps: list[Gap]) -> Summary:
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
        gaps=gaps,
    )


@functools.cache
def _folder_name(feature: Feature) -> str:
    return f"{feature.name}-{digest_of(feature.model_dump_json(exclude={'name'}, exclude_none=True).encode())[:12]}"


class Cache:
    """Lives in `EARMARK_CACHE`, else in the user's cache folder. Any number of processes may share it."""

    def __init__(self, home: Path | None = None) -> None:
        self.root = cache_root(home)
        self.home = self.root.parent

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
        return note_file(self.root, source, ".json")

    def _warm(self, source: Source, variants: Sequence[Variant]) -> Summary | None:
        try:
            summary = Summary.model_validate_json(self._summary_file(source).read_bytes())
        except (OSError, ValueError):
            return None
        complete = summary.kept.keys() == DETECTORS.keys() and all(self._has(summary.digest, v) for v in variants)
        return summary if complete else None

    def _build(self, source: Source, decoded: Decoded, variants: Sequence[Variant]) -> Summary:
        extractor = Extractor(decoded.sound)
        summary = _summarise(extractor, decoded.gaps)
        for variant in variants:
            if not self._has(summary.digest, variant):
                content = io.BytesIO()
                np.save(content, extractor.stored(*variant))
                write_whole(self._entry(summary.digest, variant), content.getvalue())
        write_whole(self._summary_file(source), summary.model_dump_json())
        return summary

    def fill(self, wanted: Mapping[Source, Sequence[Variant]]) -> dict[Source, Summary | UnreadableAudio]:
        """Make what is missing, decoding each file at most once. Gives each clip's summary, or why it has none."""

        def build_next(queue: SpanQueue) -> tuple[Source, Summary | UnreadableAudio]:
            source, decoded = queue.take()
            return source, self._build(source, decoded, wanted[source]) if isinstance(decoded, Decoded) else decoded

        reuse_freed_memory()
        warm = {source: summary for source in wanted if (summary := self._warm(source, wanted[source]))}
        cold = [source for source in wanted if source not in warm]
        with progress_bar(len(cold), "features") as bar:
            built = dict(on_all_cores(build_next, _turns(cold), bar.update))
        return {**warm, **{source: built[source] for source in cold}}


def _turns(sources: Sequence[Source]) -> list[SpanQueue]:
    """Each file's queue, once for each of its clips. As many files as there are cores take turns at a time."""
    by_file = defaultdict(list)
    for source in sources:
        by_file[source.path, source.member].append(source)
    turns = [[SpanQueue(clips, LONGEST_CLIP_SECONDS)] * len(clips) for clips in by_file.values()]
    width = cores() if turns[1:] else 1
    rounds = (itertools.zip_longest(*turns[first : first + width]) for first in range(0, len(turns), width))
    return [queue for queues in itertools.chain.from_iterable(rounds) for queue in queues if queue]
