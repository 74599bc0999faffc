"""Tables and plots of a data set."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from earmark.data.corpus import Clip
from earmark.features.dataset import Dataset
from earmark.recipes.settings import Recipe
from earmark.report.style import BLUE, GREEN, MOST_TAGS, ORANGE, RED, bar_height, literal, panels

SET_COLOURS = {"curated": BLUE, "noisy": ORANGE, "verified": GREEN}
SILENCE_TITLES = {"ends": "Silent ends (2019)", "activity": "Activity detection (2018)"}
HISTOGRAM_BINS = 40


def _sets(dataset: Dataset, verified: bool = False) -> dict[str, list[Clip]]:
    sets = {"curated": dataset.corpus.curated, "noisy": dataset.corpus.noisy}
    if verified:
        sets["verified"] = [clip for clip in dataset.corpus.curated if clip.verified]
    return {name: clips for name, clips in sets.items() if clips}


def _seconds(dataset: Dataset, clips: Sequence[Clip], silence: str | None = None) -> np.ndarray:
    summaries = [dataset.summaries[clip.source] for clip in clips]
    return np.array([summary.kept[silence].seconds if silence else summary.seconds for summary in summaries])


def overview(dataset: Dataset) -> pd.DataFrame:
    rows = {}
    for name, clips in _sets(dataset, verified=True).items():
        seconds = _seconds(dataset, clips)
        rows[name] = {
            "clips": len(clips),
            "tags": len({tag for clip in clips for tag in clip.tags}),
            "minutes": seconds.sum() / 60,
            "shortest (s)": seconds.min(),
            "median (s)": np.median(seconds),
            "longest (s)": seconds.max(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").round(1)


def fold_table(dataset: Dataset) -> pd.DataFrame:
    by_fold = {fold: [c for c in dataset.corpus.curated if c.fold == fold] for fold in dataset.corpus.folds}
    counts = {f"fold {k}": [len(clips), len({t for c in clips for t in c.tags})] for k, clips in by_fold.items()}
    return pd.DataFrame(counts, index=["curated clips", "tags"])


def _histograms(panel: Axes, values: dict[str, np.ndarray], top: float, title: str, unit: str) -> None:
    edges = np.linspace(0, top, HISTOGRAM_BINS + 1).tolist()
    for name, own in values.items():
        panel.hist(own, edges, color=SET_COLOURS[name], alpha=0.65, label=name)
    panel.set(title=title, xlabel=unit, ylabel="clips")


def plot_lengths(dataset: Dataset) -> Figure:
    figure, (panel,) = panels()
    seconds = {name: _seconds(dataset, clips) for name, clips in _sets(dataset).items()}
    _histograms(panel, seconds, 1.02 * max(map(max, seconds.values())), "Clip lengths", "length (seconds)")
    panel.legend()
    return figure


def plot_frames(dataset: Dataset, recipes: Sequence[Recipe]) -> Figure:
    """The 2019 paper's figure 1, for each of the recipes' features."""
    features = {recipe.feature: recipe.windows.repeat_to for recipe in recipes}
    columns = min(len(features), 2)
    figure, axes = panels(-(-len(features) // columns), columns, 2.3, "Lengths after silence is removed")
    for panel, (feature, cut) in zip(axes, features.items(), strict=False):
        frames = {n: feature.frames(_seconds(dataset, c, feature.silence)) for n, c in _sets(dataset).items()}
        longest, over = max(map(max, frames.values())), np.mean(np.concatenate(list(frames.values())) > cut)
        _histograms(panel, frames, 1.05 * max(cut, longest), feature.name, "length (frames)")
        panel.axvline(cut, color=RED, linestyle="--", label=f"{cut} frames ({over:.0%} are longer)")
        panel.legend(fontsize="small")
    for panel in axes[len(features) :]:
        panel.remove()
    return figure


def plot_tags(dataset: Dataset) -> Figure:
    counts = {name: Counter(t for c in clips for t in c.tags) for name, clips in _sets(dataset, verified=True).items()}
    tags = sorted(dataset.corpus.tags, key=lambda tag: counts["curated"][tag])[:MOST_TAGS]
    title = "Clips per tag" + (f" (the {MOST_TAGS} rarest)" if len(tags) < len(dataset.corpus.tags) else "")
    figure, (panel,) = panels(height=bar_height(len(tags)))
    labels = [literal(tag) for tag in tags]
    for name, count in counts.items():
        left = [counts["curated"][tag] for tag in tags] if name == "noisy" else 0
        panel.barh(labels, [count[tag] for tag in tags], left=left, color=SET_COLOURS[name], label=name)
    panel.set(title=title, xlabel="clips", ylabel="tag", ylim=(-1, len(tags)))
    figure.legend(loc="outside right upper")
    return figure


def plot_tags_per_clip(dataset: Dataset) -> Figure:
    figure, (panel,) = panels(height=2.6)
    sets = _sets(dataset)
    sizes = [len(clip.tags) for clip in dataset.corpus.clips]
    numbers = np.arange(min(1, *sizes), max(sizes) + 1)
    for place, (name, clips) in enumerate(sets.items()):
        counts = Counter(len(clip.tags) for clip in clips)
        at = numbers + 0.35 * (place - (len(sets) - 1) / 2)
        panel.bar_label(panel.bar(at, [counts[n] for n in numbers.tolist()], 0.35, color=SET_COLOURS[name], label=name))
    panel.set(
        title="Tags per clip", xlabel="tags", ylabel="clips", xticks=numbers, xlim=(numbers[0] - 1, numbers[-1] + 1)
    )
    panel.margins(y=0.15)
    panel.legend()
    return figure


def plot_silence(dataset: Dataset) -> Figure:
    figure, axes = panels(1, len(SILENCE_TITLES), title="How much silence goes")
    everything = dataset.corpus.clips
    for panel, (method, title) in zip(axes, SILENCE_TITLES.items(), strict=True):
        gone = {n: 100 * (1 - _seconds(dataset, c, method) / _seconds(dataset, c)) for n, c in _sets(dataset).items()}
        overall = 1 - _seconds(dataset, everything, method).sum() / _seconds(dataset, everything).sum()
        _histograms(panel, gone, 100, f"{title}: {overall:.0%} of all audio", "share of the clip removed (%)")
        panel.legend()
    return figure
