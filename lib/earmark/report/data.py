"""Tables and plots of a data set."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from earmark.data.corpus import Clip
from earmark.features.dataset import Dataset
from earmark.recipes.settings import Feature, Recipe
from earmark.report.exhibit import Exhibit
from earmark.report.style import BLUE, GREEN, GREY, MOST_TAGS, ORANGE, RED, bar_height, literal, panels

SET_COLOURS = {"curated": BLUE, "noisy": ORANGE, "verified": GREEN}
SILENCE_TITLES = {"ends": "Trimming the ends", "activity": "Activity detection"}
HISTOGRAM_BINS = 40
LONG_TAIL = 15  # times the median


def silence_methods(features: Iterable[Feature]) -> dict[str, str]:
    """The ways in which these features drop silence, with their titles."""
    return {f.silence: SILENCE_TITLES.get(f.silence, f.silence) for f in features if not f.keeps_time}


def _sets(dataset: Dataset, verified: bool = False) -> dict[str, list[Clip]]:
    sets = {"curated": dataset.corpus.curated, "noisy": dataset.corpus.noisy}
    if verified:
        sets["verified"] = [clip for clip in dataset.corpus.curated if clip.verified]
    return {name: clips for name, clips in sets.items() if clips}


def _has_times(dataset: Dataset) -> bool:
    """Whether all labels are events, so that the clips are only the pieces that recordings were cut into."""
    return all(clip.events is not None for clip in dataset.corpus.clips)


def _seconds(dataset: Dataset, clips: Sequence[Clip], silence: str | None = None) -> np.ndarray:
    summaries = [dataset.summaries[clip.source] for clip in clips]
    return np.array([summary.kept[silence].seconds if silence else summary.seconds for summary in summaries])


def overview(dataset: Dataset) -> Exhibit:
    """How much there is, in all and in each fold."""
    corpus, sets = dataset.corpus, _sets(dataset, verified=True)
    parts = sets if len(sets) > 1 else {"all": corpus.clips}
    parts |= {f"fold {fold}": [clip for clip in corpus.curated if clip.fold == fold] for fold in corpus.folds}
    rows = {}
    for name, clips in parts.items():
        seconds = _seconds(dataset, clips)
        rows[name] = {
            "stretches" if _has_times(dataset) else "clips": len(clips),
            "events": sum(len(clip.events or ()) for clip in clips),
            "tags": len({tag for clip in clips for tag in clip.tags}),
            "minutes": seconds.sum() / 60,
            "shortest (s)": seconds.min(),
            "median (s)": np.median(seconds),
            "longest (s)": seconds.max(),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").round(1)
    text = "Each fold in turn is held out, to measure a network that trains on the others."
    if _has_times(dataset):
        text += " A stretch is a recording, or about a minute of a long one."
    if corpus.noisy:
        text += " Curated clips have trusted labels. Noisy ones have doubtful labels, and only train."
    return Exhibit("", text, table if table.events.any() else table.drop(columns="events"))


def _histograms(panel: Axes, values: dict[str, np.ndarray], top: float, title: str, unit: str) -> None:
    edges, everything = np.linspace(0, top, HISTOGRAM_BINS + 1).tolist(), np.concatenate([*values.values()])
    if top > LONG_TAIL * np.median(everything) and everything.min() > 0:  # most would share the first bar
        edges = np.geomspace(everything.min(), top, HISTOGRAM_BINS + 1).tolist()
        panel.set_xscale("log")
        panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    for name, of_set in values.items():
        panel.hist(of_set, edges, color=SET_COLOURS[name], alpha=0.65, label=name)
    panel.set(title=title, xlabel=unit, ylabel="clips")
    panel.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    if len(values) > 1:
        panel.legend()


def plot_lengths(dataset: Dataset) -> Exhibit | None:
    """A histogram of the clips' lengths, if they differ."""
    if _has_times(dataset) or np.ptp(_seconds(dataset, dataset.corpus.clips)) < 0.05:
        return None
    figure, (panel,) = panels(height=2.6)
    seconds = {name: _seconds(dataset, clips) for name, clips in _sets(dataset).items()}
    _histograms(panel, seconds, 1.02 * max(map(max, seconds.values())), "Clip lengths", "length (seconds)")
    text = "A network hears windows of one length: a shorter clip is repeated, and a longer one gives several."
    return Exhibit("Lengths", text, figure)


