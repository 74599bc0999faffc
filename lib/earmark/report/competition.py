"""What an entrant needs to know about a competition that scores rows of soundscapes."""

import html
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from earmark.data.competitions import Competition
from earmark.data.corpus import Clip
from earmark.data.folder import DataFolder
from earmark.features.dataset import Dataset
from earmark.labels.competitions import competition_of, sample_tags
from earmark.messages import counted, duration, some
from earmark.report.exhibit import Exhibit
from earmark.report.style import BLUE, GREEN, GREY, ORANGE, literal, panels
from earmark.scoring.metrics import METRIC_NAMES

FEW_CLIPS = 5
MOST_GROUPS, MOST_LANES = 50, 5


def for_entrants(dataset: Dataset) -> list[Exhibit]:
    """The rules, the tags' coverage and the recordists. There are none for other data."""
    folder = DataFolder(dataset.corpus.root)
    if not ((competition := competition_of(folder)) and competition.row_seconds):
        return []
    rows = [clip for clip in dataset.corpus.clips if clip.source.span]
    clips = [clip for clip in dataset.corpus.clips if not clip.source.span]
    tags = sample_tags(folder) or dataset.corpus.tags
    exhibits = _rules(competition, folder, dataset, clips, rows), _coverage(tags, clips, rows), _recordists(clips)
    return [exhibit for exhibit in exhibits if exhibit]


def _rules(
    competition: Competition, folder: DataFolder, dataset: Dataset, clips: Sequence[Clip], rows: Sequence[Clip]
) -> Exhibit:
    labelled = {(clip.source.path, clip.source.member) for clip in rows}
    soundscapes = folder.audio(*competition.unlabelled_audio) if competition.unlabelled_audio else {}
    unlabelled = sum((source.path, source.member) not in labelled for source in soundscapes.values())
    seconds = np.array([dataset.summaries[clip.source].seconds for clip in clips])
    longer = np.mean(seconds > 2 * (competition.row_seconds or 0)) if clips else 0
    test = f"about {counted(competition.test_files, 'soundscape')} of {duration(competition.test_seconds)}"
    facts = {
        "scored": f"each {competition.row_seconds:g} s of a soundscape, by {METRIC_NAMES[competition.metric]}",
        "hidden test set": test,
        "time limit": f"{competition.cpu_minutes:g} min of CPU" if competition.cpu_minutes else "none on a CPU",
        "training clips": f"{len(clips):,}, {duration(seconds.sum())} in all; {longer:.0%} are over two rows long",
        "labelled soundscapes": f"{len(labelled):,}, with {counted(len(rows), 'row')}" if rows else "none",
        "unlabelled soundscapes": f"{unlabelled:,}",
    }
    text = (
        "A clip's labels say what calls somewhere in it, and a row asks what calls just then. Clips are recorded close "
        "to one animal and soundscapes are not, so scores on clips flatter; labelled soundscapes are the nearer guide."
    )
    if competition.assumed or competition.yearly:
        text += " The test set's size and the limit are those of the latest year that earmark knows; check the rules."
    return Exhibit("The competition", text, pd.Series(facts).to_frame(competition.slug))


