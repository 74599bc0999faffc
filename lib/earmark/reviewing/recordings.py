"""Which of the given audio files an event's name means."""

from collections.abc import Collection, Mapping
from pathlib import Path

from earmark.audio.source import Source
from earmark.data.names import NameIndex
from earmark.errors import EarmarkError
from earmark.labels.choices import plain_path
from earmark.messages import counted, say, some


class Recordings:
    """Matches by whole paths: recorders at two sites give the same names, and south/a.wav is not in north/."""

    def __init__(self, audio: Mapping[str, Source]) -> None:
        self._by_name = audio
        self._by_path = {plain_path(Path(str(source))).as_posix(): source for source in audio.values()}
        self._index = NameIndex(self._by_path)

    def find(self, name: str) -> Source | None:
        return self._by_name.get(name) or self._by_path.get(self._index.find(name) or "")

    def find_all(self, names: Collection[str]) -> dict[str, Source]:
        """The audio of each name that has any. The others are pointed out."""
        found = {name: source for name in names if (source := self.find(name))}
        missing = [name for name in names if name not in found]
        if missing and not found:
            raise EarmarkError(f"none of the events' recordings is among the audio: {some(missing, 3)}")
        if missing:
            say(f"Left out the events of {counted(len(missing), 'recording')} not among the audio: {some(missing, 3)}")
        return found
