"""The layout of long recordings with annotations."""

from collections import defaultdict

from earmark.audio.decode import length_of
from earmark.audio.source import Source
from earmark.data.annotations import Annotated, read_event_table, read_label_file, recording_named_by
from earmark.data.corpus import MISSING, Corpus
from earmark.data.excerpts import excerpts
from earmark.data.folder import DataFolder
from earmark.data.names import NameIndex
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.messages import some


def annotated_corpus(folder: DataFolder) -> Corpus | None:
    """From a table of events, or from Raven or Audacity files; None if the folder has neither.

    `events.csv` comes last: `scan` writes it along with the files that people then correct.
    """
    annotated = None if folder.table("labels.csv") else _from_label_files(folder)
    if table := folder.table("labels.csv", "annotations.csv") or (None if annotated else folder.table("events.csv")):
        annotated = read_event_table(table)
    if not annotated:
        return None
    audio = folder.audio()
    index, recordings, skipped = NameIndex(audio), {}, {}
    for name, annotations in annotated.items():
        if not (found := name if name in audio else index.find(name)):
            skipped[name] = MISSING
        elif found in recordings:
            raise EarmarkError(f"{table} calls {found} by two names, one of them {name}; use one")
        else:
            try:
                recordings[found] = (audio[found], length_of(audio[found]), annotations)
            except (UnreadableAudio, OSError) as reason:
                skipped[found] = str(reason)
    if len(skipped) > len(recordings):
        raise EarmarkError(f"most of the annotated recordings are missing or unreadable: {some(skipped, 3)}")
    skipped = {name: "it has no annotations" for name in audio if name not in recordings} | skipped
    return Corpus(folder.root, "annotations", excerpts(recordings), skipped)


def _from_label_files(folder: DataFolder) -> dict[str, Annotated]:
    texts = {name: Source(path) for name, path in folder.files.items() if name.lower().endswith(".txt")}
    audio = folder.audio() if texts else {}
    index, annotated = NameIndex(audio), defaultdict[str, Annotated](Annotated)
    for name, source in texts.items():
        own = recording_named_by(name)
        namesake = index.find(own) or index.find(own.partition("/")[2]) or index.find(own.rpartition("/")[2])
        if namesake or name.lower().endswith(".selections.txt"):
            for named, events in (read_label_file(source) or {}).items():
                recording = annotated[index.find(named) or named if named else namesake or own]
                recording.events = list(dict.fromkeys(recording.events + events))  # Raven has a row for each view
    # A few clips in folders per tag may have been labelled in Audacity as well.
    if len({name.partition("/")[0] for name in audio if "/" in name}) > 1 and 2 * len(annotated) <= len(audio):
        return {}
    return annotated if any(recording.events for recording in annotated.values()) else {}
