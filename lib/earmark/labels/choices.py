"""What a user has said about tables that could be read in more than one way."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Self

from pydantic import Field

from earmark.errors import EarmarkError, unknown
from earmark.recipes.settings import Frozen

ROLES = ("fname", "labels", "start", "end", "duration", "fold", "group", "noisy", "manually_verified", "weight")
Columns = Mapping[str, str] | Iterable[str] | None
Tables = Iterable[str | PathLike[str]] | str | PathLike[str] | None


class Choices(Frozen):
    """`columns` gives the heading that plays a role, or "" for none. `tables` names the only label files to read."""

    columns: dict[str, str] = Field(default_factory=dict)
    tables: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.columns or self.tables)

    @classmethod
    def parse(cls, columns: Columns = None, tables: Tables = None) -> Self:
        """From `--column ROLE=HEADING` and `--table FILE`, or a mapping and paths."""
        if not isinstance(columns, Mapping):
            pairs = [columns] if isinstance(columns, str) else list(columns or ())
            if lone := [pair for pair in pairs if "=" not in pair]:
                raise EarmarkError(f"--column takes ROLE=HEADING, such as labels=Species, not {lone[0]!r}")
            columns = {role.strip(): heading for role, _, heading in (pair.partition("=") for pair in pairs)}
        for role in columns:
            if role not in ROLES:
                raise unknown("column role", role, ROLES)
        listed = [tables] if isinstance(tables, str | PathLike) else tables or ()
        return cls(columns=dict(columns), tables=tuple(Path(table).as_posix() for table in listed))


NO_CHOICES = Choices()
