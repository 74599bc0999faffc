"""Competitions as data: the entries of `competitions.toml`, and a user's own in the same form."""

import functools
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt

from earmark.errors import EarmarkError, choose
from earmark.recipes.catalog import validated
from earmark.recipes.settings import Frozen

BUILT_IN = Path(__file__).with_name("competitions.toml")
USERS_FILE = "competition.toml"  # at the top of a data folder
FILE_VARIABLE = "EARMARK_COMPETITION"  # names such a file, for data that is read-only
FREESOUND_2018, FREESOUND_2019 = "freesound-audio-tagging", "freesound-audio-tagging-2019"
SLUG = r"[\w-]+"

Names = Annotated[tuple[str, ...], Field(min_length=1)]


class LabelledSet(Frozen):
    """A label table and its audio, each by any of its names. Without `tags`, it is read as any other table."""

    tables: Names
    audio: Names
    tags: tuple[str, ...] = ()  # the headings of the columns that list tags
    columns: dict[str, str] = Field(default_factory=dict)  # as --column gives them
    noisy: bool = False
    verified: bool = False
    left_out: dict[str, str] = Field(default_factory=dict)  # name: reason


class Competition(Frozen):
    """Where a competition keeps its tables and audio, what its submissions' rows are, and its limits."""

    slug: Annotated[str, Field(pattern=f"^{SLUG}$")]
    layout: str  # what runs and models call it
    labelled: Annotated[tuple[LabelledSet, ...], Field(min_length=1)]
    metric: Literal["lwlrap", "map3", "roc_auc"]
    test_audio: Names
    test_files: PositiveInt
    test_seconds: PositiveFloat = 60  # of a soundscape
    row_seconds: PositiveFloat | None = None  # without it, a row is a whole clip
    test_labels: tuple[str, ...] = ()
    unlabelled_audio: tuple[str, ...] = ()
    table_folders: tuple[str, ...] = ()
    other_tables: tuple[str, ...] = ()  # that hold no labels
    cpu_minutes: PositiveFloat | None = None
    gpu_minutes: PositiveFloat | None = None
    allows_gpu: bool = True
    allows_pretrained: bool = True
    yearly: bool = False  # the entry stands for SLUG-YEAR, and is no competition itself
    assumed: bool = False  # it has no entry, and is taken to be like another

    @property
    def tables(self) -> set[str]:
        """Every name that one of its tables may have, in lower case."""
        labelled = (name for labelled in self.labelled for name in labelled.tables)
        return {name.lower() for name in (*labelled, *self.test_labels, *self.other_tables)}

    def renamed(self, slug: str) -> Self:
        """A competition that has no entry, taken to be like this one."""
        return self.model_copy(update={"slug": slug, "layout": _layout(slug), "yearly": False, "assumed": True})


def _layout(slug: str) -> str:
    return f"{slug} competition"


def _entries(path: Path, known: dict[str, Competition]) -> dict[str, Competition]:
    """A file's competitions by slug. Each may take a `known` or an earlier one as its base."""
    try:
        tables: dict[str, Any] = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise EarmarkError(f"{path} is not TOML in UTF-8: {error}") from None
    if not tables or not all(isinstance(entry, dict) for entry in tables.values()):
        raise EarmarkError(f"{path}: write the competition under a heading with its slug, as in [birdclef-2030]")
    entries: dict[str, Competition] = {}
    for slug, entry in tables.items():
        base = choose("competition", str(entry.pop("base")), known | entries).model_dump() if "base" in entry else {}
        try:
            entries[slug] = validated(
                Competition, base | {"slug": slug, "layout": _layout(slug), "yearly": False} | entry
            )
        except EarmarkError as error:
            raise EarmarkError(f"{path}: {str(error).removeprefix('run: ')}") from None
    return entries


@functools.cache
def built_in() -> dict[str, Competition]:
    """The competitions that earmark knows, by slug."""
    return _entries(BUILT_IN, {})


def from_file(path: Path) -> Competition:
    """The competition that a user's file describes: its last entry. A kernel carries one as JSON."""
    if not path.is_file():
        raise EarmarkError(f"there is no file {path}")
    if path.suffix == ".json":
        return Competition.model_validate_json(path.read_bytes())
    return [*_entries(path, built_in()).values()][-1]


def by_slug(slug: str) -> Competition | None:
    """The entry of that name, or that of any year of a yearly competition."""
    if entry := built_in().get(slug):
        return entry
    series = built_in().get(re.sub(r"-\d{4}$", "", slug))
    return series.renamed(slug) if series and series.yearly else None


def by_layout(layout: str) -> Competition | None:
    """The competition that a run or a model was trained on. Of several folders, the first counts."""
    first = layout.partition(" and ")[0]
    named = next((entry for entry in built_in().values() if entry.layout == first), None)
    return named or by_slug(first.removesuffix(_layout("")))
