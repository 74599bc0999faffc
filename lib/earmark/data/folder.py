"""A data folder seen as named tables and audio sets, whether they are unpacked or still in zips."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from earmark.audio.source import Source, open_zip
from earmark.data.competitions import built_in
from earmark.data.names import is_audio, is_litter, walk
from earmark.errors import EarmarkError

SAMPLE = "sample_submission.csv"
TRUTH_TABLES = tuple(dict.fromkeys(name for entry in built_in().values() for name in entry.test_labels))
TEST_PLACES = tuple(dict.fromkeys(name for entry in built_in().values() for name in entry.test_audio))
TABLE_PLACES = tuple(dict.fromkeys(name for entry in built_in().values() for name in entry.table_folders))


class DataFolder:
    """It lists only the folders that are asked about, since a kernel has no time to list the training audio."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise EarmarkError(f"{root} is not a folder" if root.exists() else f"there is no folder {root}")
        self.root = root
        self._top = {path.name: path for path in sorted(root.iterdir()) if not is_litter(path.name)}
        self._listed: dict[str, dict[str, Source]] = {}

    @cached_property
    def files(self) -> dict[str, Path]:
        return dict(walk(self.root))

    @staticmethod
    def _members(archive: Path) -> Iterator[tuple[str, Source]]:
        for member in open_zip(archive).namelist():
            if not any(map(is_litter, PurePosixPath(member).parts)):
                yield member, Source(archive, member)

    def _in_folder(self, place: str) -> dict[str, Source]:
        if place not in self._listed:
            is_folder = place.partition("/")[0] in self._top and (self.root / place).is_dir()
            inside = walk(self.root / place, (self.root.resolve(),)) if is_folder else ()
            self._listed[place] = {name: Source(path) for name, path in inside}
        return self._listed[place]

    def _in_places(self, places: Sequence[str]) -> dict[str, Source]:
        """The files in the first top-level folder with one of these names or, failing that, in such a zip."""
        if inside := next(filter(None, map(self._in_folder, places)), None):
            return inside
        archives = [self._top[f"{place}.zip"] for place in places if f"{place}.zip" in self._top]
        return dict(self._members(archives[0])) if archives else {}

    def audio(self, *places: str) -> dict[str, Source]:
        """The audio in one of `places`, or in the whole folder if none is named."""
        found = self._in_places(places) if places else {name: Source(path) for name, path in self.files.items()}
        return {name: source for name, source in found.items() if is_audio(name)}

    def table(self, *names: str, places: Sequence[str] = TABLE_PLACES) -> Source | None:
        """The first of these tables that lies at the top, or in one of `places`, such as Zenodo's `meta` folder."""
        top = {name: Source(path) for name, path in self._top.items()}
        tables = {PurePosixPath(name).name.lower(): source for name, source in (self._in_places(places) | top).items()}
        found = (tables.get(name.lower()) for name in names)
        return next((source for source in found if source and not source.path.is_dir()), None)
