"""Cross-validation folds. They depend on the data alone, so every recipe and run shares them."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from earmark.audio.loudness import SILENT_DB
from earmark.data.corpus import Clip, Corpus, multi_hot
from earmark.errors import EarmarkError
from earmark.files import digest_of

FOLDS = 4


def expected_folds(corpus: Corpus) -> list[int]:
    """The folds that a corpus will have, known before its audio is read."""
    return corpus.folds or list(range(1, FOLDS + 1))


def related(clips: Sequence[Clip], by_group: bool = True) -> list[list[int]]:
    """Indices of the clips that must stay together: the same audio, or the same group."""
    sets = DisjointSet(range(len(clips)))
    first: dict[Hashable, int] = {}
    for index, clip in enumerate(clips):
        silence = not clip.tags and clip.level == SILENT_DB  # it is the same everywhere, and gives nothing away
        for kind, key in (("audio", None if silence else clip.digest), ("group", clip.group if by_group else None)):
            if key:
                sets.merge(index, first.setdefault((kind, key), index))
    families = defaultdict(list)
    for index in range(len(clips)):
        families[sets[index]].append(index)
    return list(families.values())


def stratify(clips: Sequence[Clip], count: int = FOLDS) -> np.ndarray:
    """A fold from 1 to `count` per clip: iterative stratification, over families of related clips.

    Families with the rarest tags are placed first, each in the fold that has the smallest share of its tags.
    """
    tags = sorted({tag for clip in clips for tag in clip.tags})
    truth = multi_hot([() if clip.noisy else clip.tags for clip in clips], tags)
    totals = truth.sum(axis=0)
    families = [(members, truth[members].sum(axis=0)) for members in related(clips)]

    def shuffled(members: list[int]) -> str:
        """Hashed names shuffle the clips, the same way in every layout and row order."""
        tagged = [index for index in members if clips[index].tags]
        return min(digest_of(clips[index].name.encode()) for index in tagged or members)

    def placing_order(family: tuple[list[int], np.ndarray]) -> tuple[int, int, str]:
        members, counts = family
        return totals[counts > 0].min(), -counts.sum(), shuffled(members)

    folds = np.zeros(len(clips), dtype=int)
    placed = np.zeros((count, len(tags)), dtype=int)
    for members, counts in sorted((family for family in families if family[1].any()), key=placing_order):
        crowding = (placed * (counts / np.maximum(totals, 1) ** 2)).sum(axis=1).round(12)
        fold = np.lexsort((placed.sum(axis=1), crowding))[0]
        placed[fold] += counts
        folds[members] = fold + 1
    # Clips with no tag come last, so the others' folds do not depend on whether a recipe can use them.
    rest = [members for members, _ in families if not folds[members[0]] and not all(clips[i].noisy for i in members)]
    used = max(1, int(placed.any(axis=1).sum()))
    if any(clip.reviewed for clip in clips):  # one accepted event is enough to start from
        used = count
    for place, members in enumerate(sorted(rest, key=shuffled)):
        folds[members] = 1 + place % used
    return folds


def assign_folds(clips: Sequence[Clip]) -> list[Clip]:
    """The table's own folds, else four stratified ones. Noisy clips get a fold only from a related curated clip."""
    given = sorted({clip.fold for clip in clips if not clip.noisy and clip.fold is not None})
    folds = _own_folds(_completed(clips, given)) if given else [int(fold) or None for fold in stratify(clips)]
    assigned = [replace(clip, fold=fold) for clip, fold in zip(clips, folds, strict=True)]
    if len({clip.fold for clip in assigned if not clip.noisy}) < 2:
        raise EarmarkError("validation needs curated clips in at least two folds; add clips, groups or folds")
    return assigned


def _completed(clips: Sequence[Clip], given: Sequence[int]) -> list[Clip]:
    """Where only some of the data has folds, the rest joins its relatives, or is spread over those same folds."""
    folds, rest = [clip.fold for clip in clips], []
    for family in related(clips):
        curated = [index for index in family if not clips[index].noisy]
        home = min((fold for index in curated if (fold := folds[index]) is not None), default=None)
        rest += family if curated and home is None else []
        for index in curated:
            folds[index] = home if folds[index] is None else folds[index]
    for index, number in zip(rest, stratify([clips[index] for index in rest], len(given)), strict=True):
        folds[index] = given[number - 1]
    return [clip if clip.fold == fold else replace(clip, fold=fold) for clip, fold in zip(clips, folds, strict=True)]


def _own_folds(clips: Sequence[Clip]) -> list[int | None]:
    folds = [clip.fold for clip in clips]
    for twins in related(clips, by_group=False):
        home = folds[min(twins, key=lambda index: (clips[index].noisy, folds[index] is None, clips[index].name))]
        for index in twins:
            folds[index] = home
    for family in related(clips):
        homes = sorted({fold for index in family if not clips[index].noisy and (fold := folds[index]) is not None})
        for index in family:
            if homes and clips[index].noisy:
                folds[index] = homes[0]
    return folds
