"""The errors that users can fix. Each message is one line that names the cause."""

import difflib
import re
from collections.abc import Iterable, Mapping


class EarmarkError(Exception):
    """Bad input or a failed step. Its message is one line that names the cause.

    Example:
        >>> try:
        ...     earmark.map3([[1, 1]], [[0.5, 0.5]])
        ... except earmark.EarmarkError as error:
        ...     print(error)
        MAP@3 needs exactly one true tag per clip
    """

    def __str__(self) -> str:
        # fastai puts a line of its own first, and a quoted cell or a file's name may hold line breaks.
        return " ".join(re.sub(r"^Exception occur.*:\n\t", "", super().__str__()).splitlines())

    def _render_traceback_(self) -> list[str]:
        """Jupyter shows this in place of a traceback."""
        return [f"earmark: {self}"]


class UnreadableAudio(EarmarkError):
    """A file that holds no usable samples."""


def unknown(kind: str, name: str, known: Iterable[str]) -> EarmarkError:
    """The error for a misspelt name, with the nearest right one or else all of them."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    listed = ", ".join(names[:40]) + (" and more" if names[40:] else "")
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {listed}"
    return EarmarkError(f"unknown {kind} {name!r}; {hint}")


def choose[T](kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]
