"""From the plan that was asked for to the members that are trained."""

from collections.abc import Callable
from typing import NamedTuple

from earmark.features.dataset import Dataset
from earmark.recipes.settings import Plan, Recipe
from earmark.training.adapt import adapted, plan_for_labels


class Needs(NamedTuple):
    """What the caller asks of a search."""

    network: bool = True  # one to train, even where frozen encoders would do
    validates: bool = True  # or else no weights can be fitted, and a weak encoder would count as much as a good one
    has_time_for: Callable[[Recipe], bool] = lambda probe: True


class Chosen(NamedTuple):
    plan: Plan  # fitted to the data
    notes: tuple[str, ...] = ()


def choose_members(plan: Plan, dataset: Dataset, needs: Needs | None = None) -> Chosen:
    plan, notes = Chosen(plan_for_labels(plan, dataset.corpus))
    if plan.search:
        from earmark.training.search import search  # no other plan needs torch yet

        plan, notes = search(plan, dataset, needs or Needs())
    recipes = tuple(_with_rounds(adapted(recipe, dataset), dataset) for recipe in plan.recipes)
    return Chosen(plan.model_copy(update={"recipes": recipes}), notes)


def _with_rounds(recipe: Recipe, dataset: Dataset) -> Recipe:
    """Each round of pseudo-labels trains as long again."""
    rounds = 1 + recipe.pseudo_rounds * bool(dataset.unlabelled and not recipe.encoder)
    return recipe.model_copy(update={"epochs": recipe.epochs * rounds})
