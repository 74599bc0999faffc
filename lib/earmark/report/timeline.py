"""A recording's events, score curves and thresholds over its spectrogram."""

from collections import Counter
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from earmark.audio.decode import Sound, blocks, resample
from earmark.audio.fourier import stft_magnitude
from earmark.audio.source import Source
from earmark.data.findings import Findings
from earmark.features.peaks import Peaks
from earmark.features.scales import mel_edges, to_mel
from earmark.features.transforms import decibels
from earmark.recipes.settings import Feature
from earmark.report.style import BLUE, GREY, ORANGE, RED, WIDTH, literal

LANE_INCHES, SPECTROGRAM_INCHES = 0.55, 2.2
LANE_SPACING, BAR_BOTTOM, BAR_HEIGHT = 1.5, -0.24, 0.16  # in scores, which run from 0 to 1 in each lane
RANGE_DECIBELS = 80
NAME_WIDTH = 24


def _overview(audio: Source | Sound, feature: Feature) -> Peaks:
    peaks, seconds = Peaks(feature.bins, feature.hop / feature.rate), 0.0
    for block in blocks(audio):
        power = stft_magnitude(resample(block, feature.rate).samples, feature.fft, feature.hop) ** 2
        peaks.add(seconds, to_mel(power, feature))
        seconds += block.seconds
    return peaks


def _draw_spectrogram(panel: Axes, peaks: Peaks, feature: Feature, unit: int) -> None:
    levels = decibels(peaks.values, RANGE_DECIBELS).T
    edges = np.arange(len(peaks.values) + 1) * peaks.width / unit
    # The loudest of many frames lifts the background, which would leave an hour without contrast.
    image = panel.pcolormesh(edges, np.arange(feature.bins + 1), levels, cmap="magma", vmin=np.percentile(levels, 5))
    panel.figure.colorbar(image, ax=panel, label="level (dB)", pad=0.01)
    ticks = np.linspace(0, feature.bins, 5).astype(int)
    panel.set_yticks(ticks, [f"{hertz:,.0f}" for hertz in mel_edges(feature)[ticks]])
    panel.set(ylabel="frequency (Hz)")


def _draw_lanes(panel: Axes, found: Findings, unit: int) -> None:
    """A lane for each curve, and a last one for the events of all other tags."""
    counts, curves = Counter(event.tag for event in found.events), found.curves
    lanes = [({curve.tag}, curve.tag) for curve in curves]
    if others := counts.keys() - {curve.tag for curve in curves}:
        lanes.append((others, min(others) if len(others) == 1 else f"{len(others)} other tags"))
    bases = -LANE_SPACING * np.arange(len(lanes))
    for base, (tags, _) in zip(bases, lanes, strict=True):
        spans = [(event.start / unit, (event.end - event.start) / unit) for event in found.events if event.tag in tags]
        panel.broken_barh(spans, (base + BAR_BOTTOM, BAR_HEIGHT), color=ORANGE, linewidth=0.7, label="event")
        panel.axhspan(base, base + 1, color=GREY, alpha=0.08, linewidth=0)
    for base, curve in zip(bases, curves, strict=False):
        edges = np.arange(len(curve.scores) + 1) * curve.step / unit
        style: dict[str, Any] = {"color": BLUE, "linewidth": 0.4, "label": "score, 0 to 1"}
        panel.fill_between(edges, base, base + np.append(curve.scores, 0), step="post", **style)
        panel.axhline(base + curve.threshold, color=RED, linewidth=0.7, linestyle="--", label="threshold")
        where = panel.get_yaxis_transform()
        panel.text(
            1.005, base + curve.threshold, f"{curve.threshold:.2f}", transform=where, color=RED, size=8, va="center"
        )
    panel.set_yticks(
        bases + 0.4,
        [f"{literal(fill(name, NAME_WIDTH))} ({sum(counts[tag] for tag in tags):,})" for tags, name in lanes],
    )
    panel.tick_params(left=False)
    panel.set_ylim(min(bases, default=0) - 0.4, 1.1)
    panel.set_title(f"Events: {len(found.events):,}", loc="left", size=10)
    if legend := {label: handle for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)}:
        style = {"ncols": 3, "frameon": False, "fontsize": 9, "borderaxespad": 0}
        panel.legend(legend.values(), legend, loc="lower right", bbox_to_anchor=(1, 1), **style)


def plot_timeline(audio: Source | Sound, found: Findings, feature: Feature, title: str = "") -> Figure:
    """Each column of the picture has the highest score and level of its stretch, so a brief sound shows in an hour."""
    name, unit = (
        ("hours", 3600) if found.seconds > 4 * 3600 else ("minutes", 60) if found.seconds > 300 else ("seconds", 1)
    )
    heights = [LANE_INCHES * (len(found.curves) + 0.5), SPECTROGRAM_INCHES]
    figure = Figure(figsize=(WIDTH, sum(heights) + 1.3), layout="constrained", dpi=90)
    above, below = figure.subplots(2, sharex=True, height_ratios=heights)
    above.spines[["top", "right", "left"]].set_visible(False)
    figure.suptitle(literal(title))
    _draw_lanes(above, found, unit)
    _draw_spectrogram(below, _overview(audio, feature.pictured), feature.pictured, unit)
    since = f" from {found.start.isoformat(' ', 'seconds')}" if found.start else ""
    below.set(xlabel=f"time ({name}{since})", xlim=(0, found.seconds / unit))
    return figure
