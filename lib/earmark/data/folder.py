"""A data folder seen as named tables and audio sets, whether they are unpacked or still in zips."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from earmark.audio.source import Source, open_zip
from earmark.data.names import is_audio, is_litter, walk
from earmark.errors import EarmarkError

SAMPLE = "sample_submission.csv"
TRUTH_TABLES = ("test_post_competition.csv", "test_post_competition_scoring_clips.csv")
TEST_PLACES = ("test", "audio_test", "FSDKaggle2019.audio_test", "FSDKaggle2018.audio_test")


class DataFolder:
    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise EarmarkError(f"{root} is not a folder" if root.exists() else f"there is no folder {root}")
        self.root = root
        self.files = dict(walk(root))

    @staticmethod
    def _members(archive: Path) -> Iterator[tuple[str, Source]]:
        for member in open_zip(archive).namelist():
            if not any(map(is_litter, PurePosixPath(member).parts)):
                yield member, Source(archive, member)

    def _in_places(self, places: tuple[str, ...]) -> dict[str, Source]:
        """The files in the first top-level folder with one of these names or, failing that, in such a zip."""
        for place in places:
            inside = {name: path for name, path in self.files.items() if name.startswith(f"{place}/")}
            if inside:
                return {name.removeprefix(f"{place}/"): Source(path) for name, path in inside.items()}
        archives = [self.files[f"{place}.zip"] for place in places if f"{place}.zip" in self.files]
        return dict(self._members(archives[0])) if archives else {}

    def audio(self, *places: str) -> dict[str, Source]:
        """The audio in one of `places`, or in the whole folder if none is named."""
        found = self._in_places(places) if places else {name: Source(path) for name, path in self.files.items()}
        return {name: source for name, source in found.items() if is_audio(name)}

    def table(self, *names: str) -> Source | None:
        """The first of these tables that lies at the top, or in Zenodo's `meta` folder or zip."""
        top = {name: Source(path) for name, path in self.files.items() if "/" not in name}
        meta = self._in_places(("FSDKaggle2019.meta", "FSDKaggle2018.meta"))
        tables = {PurePosixPath(name).name.lower(): source for name, source in (meta | top).items()}
        return next((tables[name] for name in names if name in tables), None)
