"""Which recording a table's row means, or a label file's name."""

import posixpath
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

from earmark.audio.decode import length_of
from earmark.audio.source import Source
from earmark.data.folder import TEST_PLACES
from earmark.data.names import NameIndex
from earmark.errors import EarmarkError, UnreadableAudio

_WORD = (
    r"(table\.\d+|table|raven|audacity|birdnet|results?|selections?|labels?|annotations?|annot|events?|tags?|track|"
    r"regions|corrected|checked|reviewed|edited|final|manual)"
)
# What tools and people add to a recording's name. A number may belong to another recording, so it stays.
ADDITIONS = rf"(?i)[._ -]+{_WORD}$|\.[a-z]+$|^(labels?|annotations?)[._ -]+"
YOUTUBE_FILE = r"Y?([\w-]{11})(_[\d.]+){0,2}"  # as AudioSet's clips are saved


def stems(file_name: str) -> list[str]:
    """The names of recordings that a label file may be named after, longest first."""
    found = [posixpath.splitext(posixpath.basename(file_name))[0]]
    while (shorter := re.sub(ADDITIONS, "", found[-1], count=1)) not in ("", found[-1]):
        found.append(shorter)
    return found


class Locator:
    """Finds recordings among a folder's audio. A label file speaks of the audio in or nearest to its own folder."""

    def __init__(self, audio: Mapping[str, Source]) -> None:
        self.audio, self._names = audio, sorted(audio)
        self.folders = {posixpath.dirname(name) for name in audio}
        self._indexes: dict[tuple[str, bool], NameIndex] = {}
        self._lengths: dict[str, float | str] = {}
        self._by_video: dict[str, str] | None = None

    def _under(self, prefix: str) -> slice:
        return slice(bisect_left(self._names, prefix), bisect_left(self._names, f"{prefix}\U0010ffff"))

    def _scope(self, file_name: str) -> str:
        """The nearest folder with audio at any depth, as a prefix."""
        folder = posixpath.dirname(file_name)
        while folder and (under := self._under(f"{folder}/")).start == under.stop:
            folder = posixpath.dirname(folder)
        return folder and f"{folder}/"

    def _index(self, scope: str, strict: bool = False) -> NameIndex:
        if (scope, strict) not in self._indexes:
            names = [name.removeprefix(scope) for name in self._names[self._under(scope)]]
            if strict and any(name.startswith("audio/") for name in names):
                names = [name for name in names if name.startswith("audio/") or "/" not in name]
            elif strict:
                names = [name for name in names if name.partition("/")[0] not in TEST_PLACES]
            self._indexes[scope, strict] = NameIndex(scope + name for name in names)
        return self._indexes[scope, strict]

    def find(self, name: str, table: str, strict: bool = False) -> str | None:
        """The audio that a table's row names. If `strict`, a namesake in `test/` or outside `audio/` will not do."""
        scope, beside = self._scope(table), posixpath.normpath(posixpath.join(posixpath.dirname(table), name))
        if exact := next((path for path in (beside, scope + name, f"{scope}audio/{name}") if path in self.audio), None):
            return exact
        return self._index(scope, strict).find(name) or self._video(name)

    def _video(self, name: str) -> str | None:
        if not re.fullmatch(r"[\w-]{11}", name):
            return None
        if self._by_video is None:
            named = ((re.fullmatch(YOUTUBE_FILE, stems(path)[0]), path) for path in self._names)
            videos = [(match[1], path) for match, path in named if match]
            counts = Counter(video for video, _ in videos)
            self._by_video = {video: path for video, path in videos if counts[video] == 1}
        return self._by_video.get(name)

    def knows(self, name: str, table: str) -> bool:
        try:
            return bool(self.find(name.replace("\\", "/"), table))
        except EarmarkError:  # it fits several
            return True

    def find_all(self, names: Iterable[str], table: str, strict: bool = False) -> dict[str, str | None]:
        """`find` for each of a table's names. A path on another machine may also fit by its last part alone."""
        found = {name: self.find(name, table, strict) for name in names}
        last_parts, claimed = Counter(map(posixpath.basename, found)), set(found.values())
        sites = {posixpath.basename(posixpath.dirname(name)) for name in found}
        for name, path in found.items():
            if not path and re.match(r"/|\w:/", name) and last_parts[last := posixpath.basename(name)] == 1:
                path = self.find(last, table, strict)
                # A folder that the table knows by name holds other recordings than this one.
                if path and path not in claimed and posixpath.basename(posixpath.dirname(path)) not in sites:
                    found[name] = path
        return found

    def namesake(self, file_name: str) -> str | None:
        """The recording that a label file is named after."""
        folder, scope = posixpath.dirname(file_name), self._scope(file_name)
        places = [folder]
        if folder not in self.folders:  # the label files have a folder of their own
            places += [folder.removeprefix(scope).partition("/")[2], ""]
        names = (posixpath.join(place, stem) for stem in stems(file_name) for place in places)
        return next(filter(None, map(self._index(scope).find, names)), None)

    def length(self, path: str) -> float | str:
        """A recording's seconds, or why it cannot be read."""
        if path not in self._lengths:
            try:
                self._lengths[path] = length_of(self.audio[path])
            except (UnreadableAudio, OSError) as reason:
                self._lengths[path] = str(reason)
        return self._lengths[path]

    def seconds(self, name: str, table: str) -> float | None:
        with suppress(EarmarkError):
            if path := self.find(name, table) or self.find(posixpath.basename(name), table):
                return length if not isinstance(length := self.length(path), str) else None
        return None
