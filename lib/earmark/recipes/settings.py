"""Frozen, validated settings. A resolved recipe holds all that is needed to train it again or to tag with it."""

from collections.abc import Container, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Share = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]  # names become folder names
PROBE = "probe"  # the network whose heads are solved for on a frozen encoder
YAMNET = "yamnet"  # YAMNet itself, with its own tags
TUNED_YAMNET = "yamnet-body"  # a detector whose body is YAMNet
HEAD = "head"  # the network that is fitted on the cached vectors of the model that a run starts from
CUSTOM = "custom"  # a network or a loss that was written in a notebook, and that no setting can make again
WAVEFORM = "waveform"  # the transform whose frames are the samples themselves
ALL_DATA = 1_000_000  # the fold that no clip is in, so that its job trains on them all
FusionMethod = Literal["mean", "geometric", "fitted", "fitted-geometric"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class View(NamedTuple):
    """One way to play a window to a frozen YAMNet."""

    flattening: Share  # how much of each band's mean level is taken off
    level: PositiveFloat  # the norm of the loudest frame's magnitudes


PLAIN_VIEW = View(0, 70)


def yamnet_band(rate: int) -> tuple[float, float]:
    """125 to 7,500 Hz at its own rate. It hears audio of a higher rate slowed down, and so in a higher band."""
    return rate / 128, rate * 15 / 32


class Feature(Frozen):
    """How samples become a spectrogram. With no `silence` method, it keeps its times and its levels in dB."""

    name: Name
    transform: str
    silence: str
    rate: PositiveInt
    hop: PositiveInt
    bins: PositiveInt
    fft: PositiveInt = 2048
    fmin: NonNegativeFloat = 0
    fmax: PositiveFloat | None = None  # of a mel feature; half the rate if not given
    bins_per_octave: PositiveInt = 12

    @model_validator(mode="after")
    def _band_fits_the_rate(self) -> Self:
        if not self.fmin < (self.fmax or self.rate / 2) <= self.rate / 2:
            raise ValueError("a feature needs fmin < fmax <= rate / 2")
        shape = self.hop, self.bins, (self.fmin, self.fmax)
        if self.transform == YAMNET and shape != (160, 64, yamnet_band(self.rate)):
            raise ValueError("YAMNet's front end needs hop=160, bins=64, fmin=rate/128 and fmax=rate*15/32")
        if self.is_waveform and not (self.bins == self.hop and self.keeps_time):
            raise ValueError("a waveform needs bins equal to hop, and silence=none")
        return self

    @property
    def is_waveform(self) -> bool:
        return self.transform == WAVEFORM

    @property
    def pictured(self) -> Self:
        """Itself or, for a waveform, a spectrogram to show in its place."""
        changes = {"transform": "log_of_mel", "fft": 2 * self.hop, "bins": 64}
        return self.model_copy(update=changes) if self.is_waveform else self

    @property
    def keeps_time(self) -> bool:
        return self.silence == "none"

    @property
    def frame_rate(self) -> float:
        return self.rate / self.hop

    def frames(self, seconds: Any) -> Any:
        """About how many frames a length gives; takes a number or an array."""
        return 1 + seconds * self.rate / self.hop

    def stored_bytes(self, seconds: float) -> float:
        return 2 * self.bins * self.frames(seconds)  # float16


class Windows(Frozen):
    """How a spectrogram is cut up for the network. All are counts of frames.

    With `widest`, scoring hears a longer clip in one wider window, up to that many frames, for the context.
    """

    name: Name
    frames: PositiveInt
    hop: PositiveInt
    repeat_to: PositiveInt
    cut_to: PositiveInt | None = None  # training only
    widest: PositiveInt | None = None  # scoring only
    repeats: bool = True  # or else zeros follow a short clip

    @property
    def widths(self) -> range:
        return range(self.frames, max(self.frames, self.widest or 0) + 1, 64)  # few, as each needs kernels built

    def overlapping(self, share: float) -> Self:
        return self.model_copy(update={"hop": max(1, round(self.frames * (1 - share)))})

    def for_scoring(self, frames: int) -> Self:
        """The windows that score a clip of that length."""
        width = next((width for width in self.widths if width >= frames), self.widths[-1])
        if width == self.frames:
            return self
        return self.model_copy(update={"frames": width, "repeat_to": width, "hop": self.hop * width // self.frames})

    @model_validator(mode="after")
    def _hold_one_window(self) -> Self:
        if not self.hop <= self.frames <= self.repeat_to <= (self.cut_to or self.repeat_to):
            raise ValueError("windows need hop <= frames <= repeat_to <= cut_to")
        return self


class Schedule(Frozen):
    """The rate is constant for the first `hold` of the epochs, then falls to `final` times itself.

    A `cycle` rises from nothing in that first part instead, and changes with every step.
    """

    name: Name
    hold: Share = 1
    fall: Literal["linear", "step", "cycle"] = "step"
    final: PositiveFloat = 1


class Recipe(Frozen):
    """One network, trained one way on one feature."""

    name: Name
    feature: Feature
    windows: Windows
    network: str
    activation: Literal["softmax", "sigmoid"] = "softmax"
    schedule: Schedule
    learning_rate: PositiveFloat
    epochs: PositiveInt
    batch_size: Annotated[int, Field(ge=2)]  # clips; batch norm and mixup need two
    windows_per_clip: PositiveInt
    mixup: NonNegativeFloat = 0
    noisy_every: NonNegativeInt = 0
    noisy_rate: PositiveFloat = 0.1
    swa: bool = False
    swa_share: Share = 0.075
    balance: NonNegativeFloat = 0
    seed: NonNegativeInt = 0
    # The rest go beyond the papers, whose recipes leave them as they are here.
    backbone: str = ""
    encoder: str = ""  # of a probe
    views: Annotated[tuple[View, ...], Field(min_length=1)] = (PLAIN_VIEW,)  # of a probe on YAMNet
    keeps_pitch: bool = False  # such a probe reads early layers band by band, at the audio's own rate if it adapts
    trusts_window: bool = False  # a probe's window head overrules its step head: better ranks, more false events
    frozen: Annotated[float, Field(ge=0, lt=1)] = 0
    optimiser: Literal["adam", "muon"] = "adam"
    weight_decay: NonNegativeFloat = 0
    adapt: bool = False
    clips_per_epoch: NonNegativeInt = 0
    rare_tags: Share = 0
    loud_crops: bool = False
    stretch: Share = 0
    shift: Share = 0
    colour: NonNegativeFloat = 0
    hiss: Share = 0
    mask: Share = 0
    mix: Share = 0
    narrow: Share = 0
    noisy_share: Annotated[float, Field(ge=0, lt=1)] = 0
    relabel: bool = False
    judged_by: str = ""  # the encoder that relabels, once the data is known to have a noisy set
    pseudo_rounds: PositiveInt = 1  # with unlabelled audio
    pseudo_share: Share = 0.5
    loss: Literal["default", "bce", "focal", "custom"] = "default"
    pooling: Literal["default", "longest", "mean", "max"] = "default"

    @model_validator(mode="after")
    def _backbone_only_with_timm(self) -> Self:
        if bool(self.backbone) != (self.network == "timm"):
            raise ValueError("network=timm needs a backbone, and any other network needs backbone to be empty")
        if bool(self.encoder) != (self.network == PROBE):
            raise ValueError("network=probe needs an encoder, and any other network needs encoder to be empty")
        if self.uses_yamnet and not (self.feature.transform == YAMNET and self.hears_time):
            raise ValueError("YAMNet hears only feature=yamnet, with activation=sigmoid; for a band, use default")
        if self.feature.is_waveform != (self.encoder not in ("", YAMNET)):
            raise ValueError("an encoder other than YAMNet needs feature=waveform, which no other network takes")
        if self.encoder != YAMNET and (self.keeps_pitch or self.views != (PLAIN_VIEW,)):
            raise ValueError("views and keeps_pitch need encoder=yamnet")
        if self.loss in ("bce", "focal") and self.activation != "sigmoid":
            raise ValueError(f"loss={self.loss} needs activation=sigmoid")
        return self

    @property
    def uses_yamnet(self) -> bool:
        return self.encoder == YAMNET or self.network == TUNED_YAMNET

    @property
    def hears_time(self) -> bool:
        """Whether it gives a score for each frame, and not only for a window."""
        return self.feature.keeps_time

    @property
    def window_seconds(self) -> float:
        return (self.windows.frames - 1) * self.feature.hop / self.feature.rate


class Fusion(Frozen):
    """How scores are combined. A part is a recipe's name or, in a blend of runs, another fusion.

    `fitted` is a weighted mean whose weights are searched for, starting from `weights`. `fitted-geometric` is a
    weighted geometric mean, in which a part that adds nothing gets no weight.
    """

    name: str
    method: FusionMethod = "mean"
    parts: Annotated[tuple["str | Fusion", ...], Field(min_length=1)]
    weights: tuple[NonNegativeFloat, ...] | None = None

    @model_validator(mode="after")
    def _one_weight_each(self) -> Self:
        if self.weights is not None and (len(self.weights) != len(self.parts) or not any(self.weights)):
            raise ValueError(f"{len(self.parts)} members need {len(self.parts)} weights, not all zero")
        return self

    @property
    def members(self) -> list[str]:
        return [name for part in self.parts for name in ([part] if isinstance(part, str) else part.members)]

    def only(self, members: Container[str]) -> "Fusion | None":
        """Without the other members, or any part of no weight. None if nothing remains."""
        parts = [p.only(members) if isinstance(p, Fusion) else p if p in members else None for p in self.parts]
        kept = [pair for pair in zip(parts, self.weights or [1.0] * len(parts), strict=True) if all(pair)]
        if not kept:
            return None
        parts, weights = zip(*kept, strict=True)  # type: ignore[assignment]
        return self.model_copy(update={"parts": parts, "weights": self.weights and weights})


class Plan(Frozen):
    """What a run trains and how it fuses the results. A lone recipe is an ensemble of one."""

    recipes: tuple[Recipe, ...]
    fusion: Fusion
    # If set, the recipes are candidates. A thrifty search leaves out those that are unlikely to pay.
    search: Literal["", "thrifty", "full"] = ""

    @model_validator(mode="after")
    def _each_recipe_once(self) -> Self:
        if sorted(self.fusion.members) != sorted(self.by_name) or len(self.by_name) != len(self.recipes):
            raise ValueError("an ensemble must name each of its recipes once")
        return self

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        """One recipe alone."""
        return cls(recipes=(recipe,), fusion=Fusion(name=recipe.name, parts=(recipe.name,)))

    @property
    def name(self) -> str:
        return self.fusion.name

    @property
    def by_name(self) -> dict[str, Recipe]:
        return {recipe.name: recipe for recipe in self.recipes}

    @property
    def learns_untagged(self) -> bool:
        return any(recipe.activation == "sigmoid" for recipe in self.recipes)

    @property
    def hears_time(self) -> bool:
        """Whether every member gives a score per frame, and so can train on whole annotated recordings."""
        return all(recipe.hears_time for recipe in self.recipes)

    @property
    def shortest_window_seconds(self) -> float:
        return min(recipe.window_seconds for recipe in self.recipes)

    @property
    def finest(self) -> Feature:
        """The feature with the most frames a second."""
        return max(self.features, key=lambda feature: feature.frame_rate)

    @property
    def backbones(self) -> list[str]:
        """The timm weights that it starts from, if any."""
        return list(dict.fromkeys(recipe.backbone for recipe in self.recipes if recipe.backbone))

    def with_members(self, recipes: Sequence[Recipe], search: Any = "") -> "Plan":
        """These candidates, with weights still to be fitted."""
        method: FusionMethod = "fitted-geometric" if len(recipes) > 1 else "mean"
        fusion = Fusion(name=self.name, method=method, parts=tuple(recipe.name for recipe in recipes))
        return Plan(recipes=tuple(recipes), fusion=fusion, search=search)

    def fused_by(self, fusion: Fusion) -> "Plan":
        """With another fusion, and only the members that have any weight in it."""
        weighted = fusion.only(fusion.members) or fusion
        return Plan(recipes=tuple(r for r in self.recipes if r.name in weighted.members), fusion=weighted)

    @property
    def probes(self) -> list[Recipe]:
        return [recipe for recipe in self.recipes if recipe.encoder]

    @property
    def networks(self) -> list[Recipe]:
        """The members that are trained by gradient steps."""
        return [recipe for recipe in self.recipes if not recipe.encoder]

    @property
    def uses_yamnet(self) -> bool:
        return any(recipe.uses_yamnet for recipe in self.recipes)

    @property
    def pretrained(self) -> list[str]:
        """All the outside weights that it uses."""
        encoders = filter(None, (recipe.encoder or recipe.judged_by for recipe in self.recipes))
        return list(dict.fromkeys([*self.backbones, *[YAMNET] * self.uses_yamnet, *encoders]))

    @property
    def features(self) -> list[Feature]:
        return list(dict.fromkeys(recipe.feature for recipe in self.recipes))
