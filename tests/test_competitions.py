"""Competitions' entries, BirdCLEF's tables, and the rows of its test set."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from birdclef import SPECIES, STEM, TAGS, UNHEARD, write_birdclef, write_sample, write_soundscape
from earmark.data.competitions import by_layout, by_slug
from earmark.data.layouts import load_corpus
from earmark.data.testset import load_exam, require_exam
from earmark.errors import EarmarkError
from earmark.features.dataset import prepare
from earmark.labels.choices import Choices
from earmark.scoring.metrics import measure
from helpers import code_blocks, recording, run_earmark, tone, write_audio


def test_birdclef_has_secondary_labels_and_folds_by_recordist(tmp_path):
    root = write_birdclef(tmp_path / "birdclef-2026")
    corpus, table = prepare(load_corpus(root)).corpus, pd.read_csv(root / "train.csv", dtype=str)
    assert corpus.layout == "birdclef-2026 competition" and [clip.name for clip in corpus.clips] == list(table.filename)
    assert [clip.tags for clip in corpus.clips[:2]] == [("22961", "gretin1"), ("22961",)]
    folds = table.assign(fold=[clip.fold for clip in corpus.clips]).groupby("author").fold
    assert folds.nunique().max() == 1 and set(folds.first()) == {1, 2, 3, 4}
    assert corpus.notes == (f"No training audio has 1 tag of the sample's: {UNHEARD}",) and not corpus.skipped
    assert load_exam(root) is None
    assert not any(clip.group for clip in load_corpus(root, choices=Choices.parse(["group="])).clips)


@pytest.mark.parametrize(
    ("folder", "table", "slug", "minutes", "assumed"),
    [
        ("birdclef-2024", "train_metadata.csv", "birdclef-2024", 120, False),
        ("birdclef-2031", "train.csv", "birdclef-2031", 90, True),
        ("data", "train.csv", "birdclef", 90, False),
    ],
)
def test_the_year_comes_from_the_folders_name(tmp_path, folder, table, slug, minutes, assumed):
    root = write_birdclef(tmp_path / folder, 2, table)
    (root / "taxonomy.csv").unlink()
    corpus = load_corpus(root)
    competition = by_layout(corpus.layout)
    assert (competition.slug, competition.cpu_minutes, competition.assumed) == (slug, minutes, assumed)
    assert corpus.tags == sorted(SPECIES) and by_slug("freesound-audio-tagging-2031") is None
    assert not any(clip.group for clip in corpus.clips) and "too few different author" in corpus.notes[0]


def test_labelled_soundscapes_give_each_row_once_and_stay_in_one_fold(tmp_path):
    root = write_birdclef(tmp_path)
    write_audio(root / "train_soundscapes/a.ogg", recording(20))
    rows = f"a.ogg,00:00:00,00:00:05,22961;{UNHEARD}\na.ogg,00:00:10,00:00:15,gretin1\n"
    (root / "train_soundscapes_labels.csv").write_text("filename,start,end,primary_label\n" + 2 * rows)
    corpus = prepare(load_corpus(root)).corpus
    first, second = (clip for clip in corpus.clips if clip.verified)
    assert (first.tags, first.source.span, first.events) == (("22961", UNHEARD), (0, 5), None)
    assert (second.tags, second.source.span, second.fold) == (("gretin1",), (10, 15), first.fold)
    assert len(corpus.clips) == 38 and not corpus.notes
    for path in (root / "train_soundscapes").iterdir():
        path.unlink()
    assert list(load_corpus(root).skipped) == ["a.ogg"]


def test_a_train_table_with_other_columns_is_an_ordinary_one(tmp_path):
    for name in ("a", "b"):
        write_audio(tmp_path / f"train_audio/{name}.wav", tone(440, 0.1))
    (tmp_path / "train.csv").write_text("file,species\na.wav,owl\nb.wav,fox\n")
    assert load_corpus(tmp_path).layout == "labels.csv"


def test_the_manuals_own_competition(tmp_path, monkeypatch):
    root, described = tmp_path / "data", tmp_path / "frogs.toml"
    described.write_text(*code_blocks("docs/kaggle.md", "toml"))
    for name in ("clips/a.wav", "clips/b.wav", "ponds/night.wav"):
        write_audio(root / name, recording(6))
    (root / "calls.csv").write_text("clip,frogs,site\na.wav,tree;bull,north\nb.wav,tree,south\n")
    write_sample(root, ["night_3"], ["bull", "tree"])
    monkeypatch.setenv("EARMARK_COMPETITION", str(described))
    from_variable = load_corpus(root)
    monkeypatch.delenv("EARMARK_COMPETITION")
    described = described.rename(root / "competition.toml")
    assert load_corpus(root) == from_variable and [c.tags for c in from_variable.clips] == [("tree", "bull"), ("tree",)]
    assert list(load_exam(root).clips) == ["night_3", "night_6"]
    described.write_text(described.read_text().replace("row_seconds", "row_second"))
    with pytest.raises(EarmarkError, match=r"competition\.toml: .*did you mean 'row_seconds'"):
        load_corpus(root)


def test_rows_follow_the_audio_unless_the_sample_covers_it(tmp_path):
    write_sample(tmp_path, shown := [f"{STEM.format(1)}_{end}" for end in (5, 10, 15)])
    (tmp_path / "test_soundscapes").mkdir()
    assert require_exam(tmp_path).clips == dict.fromkeys(shown)
    write_soundscape(tmp_path, 1, 20.02)
    assert list(load_exam(tmp_path).clips) == [*shown, f"{STEM.format(1)}_20"]
    for number, seconds in ((2, 19.98), (3, 1)):
        write_soundscape(tmp_path, number, seconds)
    write_soundscape(tmp_path, 4, 1).write_text("not audio")
    ends = {1: (5, 10, 15, 20), 2: (5, 10, 15, 20), 3: (5,), 4: (5, 10, 15, 20)}
    assert list(load_exam(tmp_path).clips) == [f"{STEM.format(n)}_{end}" for n in ends for end in ends[n]]
    write_sample(tmp_path, hidden := [f"{STEM.format(n)}_{end}" for n in (5, 4, 3, 2, 1) for end in (20, 15, 10, 5)])
    clips = load_exam(tmp_path).clips
    assert list(clips) == hidden and clips[hidden[0]] is None and clips[hidden[-1]].span == (0, 5)


@given(st.integers(0, 10**6), st.integers(2, 30), st.integers(1, 6))
def test_roc_auc_is_scikit_learns_over_the_tags_that_can_be_scored(seed, rows, tags):
    rng = np.random.default_rng(seed)
    truth, scores = rng.random((rows, tags)) < rng.random(tags) ** 2, rng.integers(0, 5, (rows, tags)) / 4
    areas = [roc_auc_score(true, column) for true, column in zip(truth.T, scores.T, strict=True) if np.ptp(true * 1)]
    assert measure(truth, scores).get("roc_auc") == (pytest.approx(np.mean(areas)) if areas else None)


def test_score_takes_row_ids_and_a_one_hot_solution(tmp_path):
    rng, rows = np.random.default_rng(0), pd.Index([f"{STEM.format(1)}_{5 * n + 5}" for n in range(40)], name="row_id")
    solution = pd.DataFrame((rng.random((40, 4)) < 0.3) * 1, rows, TAGS).assign(**{UNHEARD: 0})
    scores = pd.DataFrame(rng.random((40, 4)).round(1), rows, TAGS)
    solution.assign(Usage=["Public", "Private"] * 20).to_csv(tmp_path / "solution.csv")
    scores.iloc[::-1, ::-1].to_csv(tmp_path / "submission.csv")
    results = json.loads(run_earmark("score", "submission.csv", "solution.csv", "--json", cwd=tmp_path).stdout)
    for part, chosen in (("all", rows), ("private", rows[1::2])):
        expected = roc_auc_score(solution.loc[chosen, list(SPECIES)], scores.loc[chosen, list(SPECIES)])
        assert results[part]["roc_auc"] == pytest.approx(expected)