def plot_frames(dataset: Dataset, recipes: Sequence[Recipe]) -> Exhibit | None:
    """The 2019 paper's figure 1, for those of the recipes that drop silence, and the share that they drop."""
    cuts: dict[str, set[float]] = defaultdict(set)
    for recipe in recipes:
        cuts[recipe.feature.silence].add(recipe.windows.repeat_to / recipe.feature.frame_rate)
    if _has_times(dataset) or not (methods := silence_methods(recipe.feature for recipe in recipes)):
        return None
    figure, axes = panels(1, len(methods), height=2.8)
    for panel, (method, title) in zip(axes, methods.items(), strict=True):
        left = {name: _seconds(dataset, clips, method) for name, clips in _sets(dataset).items()}
        everything = np.concatenate([*left.values()])
        title += f" drops {1 - everything.sum() / _seconds(dataset, dataset.corpus.clips).sum():.0%} of the audio"
        _histograms(panel, left, 1.05 * max(*cuts[method], everything.max()), title, "length that is left (seconds)")
        for cut in sorted(cuts[method]):
            panel.axvline(cut, color=RED, ls="--", label=f"{cut:.1f} s ({np.mean(everything > cut):.0%} are longer)")
        panel.legend(fontsize="small")
    text = "The clips' lengths once silence is removed. A clip is repeated until it reaches its recipe's dashed line."
    return Exhibit("Silence", text, figure)


def plot_tags(dataset: Dataset) -> Exhibit | None:
    """How many clips each tag has, if there are tags to tell apart."""
    corpus = dataset.corpus
    if _has_times(dataset) or len(corpus.tags) == 1:
        return None
    counts = {name: Counter(t for c in clips for t in c.tags) for name, clips in _sets(dataset, verified=True).items()}
    tags = sorted(corpus.tags, key=lambda tag: counts["curated"][tag])[:MOST_TAGS]
    title = "Clips per tag" + (f" (the {MOST_TAGS} rarest)" if len(tags) < len(corpus.tags) else "")
    figure, (panel,) = panels(height=bar_height(len(tags)))
    labels = [literal(tag) for tag in tags]
    for name, count in counts.items():
        left = [counts["curated"][tag] for tag in tags] if name == "noisy" else 0
        panel.barh(labels, [count[tag] for tag in tags], left=left, color=SET_COLOURS[name], label=name)
    panel.set(title=title, xlabel="clips", ylabel="tag", ylim=(-1, len(tags)))
    if len(counts) > 1:
        figure.legend(loc="outside right upper")
    sizes = Counter(min(2, len(clip.tags)) for clip in corpus.clips)
    kinds = [f"{sizes[n]:,} have {name}" for n, name in ((1, "one tag"), (2, "several"), (0, "none")) if sizes[n]]
    text = "A tag with few clips is hard to learn and to measure."
    text += f" Of {len(corpus.clips):,} clips, {', '.join(kinds)}." * (len(kinds) > 1)
    return Exhibit("Clips per tag", text, figure)


def plot_events(dataset: Dataset) -> Exhibit | None:
    """How many events each tag has and how long they last, if labels have times."""
    lengths = defaultdict(list)
    for clip in dataset.corpus.clips:
        for event in clip.events or ():
            lengths[event.tag].append(event.end - event.start)
    if not lengths:
        return None
    tags = sorted(lengths, key=lambda tag: len(lengths[tag]))[:MOST_TAGS]
    labels = [literal(f"{tag} ({len(lengths[tag]):,})") for tag in tags]
    low, median, high = np.array([np.quantile(lengths[tag], [0.1, 0.5, 0.9]) for tag in tags]).T
    figure, (panel,) = panels(height=bar_height(len(tags)))
    panel.hlines(labels, low, high, color=GREY, label="eight in ten events")
    panel.plot(median, labels, "o", color=BLUE, label="median")
    panel.set(title="Event lengths", xlabel="length (seconds)", ylabel="tag (events)", ylim=(-1, len(tags)))
    panel.set(**{"xscale": "log"} if 0 < 20 * low.min() < high.max() else {"xlim": (0, None)})
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    figure.legend(loc="outside right upper")
    text = "How many events each tag has, and how long they last. A tag with few is hard to learn and to measure."
    return Exhibit("Labelled events", text, figure)
