"""Where the model is wrong: tables that stay short, and a few clips to see and hear."""

import html

import pandas as pd
from IPython.display import HTML

from earmark.audio.decode import decode
from earmark.data.corpus import Corpus
from earmark.errors import UnreadableAudio
from earmark.recipes.settings import Feature
from earmark.report.clips import picture, player, plot_clip
from earmark.report.style import MOST_TAGS
from earmark.scoring import mistakes
from earmark.scoring.ensemble import Ensemble

MOST_PAIRS, MOST_SUSPECTS, WORST_CLIPS = 10, 50, 4


def tag_table(ensemble: Ensemble) -> pd.DataFrame:
    return mistakes.per_tag(ensemble).sort_values("average precision").head(MOST_TAGS).round(3)


def confusion_table(ensemble: Ensemble) -> pd.DataFrame:
    return mistakes.confusions(ensemble).head(MOST_PAIRS).set_index(["labelled", "heard"])


def suspect_table(ensemble: Ensemble) -> pd.DataFrame:
    return mistakes.suspects(ensemble).head(MOST_SUSPECTS)


def worst_clips(ensemble: Ensemble, corpus: Corpus | None, feature: Feature) -> HTML:
    sources, parts = {clip.name: clip.source for clip in corpus.clips} if corpus else {}, []
    for name, (labels, other, score, _) in mistakes.suspects(ensemble).head(WORST_CLIPS).iterrows():
        caption = f"{name}: labelled {labels or mistakes.NO_TAG}" + (f"; {other} scores {score:.2f}" if other else "")
        try:
            sound = decode(sources[name])
        except (KeyError, UnreadableAudio):
            parts.append(f"<p>{html.escape(caption)}. Its audio is no longer there.</p>")
            continue
        parts.append(f"<p>{picture(plot_clip(sound, feature, caption), caption)}<br>{player(sound)}</p>")
    return HTML("".join(parts))
