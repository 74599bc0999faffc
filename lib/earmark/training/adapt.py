"""Fitting a recipe to the size of a data set and the length of its clips."""

import statistics

import numpy as np

from earmark.audio.decode import blocks
from earmark.data.corpus import Corpus
from earmark.errors import EarmarkError
from earmark.features.dataset import Dataset
from earmark.messages import say
from earmark.recipes.settings import YAMNET, Feature, Plan, Recipe, Windows, yamnet_band

SMALL_SET = 320  # fewer clips than this come round several times in an epoch
LONG_CLIP_WINDOWS = 4  # a clip counts once more for each so many windows of its length
ANNOTATED_EPOCH, ANNOTATED_PARTS = 720, 10  # windows, until that is under a tenth of the audio
PROBE_EVENT_SECONDS = 0.64  # two of a probe's steps
LEAST_FRAMES = 64
FRAMES_PER_EVENT = 12  # in one of median length
FULL_RATE, SAMPLED_CLIPS = 44_100, 15
LEAST_HOP, MOST_HOP, MOST_FRAME_SECONDS, LEAST_FFT_FACTOR = 64, 1024, 0.032, 1 / 2


def epoch_size(recipe: Recipe, curated: float, noisy: int) -> int:
    """Clips in an epoch, given how many there are to train on."""
    if recipe.clips_per_epoch or not recipe.adapt:
        return recipe.clips_per_epoch or round(curated)
    clips = curated + (min(noisy / 2, 2 * curated) if recipe.noisy_share else 0)
    return recipe.batch_size * max(1, round(max(clips, (clips * SMALL_SET) ** 0.5) / recipe.batch_size))


def _median_event(corpus: Corpus) -> float | None:
    lengths = [event.end - event.start for clip in corpus.curated for event in clip.events or ()]
    return float(np.median(lengths)) if lengths else None


def with_resolution(recipe: Recipe, corpus: Corpus) -> Recipe:
    """The recipe with its frames made shorter or longer, by factors of two, to suit the annotated events.

    The limits are absolute, so that a recipe that has been fitted once stays as it is.
    """
    median = _median_event(corpus)
    if not (recipe.adapt and recipe.hears_time and median) or recipe.encoder or recipe.uses_yamnet:
        return recipe
    feature = recipe.feature
    least, most = min(feature.hop, LEAST_HOP), max(feature.hop, min(MOST_HOP, MOST_FRAME_SECONDS * feature.rate))
    hop = np.clip(median / FRAMES_PER_EVENT * feature.rate, least, most)
    factor = 2.0 ** round(np.log2(hop / feature.hop))
    changes = {"hop": max(1, int(feature.hop * factor)), "fft": int(feature.fft * max(factor, LEAST_FFT_FACTOR))}
    return recipe.model_copy(update={"feature": feature.model_copy(update=changes)})


def annotated_epoch_size(recipe: Recipe, seconds: float) -> int:
    """Windows in an epoch, for so much annotated audio: up to some hours, training takes the same few minutes."""
    whole = seconds / recipe.window_seconds
    windows = min((SMALL_SET * whole) ** 0.5, max(ANNOTATED_EPOCH, whole / ANNOTATED_PARTS))
    return recipe.clips_per_epoch or recipe.batch_size * max(1, round(windows / recipe.batch_size))


