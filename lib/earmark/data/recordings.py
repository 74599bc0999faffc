"""The layout of long recordings with annotations."""

from collections.abc import Iterable, Mapping

from earmark.audio.decode import length_of
from earmark.audio.source import Source
from earmark.data.annotations import Annotated, has_times, read_event_table, read_label_file, recording_named_by
from earmark.data.corpus import MISSING, Corpus
from earmark.data.events import Event
from earmark.data.excerpts import excerpts
from earmark.data.folder import DataFolder
from earmark.data.gaps import Recording
from earmark.data.names import NameIndex
from earmark.data.stretches import stretches
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.messages import some

Recordings = dict[str, Annotated]


def annotated_corpus(folder: DataFolder, timed: bool) -> Corpus | None:
    """From a table of events, or from Raven or Audacity files; None if the folder holds clips instead."""
    table = folder.table("labels.csv")
    if not (annotated := read_event_table(table) if table else _without_labels_table(folder)):
        return None
    audio = folder.audio()
    index, recordings, skipped = NameIndex(audio), {}, {}
    for name, annotations in annotated.items():
        if not (found := index.find(name)):
            skipped[name] = MISSING
        elif found in recordings:
            raise EarmarkError(f"the annotations call {found} by two names, one of them {name}; use one")
        else:
            try:
                recordings[found] = (audio[found], length_of(audio[found]), annotations)
            except (UnreadableAudio, OSError) as reason:
                skipped[found] = str(reason)
    if len(skipped) > len(recordings):
        raise EarmarkError(f"most of the annotated recordings are missing or unreadable: {some(skipped, 3)}")
    if table and 2 * sum(_is_cut_out(own.events, length) for _, length, own in recordings.values()) > len(recordings):
        return None
    skipped = {name: "it has no annotations" for name in audio if name not in recordings} | skipped
    listed = [Recording(name, s, n, a.events, a.fold, a.group, a.noisy) for name, (s, n, a) in recordings.items()]
    clips, notes = (stretches if timed else excerpts)(listed)
    return Corpus(folder.root, "annotations", clips, skipped, tuple(notes), read_from="annotations")


def _is_cut_out(events: list[Event], length: float) -> bool:
    """Whether the file is the event itself, whose times say where it was cut from, as in AudioSet and UrbanSound8K."""
    spans = {event[:2] for event in events}
    return len(spans) == 1 and all(start > 0 and abs(end - start - length) < 0.1 * length for start, end in spans)


def _without_labels_table(folder: DataFolder) -> Recordings:
    texts = {name: Source(path) for name, path in folder.files.items() if name.lower().endswith(".txt")}
    table = folder.table("annotations.csv", "events.csv")
    if not (texts or table):
        return {}
    audio, annotated, origins = folder.audio(), Recordings(), dict[str, Source]()
    index = NameIndex(audio)
    for source, name, own in [*_from_label_files(texts, audio, index), *_from_table(table, index)]:
        # `scan` can write the same events three ways, and only one of those may have been corrected.
        if name in annotated and _rounded(own.events) != _rounded(annotated[name].events):
            raise EarmarkError(f"{origins[name]} and {source} differ on {name}; move away the one that is outdated")
        annotated[name], origins[name] = own, source
    tags = {event.tag for own in annotated.values() for event in own.events}
    folders = {name.partition("/")[0] for name in audio if "/" in name}
    may_be_tag_folders, mostly_bare = len(folders) > 1, 2 * len(annotated) <= len(audio)
    if not tags or (may_be_tag_folders and tags <= folders and (table or mostly_bare)):
        return {}  # a folder per tag, some of whose clips were scanned
    if may_be_tag_folders and mostly_bare and not table:
        raise EarmarkError(
            f"only {len(annotated)} of the {len(audio)} recordings in {folder.root} have annotations, so its folders "
            f"may be the tags; move away the other recordings, or the annotations: {some(origins.values(), 1)}"
        )
    return annotated


def _rounded(events: Iterable[Event]) -> set[tuple[float, float, str]]:
    return {(round(event.start, 4), round(event.end, 4), event.tag) for event in events}


def _from_table(table: Source | None, index: NameIndex) -> list[tuple[Source, str, Annotated]]:
    if not (table and has_times(table)):
        return []
    return [(table, index.find(name) or name, own) for name, own in (read_event_table(table) or {}).items()]


def _from_label_files(
    texts: Mapping[str, Source], audio: Iterable[str], index: NameIndex
) -> Iterable[tuple[Source, str, Annotated]]:
    with_audio = {name.rpartition("/")[0] for name in audio}
    for name, source in texts.items():
        own = recording_named_by(name)
        namesake = index.find(own)
        if not namesake and name.rpartition("/")[0] not in with_audio:  # the annotations have a folder of their own
            namesake = index.find(own.partition("/")[2]) or index.find(own.rpartition("/")[2])
        if namesake or name.lower().endswith(".selections.txt"):
            recordings = read_label_file(source) or {}
            for named, events in recordings.items():
                is_namesake = namesake and (not named or namesake.endswith(f"/{named}"))
                found = namesake if is_namesake else index.find(named)
                renamed = namesake if len(recordings) == 1 else None
                # Raven has a row for each view.
                yield source, found or renamed or named or own, Annotated(list(dict.fromkeys(events)))
