"""The files of a scan. Only those that are out of date are written, and never one that a person has edited."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from earmark.data import events as formats
from earmark.data.destinations import check_outputs
from earmark.data.findings import Findings, summary_text
from earmark.data.written import EVENTS_FORM
from earmark.errors import EarmarkError
from earmark.listening.store import ScanStore, key_of
from earmark.listening.upkeep import Output
from earmark.listening.work import Scanned, png_of
from earmark.messages import say


class Destinations(NamedTuple):
    """Three files for the whole scan, and three folders with a file for each recording. None: not wanted."""

    events: Path | None = None
    summary: Path | None = None
    activity: Path | None = None
    raven: Path | None = None
    audacity: Path | None = None
    timeline: Path | None = None


class Outputs:
    """Refuses, as it is made, what could not be written. `audio` and `model` are as the user gave them."""

    def __init__(self, to: Destinations, store: ScanStore, audio: Sequence[Path], model: Path) -> None:
        self.store = store
        if to.activity and to.activity.suffix.lower() != ".png":
            raise EarmarkError(f"--activity draws a PNG file, so its name must end in .png, unlike {to.activity}")
        self.events, self.summary = (Output(path, model_labels=True) if path else None for path in to[:2])
        self.activity = Output(to.activity, model_labels=False) if to.activity else None
        self.raven = self._due(to.raven, formats.RAVEN_SUFFIX)
        self.audacity = self._due(to.audacity, formats.AUDACITY_SUFFIX)
        self.timelines = self._due(to.timeline, ".png", model_labels=False)
        # People correct the table that lies with the recordings, so there its form alone does not make it replaceable.
        with_recordings = to.events and to.events.parent.resolve() in {path.resolve() for path in audio}
        check_outputs(
            to[:3],
            [model, *(source.path for source in store.sources.values())],
            forms={} if with_recordings else {to.events: EVENTS_FORM},
            in_folders=[output.path for due in (self.raven, self.audacity, self.timelines) for output in due.values()],
        )

    def _due(self, folder: Path | None, suffix: str, model_labels: bool = True) -> dict[str, Output]:
        paths = formats.paths_beside(folder, self.store.sources, suffix) if folder else {}
        outputs = {name: Output(path, model_labels) for name, path in paths.items()}
        return {name: output for name, output in outputs.items() if self._is_due(name, output)}

    def _is_due(self, name: str, output: Output) -> bool:
        if output.is_current(self.store.version(name)):
            return False
        if edited := output.is_a_persons():
            say(f"{output.path} may hold your corrections, so it is left as it is")
        return not edited

    def _write(self, name: str, output: Output, content: bytes | str) -> None:
        if self._is_due(name, output):  # it may have been corrected since the scan began
            output.write(self.store.version(name), content)

    def write_tables(self, name: str, scanned: Scanned) -> None:
        """Those of one recording."""
        if name in self.raven:
            self._write(name, self.raven[name], formats.raven_text(scanned.findings.events, scanned.band, stamped=True))
        if name in self.audacity:
            self._write(name, self.audacity[name], formats.audacity_text(scanned.findings.events))

    def write_timeline(self, name: str, picture: bytes) -> None:
        self._write(name, self.timelines[name], picture)

    def write_whole_scan(self, found: Mapping[str, Findings]) -> None:
        """The events, the summary and the picture of activity, each of all the recordings."""
        versions, starts = [*map(self.store.version, found)], {name: one.start for name, one in found.items()}
        if self.events and not self.events.is_current(made_from := key_of("events", versions)):
            self.events.write(made_from, formats.events_text({name: one.events for name, one in found.items()}, starts))
        if self.summary and not self.summary.is_current(made_from := key_of("summary", versions)):
            self.summary.write(made_from, summary_text(found, self.store.whole(next(iter(found))).tags))
        if self.activity and not any(starts.values()):
            say(f"No recording's name or metadata gives its start, so {self.activity.path} is not drawn")
        elif self.activity and not self.activity.is_current(made_from := key_of("activity", versions)):
            from earmark.report.activity import plot_activity

            self.activity.write(made_from, png_of(plot_activity(list(found.values()))))
