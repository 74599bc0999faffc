"""Which of a table's columns hold the files, the times and the tags. Where that is unclear, it says what to pass."""

import itertools
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from earmark.data.names import is_audio
from earmark.data.sheets import Sheet
from earmark.errors import EarmarkError
from earmark.labels import headings as known
from earmark.labels.choices import Choices
from earmark.labels.headings import key, time_heading
from earmark.labels.times import TIME, clock_seconds
from earmark.messages import some

YES = {"1", "1.0", "true", "yes", "y", "x", "pos", "present", "\u2713", "\u2714"}
NO = {"", "0", "0.0", "false", "no", "n", "neg", "absent"}
DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d{8}[T_ ]\d{4}"
ELAPSED = r"0?0:\d\d|\d+:[\d:.,]+ ?(-|\u2013|to) ?\d+:"  # how 0:12 and 1:02-1:05 start
SAMPLED_ROWS = 50
UNIX_TIMES_FROM = 1e9


class Times(NamedTuple):
    start: str
    end: str | None = None
    duration: str | None = None  # with neither, each event is an instant


class Tags(NamedTuple):
    headings: list[str]
    one_hot: bool = False
    fallback: str | None = None  # a machine's tags, for the rows that no person has labelled
    are_lists: bool = False  # known to be, whatever the headings


def flag(role: str, heading: str) -> str:
    return f"--column {role}={heading}" if re.fullmatch(r"\w*", heading) else f'--column "{role}={heading}"'


def _in_order(start: str, end: str) -> bool:
    first, last = re.fullmatch(TIME, start), re.fullmatch(TIME, end)
    return bool(first and last and clock_seconds(first) < clock_seconds(last))


def _lie_outside(cells: list[str], lengths: Iterable[float | None]) -> bool:
    """Whether all are a time of day, a Unix time or the file's length. Other large numbers may be milliseconds."""

    def is_outside(cell: str, length: float) -> bool:
        if not (time := re.fullmatch(TIME, cell)):
            return False
        seconds = clock_seconds(time)
        return abs(seconds - length) < 0.02 * length or seconds > (length if ":" in cell else UNIX_TIMES_FROM)

    verdicts = [is_outside(cell, length) for cell, length in zip(cells, lengths, strict=False) if cell and length]
    return bool(verdicts) and all(verdicts)


