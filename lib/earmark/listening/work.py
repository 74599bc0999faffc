"""What is done for one recording of a scan, in whichever process the executor chooses."""

import functools
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from earmark.audio.decode import blocks
from earmark.audio.source import Source
from earmark.data.findings import Findings
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.listening.model import load_tagger, model_identity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from earmark.tagging.tagger import Tagger

PROBE_SECONDS = 0.1


class Settings(NamedTuple):
    """All that a recording's events depend on, beside its audio."""

    model: Path
    identity: str
    fast: bool
    window: float | None
    overlap: float | None
    threshold: float | None

    @classmethod
    def of(cls, model: Path, fast: bool, window: float | None, overlap: float | None, threshold: float | None) -> Self:
        """With a path that holds on a worker too."""
        place = model.absolute() if model.exists() else model
        return cls(place, model_identity(model), fast, window, overlap, threshold)


class Scanned(NamedTuple):
    """A recording's findings, with what the outputs need to know of the model, so that they do without loading it."""

    findings: Findings
    band: tuple[float, float]  # the part of the model's that the recording can hold, in Hz
    tags: Sequence[str] = ()
    feature: str = ""  # as JSON


class Task(NamedTuple):
    name: str
    source: Source
    scanned: Scanned | None = None

    def __str__(self) -> str:
        return self.name


@functools.lru_cache(maxsize=1)
def _loaded(settings: Settings) -> tuple["Tagger", Callable[[Source, str], Findings]]:
    tagger = load_tagger(settings.model, settings.fast)
    if model_identity(settings.model) != settings.identity:
        raise EarmarkError(f"{settings.model} changed during the scan; run the same command again")
    return tagger, tagger.finder(window=settings.window, overlap=settings.overlap, threshold=settings.threshold)


def can_share_threads(settings: Settings) -> bool:
    """Whether threads of this process may each scan a recording. It loads the model."""
    return _loaded(settings)[0].is_thread_safe()


def scan_recording(settings: Settings, task: Task) -> Scanned | UnreadableAudio:
    """The model is loaded for the first recording that opens, so a broken file costs little night after night."""
    try:
        rate = next(blocks(replace(task.source, span=(0, PROBE_SECONDS)))).rate
        tagger, find = _loaded(settings)
        findings = find(task.source, task.name)
    except UnreadableAudio as reason:
        return reason
    feature = tagger.plan.features[0]
    band = feature.fmin, min(feature.fmax or feature.rate / 2, rate / 2)
    return Scanned(findings, band, tagger.tags, feature.model_dump_json())


def draw_timeline(task: Task) -> bytes | UnreadableAudio:
    """A PNG of a recording that has been scanned."""
    from earmark.recipes.settings import Feature
    from earmark.report.timeline import plot_timeline

    assert task.scanned
    feature = Feature.model_validate_json(task.scanned.feature)
    try:
        return png_of(plot_timeline(task.source, task.scanned.findings, feature, task.name))
    except UnreadableAudio as reason:
        return reason


def png_of(figure: "Figure") -> bytes:
    """The figure as a file's content."""
    figure.savefig(picture := io.BytesIO(), format="png", dpi=150)
    return picture.getvalue()