def _coverage(tags: Sequence[str], clips: Sequence[Clip], rows: Sequence[Clip]) -> Exhibit:
    counts = {
        "as a clip's primary label": (Counter(tag for clip in clips for tag in clip.tags[:1]), BLUE, "-"),
        "as a secondary label": (Counter(tag for clip in clips for tag in clip.tags[1:]), ORANGE, "."),
        "in rows of soundscapes": (Counter(tag for clip in rows for tag in clip.tags), GREEN, "."),
    }
    primary, secondary, in_rows = (count for count, _, _ in counts.values())
    ranked = sorted(tags, key=lambda tag: (-primary[tag], -secondary[tag], -in_rows[tag]))
    figure, (panel,) = panels(height=2.8)
    for label, (count, colour, style) in counts.items():
        if count:
            panel.plot(range(1, len(ranked) + 1), [count[tag] for tag in ranked], style, color=colour, label=label)
    panel.set_yscale("symlog", linthresh=1, linscale=0.3)
    panel.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    panel.set(title="Examples of each scored tag", xlabel="tag, by its number of clips", ylabel="examples")
    figure.legend(loc="outside right upper")
    groups = defaultdict(set)
    for clip in (*clips, *rows):
        for tag in clip.tags:
            groups[tag].add(clip.group or clip.name)
    in_clips = primary + secondary
    kinds = {
        "no audio at all": [tag for tag in tags if not groups[tag]],
        "only rows of soundscapes": [tag for tag in tags if in_rows[tag] and not in_clips[tag]],
        "only secondary labels": [tag for tag in tags if secondary[tag] and not primary[tag]],
        "one clip": [tag for tag in tags if in_clips[tag] == 1],
        f"2 to {FEW_CLIPS} clips": [tag for tag in tags if 1 < in_clips[tag] <= FEW_CLIPS],
        "one recordist or soundscape": [tag for tag in tags if len(groups[tag]) == 1],
    }
    table = pd.DataFrame(
        [(len(found), some(found, 4)) for found in kinds.values()], list(kinds), ["tags", "which"]
    ).query("tags > 0")
    text = (
        f"Each of the {len(tags):,} tags counts the same, however rare. One without audio is scored 0 in every row, "
        "which earns it 0.5. One that lies in a single fold is never both learnt and validated."
    )
    return Exhibit("How well the tags are covered", text, figure, table if len(table) else None)


def _recordists(clips: Sequence[Clip]) -> Exhibit | None:
    if not (sizes := Counter((clip.group, clip.fold) for clip in clips if clip.group).most_common()):
        return None
    figure, (panel,) = panels(height=2.4)
    for fold in sorted({fold for (_, fold), _ in sizes if fold is not None}):
        bars = {rank: size for rank, ((_, home), size) in enumerate(sizes[:MOST_GROUPS], 1) if home == fold}
        panel.bar(list(bars), list(bars.values()), label=f"fold {fold}")
    title = "Clips per recordist" + f" (the {MOST_GROUPS} with most)" * (len(sizes) > MOST_GROUPS)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.set(title=title, xlabel="recordist, by number of clips", ylabel="clips")
    figure.legend(loc="outside right upper")
    (busiest, _), most = sizes[0]
    text = (
        "A recordist has one microphone and a few places, which a network can learn in place of the calls. So each "
        f"stays in one fold. Of {counted(len(sizes), 'recordist')}, {html.escape(busiest)} has the most clips: "
        f"{most / len(clips):.0%}."
    )
    return Exhibit("Recordists", text, figure)


def plot_rows(
    steps: np.ndarray, rows: np.ndarray, row_seconds: float, steps_per_row: int, tags: Sequence[str]
) -> Figure:
    """A lane for each of a soundscape's best tags: its (steps, tags) scores, and the (rows, tags) made of them."""
    best = np.argsort(-rows.max(axis=0))[:MOST_LANES]
    figure, lanes = panels(len(best), height=0.95)
    times, edges = (np.arange(len(steps)) + 0.5) * row_seconds / steps_per_row, row_seconds * np.arange(len(rows) + 1)
    for lane, tag in zip(lanes, best, strict=True):
        lane.vlines(edges, 0, 1, color=GREY, linewidth=0.4)
        lane.stairs(rows[:, tag], edges, fill=True, color=ORANGE, alpha=0.5, label="row")
        lane.plot(times, steps[:, tag], color=BLUE, linewidth=1, label="step")
        lane.set(xlim=(0, edges[-1]), ylim=(0, 1), yticks=(0, 1))
        lane.set_ylabel(literal(tags[tag]), rotation=0, ha="right", va="center")
        lane.tick_params(labelbottom=lane is lanes[-1])
    lanes[-1].set_xlabel("time (seconds)")
    figure.legend(*lanes[0].get_legend_handles_labels(), loc="outside right upper")
    return figure
