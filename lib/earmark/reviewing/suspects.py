"""A run's labels as candidates, the most doubtful first."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from earmark.audio.source import Source
from earmark.data.decisions import EventKey, number_in
from earmark.data.output import from_text
from earmark.data.tables import read_table
from earmark.errors import EarmarkError
from earmark.labels.reading import read_data
from earmark.labels.reviews import STRETCH
from earmark.reviewing.candidates import Candidate
from earmark.reviewing.recordings import Recordings
from earmark.runs.run import Run

COLUMNS = ["fname", "likeliest other tag", "its score", "doubt"]


def read_suspects(table: Path, audio: Mapping[str, Source]) -> tuple[list[Candidate], dict[str, Source]]:
    """A candidate for each label in a run's `suspects.csv`, and each clip's audio: the run's data if none is given."""
    record = Run(table.parent).record
    if not table.exists():
        raise EarmarkError(f"{table.parent} has no {table.name}; let its training finish")
    if not {*COLUMNS} <= {*(rows := read_table(Source(table))).columns}:
        raise EarmarkError(f"{table} needs the columns {', '.join(COLUMNS)}")
    if not audio and (gone := [folder for folder in record.folders if not folder.is_dir()]):
        raise EarmarkError(f"the run's data is no longer in {gone[0]}; name its folder after the run")
    tags, found = {clip.name: clip.tags for clip in record.clips}, []
    for line, *cells in rows[COLUMNS].itertuples():
        name, other, score, doubt = map(from_text, cells)
        where, given = f"{table}, line {line}", tags.get(name, ())
        labels = f"Labelled {', '.join(given)}." if given else "Not labelled."
        note = f"{labels} The model gives {other} {number_in(score, where):.2f}." if other and score else labels
        for tag in given or filter(None, [other]):
            key = EventKey(name, None, None, tag)
            found.append(Candidate(key, None, "", number_in(doubt, where), other if given else "", note))
    places = {one.key.fname: _place_of(one.key.fname) for one in found}
    recordings = dict.fromkeys(recording for recording, _ in places.values())
    sources = Recordings(audio or read_data(record.folders, record.choices).audio).find_all(recordings)
    return found, {name: replace(sources[file], span=span) for name, (file, span) in places.items() if file in sources}


def _place_of(clip: str) -> tuple[str, tuple[float, float] | None]:
    parts = re.fullmatch(STRETCH, clip)
    return (parts[1], (float(parts[2]), float(parts[3]))) if parts else (clip, None)
