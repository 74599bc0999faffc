"""What each epoch does, as a pure function of the recipe."""

from typing import NamedTuple

from earmark.recipes.settings import Recipe


class Epoch(NamedTuple):
    number: int  # from 1, as in the papers
    rate: float
    noisy: bool
    averaged: bool


def cycle_rate(recipe: Recipe, done: float) -> float:
    """The rate when that share of the steps is done."""
    rise, final = recipe.schedule.hold, recipe.schedule.final
    return recipe.learning_rate * (done / rise if done < rise else 1 - (1 - final) * (done - rise) / (1 - rise or 1))


def scheduled_rate(recipe: Recipe, number: int) -> float:
    schedule = recipe.schedule
    if schedule.fall == "cycle":
        return cycle_rate(recipe, (number - 0.5) / recipe.epochs)
    held = max(1, round(schedule.hold * recipe.epochs))
    if number <= held:
        return recipe.learning_rate
    fallen = 1 if schedule.fall == "step" else (number - held) / (recipe.epochs - held)
    return recipe.learning_rate * (1 - fallen + fallen * schedule.final)


def plan_epochs(recipe: Recipe, has_noisy_set: bool) -> list[Epoch]:
    span = max(2, round(recipe.swa_share * recipe.epochs)) if recipe.swa else 0
    epochs = []
    for number in range(1, recipe.epochs + 1):
        # The last epoch is always curated, or batch norm would end on the wrong domain.
        noisy = has_noisy_set and recipe.noisy_every > 0 and number % recipe.noisy_every == 0 and number < recipe.epochs
        rate = scheduled_rate(recipe, number) * (recipe.noisy_rate if noisy else 1)
        noisy |= has_noisy_set and number <= recipe.noisy_share * recipe.epochs
        epochs.append(Epoch(number, rate, noisy, averaged=number > recipe.epochs - span))
    return epochs
