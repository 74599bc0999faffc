"""What a user has said about tables that could be read in more than one way."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Self

from pydantic import Field

from earmark.data.decisions import holds_decisions
from earmark.errors import EarmarkError, unknown
from earmark.recipes.settings import Frozen

ROLES = ("fname", "labels", "start", "end", "duration", "fold", "group", "noisy", "manually_verified", "present")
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

    def anchored(self, roots: Sequence[Path]) -> Self:
        """With each table named from within a lone data folder, or else absolutely, so that it holds from anywhere."""
        tables = []
        for file, sheet in map(file_and_sheet, self.tables):
            inside = [plain_path(root / file) for root in roots if (root / file).is_file()]
            if not (inside or Path(file).is_file()):
                raise EarmarkError(f"there is no table {file}")
            for path in dict.fromkeys(inside or [plain_path(Path(file))]):
                homes = [home for home in map(plain_path, roots) if path.is_relative_to(home)]
                if roots[1:] and not homes and not holds_decisions(path):
                    raise EarmarkError(f"with several data folders, {file} must lie in the one that it labels")
                tables.append((path.relative_to(homes[0]) if homes and not roots[1:] else path).as_posix() + sheet)
        return self.model_copy(update={"tables": tuple(tables)})

    def within(self, root: Path) -> Self:
        """Of anchored choices for several folders, those for one."""
        tables = tuple(table for table in self.tables if Path(table).is_relative_to(plain_path(root)))
        return self.model_copy(update={"tables": tables})


def file_and_sheet(table: str) -> tuple[str, str]:
    """`book.xlsx[Owls]` names one worksheet."""
    parts = re.fullmatch(r"(.+\.\w+)(\[.+\])", table)
    return (parts[1], parts[2]) if parts else (table, "")


def plain_path(path: Path) -> Path:
    """Absolute and without `..`. Links stay, since data is often a folder of them."""
    return Path(os.path.normpath(path.absolute()))


NO_CHOICES = Choices()
