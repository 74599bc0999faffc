"""What every report says of a run's scores, be it in a notebook or not."""

from collections.abc import Mapping
from typing import Any

from earmark.data.corpus import Corpus
from earmark.recipes.settings import Plan
from earmark.report import events, mistakes, scores
from earmark.report.exhibit import Exhibit
from earmark.scoring.ensemble import Ensemble


def findings(ensemble: Ensemble, metrics: Mapping[str, Any], plan: Plan, corpus: Corpus | None) -> list[Exhibit]:
    """The tables, curves and mistakes that apply: of events first, then of whole clips."""
    exhibits = (
        events.tag_table(ensemble.detection),
        events.plot_precision_recall(ensemble.detection),
        events.mistakes(ensemble.detection, corpus, plan.recipes[0]),
        scores.headline(ensemble, metrics),
        mistakes.tag_table(ensemble),
        mistakes.plot_precision_recall(ensemble),
        mistakes.worst_clips(ensemble, corpus),
        mistakes.suspect_table(ensemble),
    )
    return [*filter(None, exhibits)]
