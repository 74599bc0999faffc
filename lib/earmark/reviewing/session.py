"""The events of one review, each with a number, and what has been decided about them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from earmark.audio.source import Source
from earmark.data.decisions import TIME_DECIMALS, Decision, DecisionFile, EventKey, decisions_path
from earmark.data.names import name_audio
from earmark.errors import EarmarkError
from earmark.reviewing.candidates import Candidate, checked_tag, earlier_name, named, read_candidates
from earmark.reviewing.recordings import Recordings

SUSPECTS = "suspects.csv"


class Verdict(NamedTuple):
    """An accepted event as it now stands, or a rejected one as it was offered."""

    accepted: bool
    start: float | None
    end: float | None
    tag: str


class Session:
    """An event's number is its place in `events`. Those that only the decisions know come after the `offered`."""

    def __init__(
        self, table: Path, candidates: Iterable[Candidate], sources: Mapping[str, Source], file: DecisionFile
    ) -> None:
        self.table, self.sources, self.file = table, sources, file
        self.events = [one for one in candidates if one.key.fname in sources]
        self.offered = len(self.events)
        self._added: set[int] = set()
        self._index()

    def _index(self) -> None:
        self._numbers = {one.key: number for number, one in enumerate(self.events)}
        self._by_recording = defaultdict(list)
        for number, one in enumerate(self.events):
            self._by_recording[one.key.fname].append(number)

    @property
    def needs_name(self) -> bool:
        return bool(self.offered) and not self.events[0].key.tag

    def name(self, tag: str) -> None:
        """Give the hits of a search their tag."""
        self.events = named(self.events, checked_tag(tag))
        self._index()
        self.refresh()

    def refresh(self) -> None:
        """Take up decisions that were made earlier or elsewhere, also on events that the table no longer has."""
        self.file.refresh()
        for key, rows in () if self.needs_name else self.file.by_event.items():
            if key not in self._numbers and key.fname in self.sources:
                self._append(key, added=not rows[0].offered)

    def _append(self, key: EventKey, added: bool) -> int:
        self._numbers[key] = number = len(self.events)
        self.events.append(Candidate(key, note="Added by you." if added else "No longer among the events."))
        self._by_recording[key.fname].append(number)
        if added:
            self._added.add(number)
        return number

    def is_added(self, number: int) -> bool:
        return number in self._added

    def verdict(self, number: int) -> Verdict | None:
        if not (rows := self.file.by_event.get(self.events[number].key)):
            return None
        row = next((row for row in rows if row.accepted), rows[0])
        return Verdict(row.accepted, row.start, row.end, row.tag)

    def standing(self, number: int) -> EventKey:
        """The event with the times and the tag that it has now."""
        key, verdict = self.events[number].key, self.verdict(number)
        return EventKey(key.fname, *verdict[1:]) if verdict else key

    def numbers(self) -> list[int]:
        """Every event but those that were added and then taken back."""
        return [*range(self.offered), *filter(self.verdict, range(self.offered, len(self.events)))]

    def beside(self, number: int) -> list[int]:
        """The other events of the same recording."""
        others = self._by_recording[self.events[number].key.fname]
        return [other for other in others if other != number and (other < self.offered or self.verdict(other))]

    def decide(self, verdicts: Mapping[int, Verdict | None]) -> None:
        """Save these verdicts together. None makes an event undecided."""
        changes: dict[EventKey, list[Decision]] = {}
        moved: dict[int, EventKey] = {}
        for number, verdict in verdicts.items():
            key = self.events[number].key
            if not self.is_added(number):
                changes[key] = _rows(self.events[number], verdict and _tidied(verdict))
                continue
            changes.setdefault(key, [])
            if verdict:  # nobody offered it, so there is no old tag to reject
                moved[number] = key = self._free_key(number, EventKey(key.fname, *_tidied(verdict)[1:]))
                changes[key] = [Decision(*key, verdict.accepted)]
        self.file.change(changes)
        for number, key in moved.items():
            self._numbers.pop(self.events[number].key, None)
            self._numbers[key], self.events[number] = number, self.events[number]._replace(key=key)

    def _free_key(self, number: int, key: EventKey) -> EventKey:
        if self._numbers.get(key, number) != number:
            raise EarmarkError(f"{key.tag} is there already")
        return key

    def add(self, beside: int, verdict: Verdict) -> int:
        """Accept a missed event in the recording of another. Gives its number."""
        key = EventKey(self.events[beside].key.fname, *_tidied(verdict)[1:])
        number = self._numbers[key] if key in self._numbers else self._append(key, added=True)
        self.decide({number: verdict})
        return number

    def progress(self) -> dict[str, tuple[int, int]]:
        """For each tag: how many events are decided, and how many there are."""
        done = Counter(key.tag for key in self.file.by_event if key in self._numbers)
        total = Counter(self.events[number].key.tag for number in self.numbers())
        return {tag: (done[tag], total[tag]) for tag in sorted(total, key=str.casefold)}


def _tidied(verdict: Verdict) -> Verdict:
    start, end = verdict.start, verdict.end
    if (start, end) != (None, None):
        if start is None or end is None or not 0 <= start <= end:
            raise EarmarkError("an event must end after it starts")
        start, end = round(start, TIME_DECIMALS), round(end, TIME_DECIMALS)
    return Verdict(verdict.accepted, start, end, checked_tag(verdict.tag))


def _rows(event: Candidate, verdict: Verdict | None) -> list[Decision]:
    if not verdict:
        return []
    rejected = Decision(*event.key, False, event.score, event.key)
    if not verdict.accepted:
        return [rejected]
    accepted = rejected._replace(start=verdict.start, end=verdict.end, accepted=True)
    return [accepted] if verdict.tag == event.key.tag else [rejected, accepted._replace(tag=verdict.tag, score=None)]


def open_session(events: Path, audio: Sequence[Path], decisions: Path | None = None, tag: str | None = None) -> Session:
    """`events` is a table, annotations or a run. A run, and a folder that holds its recordings, need no `audio`."""
    if gone := [path for path in audio if not path.exists()]:
        raise EarmarkError(f"there is no file or folder {gone[0]}")
    table = events / SUSPECTS if (events / "run.json").exists() else events
    file = DecisionFile(decisions or decisions_path(table))
    if table.name == SUSPECTS and table.with_name("run.json").exists():
        from earmark.reviewing.suspects import read_suspects  # only a run needs its folder read

        candidates, sources = read_suspects(table, name_audio(audio))
    else:
        candidates = read_candidates(table)
        if not (audio or table.is_dir()):
            raise EarmarkError(f"name the recordings, or their folder, after {table}")
        recordings = Recordings(name_audio(audio or [table]))
        sources = recordings.find_all(dict.fromkeys(one.key.fname for one in candidates))
        for name in {key.fname for key in file.by_event} - sources.keys():
            with suppress(EarmarkError):  # the name now fits several; its decisions stay in the file
                sources |= {name: source} if (source := recordings.find(name)) else {}
    session = Session(table, candidates, sources, file)
    if tag and session.offered and not session.needs_name:
        raise EarmarkError(f"{table} has tags of its own; --tag is for the hits of `earmark similar`")
    rows = (row for rows in file.by_event.values() for row in rows)
    if session.needs_name and (name := tag or earlier_name(session.events, rows)):
        session.name(name)
    session.refresh()
    return session