def _with_hearing(recipe: Recipe) -> tuple[Recipe, bool]:
    """At the rate that its encoder asks for, and whether that also fixes the window."""
    from earmark.networks.waveform_encoder import hearing_of

    rate, samples = hearing_of(recipe.encoder)
    if not rate and recipe.feature.name == "waveform":
        raise EarmarkError(f"{recipe.encoder} does not state its sample rate; give it in a recipe's feature")
    rate = rate or recipe.feature.rate
    hop = max(size for size in range(1, round(rate / recipe.feature.frame_rate) + 1) if (samples or 0) % size == 0)
    feature = recipe.feature.model_copy(update={"rate": rate, "hop": hop, "bins": hop})
    windows = _resized(recipe.windows, samples // hop) if samples else recipe.windows
    return recipe.model_copy(update={"feature": feature, "windows": windows}), bool(samples)


def usual_rate(corpus: Corpus) -> int:
    """The median sample rate of some clips."""
    clips = corpus.curated
    return statistics.median_low(next(blocks(clip.source)).rate for clip in clips[:: 1 + len(clips) // SAMPLED_CLIPS])


def _slowed_further(recipe: Recipe, corpus: Corpus) -> Recipe:
    """So that YAMNet hears the audio's whole band, in windows that last as long as before."""
    rate = max(recipe.feature.rate, min(usual_rate(corpus), FULL_RATE))
    (fmin, fmax), frames = yamnet_band(rate), 32 * round(recipe.windows.frames * rate / recipe.feature.rate / 32)
    feature = recipe.feature.model_copy(update={"rate": rate, "fmin": fmin, "fmax": fmax})
    return recipe.model_copy(update={"feature": feature, "windows": _resized(recipe.windows, frames)})


def _resized(windows: Windows, frames: int) -> Windows:
    hop = max(1, windows.hop * frames // windows.frames)
    return windows.model_copy(update={"frames": frames, "hop": hop, "repeat_to": frames})


def adapted(recipe: Recipe, dataset: Dataset) -> Recipe:
    if not recipe.adapt:
        return recipe
    recipe, fixed_window = _with_hearing(recipe) if recipe.feature.is_waveform else (recipe, False)
    if recipe.keeps_pitch:
        recipe = _slowed_further(recipe, dataset.corpus)
    corpus, windows, training_share = dataset.corpus, recipe.windows, 1 - 1 / len(dataset.corpus.folds)
    recipe, clips = with_resolution(recipe, corpus), 0
    annotated = [dataset.summaries[clip.source].seconds for clip in corpus.curated if clip.events is not None]
    if annotated:
        clips = annotated_epoch_size(recipe, training_share * sum(annotated))
    if tagged := [clip for clip in corpus.curated if clip.tags and clip.events is None]:
        lengths = recipe.feature.frames(np.array([dataset.seconds(clip, recipe.feature) for clip in tagged]))
        # No wider than most clips: the rest would be repeats.
        frames = min(windows.frames, max(LEAST_FRAMES, 32 * int(np.ceil(np.quantile(lengths, 0.75) / 32))))
        if frames < windows.frames and not (annotated or fixed_window):
            windows = _resized(windows, frames)
        repeats = np.clip(lengths / (LONG_CLIP_WINDOWS * windows.frames), 1, 8).mean()
        count = repeats * (len(corpus.curated) - len(annotated)) * training_share
        clips += epoch_size(recipe, count, len(corpus.noisy))
    judges = recipe.relabel and any(clip.events is None for clip in corpus.noisy)
    judge = (recipe.encoder or _yamnet_if_there()) if judges else ""
    fitted = {"windows": windows, "clips_per_epoch": recipe.clips_per_epoch or clips, "judged_by": judge}
    return recipe.model_copy(update=fitted | {"adapt": False})


def _yamnet_if_there() -> str:
    from earmark.networks.yamnet_weights import yamnet_file

    try:
        yamnet_file()
    except EarmarkError as error:
        say(f"The noisy labels are taken as they are: {error}")
        return ""
    return YAMNET


def plan_for_labels(plan: Plan, corpus: Corpus) -> Plan:
    """The plan as far as the labels settle it. A probe's steps would blur brief events, and it takes no decisions."""
    brief = (_median_event(corpus) or np.inf) < PROBE_EVENT_SECONDS
    if plan.search and plan.networks and (brief or any(clip.reviewed for clip in corpus.clips)):
        plan = plan.with_members([recipe for recipe in plan.networks if not recipe.uses_yamnet], plan.search)
    elif plan.search and any(clip.events for clip in corpus.curated):  # events are scored, not ranks
        plan = plan.with_members([r for r in plan.recipes if not r.trusts_window] or plan.recipes, plan.search)
    return plan.model_copy(update={"recipes": tuple(with_resolution(recipe, corpus) for recipe in plan.recipes)})


def first_features(plan: Plan, corpus: Corpus) -> list[Feature]:
    """Those that are sure to be needed, before any encoder has been tried."""
    plan = plan_for_labels(plan, corpus)
    sure = plan.probes[:1] if plan.search and plan.probes else plan.recipes
    return list(dict.fromkeys(recipe.feature for recipe in sure if not recipe.feature.is_waveform))
