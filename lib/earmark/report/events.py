"""What `scan` finds in held-out recordings: the figures, and mistakes to see and hear."""

import html
import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from IPython.display import HTML
from matplotlib.figure import Figure

from earmark.audio.decode import Sound, decode
from earmark.audio.source import Source
from earmark.data.corpus import Corpus
from earmark.data.events import Event
from earmark.errors import UnreadableAudio
from earmark.features.extract import Extractor
from earmark.features.scales import mel_edges
from earmark.recipes.settings import Recipe
from earmark.report.clips import picture, player
from earmark.report.style import BLUE, GREEN, MOST_TAGS, literal, panels
from earmark.scoring.detection import Detection

EXAMPLES = 4  # of each kind of mistake
LONGEST_SECONDS = 20
SHOWN_DB = 70
HEADINGS = {"event_f1": "event F1", "segment_f1": "segment F1", "events": "annotated"}


def tag_table(detection: Detection) -> pd.DataFrame:
    """The tags with the most mistakes first, each with the rule that the model keeps for it."""
    table = detection.comparison.table()
    wrong = (table.events + table.found) * (1 - table.event_f1)
    rules = pd.DataFrame.from_dict({tag: rule.model_dump() for tag, rule in detection.rules.items()}, orient="index")
    times = {"smoothing": "smoothing (s)", "least_length": "least length (s)", "least_gap": "least gap (s)"}
    table = table.join(rules[["threshold", *times]]).loc[wrong.sort_values(ascending=False).index[:MOST_TAGS]]
    return table.rename(columns=HEADINGS | times).round(3)


def plot_mistake(sound: Sound, start: float, rows: dict[str, Sequence[Event]], recipe: Recipe, title: str) -> Figure:
    """A sound that begins at `start` in its recording, under the annotated and the found events."""
    feature, stop = recipe.feature, start + sound.seconds
    figure, (bars, below) = panels(2, height=1.4, title=title)
    levels = Extractor(sound).values(feature)
    times = [start + (frame - 0.5) / feature.frame_rate for frame in range(len(levels) + 1)]
    below.pcolormesh(times, mel_edges(feature)[1:] / 1000, levels.T, cmap="magma", vmin=levels.max() - SHOWN_DB)
    below.set(xlabel="time (s)", ylabel="frequency (kHz)", xlim=(start, stop))
    lanes = [
        (kind, colour, tag, [event for event in inside if event.tag == tag])
        for (kind, events), colour in zip(rows.items(), (GREEN, BLUE), strict=True)
        for inside in [[event for event in events if event.end > start and event.start < stop]]
        for tag in sorted({event.tag for event in inside})
    ]
    for place, (_, colour, _, events) in enumerate(lanes):
        bars.broken_barh([(e.start, e.end - e.start) for e in events], (place - 0.4, 0.8), color=colour, ec="white")
    bars.set_yticks(range(len(lanes)), [literal(f"{kind}: {tag}") for kind, _, tag, _ in lanes], fontsize="small")
    bars.set(xlim=(start, stop), xticks=[], ylim=(max(2, len(lanes)) - 0.5, -0.5))
    return figure


def _example(detection: Detection, name: str, event: Event, source: Source | None, recipe: Recipe) -> str:
    score = f", score {event.score:.2f}" if math.isfinite(event.score) else ""
    caption = f"{name}: {event.tag} from {event.start:.3f} to {event.end:.3f} s{score}"
    start = max(0, event.start - recipe.window_seconds / 2)
    stop = min(event.end + recipe.window_seconds / 2, start + LONGEST_SECONDS)
    try:
        if source is None:
            raise UnreadableAudio
        offset, end = source.span or (0, stop)
        sound = decode(replace(source, span=(offset + start, min(offset + stop, end))))
    except UnreadableAudio:
        return f"<p>{html.escape(caption)}. Its audio is no longer there.</p>"
    rows = {"annotated": detection.truth[name], "found": detection.found[name]}
    return f"<p>{picture(plot_mistake(sound, start, rows, recipe, caption), caption)}<br>{player(sound)}</p>"


def _one_of_each_tag(mistakes: Sequence[tuple[str, Event]], tags: Sequence[str]) -> list[tuple[str, Event]]:
    first = {event.tag: (name, event) for name, event in reversed(mistakes)}
    return [first[tag] for tag in tags if tag in first][:EXAMPLES]


def section(detection: Detection | None, corpus: Corpus | None, recipe: Recipe) -> HTML | None:
    """The report's first part for annotated recordings; nothing for a run on clips alone."""
    if detection is None:
        return None
    comparison, table = detection.comparison, tag_table(detection)
    figures, sources = comparison.overall(), {clip.name: clip.source for clip in corpus.clips} if corpus else {}
    error = figures.get("onset_error")
    onsets = "" if error is None else f" Half of the right ones start within {1000 * error:.1f} ms of the annotation."
    parts = [
        "<h2>Events</h2>",
        f"<p><b>Event F1 is {figures['event_f1']:.3f}.</b> In recordings that it did not train on, <code>scan</code> "
        f"finds {figures['recall']:.1%} of the {figures['events']:,} annotated events (recall), and "
        f"{figures['precision']:.1%} of the {figures['found']:,} that it reports are right (precision).{onsets} "
        f"Segment F1 is {figures['segment_f1']:.3f}.</p>",
        "<p>F1 is the harmonic mean of precision and recall. An event is right if it has the tag of an annotated one, "
        "and their overlap is at least 0.3 of their union. Segment F1 asks only whether each tag is in each second. "
        "Each recording was decoded by rules fitted on other recordings; the table shows the model's own, fitted on "
        "all. The tags with the most mistakes come first.</p>",
        f'<div class="output_subarea" style="max-height:30rem;overflow:auto">{table.to_html(na_rep="")}</div>',
    ]
    surest = sorted(comparison.false_alarms, key=lambda mistake: -mistake[1].score)
    for title, mistakes in (("Misses", comparison.misses), ("False alarms", surest)):
        examples = _one_of_each_tag(mistakes, list(table.index))
        parts.append(f"<h3>{title}: {len(mistakes):,}</h3>")
        parts += [_example(detection, name, event, sources.get(name), recipe) for name, event in examples]
    return HTML("".join([*parts, "<h2>Whole recordings</h2><p>The rest asks only which tags a recording holds.</p>"]))
