from collections import defaultdict

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio.effects import EFFECTS
from earmark.data.corpus import Clip, Corpus, multi_hot
from earmark.data.folds import assign_folds
from earmark.recipes.catalog import Catalog
from earmark.training.split import split_fold


def clip(index, tags, audio=None, **fields):
    return Clip(f"{index}.wav", tuple(tags), None, digest=f"{index if audio is None else audio:x}", **fields)


def test_the_real_2019_table_is_spread_evenly_over_four_folds(real_data):
    table = pd.read_csv(real_data / "fsd2019/train_curated.csv")
    clips = assign_folds([clip(index, labels.split(",")) for index, labels in enumerate(table.labels)])
    truth = multi_hot([c.tags for c in clips], Corpus(None, "", clips).tags)
    folds = np.array([c.fold for c in clips])
    counts = np.array([truth[folds == fold].sum(axis=0) for fold in (1, 2, 3, 4)])
    assert np.abs(counts - truth.sum(axis=0) / 4).max() <= 2
    assert np.ptp(np.bincount(folds)[1:]) < 40


def test_folds_do_not_depend_on_the_order_of_rows():
    clips = [clip(index, "abc"[index % 3]) for index in range(40)]
    assert assign_folds(clips) == assign_folds(clips[::-1])[::-1]


def test_own_folds_are_kept_but_identical_audio_is_brought_together():
    clips = [clip(0, "a", fold=1), clip(1, "a", fold=5), clip(2, "a", audio=0, fold=5), clip(3, "b", 1, noisy=True)]
    assert [c.fold for c in assign_folds(clips)] == [1, 5, 1, 5]


def test_a_noisy_clip_sits_out_its_groups_fold_whatever_its_own_fold_says():
    clips = [clip(0, "a", fold=1, group="g"), clip(1, "a", fold=2), clip(2, "a", fold=-1, group="g", noisy=True)]
    assert [c.fold for c in assign_folds(clips)] == [1, 2, 1]


@given(
    st.lists(st.tuples(st.sampled_from(["a", "b", "ab", "c"]), st.integers(0, 40), st.integers(0, 60), st.booleans()))
)
def test_nothing_related_to_a_validation_clip_is_ever_trained_on(rows):
    clips = [clip(i, tags, audio, group=f"g{group}", noisy=noisy) for i, (tags, audio, group, noisy) in enumerate(rows)]
    corpus = Corpus(None, "", assign_folds(clips + [clip(1000 + index, "a") for index in range(8)]))
    recipe = Catalog().recipe("agafonov-cnn1", noisy_every=5)
    validated = []
    for fold in corpus.folds:
        split = split_fold(corpus, recipe, fold)
        trained, held = [e.clip for e in split.curated + split.noisy], [e.clip for e in split.validation]
        assert any(e.effect for e in split.curated) and not any(e.effect for e in split.validation)
        assert not {c.digest for c in trained} & {c.digest for c in held}
        assert not {c.group for c in trained} & {c.group for c in held} - {None}
        validated += held
    assert sorted(c.name for c in validated) == sorted(c.name for c in corpus.curated)


def test_copies_even_out_the_classes():
    sizes = {"common": 20, "scarce": 7, "rare": 2}
    clips = [clip(100 * size + index, [tag], fold=2) for tag, size in sizes.items() for index in range(size)]
    examples = defaultdict(list)
    for example in split_fold(Corpus(None, "", clips), Catalog().recipe("agafonov-cnn1"), 1).curated:
        examples[example.clip.tags[0]].append(example)
    assert {tag: len(set(own)) for tag, own in examples.items()} == {
        "common": 40,
        "scarce": 40,
        "rare": 2 * (1 + len(EFFECTS)),
    }
