"""A recording's events over its spectrogram."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from earmark.audio.decode import Sound, blocks, resample
from earmark.audio.fourier import stft_magnitude
from earmark.audio.source import Source
from earmark.data.events import Event
from earmark.features.scales import mel_edges, to_mel
from earmark.features.transforms import decibels
from earmark.recipes.settings import Feature
from earmark.report.style import BLUE, bar_height, literal, panels

COLUMNS = 2000


def _overview(audio: Source | Sound, feature: Feature) -> tuple[np.ndarray, np.ndarray]:
    """The columns' edges in seconds, and their mel power. Each keeps its loudest frame, so that brief sounds show."""
    power, starts, seconds, step = np.zeros((0, feature.bins)), np.zeros(0), 0.0, 1
    for block in blocks(audio):
        frames = to_mel(stft_magnitude(resample(block, feature.rate).samples, feature.fft, feature.hop) ** 2, feature)
        firsts = np.arange(0, len(frames), step)
        power = np.vstack([power, np.maximum.reduceat(frames, firsts)])
        starts, seconds = np.append(starts, seconds + firsts * block.seconds / len(frames)), seconds + block.seconds
        while len(starts) > COLUMNS:
            power, starts, step = np.maximum.reduceat(power, np.arange(0, len(power), 2)), starts[::2], 2 * step
    return np.append(starts, seconds), power


def plot_timeline(audio: Source | Sound, events: Sequence[Event], feature: Feature, title: str = "") -> Figure:
    edges, power = _overview(audio, feature)
    unit, size = ("minutes", 60) if edges[-1] > 300 else ("seconds", 1)
    tags = sorted({event.tag for event in events}, reverse=True)
    figure, (above, below) = panels(2, height=max(2.4, bar_height(len(tags))), title=title)
    image = below.pcolormesh(edges / size, np.arange(feature.bins + 1), decibels(power, 80).T, cmap="magma")
    figure.colorbar(image, ax=below, label="level (dB)", pad=0.01)
    ticks = np.linspace(0, feature.bins, 5).astype(int)
    below.set_yticks(ticks, [f"{hertz:,.0f}" for hertz in mel_edges(feature)[ticks]])
    below.set(xlabel=f"time ({unit})", ylabel="frequency (Hz)")
    for row, tag in enumerate(tags):
        spans = [(event.start / size, (event.end - event.start) / size) for event in events if event.tag == tag]
        above.broken_barh(spans, (row - 0.35, 0.7), color=BLUE, linewidth=0.6)
    above.set_yticks(range(len(tags)), map(literal, tags))
    above.set(title=f"Events: {len(events):,}", ylabel="tag", xlim=(0, edges[-1] / size), ylim=(-1, max(1, len(tags))))
    return figure
