"""Scoring a file of found events against annotations, joined by the recordings' names."""

from collections import defaultdict
from pathlib import Path

from earmark.audio.source import Source
from earmark.data.events import Event
from earmark.data.gaps import with_length
from earmark.data.names import NameIndex
from earmark.data.tables import read_table
from earmark.errors import EarmarkError
from earmark.labels.formats import TEXT_SUFFIXES
from earmark.labels.headings import role_of, time_heading
from earmark.labels.reading import read_annotations
from earmark.messages import counted, say, some
from earmark.scoring.events import Comparison


def holds_events(path: Path) -> bool:
    """Whether these are events rather than clips' scores, which may have a tag called `start` but no column of tags."""
    try:
        headings = [] if path.is_dir() else read_table(Source(path)).columns
    except EarmarkError:
        return path.suffix.lower() in TEXT_SUFFIXES  # Raven's or Audacity's
    return path.is_dir() or (any(map(time_heading, headings)) and "labels" in map(role_of, headings))


def _events(path: Path, keep_outputs: bool = False) -> dict[str, list[Event]]:
    """By recording. Instants get the length that training gives them, or nothing could overlap them."""
    recordings = read_annotations(path, keep_outputs=keep_outputs).events()
    return {name: [*map(with_length, events)] for name, events in recordings.items()}


def score_events(found_file: Path, annotations: Path) -> dict[str, dict]:
    """Figures for `all` events, for the `annotated` recordings alone if there are others, and `per_tag`."""
    truth = _events(annotations)
    if not any(truth.values()):
        raise EarmarkError(f"{annotations} has no event with a start and an end, to score {found_file} against")
    index, found = NameIndex(truth), defaultdict[str, list[Event]](list)
    for name, events in _events(found_file, keep_outputs=True).items():
        if (known := index.find(name) or name) in found:
            raise EarmarkError(
                f"several recordings in {found_file} fit {known} in {annotations}; give its folder there"
            )
        found[known] = events
    unannotated = [name for name, events in found.items() if events and name not in truth]
    if unannotated and not found.keys() & truth.keys():
        raise EarmarkError(f"no recording in {found_file} has annotations in {annotations}: {some(unannotated, 3)}")
    comparison = Comparison(found, truth)
    results: dict[str, dict] = {"all": comparison.overall()}
    if unannotated:
        say(f"Events count as false in {counted(len(unannotated), 'unannotated recording')}: {some(unannotated)}")
        results["annotated"] = Comparison({name: found[name] for name in truth}, truth).overall()
    return results | {"per_tag": comparison.per_tag()}
