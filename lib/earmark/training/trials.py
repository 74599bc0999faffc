"""What the heads that a search has tried say about its other candidates."""

import statistics
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from earmark.recipes.settings import Recipe
from earmark.training.probe import held_out_errors
from earmark.training.vectors import Part

VOICE_TAGS = slice(0, 6)  # of YAMNet's: from "Speech" to "Speech synthesizer"
VOICED_SCORE, VOICED_SHARE = 0.5, 0.25
FEW_ERRORS, ENOUGH_WINDOWS = 0.025, 100
FAR_AHEAD = 2 / 3  # of the errors of heads on YAMNet's early layers
DEEP_LAYERS_LEAD = "YAMNet's deep layers do far better than its early ones"


class Trials:
    """Each tried probe's held-out errors.

    A candidate is left out only for a reason that holds with each fold in turn left out of the count, so that no fold
    decides for itself.
    """

    def __init__(self) -> None:
        self.errors: dict[Recipe, dict[int, Tensor]] = {}
        self.voiced_share: float | None = None  # of the windows, by YAMNet's own tags

    def add(self, probe: Recipe, parts: Mapping[int, Part]) -> None:
        self.errors[probe] = held_out_errors(parts)
        audioset = torch.cat([part.clean.audioset for part in parts.values()])
        if audioset.shape[2]:
            self.voiced_share = float((audioset[:, VOICE_TAGS].amax(dim=(1, 2)) > VOICED_SCORE).float().mean())

    def _lowest(self, chosen: Callable[[Recipe], bool]) -> np.ndarray:
        """Those probes' lowest error rate without each fold. NaN, which fails every comparison, if it is unknown."""
        rates = [_rates_without_each(errors) for probe, errors in self.errors.items() if chosen(probe)]
        return np.min(rates or [[np.nan]], axis=0)

    def _are_enough(self) -> str | None:
        few = (self._lowest(lambda probe: True) <= FEW_ERRORS).all()
        return f"heads on a frozen encoder make under {FEW_ERRORS:.1%} errors" if few else None

    def _large_and_yamnet(self) -> tuple[np.ndarray, np.ndarray]:
        return self._lowest(lambda probe: not probe.uses_yamnet), self._lowest(lambda probe: probe.uses_yamnet)

    def against_probe(self, probe: Recipe, may_stop: bool) -> str | None:
        """Why these heads are unlikely to pay."""
        if may_stop and (reason := self._are_enough()):
            return reason
        if probe.uses_yamnet:
            return None
        if self.voiced_share is None:
            return "without YAMNet nothing can tell whether the data is speech" if self.errors else None
        if self.voiced_share < VOICED_SHARE:
            return "YAMNet hears little speech in the data"
        large, yamnet = self._large_and_yamnet()
        return "a smaller encoder of speech did worse than YAMNet" if (large > yamnet).all() else None

    def against_networks(self) -> str | None:
        """A network from ImageNet learns about what YAMNet's early layers know, so it pays where those do well."""
        large, yamnet = self._large_and_yamnet()
        if reason := self._are_enough():
            return reason
        if (large < yamnet).all():
            return "an encoder of speech does better than YAMNet"
        return DEEP_LAYERS_LEAD if self.deep_layers_lead else None

    def outdone(self, networks: Sequence[Recipe], spared: int) -> list[Recipe]:
        """The networks from ImageNet, but for the first `spared`, where a fine-tuned YAMNet is the better start."""
        if not (self.deep_layers_lead and any(recipe.uses_yamnet for recipe in networks)):
            return []
        return [recipe for recipe in networks if not recipe.uses_yamnet][spared:]

    @property
    def deep_layers_lead(self) -> bool:
        """Whether the tags are like AudioSet's, as everyday sounds are."""
        yamnet, early = self._lowest(lambda probe: probe.uses_yamnet), self._lowest(lambda probe: probe.keeps_pitch)
        return bool((yamnet <= FAR_AHEAD * early).all())

    @property
    def pitch_leads(self) -> bool:
        """Whether the heads that keep pitch beat all others, as they do on birds."""
        pitch, others = self._lowest(lambda probe: probe.keeps_pitch), self._lowest(lambda probe: not probe.keeps_pitch)
        return bool((pitch < others).all())

    def best(self) -> Recipe:
        return min(self.errors, key=lambda probe: float(torch.cat([*self.errors[probe].values()]).float().mean()))


def _rates_without_each(errors: Mapping[int, Tensor]) -> list[float]:
    others = [[float(wrong) for fold in errors if fold != left_out for wrong in errors[fold]] for left_out in errors]
    return [statistics.mean(wrong) if len(wrong) >= ENOUGH_WINDOWS else np.nan for wrong in others]
