"""The rows of a submission that scores soundscapes a few seconds at a time. A row is called STEM_END."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from earmark.audio.decode import length_of
from earmark.audio.source import Source
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.parallel import on_all_cores


def _length(source: Source) -> float:
    """0 for a file that cannot be read."""
    try:
        return length_of(source)
    except UnreadableAudio:
        return 0.0


def _by_stem(audio: Mapping[str, Source]) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    for name, source in audio.items():
        if (first := sources.setdefault(PurePosixPath(name).stem, source)) != source:
            raise EarmarkError(f"{first} and {source} would give rows of the same names; move one away")
    return sources


def _row_in(sources: Mapping[str, Source], row: str, row_seconds: float) -> Source | None:
    stem, _, written = row.rpartition("_")
    if stem not in sources:
        return None
    try:
        end = float(written)
    except ValueError:
        end = math.nan
    if not (row_seconds <= end < math.inf and abs(math.remainder(end, row_seconds)) < 1e-6):
        raise EarmarkError(f"the sample's row {row} should end in a multiple of {row_seconds:g}: its last second")
    return replace(sources[stem], span=(end - row_seconds, end))


def soundscape_rows(
    audio: Mapping[str, Source], sample_rows: Sequence[str], row_seconds: float, usual_seconds: float
) -> dict[str, Source | None]:
    """Each row's name and its span of a soundscape.

    The rows are the sample's if that covers the audio, as a hidden one does. One that only shows the form does not,
    and then they follow the files' lengths. An unreadable file is taken to be as long as most others.
    """
    sources = _by_stem(audio)
    lengths = dict(zip(sources, on_all_cores(_length, list(sources.values())), strict=True))
    usual = statistics.median_low([length for length in lengths.values() if length] or [usual_seconds])
    rows = {stem: (length or usual) / row_seconds for stem, length in lengths.items()}
    listed = Counter(row.rpartition("_")[0] for row in sample_rows)
    covered = sum(listed[stem] >= int(count) for stem, count in rows.items())
    if not sources or (listed.keys() >= sources.keys() and 2 * covered > len(sources)):
        names = sample_rows
    else:
        ends = {stem: range(1, max(1, int(count + 0.5)) + 1) for stem, count in rows.items()}
        names = [f"{stem}_{number * row_seconds:.10g}" for stem, numbers in ends.items() for number in numbers]
    return {name: _row_in(sources, name, row_seconds) for name in names}
