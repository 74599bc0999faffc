"""Single clips, to see and to hear."""

import base64
import html
import io
from collections.abc import Sequence

import numpy as np
import pandas as pd
import soundfile
from IPython.display import HTML
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from earmark.audio.audible import SLOWING, slowing_for
from earmark.audio.decode import Sound, decode, resample
from earmark.audio.silence import kept_samples, peak_of
from earmark.data.corpus import Clip
from earmark.errors import choose
from earmark.features.dataset import Dataset
from earmark.features.extract import Extractor
from earmark.features.levels import RANGE_DB
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Feature
from earmark.report.data import SILENCE_TITLES
from earmark.report.style import BLUE, RED, literal, panels

LISTEN_SECONDS, LISTEN_RATE = 8, 22050
ENVELOPE_POINTS = 1200


def examples(dataset: Dataset, count: int) -> list[Clip]:
    """One curated clip each from `count` tags, spread over the alphabet."""
    first = {clip.tags[0]: clip for clip in reversed(dataset.corpus.curated) if clip.tags}
    tags = sorted(first)
    return [first[tags[index]] for index in np.unique(np.linspace(0, len(tags) - 1, max(1, count)).astype(int))]


def find_clip(dataset: Dataset, name: str = "") -> Clip:
    """The named clip or, of the first hundred, the one where activity detection drops the nearest to a third."""
    if name:
        return choose("clip", name, {clip.name: clip for clip in dataset.corpus.clips})
    summaries = {clip: dataset.summaries[clip.source] for clip in dataset.corpus.curated[:100]}
    return min(summaries, key=lambda c: abs(summaries[c].kept["activity"].seconds / summaries[c].seconds - 2 / 3))


def _caption(clip: Clip) -> str:
    return f"{clip.name}: {', '.join(clip.tags) or 'no tag'}"


def _spectrogram(figure: Figure, panel: Axes, values: np.ndarray, feature: Feature, title: str) -> None:
    extent = (0, len(values) * feature.hop / feature.rate, 0, feature.bins)
    columns = np.maximum.reduceat(values, np.arange(0, len(values), 1 + len(values) // (2 * ENVELOPE_POINTS)))
    floor = values.max() - RANGE_DB if feature.keeps_time else None
    image = panel.imshow(columns.T, origin="lower", aspect="auto", extent=extent, cmap="magma", vmin=floor)
    panel.set(title=literal(title), xlabel="time (seconds)", ylabel="frequency (bin)")
    figure.colorbar(image, ax=panel, label="level (dB)" if feature.keeps_time else "level (SD)", pad=0.01)


def plot_clip(sound: Sound, feature: Feature, title: str) -> Figure:
    figure, (panel,) = panels(height=1.8)
    _spectrogram(figure, panel, Extractor(sound, trim=False).values(feature), feature, title)
    return figure


def plot_clips(clips: Sequence[Clip]) -> Figure:
    figure, axes = panels(len(clips), height=1.8, title="Log-mel spectrograms, with the silence left in")
    for panel, clip in zip(axes, clips, strict=True):
        sound = decode(clip.source)
        feature = whole_band(sound.rate)
        _spectrogram(figure, panel, Extractor(sound, trim=False).values(feature), feature, _caption(clip))
    return figure


def whole_band(rate: int) -> Feature:
    """A log-mel feature that shows all that a recording holds."""
    fft = 2 ** round(np.log2(max(rate, 8000) * 0.032))
    return Catalog().feature("logmel64").model_copy(update={"rate": rate, "fft": fft, "hop": fft // 2})


def picture(figure: Figure, description: str) -> str:
    """A figure as HTML that needs no other file."""
    content = io.BytesIO()
    figure.savefig(content, format="jpeg")
    source = f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
    return f'<img alt="{html.escape(description)}" src="{source}">'


def player(sound: Sound) -> str:
    """A play button for the loudest seconds. Ultrasound plays slowed down, so that it can be heard."""
    samples, rate = sound
    rate //= slowing_for(rate)
    start = max(0, min(int(np.abs(samples).argmax()) - rate, len(samples) - LISTEN_SECONDS * rate))
    part = resample(Sound(samples[start : start + LISTEN_SECONDS * rate], rate), LISTEN_RATE).samples
    content = io.BytesIO()
    soundfile.write(content, part * 0.7 / (peak_of(part) or 1), LISTEN_RATE, format="MP3")
    source = f"data:audio/mpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
    return f'<audio controls src="{source}"></audio>' + ("" if rate == sound.rate else f" {SLOWING} times slower")


def listen(clips: Sequence[Clip]) -> HTML:
    return HTML("".join(f"<p>{html.escape(_caption(clip))}<br>{player(decode(clip.source))}</p>" for clip in clips))


def plot_features(clip: Clip, features: Sequence[Feature]) -> Figure:
    extractor = Extractor(decode(clip.source))
    figure, axes = panels(len(features), height=1.9, title=_caption(clip))
    for panel, feature in zip(axes, features, strict=True):
        values = extractor.values(feature)
        _spectrogram(figure, panel, values, feature, f"{feature.name}: {feature.bins} bins x {len(values)} frames")
    return figure


def plot_dropped(clip: Clip) -> Figure:
    """The waveform, with what each silence method drops."""
    sound = decode(clip.source)
    starts = np.arange(0, len(sound.samples), max(1, len(sound.samples) // ENVELOPE_POINTS))
    low, high = np.minimum.reduceat(sound.samples, starts), np.maximum.reduceat(sound.samples, starts)
    figure, axes = panels(len(SILENCE_TITLES), height=1.9, title=_caption(clip))
    for panel, (method, title) in zip(axes, SILENCE_TITLES.items(), strict=True):
        keep, seconds = kept_samples(sound, method), starts / sound.rate
        panel.fill_between(seconds, low, high, color=BLUE, linewidth=0.5, label="waveform")
        whole_height = panel.get_xaxis_transform()
        panel.fill_between(seconds, 0, 1, ~keep[starts], transform=whole_height, color=RED, alpha=0.2, label="dropped")
        panel.set(title=f"{title} drops {1 - keep.mean():.0%}", xlabel="time (seconds)", ylabel="amplitude (FS)")
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def feature_table(dataset: Dataset, features: Sequence[Feature]) -> pd.DataFrame:
    rows = {
        feature.name: {
            **feature.model_dump(include={"transform", "silence", "rate", "hop", "bins"}),
            "cache (MB)": round(dataset.cache_bytes(feature) / 1e6, 1),
        }
        for feature in features
    }
    return pd.DataFrame.from_dict(rows, orient="index")
