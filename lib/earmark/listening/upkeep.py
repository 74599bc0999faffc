"""Knowing that an output is up to date without making it again, from a note in the cache."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from earmark.audio.source import Source
from earmark.audio.store import cache_root
from earmark.data.destinations import write_output
from earmark.data.written import Origin, origin_of, record
from earmark.files import digest_of, write_whole
from earmark.listening.store import key_of, stamp_of


class Note(NamedTuple):
    made_from: str = ""
    digest: str = ""
    stamp: str | None = None  # of the file, once it has been written and recorded


class Output:
    """A file that a scan keeps up to date. `made_from` is any text that changes when its content would."""

    def __init__(self, path: Path, model_labels: bool) -> None:
        self.path, self.model_labels, self._note = path, model_labels, Note()
        self._note_file = cache_root() / "summaries" / f"{key_of(str(path.absolute()))}.output"
        with suppress(OSError, ValueError):
            self._note = Note(*json.loads(self._note_file.read_bytes()))
        # A scan that was killed between writing the file and recording it must not take it for a person's.
        interrupted = self._note.digest and not self._note.stamp and path.is_file()
        if interrupted and digest_of(path.read_bytes()) == self._note.digest:
            record(path, Origin.MODEL if model_labels else Origin.COMMAND)
            self._keep(self._note._replace(stamp=stamp_of(Source(path))))

    def _keep(self, note: Note) -> None:
        self._note = note
        with suppress(OSError):  # without a cache, it is written again
            write_whole(self._note_file, json.dumps(note))

    def is_current(self, made_from: str) -> bool:
        return (self._note.made_from, self._note.stamp) == (made_from, stamp_of(Source(self.path)))

    def is_a_persons(self) -> bool:
        """Whether somebody made, corrected or confirmed the file."""
        return self.path.is_file() and origin_of(self.path) not in (Origin.MODEL, Origin.COMMAND)

    def write(self, made_from: str, content: bytes | str) -> None:
        encoded = content.encode() if isinstance(content, str) else content
        self._keep(Note(made_from, digest_of(encoded)))
        write_output(self.path, encoded, model_labels=self.model_labels)
        self._keep(self._note._replace(stamp=stamp_of(Source(self.path))))
