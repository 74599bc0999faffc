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


def round_of(epoch: int, epochs: int, rounds: int) -> tuple[int, int, int]:
    """For a fit in rounds of near-equal length: an epoch's round, its place in it (both from 0), and that length."""
    number = epoch * rounds // epochs
    first, end = (-(-n * epochs // rounds) for n in (number, number + 1))
    return number, epoch - first, end - first


def averaged_epochs(epochs: int, share: float) -> int:
    """How many of a fit's last epochs SWA averages."""
    return max(2, round(share * epochs))


def is_noisy_epoch(number: int, epochs: int, every: int) -> bool:
    """The last epoch is always curated, or batch norm would end on the wrong domain."""
    return every > 0 and number % every == 0 and number < epochs


def plan_epochs(recipe: Recipe, has_noisy_set: bool) -> list[Epoch]:
    """The epochs of the recipe's own fit."""
    span = averaged_epochs(recipe.epochs, recipe.swa_share) if recipe.swa else 0
    every = recipe.noisy_every if has_noisy_set and not recipe.noisy_share else 0
    epochs = []
    for number in range(1, recipe.epochs + 1):
        noisy = is_noisy_epoch(number, recipe.epochs, every)
        rate = scheduled_rate(recipe, number) * (recipe.noisy_rate if noisy else 1)
        noisy |= has_noisy_set and number <= recipe.noisy_share * recipe.epochs
        epochs.append(Epoch(number, rate, noisy, averaged=number > recipe.epochs - span))
    return epochs
