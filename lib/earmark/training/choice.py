"""From the plan that was asked for to the members that are trained."""

from collections.abc import Callable
from typing import NamedTuple

from earmark.features.dataset import Dataset
from earmark.recipes.settings import Plan
from earmark.training.adapt import adapted, plan_for_labels


class Needs(NamedTuple):
    """What the caller asks of a search."""

    network: bool = True  # one to train, even where frozen encoders would do
    validates: bool = True  # or else no weights can be fitted, and a weak encoder would count as much as a good one
    has_time_for_large_encoder: Callable[[], bool] = lambda: True


class Chosen(NamedTuple):
    plan: Plan  # fitted to the data
    notes: tuple[str, ...] = ()


def choose_members(plan: Plan, dataset: Dataset, needs: Needs | None = None) -> Chosen:
    plan = plan_for_labels(plan, dataset.corpus)
    if plan.search:
        from earmark.training.search import search  # no other plan needs torch yet

        return search(plan, dataset, needs or Needs())
    return Chosen(plan.model_copy(update={"recipes": tuple(adapted(recipe, dataset) for recipe in plan.recipes)}))