class Columns:
    """One table's columns by role. `notes` gathers what was passed over and might have been meant."""

    def __init__(self, sheet: Sheet, choices: Choices) -> None:
        self.sheet, self.notes = sheet, list[str]()
        self._by_key = {key(heading): heading for heading in reversed(sheet.header) if heading}
        self.chosen = {
            role: heading if heading in sheet.header or not heading else self._by_key[key(heading)]
            for role, heading in choices.columns.items()
            if not heading or key(heading) in self._by_key
        }
        self._free = [heading for heading in sheet.header if heading and heading not in self.chosen.values()]

    def called(self, keys: Iterable[str]) -> list[str]:
        """The headings with these keys, in their order, but for those that the user gave a role."""
        return [heading for name in keys if (heading := self._by_key.get(name, "")) in self._free]

    def optional(self, role: str) -> str | None:
        return self.chosen.get(role, next(iter(self.called([key(role)])), None)) or None

    def mostly(self, heading: str, test: Callable[[str], object]) -> bool:
        index = self.sheet.header.index(heading)
        cells = [row[index] for _, row in self.sheet.rows[:SAMPLED_ROWS] if row[index]]
        return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)

    def names(self, is_recording: Callable[[str], bool] | None = None) -> str | None:
        """The column of files: by its heading, or by what it holds."""
        if "fname" in self.chosen:
            return self.chosen["fname"] or None
        if named := self.called(known.FILE_NAMES):
            return named[0]
        likely = self.called(known.MAYBE_FILE_NAMES)
        unknown = [heading for heading in self._free if not known.role_of(heading)]
        for test in filter(None, (is_audio, is_recording)):
            for headings in (likely, unknown):
                if len(found := [heading for heading in headings if self.mostly(heading, test)]) > 1:
                    raise self.sheet.fault(f"has several columns of files; choose one, as in {flag('fname', found[0])}")
                if found:
                    return found[0]
        return None

    def timed(self, role: str) -> str | None:
        """The heading with this role in `TIME_ROLES`. Of several, all must say the same."""
        if role in self.chosen:
            return self.chosen[role] or None
        found = [heading for heading in self._free if (time := time_heading(heading)) and time.role == role]
        if found[1:]:
            found = [heading for heading in found if not self._is_clock(heading)] or found[:1]
        if found[1:] and len(set(map(self._rough_seconds, found))) > 1:
            raise self.sheet.fault(f"has several columns for the {role}; choose one, as in {flag(role, found[0])}")
        return found[0] if found else None

    def time_within(self) -> str | None:
        """A column that is called just `time`, unless it is the time of day."""
        return None if (time := self.timed("time")) and self._is_clock(time) else time

    def _rough_seconds(self, heading: str) -> tuple[object, ...]:
        cells, unit = self.sheet.cells(heading), known.unit_of(heading)
        return tuple(round(float(cell) * unit, 2) if re.fullmatch(r"\d+\.?\d*", cell) else cell for cell in cells)

    def _is_clock(self, heading: str) -> bool:
        """Whether it tells when the recording was made, and not a time within it."""
        dated = any("date" in name for name in self._by_key) and not re.search(known.WITHIN, key(heading))
        return self.mostly(heading, lambda cell: re.search(DATE, cell) or (dated and ":" in cell))

    def times(self, lengths: Iterable[float | None] = ()) -> Times | None:
        """None for a table of whole clips. A heading that looks like a time is used, named in a note, or refused.

        `lengths` are the seconds of each row's file. They are taken only if a column is in doubt.
        """
        if self.chosen.get("start") == "":
            return None
        start, end, offset = self.timed("start"), self.timed("end"), self.timed("offset")
        if start and "end" not in self.chosen and "duration" not in self.chosen:
            end = end or offset
        duration = None if end or "end" in self.chosen else self.timed("duration")
        if not start and (end or duration):
            start = offset or self.time_within()
        if start and (end or duration or "end" in self.chosen):
            for heading in filter(None, (start, end, duration)):
                if known.counts_samples(heading):
                    raise self.sheet.fault(f"counts samples or frames in {heading}; convert it to seconds")
            return Times(start, end, duration)
        self._account_for_times([start] if start in self.chosen.values() and start else [], lengths)
        return None

    def _account_for_times(self, chosen: list[str], lengths: Iterable[float | None]) -> None:
        timelike = [
            heading for heading in self._free if known.looks_like_time(heading) and any(self.sheet.cells(heading))
        ]
        timelike += [name for name in self._unknown() if any(re.match(ELAPSED, c) for c in self.sheet.cells(name))]
        durations = [heading for heading in timelike if re.search("duration|length|^dur|^len", key(heading))]
        numeric = [heading for heading in timelike if self.mostly(heading, lambda cell: re.match(TIME, cell))]
        unclear = [heading for heading in numeric if heading not in durations and not self._is_clock(heading)]
        if len(unclear) == 1 and _lie_outside(self.sheet.cells(unclear[0])[:SAMPLED_ROWS], lengths):
            unclear = []
        if unclear := chosen or unclear:
            raise self.sheet.fault(
                f"has times in {some(unclear)}, but no clear start and end; pass {flag('start', unclear[0])} "
                f"--column end=HEADING (an empty HEADING for instants), or --column start= to take whole clips"
            )
        if pair := self._unnamed_span():
            raise self.sheet.fault(
                f"may have times in {some(pair)}; pass {flag('start', pair[0])} {flag('end', pair[1])}, "
                "or --column start= to take whole clips"
            )
        if timelike:
            self.notes.append(f"{self.sheet.name} is read as whole clips: {some(timelike)} gives no time within them")

    def _unknown(self, taken: Iterable[str | None] = ()) -> list[str]:
        return [name for name in self.unexplained(taken) if not (known.role_of(name) or self._holds_marks(name))]

    def _unnamed_span(self) -> tuple[str, str] | None:
        """Two neighbouring columns in unknown words that read as a start and an end in every row."""
        unknown = self._unknown()
        for pair in itertools.pairwise(self.sheet.header):
            if all(heading in unknown and not re.search("freq|id$", key(heading)) for heading in pair):
                spans = [span for span in zip(*map(self.sheet.cells, pair), strict=True) if any(span)]
                if spans and all(itertools.starmap(_in_order, spans)):
                    return pair
        return None

    def tags(self, taken: Iterable[str | None], least_one_hot: int = 1) -> Tags | None:
        """The columns of tags, if there are any. `taken` have another role."""
        if "labels" in self.chosen:
            return Tags([self.chosen["labels"]]) if self.chosen["labels"] else None
        further = [heading for heading in self._free if re.fullmatch(known.FURTHER_TAGS, key(heading))]
        named = self.called(known.TAGS)
        filled = [heading for heading in named if any(self.sheet.cells(heading))]
        marks = [heading for heading in self.unexplained(taken) if self._holds_marks(heading)]
        # Among a column for each tag, one may well be called bird.
        only_marks = len(marks) >= least_one_hot and all(heading in marks for heading in (*filled, *further))
        if only_marks and (not filled or (marks[1:] and key(filled[0]) not in ("labels", *known.LABELS))):
            self._account_for_non_marks(self._unknown(taken))
            return Tags(marks, one_hot=True)
        if not filled:
            return Tags(further or named[:1]) if further or named else None
        best, *rivals = filled
        fallback = next((heading for heading in rivals if key(heading) in known.MACHINE_TAGS), None)
        self._weigh_rivals(best, [heading for heading in rivals if heading != fallback])
        return Tags([best, *further], fallback=fallback)

    def unexplained(self, taken: Iterable[str | None]) -> list[str]:
        """The headings that might be tags, or hold them."""
        rest = [heading for heading in self._free if heading not in set(taken) and not known.looks_like_time(heading)]
        return [heading for heading in rest if not re.fullmatch(known.DESCRIPTIONS, key(heading))]

    def _holds_marks(self, heading: str) -> bool:
        cells = {cell.lower() for cell in set(self.sheet.cells(heading))}
        return cells <= YES | NO and cells != {""}

    def _account_for_non_marks(self, headings: list[str]) -> None:
        """Beside a column for each tag, one stray cell must not lose its whole tag."""
        for heading in headings:
            cells = zip(self.sheet.rows, self.sheet.cells(heading), strict=True)
            strays = [(line, cell) for (line, _), cell in cells if cell.lower() not in YES | NO]
            marked = sum(bool(cell) for cell in self.sheet.cells(heading)) - len(strays)
            if strays and marked > len(strays) and len({cell for _, cell in strays}) < 4:
                raise EarmarkError(
                    f"{self.sheet.name}, line {strays[0][0]}: {heading} must be 1 or 0, not {strays[0][1]!r}"
                )
        if headings:
            self.notes.append(f"{self.sheet.name}: not taken as tags, since they do not hold 1 or 0: {some(headings)}")

    def verdict(self) -> str | None:
        """The column that says of each row whether its tag is really there."""
        marks = (
            heading
            for heading in self.called(known.VERDICTS)
            if self.mostly(heading, lambda cell: cell.lower() in YES | NO)
        )
        return self.chosen.get("present", next(marks, None)) or None

    def _weigh_rivals(self, best: str, rivals: list[str]) -> None:
        """Stop if another column has as good a claim, or has tags where the best has none."""
        ours = self.sheet.cells(best)
        equals: tuple[str, ...] = ()
        if key(best) in known.LABELS + known.CLASSES:
            equals = known.CLASSES + (known.LABELS if key(best) in known.LABELS else known.SPECIES)
        passed_over = []
        for rival in rivals:
            pairs = set(zip(ours, self.sheet.cells(rival), strict=True))
            fills_blanks = key(best) != "labels" and any(theirs and not tag for tag, theirs in pairs)
            if fills_blanks or (key(rival) in equals and any(tag != theirs for tag, theirs in pairs)):
                either = f"{flag('labels', best)} or {flag('labels', rival)}"
                raise self.sheet.fault(f"has several columns that could hold the tags; pass {either}")
            if key(rival) in (*known.VAGUE_TAGS, "species") or len(pairs) > len(set(ours)):
                passed_over.append(rival)
        if passed_over:
            self.notes.append(
                f"Tags are from {best}, not {some(passed_over)}; {flag('labels', passed_over[0])} changes that"
            )

    def no_tags(self) -> EarmarkError:
        return self.sheet.fault("has no column of tags; name it with --column labels=HEADING")
