"""What earlier scans found, kept in the cache: a folder for each model and settings, and a file for each recording."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from earmark.audio.source import Source
from earmark.audio.store import cache_root
from earmark.data.events import Event
from earmark.data.findings import Curve, Findings
from earmark.errors import EarmarkError
from earmark.files import digest_of, write_whole
from earmark.listening.work import Scanned, Settings
from earmark.messages import say
from earmark.tagging.parts import code_identity

LEVELS = 255  # of a curve, which is only drawn


def key_of(*parts: object) -> str:
    """A short name for some plain values."""
    return digest_of(json.dumps(parts).encode())


def stamp_of(source: Source) -> str:
    """Empty for a file that is not there."""
    with suppress(OSError):
        return source.stamp()
    return ""


def _unpacked(tag: str, threshold: float, step: float, levels: str) -> Curve:
    return Curve(tag, threshold, step, np.frombuffer(bytes.fromhex(levels), np.uint8) / LEVELS)


class ScanStore:
    """A file has two lines of JSON: what the tables need, then the bulkier rest. Commands may share the store."""

    def __init__(self, settings: Settings, sources: Mapping[str, Source]) -> None:
        # Without the model's path, since a copy is the same model.
        self.folder = cache_root() / f"scans-{key_of(settings[1:], code_identity())[:12]}"
        # Taken before the scan, so that a file that grows meanwhile is scanned again.
        self.sources, self._stamps = sources, {name: stamp_of(source) for name, source in sources.items()}
        self._unsaved: dict[str, Scanned] = {}

    def version(self, name: str) -> str:
        """Changes with the recording, its name, the model and the settings."""
        return key_of(self.folder.name, name, self._stamps[name])

    def _file(self, name: str) -> Path:
        return self.folder / f"{key_of(str(self.sources[name].path.absolute()))}.json"

    def load(self, name: str, whole: bool = False) -> Scanned | None:
        """None unless the recording was scanned as it is now. Only if `whole` has it the curves, tags and feature."""
        with suppress(OSError, ValueError), self._file(name).open("rb") as file:
            stamp, seconds, start, band, events = json.loads(file.readline())
            if stamp == self._stamps[name]:
                tags, feature, packed = json.loads(file.readline()) if whole else ((), "", [])
                curves = [_unpacked(*curve) for curve in packed]
                began = start and datetime.fromisoformat(start)
                return Scanned(
                    Findings([*map(Event._make, events)], seconds, curves, began), tuple(band), tags, feature
                )
        return self._unsaved.get(name)

    def whole(self, name: str) -> Scanned:
        """All that is kept of a recording that is known to have been scanned."""
        if not (scanned := self.load(name, whole=True)):
            raise EarmarkError(f"{name} or the cache changed during the scan; run the same command again")
        return scanned

    def save(self, name: str, scanned: Scanned) -> None:
        """A cache that cannot be written costs time later, and no result now."""
        events, seconds, curves, start = scanned.findings
        packed = [(*curve[:3], np.rint(curve.scores * LEVELS).astype(np.uint8).tobytes().hex()) for curve in curves]
        brief = self._stamps[name], seconds, start and start.isoformat(), scanned.band, events
        lines = (json.dumps(line, default=float) for line in (brief, (scanned.tags, scanned.feature, packed)))
        try:
            write_whole(self._file(name), "\n".join(lines))
        except OSError as error:
            if not self._unsaved:
                say(f"Cannot write to {self.folder} ({error.strerror}), so the next scan will start afresh")
            self._unsaved[name] = scanned
