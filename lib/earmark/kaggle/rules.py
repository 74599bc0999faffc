"""Which competition a kernel is for, and what its rules mean for a model."""

import re
from pathlib import Path

from earmark.data.competitions import SLUG, Competition, built_in, by_slug, from_file
from earmark.errors import EarmarkError
from earmark.recipes.settings import Plan
from earmark.tagging.hardware import device_name

CPU_SAFETY = 2  # Kaggle's cores may be slower than these
PATIENT_MINUTES = 240  # of CPU, where there is no limit


def chosen_competition(given: str | None, usual: Competition) -> Competition:
    """The one of a slug or a TOML file, else `usual`. A slug without an entry is taken to be like `usual`."""
    if given and given.lower().endswith(".toml"):
        return from_file(Path(given))
    if given and not re.fullmatch(SLUG, given):
        raise EarmarkError(f"{given!r} is neither a competition's slug, such as birdclef-2026, nor a .toml file")
    competition = (by_slug(given) or usual.renamed(given)) if given else usual
    if competition.yearly:
        latest = max(slug for slug in built_in() if slug.startswith(competition.slug))
        raise EarmarkError(f"name the competition's year, as in --competition {latest}")
    return competition


def wants_gpu(competition: Competition, seconds: float, asked: bool | None) -> bool:
    """As asked, or else if the test set's `seconds`, as measured here, may not fit the CPU's limit."""
    if asked and not competition.allows_gpu:
        raise EarmarkError(f"{competition.slug} scores kernels on the CPU alone; leave out --gpu")
    fits_cpu = device_name() == "CPU" and CPU_SAFETY * seconds < 60 * (competition.cpu_minutes or PATIENT_MINUTES)
    return competition.allows_gpu and not fits_cpu if asked is None else asked


def limit_minutes(competition: Competition, gpu: bool) -> float | None:
    return competition.gpu_minutes if gpu else competition.cpu_minutes


def limit_notes(competition: Competition, seconds: float, gpu: bool) -> list[str]:
    """The limits, and what the kernel will do about them."""
    limits = {"CPU": competition.cpu_minutes, "GPU": competition.gpu_minutes if competition.allows_gpu else None}
    allowed = " or ".join(f"{minutes:g} min of {device}" for device, minutes in limits.items() if minutes)
    if competition.assumed:
        rule = f"earmark has no entry for {competition.slug}, and assumes {allowed or 'no time limit'}; check its rules"
    else:
        rule = f"{competition.slug} allows {allowed}" if allowed else f"{competition.slug} has no time limit"
    notes = [f"{rule}. The kernel asks for {'a T4 GPU' if gpu else 'no GPU'}."]
    if gpu == (device_name() == "CPU"):
        notes.append(
            f"It was timed on another kind of device, so its time on the {'GPU' if gpu else 'CPU'} is unknown."
        )
    elif (minutes := limit_minutes(competition, gpu)) and CPU_SAFETY * seconds > 60 * minutes:
        notes.append("It may run short of time. It then drops folds and members, and still writes every row.")
    return notes


def pretrained_notes(competition: Competition, plan: Plan) -> list[str]:
    if competition.allows_pretrained or competition.assumed or not plan.pretrained:
        return []
    return [f"The rules of {competition.slug} forbid pretrained weights, and {plan.name} starts from some."]
