"""Finding audio files, naming them, and matching the names that tables give them."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from earmark.audio.source import Source
from earmark.errors import EarmarkError
from earmark.messages import some

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".w64", ".rf64", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".aifc", ".au"}
    | {".caf", ".m4a", ".mp4", ".aac", ".wma", ".amr", ".3gp", ".webm"}
)
LITTER = frozenset({"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle"})


def is_audio(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in AUDIO_SUFFIXES


def is_litter(part: str) -> bool:
    return part.startswith(".") or part in LITTER


def walk(folder: Path, parents: tuple[Path, ...] = ()) -> Iterator[tuple[str, Path]]:
    """Every file under a folder with its relative name, in order. Links are followed, but not in circles."""
    if (real := folder.resolve()) in parents:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        name = os.fsencode(entry.name).decode(errors="backslashreplace")  # tables and JSON need valid text
        if is_litter(name):
            continue
        if entry.is_dir():
            yield from ((f"{name}/{inner}", path) for inner, path in walk(Path(entry.path), (*parents, real)))
        else:
            yield name, Path(entry.path)


def audio_under(folder: Path) -> dict[str, Source]:
    return {name: Source(path) for name, path in walk(folder) if is_audio(name)}


def name_audio(paths: Iterable[str | os.PathLike[str]]) -> dict[str, Source]:
    """Files and the audio inside folders, in the order given.

    A file is called by its name and a folder's clip by its path inside the folder. If two would be called the same,
    all are called by their whole paths.
    """
    found: dict[Source, str] = {}
    for path in map(Path, paths):
        inside = audio_under(path) if path.is_dir() else {path.name: Source(path)}
        if not inside:
            raise EarmarkError(f"{path} holds no audio files")
        found |= {source: name for name, source in inside.items()}
    distinct = len(set(found.values())) == len(found)
    return {name if distinct else source.path.as_posix(): source for source, name in found.items()}


def _loosely(name: str) -> list[str]:
    """A name's parts, whatever its case, its slashes, or how its accents and spaces are encoded."""
    return unicodedata.normalize("NFKC", name).casefold().replace("\\", "/").removeprefix("./").split("/")


class NameIndex:
    """Finds a name among others that may differ in leading folders, extension or case."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = set(names)
        self._by_stem: dict[tuple[str | None, str], list[tuple[str, list[str]]]] = defaultdict(list)
        for name in sorted(self.names):
            *folders, last = parts = _loosely(name)
            for parent in (None, "".join(folders[-1:])):  # None: under any parent
                self._by_stem[parent, self._stem(last)].append((name, parts))

    @staticmethod
    def _stem(last: str) -> str:
        return last.rpartition(".")[0] if is_audio(last) else last

    def find(self, name: str) -> str | None:
        if name in self.names:
            return name
        *folders, last = _loosely(name)
        matches = [
            known
            for parent in ({folders[-1], ""} if folders else {None})
            for known, (*known_folders, known_last) in self._by_stem.get((parent, self._stem(last)), [])
            if all(ours == theirs for ours, theirs in zip(folders[::-1], known_folders[::-1], strict=False))
            and (last == known_last or not (is_audio(last) and is_audio(known_last)))
        ]
        if len(matches) > 1:  # north/a means north/a.wav, though a.wav would do
            matches = [known for known in matches if _loosely(known)[:-1] == folders and folders] or matches
        if len(matches) > 1:
            raise EarmarkError(f"{name} could be any of {some(matches)}; give its folder and extension")
        return matches[0] if matches else None
