"""Where the model is wrong about whole clips: tables that stay short, and a few clips to see and hear."""

import html

import numpy as np
import pandas as pd

from earmark.audio.decode import decode
from earmark.data.corpus import Corpus
from earmark.errors import UnreadableAudio
from earmark.messages import counted
from earmark.report import curves
from earmark.report.clips import seen_and_heard
from earmark.report.exhibit import Exhibit
from earmark.report.scores import judged_by_events, ranks_tags
from earmark.report.style import MOST_TAGS
from earmark.scoring import mistakes
from earmark.scoring.ensemble import Ensemble
from earmark.scoring.metrics import lwlrap_per_tag

MOST_PAIRS, MOST_SUSPECTS, WORST_CLIPS = 10, 10, 4


def tag_table(ensemble: Ensemble) -> Exhibit | None:
    """Each tag as a yes or a no, worst first."""
    if judged_by_events(ensemble):
        return None
    table = mistakes.per_tag(ensemble)
    if ranks_tags(ensemble) and all(clip.reviewed is None for clip in ensemble.clips):
        table.insert(4, "lwlrap", lwlrap_per_tag(ensemble.truth, ensemble.scores))
    text = (
        "A tag is heard when its score reaches its threshold. Precision is the share of those clips that do have the "
        "tag, and recall is the share of the tag's clips in which it is heard. Both use thresholds that were fitted on "
        "other clips; the table has the model's own, fitted on all. Average precision sums up every threshold, and is "
        "1 if the tag's clips outscore all others."
    )
    text += " The weakest tags come first." * (len(table) > 1)
    text += " NaN marks what cannot be scored." * int(table.isna().any(axis=None))
    return Exhibit("Tags", text, table.sort_values("average precision").head(MOST_TAGS).round(3))


def plot_precision_recall(ensemble: Ensemble) -> Exhibit | None:
    """The clips' precision and recall as the threshold falls."""
    truth, scores, decided = ensemble.truth, ensemble.scores, ensemble.decided
    if judged_by_events(ensemble) or not truth.any():
        return None
    by_tag = {
        ensemble.tags[tag]: curves.Candidates(scores[:, tag], truth[:, tag], truth[:, tag].sum())
        for tag in np.argsort(-(truth != decided).sum(axis=0), kind="stable")
    }
    right = (truth & decided).sum()
    figure = curves.plot_precision_recall(by_tag, right / max(1, decided.sum()), right / truth.sum())
    return Exhibit("Precision and recall", curves.EXPLANATION, figure)


def _disputed(ensemble: Ensemble) -> pd.DataFrame:
    """The suspects among the clips that have labels of their own, and in which other tags than those were heard."""
    wrong = (ensemble.truth != ensemble.decided).any(axis=1) & [clip.events is None for clip in ensemble.clips]
    suspects = mistakes.suspects(ensemble)
    return suspects[suspects.index.isin(np.array(ensemble.names)[wrong])]


def worst_clips(ensemble: Ensemble, corpus: Corpus | None) -> Exhibit | None:
    """The most confused pairs of tags, and the clips where model and label disagree most."""
    if (disputed := _disputed(ensemble)).empty:
        return None
    sources, parts = {clip.name: clip.source for clip in corpus.clips} if corpus else {}, []
    for name, labels in disputed.labels.head(WORST_CLIPS).items():
        heard = ", ".join(np.array(ensemble.tags)[ensemble.decided[ensemble.names.index(name)]])
        caption = f"{name}: labelled {labels or mistakes.NO_TAG}; heard {heard or mistakes.NO_TAG}"
        try:
            parts.append(seen_and_heard(decode(sources[name]), caption))
        except (KeyError, UnreadableAudio):
            parts.append(f"<p>{html.escape(caption)}. Its audio is no longer there.</p>")
    pairs = mistakes.confusions(ensemble).head(MOST_PAIRS).set_index(["labelled", "heard"])
    text = (
        f"What was heard differs from the label in {counted(len(disputed), 'clip')} of {len(ensemble.clips):,}. The "
        "table has the commonest mix-ups. Under it are the clips where model and label disagree most."
    )
    return Exhibit("Where it is wrong", text, pairs, "".join(parts))


def suspect_table(ensemble: Ensemble) -> Exhibit | None:
    """The clips whose labels are most likely wrong."""
    if (disputed := _disputed(ensemble)).empty:
        return None
    text = (
        "Where the model is sure of another answer, the label may be at fault. Doubt runs from 0 to 1: it is high when "
        "a clip's own tag scores low and another scores high. <code>suspects.csv</code> has all clips in this order."
    )
    table = disputed.head(MOST_SUSPECTS).round(2)
    return Exhibit("Labels to check", text, table if table["its score"].any() else table[["labels", "doubt"]])
