"""What `scan` finds in held-out recordings: the figures, and mistakes to see and hear."""

import html
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from earmark.audio.source import Source
from earmark.data.corpus import Corpus
from earmark.data.events import Event
from earmark.errors import UnreadableAudio
from earmark.messages import counted
from earmark.recipes.settings import Recipe
from earmark.report import curves
from earmark.report.clips import LONGEST_SECONDS, decode_part, seen_and_heard
from earmark.report.exhibit import Exhibit
from earmark.report.style import MOST_TAGS
from earmark.scoring.detection import THRESHOLDS, Detection
from earmark.scoring.events import Comparison

EXAMPLES = 3  # of each kind of mistake
HEADINGS = {"event_f1": "event F1", "segment_f1": "segment F1", "events": "annotated"}


def _by_mistakes(detection: Detection) -> pd.DataFrame:
    table = detection.comparison.table()
    wrong = (table.events + table.found) * (1 - table.event_f1)
    return table.loc[wrong.sort_values(ascending=False).index]


def tag_table(detection: Detection | None) -> Exhibit | None:
    """Each tag's figures and threshold, those with the most mistakes first."""
    if detection is None:
        return None
    thresholds = pd.Series({tag: rule.threshold for tag, rule in detection.rules.items()})
    table = _by_mistakes(detection).assign(threshold=thresholds).head(MOST_TAGS).rename(columns=HEADINGS).round(3)
    text = (
        "A found event is right if an annotated one has its tag, and their overlap is at least 0.3 of their union. "
        "Segment F1 is more lenient: it asks only whether each tag is in each second. An event's highest score must "
        "reach the threshold. Each recording was judged by thresholds that were fitted on other recordings; the table "
        "has the model's own, fitted on all."
    )
    if (error := detection.comparison.overall().get("onset_error")) is not None:
        text += f" Half of the right events start within {1000 * error:.1f} ms of their annotation."
    return Exhibit("Events", text + " Tags with more mistakes come first." * (len(table) > 1), table)


def plot_precision_recall(detection: Detection | None) -> Exhibit | None:
    """The events' precision and recall as the threshold falls."""
    if detection is None:
        return None
    found, rows = detection.events(THRESHOLDS.min()), defaultdict(list)
    wrong = {(name, *event[:3]) for name, event in Comparison(found, detection.truth).false_alarms}
    for name, events in found.items():
        for event in events:
            rows[event.tag].append((event.score, (name, *event[:3]) not in wrong))
    wanted, figures = _by_mistakes(detection).events.to_dict(), detection.comparison.overall()
    by_tag = {}
    for tag in wanted | rows:
        scores, right = np.reshape(rows[tag], (-1, 2)).T
        by_tag[tag] = curves.Candidates(scores, right, wanted.get(tag, 0))
    figure = curves.plot_precision_recall(by_tag, figures["precision"], figures["recall"])
    text = f"{curves.EXPLANATION} The curves end at a threshold of {THRESHOLDS.min()}; <code>scan --threshold</code> "
    return Exhibit("Precision and recall of events", text + "moves along them.", figure)


def _example(detection: Detection, name: str, event: Event, source: Source | None, recipe: Recipe) -> str:
    score = f", score {event.score:.2f}" if math.isfinite(event.score) else ""
    caption = f"{name}: {event.tag} from {event.start:.3f} to {event.end:.3f} s{score}"
    start = max(0, event.start - recipe.window_seconds / 2)
    stop = min(event.end + recipe.window_seconds / 2, start + LONGEST_SECONDS)
    try:
        if source is None:
            raise UnreadableAudio
        sound = decode_part(source, start, stop)
    except UnreadableAudio:
        return f"<p>{html.escape(caption)}. Its audio is no longer there.</p>"
    return seen_and_heard(sound, caption, start, {"annotated": detection.truth[name], "found": detection.found[name]})


def _tags_in_turn(mistakes: Sequence[tuple[str, Event]], tags: Sequence[str]) -> list[tuple[str, Event]]:
    """The first few, with no tag twice before each has come once."""
    by_tag = {tag: [mistake for mistake in mistakes if mistake[1].tag == tag] for tag in tags}
    return [of_tag[turn] for turn in range(EXAMPLES) for of_tag in by_tag.values() if of_tag[turn:]][:EXAMPLES]


def mistakes(detection: Detection | None, corpus: Corpus | None, recipe: Recipe) -> Exhibit | None:
    """Some misses and false alarms, to see and hear."""
    if detection is None:
        return None
    comparison, sources = detection.comparison, {clip.name: clip.source for clip in corpus.clips} if corpus else {}
    surest = sorted(comparison.false_alarms, key=lambda mistake: -mistake[1].score)
    parts = []
    for title, of_kind in (("missed event", comparison.misses), ("false alarm", surest)):
        examples = _tags_in_turn(of_kind, list(_by_mistakes(detection).index))
        parts += [f"<h3>{counted(len(of_kind), title)}</h3>"] if examples else []
        parts += [_example(detection, name, event, sources.get(name), recipe) for name, event in examples]
    text = (
        "Examples from the tags with the most mistakes. Green bars are annotated events, and blue ones were found. "
        "A false alarm with a high score is often a real sound that the annotations lack."
    )
    return Exhibit("Misses and false alarms", text, "".join(parts)) if parts else None
