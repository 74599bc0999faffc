"""Spectrograms in seconds and hertz, alone or under lanes of events."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from earmark.audio.decode import Sound
from earmark.data.events import Event
from earmark.features.extract import Extractor
from earmark.features.frequencies import bin_hertz
from earmark.features.levels import RANGE_DB
from earmark.recipes.settings import Feature
from earmark.report.style import BLUE, GREEN, WIDTH, literal

MOST_COLUMNS = 2400
LANE_INCHES, SPECTROGRAM_INCHES = 0.2, 1.5


def draw_spectrogram(panel: Axes, values: np.ndarray, feature: Feature, title: str = "", start: float = 0) -> None:
    """Draw (frames, bins) values, whose first frame is centred on `start` seconds."""
    first, last = start + (np.array([0, len(values)]) - 0.5) / feature.frame_rate
    columns = np.maximum.reduceat(values, np.arange(0, len(values), 1 + len(values) // MOST_COLUMNS))
    floor = max(values.max() - RANGE_DB, np.percentile(columns, 5)) if feature.keeps_time else None
    extent = (first, last, -0.5, feature.bins - 0.5)
    image = panel.imshow(columns.T, origin="lower", aspect="auto", extent=extent, cmap="magma", vmin=floor)
    ticks = np.linspace(0, feature.bins - 1, 5).round().astype(int)
    panel.set_yticks(ticks, [f"{float(f'{hertz:.2g}'):,.0f}" for hertz in bin_hertz(feature)[ticks]])
    panel.set(title=literal(title), xlabel="time (seconds)", ylabel="frequency (Hz)", xlim=(start, last))
    panel.figure.colorbar(image, ax=panel, label="level (dB)" if feature.keeps_time else "level (SD)", pad=0.01)


def plot_sound(
    sound: Sound, feature: Feature, title: str, start: float = 0, events: Mapping[str, Sequence[Event]] | None = None
) -> Figure:
    """A sound that begins `start` seconds into its recording, untrimmed.

    `events` holds one or two kinds, such as annotated and found. Each gets a lane for each of its tags.
    """
    lanes = []
    for (kind, of_kind), colour in zip((events or {}).items(), (GREEN, BLUE), strict=False):
        inside = [event for event in of_kind if event.end > start and event.start < start + sound.seconds]
        for tag in sorted({event.tag for event in inside}):
            lanes.append((tag, kind, colour, [(e.start, e.end - e.start) for e in inside if e.tag == tag]))
    lanes.sort(key=lambda lane: lane[0])
    heights = [LANE_INCHES * len(lanes), SPECTROGRAM_INCHES] if lanes else [SPECTROGRAM_INCHES]
    figure = Figure(figsize=(WIDTH, sum(heights) + 0.9), layout="constrained", dpi=90)
    above, *_ = axes = list(figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False).flat)
    draw_spectrogram(axes[-1], Extractor(sound, trim=False).values(feature), feature, start=start)
    above.set_title(literal(title))
    if lanes:
        for place, (_, _, colour, spans) in enumerate(lanes):
            above.broken_barh(spans, (place - 0.4, 0.8), color=colour, edgecolor="white", linewidth=0.5)
        above.set_yticks(range(len(lanes)), [literal(f"{tag}, {kind}") for tag, kind, *_ in lanes], fontsize="small")
        above.set_ylim(len(lanes) - 0.5, -0.5)
        above.spines[:].set_visible(False)
        above.tick_params(left=False, bottom=False)
    return figure
