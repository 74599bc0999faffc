"""Times as people write them, to seconds."""

import re
import unicodedata
from collections.abc import Iterable

from earmark.errors import EarmarkError
from earmark.labels.headings import UNITS

NUMBER = r"(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d\d?)?"
TIME = rf"(?:(?:(\d+):)?(\d+):)?({NUMBER})"
GROUPED = r"[1-9]\d{0,2}(?P<mark>[.,' ])\d{3}(?:(?P=mark)\d{3})*"  # 1,234 may be either of two numbers
LATEST_SECONDS = 1e7


class TimeReader:
    """Reads one table's times. It is given all of them, since the others tell what 1,234 means."""

    def __init__(self, cells: Iterable[str]) -> None:
        written = [cell for cell in cells if cell]
        clear = [cell for cell in written if not re.fullmatch(GROUPED, cell)]
        self._decimal_marks = {mark[1] for cell in clear if (mark := re.search(r"([.,])\d*$", cell))}
        self._all_unclear = not clear

    def seconds(self, cell: str, unit: float, where: str) -> float:
        """`unit` is the seconds in a plain number. H:MM:SS, and a number with a unit after it, speak for themselves."""
        text = unicodedata.normalize("NFKC", cell).strip()
        if suffix := re.fullmatch(r"(.*\d) ?([a-z]+)", text):
            for spelling, seconds in UNITS.items():
                if re.fullmatch(spelling, suffix[2]):
                    text, unit = suffix[1], seconds
        if not (parts := re.fullmatch(TIME, self._ungrouped(text, unit, where))):
            raise EarmarkError(f"{where}: a time must be seconds or H:MM:SS, not {cell!r}")
        time = clock_seconds(parts) * (1 if parts[2] else unit)
        if time > LATEST_SECONDS:
            raise EarmarkError(f"{where}: {cell} is not a time within a recording")
        return time if unit == 1 else round(time, 9)

    def _ungrouped(self, text: str, unit: float, where: str) -> str:
        if not (grouped := re.fullmatch(rf"({GROUPED})([.,]\d*)?", text)):
            return text
        digits, mark, fraction = grouped.groups("")
        if mark in ".," and not fraction and digits.count(mark) == 1:
            no_hint = unit >= 1 and not self._decimal_marks  # whole milliseconds need no hint
            if mark in self._decimal_marks or (no_hint and (mark == "." or self._all_unclear)):
                return text
            if no_hint:
                raise EarmarkError(
                    f"{where}: {text} could be {text.replace(',', '.')} or {text.replace(',', '')}; write one"
                )
        return text if fraction.startswith(mark) else digits.replace(mark, "") + fraction


def clock_seconds(time: re.Match[str]) -> float:
    """The seconds in a match of `TIME`."""
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in time.groups())
    return 3600 * hours + 60 * minutes + seconds


def check_order(start: float, end: float, where: str) -> None:
    if end < start:
        raise EarmarkError(f"{where}: it ends at {end:g}, before its start at {start:g}")
