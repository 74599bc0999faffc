"""The importer for a reviewer's decisions. They mend the labels that a recording has, or else are all that it has."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from earmark.audio.source import Source
from earmark.data.decisions import Decision, read_decisions
from earmark.errors import EarmarkError
from earmark.labels.choices import plain_path
from earmark.labels.matching import Locator
from earmark.labels.table import Label, LabelTable, by_recording, distinct
from earmark.messages import counted, some

STRETCH = r"(.+)@(\d+\.\d+)-(\d+\.\d+)"  # a clip that was cut from a longer recording


class Place(NamedTuple):
    """One of the data folders."""

    root: Path
    prefix: str
    locator: Locator


class Review:
    """A file of decisions, and where the audio that it names lies. Its own folder is searched alone, if it has one."""

    def __init__(self, path: Path, places: Sequence[Place]) -> None:
        self.path, self.decisions = path, read_decisions(path)
        homes = [place for place in places if plain_path(path).is_relative_to(plain_path(place.root))]
        found = {name: self._find(name, homes) or self._find(name, places) for name in self.names}
        self.audio = {name: home for name, home in found.items() if home}

    @property
    def names(self) -> list[str]:
        """The recordings, as the file calls them."""
        return list(dict.fromkeys(recording_of(decision) for decision in self.decisions))

    @property
    def is_about_labels(self) -> bool:
        """Whether it reviews suspect clips or annotations, and not the events of a scan or a search."""
        offered = [decision for decision in self.decisions if decision.offered]
        has_no_scores = bool(offered) and all(decision.score is None for decision in offered)
        return has_no_scores or any(decision.start is None for decision in self.decisions)

    def _find(self, name: str, places: Sequence[Place]) -> tuple[Place, str] | None:
        found = []
        for place in places:
            file, root = plain_path(self.path), plain_path(place.root)
            table = file.relative_to(root).as_posix() if file.is_relative_to(root) else file.name
            if path := place.locator.find(name, table):
                found.append((place, path))
        # Recorders at two sites give the same names, which then start with their folders'.
        found = [(place, path) for place, path in found if f"/{name}".endswith(f"/{place.prefix}{path}")] or found
        if found[1:]:
            raise EarmarkError(
                f"{name} in {self.path} could be any of {some(place.root / path for place, path in found)}; "
                "move the file into the folder that it is about"
            )
        return found[0] if found else None


def recording_of(decision: Decision) -> str:
    """The file that a decision is about."""
    stretch = re.fullmatch(STRETCH, decision.fname) if decision.start is None else None
    return stretch[1] if stretch else decision.fname


def _span_of(decision: Decision, length: float) -> tuple[float, float]:
    if decision.start is not None and decision.end is not None:
        return decision.start, min(decision.end, length)
    stretch = re.fullmatch(STRETCH, decision.fname)
    return (float(stretch[2]), min(float(stretch[3]), length)) if stretch else (0, length)


def decided_events(reviews: Sequence[Review], place: Place) -> dict[str, set[str]]:
    """The tags that were decided at some time in each of a folder's recordings."""
    tags = defaultdict(set)
    for review in reviews:
        for decision in review.decisions:
            home, path = review.audio.get(decision.fname, (None, ""))
            if home is place and decision.start is not None:
                tags[path].add(decision.tag)
    return dict(tags)


def _mended_clip(labels: list[Label], decision: Decision, origin: str) -> list[Label]:
    if not decision.accepted and decision.start is not None:
        return labels  # the tag may be elsewhere in the clip
    kept = [label for label in labels if label.tag != decision.tag]
    return distinct([*kept, labels[0]._replace(tag=decision.tag if decision.accepted else "", origin=origin, line=0)])


def _mended_annotations(labels: list[Label], decision: Decision, length: float, origin: str) -> list[Label]:
    start, end = _span_of(decision, length)

    def is_meant(label: Label) -> bool:
        if label.start is None or label.end is None or label.tag != decision.tag:
            return False
        if decision.start is None:
            return start <= (label.start + label.end) / 2 < end
        if decision.offered and decision.score is None:  # the annotation itself was reviewed
            return (round(label.start, 6), round(label.end, 6)) == decision.offered[1:3]
        return start <= label.start and label.end <= end

    blank = labels[0]._replace(start=None, end=None, tag="", origin=origin, line=0)
    if not decision.accepted:
        return distinct([*(label for label in labels if not is_meant(label)), blank])
    if decision.start is None:
        return labels
    if decision.offered and decision.score is None:
        labels = [label for label in labels if not is_meant(label)]
    elif any(row.tag == decision.tag and (row.start or 0) < end and start < (row.end or 0) for row in labels):
        return labels  # a person's times are better than a model's
    return distinct([*labels, blank._replace(start=start, end=end, tag=decision.tag)])


def _retagged(labels: list[Label], decision: Decision, length: float) -> list[Label]:
    """A whole stretch that was given another tag keeps its events' times."""
    (start, end), old = _span_of(decision, length), decision.key.tag
    inside = [row.tag == old and start <= ((row.start or 0) + (row.end or 0)) / 2 < end for row in labels]
    return [row._replace(tag=decision.tag) if meant else row for row, meant in zip(labels, inside, strict=True)]


def _with_decision(earlier: Sequence[Decision], decision: Decision, length: float) -> list[Decision]:
    """A decision on a stretch of a reviewed recording overrules those that it contradicts."""
    start, end = _span_of(decision, length)
    if decision.start is None:
        within = [row for row in earlier if row.tag == decision.tag and start <= (row.start or 0) < end]
        if decision.accepted and any(row.accepted for row in within):
            return list(earlier)
        earlier = [row for row in earlier if row not in within]
    return [*earlier, decision._replace(start=start, end=end)]


def apply_review(table: LabelTable, review: Review) -> None:
    """Mend the table's labels, and put the decisions on recordings that have none in `table.reviewed`."""
    labels, origin = by_recording(table.labels), str(review.path)
    names: Mapping[Source, str] = {source: name for name, source in table.audio.items()}
    unused = []
    # Accepted rows first, so that a retag finds the events that its rejected row removes.
    for decision in sorted(review.decisions, key=lambda row: (row.start is None, not row.accepted)):
        name = recording_of(decision)
        if home := review.audio.get(name):
            place, path = home
            name = names.get(place.locator.audio[path], place.prefix + path)
        if name in labels and not labels[name][0].annotated:
            labels[name] = _mended_clip(labels[name], decision, origin)
        elif name in labels and decision.start is None and decision.accepted:
            labels[name] = _retagged(labels[name], decision, table.seconds[name])
        elif name in labels:
            labels[name] = _mended_annotations(labels[name], decision, table.seconds[name], origin)
        elif home and not isinstance(length := place.locator.length(path), str) and (decision.start or 0) < length:
            table.audio[name], table.seconds[name] = place.locator.audio[path], length
            table.reviewed[name] = _with_decision(table.reviewed.get(name, ()), decision, length)
            table.skipped.pop(name, None)
        else:
            unused.append(decision.fname)
    table.labels = [label for rows in labels.values() for label in rows]
    files = some(dict.fromkeys(unused), 3)
    if unused and len(unused) == len(review.decisions):
        raise EarmarkError(f"none of the decisions in {review.path} is about audio in the data: {files}")
    if unused:
        why = "whose audio is missing, unreadable or too short"
        table.notes.append(f"Left out {counted(len(unused), 'decision')} in {review.path.name} {why}: {files}")
    used = counted(len(review.decisions) - len(unused), "decision")
    table.read_from = "; ".join(filter(None, [table.read_from, f"{review.path.name} ({used})"]))
