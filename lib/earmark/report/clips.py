"""Single clips, to see and to hear."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import soundfile

from earmark.audio.audible import SLOWING, slowing_for
from earmark.audio.decode import Sound, decode, resample
from earmark.audio.silence import kept_samples, peak_of
from earmark.audio.source import Source
from earmark.data.corpus import Clip
from earmark.data.events import Event
from earmark.errors import choose
from earmark.features.dataset import Dataset
from earmark.features.extract import Extractor
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Feature
from earmark.report.data import silence_methods
from earmark.report.exhibit import Exhibit, picture
from earmark.report.spectrogram import draw_spectrogram, plot_sound
from earmark.report.style import BLUE, RED, panels

LISTEN_SECONDS, LISTEN_RATE = 8, 22050
ENVELOPE_POINTS, LEAST_SAMPLES = 1200, 16384
EXCERPT_EVENTS, LONGEST_SECONDS = 20, 20  # an excerpt is so many events long, or so many seconds


def examples(dataset: Dataset, count: int) -> list[Clip]:
    """`count` curated clips, of tags that are spread over the alphabet."""
    tagged = sorted((clip for clip in dataset.corpus.curated if clip.tags), key=lambda clip: clip.tags)
    return [tagged[index] for index in np.unique(np.linspace(0, len(tagged) - 1, max(1, count)).astype(int))]


def find_clip(dataset: Dataset, name: str = "") -> Clip:
    """The named clip or, of the first hundred with a tag, the one that is nearest to a third silence."""
    if name:
        return choose("clip", name, {clip.name: clip for clip in dataset.corpus.clips})
    summaries = {clip: dataset.summaries[clip.source] for clip in [c for c in dataset.corpus.curated if c.tags][:100]}
    return min(summaries, key=lambda c: abs(summaries[c].kept["activity"].seconds / summaries[c].seconds - 2 / 3))


def decode_part(source: Source, start: float, stop: float) -> Sound:
    """Those seconds of a clip, which may itself be a stretch of a recording."""
    offset, end = source.span or (0, stop)
    return decode(replace(source, span=(offset + start, min(offset + stop, end))))


def excerpt(clip: Clip) -> tuple[Sound, float]:
    """A clip's sound or, if it has events, the part with the first ones; and the second at which that begins."""
    samples, rate = sound = decode(clip.source)
    if not clip.events:
        return sound, 0
    length = min(LONGEST_SECONDS, EXCERPT_EVENTS * 2 * float(np.median([e.end - e.start for e in clip.events])))
    count = max(LEAST_SAMPLES, round(length * rate))
    first = max(0, min(round(min(clip.events).start * rate) - count // 10, len(samples) - count))
    return Sound(samples[first : first + count], rate), first / rate


def _caption(clip: Clip) -> str:
    return clip.name if clip.events else f"{clip.name}: {', '.join(clip.tags) or 'no tag'}"


def whole_band(rate: int) -> Feature:
    """A log-mel feature that shows all that a recording holds."""
    fft = 2 ** round(np.log2(max(rate, 8000) * 0.024))
    return Catalog().feature("levels").model_copy(update={"rate": rate, "fft": fft, "hop": fft // 4, "bins": 64})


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


def seen_and_heard(
    sound: Sound, caption: str, start: float = 0, events: Mapping[str, Sequence[Event]] | None = None
) -> str:
    """`plot_sound` and a play button, as HTML that needs no other file."""
    figure = plot_sound(sound, whole_band(sound.rate), caption, start, events)
    return f"<p>{picture(figure, 'jpeg', caption)}<br>{player(sound)}</p>"


def see_and_hear(clips: Sequence[Clip]) -> Exhibit:
    """Each clip's spectrogram and sound."""
    parts = []
    for clip in clips:
        sound, start = excerpt(clip)
        kind = "annotated" if clip.is_annotated else "accepted"
        parts.append(seen_and_heard(sound, _caption(clip), start, {kind: clip.events or ()}))
    text = "Spectrograms: time runs to the right, pitch upwards, and brighter is louder."
    return Exhibit("See and hear", text, *parts)


def plot_features(clip: Clip, features: Sequence[Feature]) -> Exhibit:
    """One clip as each feature gives it to a network."""
    sound, start = excerpt(clip)
    extractor = Extractor(sound)
    figure, axes = panels(len(features), height=2.1, title=_caption(clip))
    for panel, feature in zip(axes, features, strict=True):
        values = extractor.values(feature.pictured)
        size = f"{feature.bins} bins x {len(values)} frames"
        title = f"{feature.name}: {'the samples themselves, shown as a spectrogram' if feature.is_waveform else size}"
        draw_spectrogram(panel, values, feature.pictured, title, start if feature.keeps_time else 0)
    text = ["Brighter is louder."]
    if any(feature.keeps_time for feature in features):
        text.append("A feature in dB keeps the silence, so that every frame has its time.")
    if silence_methods(features):
        text.append("A feature in standard deviations (SD) has lost its silence, and is standardised over the clip.")
    return Exhibit("What the networks hear", " ".join(text), figure, player(sound))


def plot_dropped(clip: Clip, features: Sequence[Feature]) -> Exhibit | None:
    """The waveform, with what the features' silence methods drop, if they have any."""
    if not (methods := silence_methods(features)):
        return None
    sound, _ = excerpt(clip)
    starts = np.arange(0, len(sound.samples), max(1, len(sound.samples) // ENVELOPE_POINTS))
    low, high = np.minimum.reduceat(sound.samples, starts), np.maximum.reduceat(sound.samples, starts)
    figure, axes = panels(len(methods), height=2.1, title=_caption(clip))
    for panel, (method, title) in zip(axes, methods.items(), strict=True):
        keep, seconds = kept_samples(sound, method), starts / sound.rate
        panel.fill_between(seconds, low, high, color=BLUE, linewidth=0.5, label="waveform")
        whole_height = panel.get_xaxis_transform()
        panel.fill_between(seconds, 0, 1, ~keep[starts], transform=whole_height, color=RED, alpha=0.2, label="dropped")
        panel.set(title=f"{title} drops {1 - keep.mean():.0%}", xlabel="time (seconds)", ylabel="amplitude")
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return Exhibit("What silence removal drops", "The network never hears the shaded parts.", figure)


def feature_table(dataset: Dataset, features: Sequence[Feature]) -> Exhibit:
    """Each feature's settings, and its size in the cache."""
    rows = {
        feature.name: {
            "transform": feature.transform,
            "silence removal": feature.silence,
            "sample rate (Hz)": feature.rate,
            "frame (ms)": round(1000 / feature.frame_rate, 1),
            "bins": feature.bins,
            "cache (MB)": round(dataset.cache_bytes(feature) / 1e6, 1),
        }
        for feature in features
    }
    text = "A feature turns sound into a picture, with a column for each frame and a row for each frequency bin."
    return Exhibit("", text, pd.DataFrame.from_dict(rows, orient="index"))
