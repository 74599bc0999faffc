"""Pseudo-labels on unlabelled recordings."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import earmark
from earmark.data.layouts import load_corpus
from earmark.errors import EarmarkError
from earmark.features.dataset import prepare
from earmark.recipes.catalog import Catalog
from earmark.runs import unlabelled
from earmark.runs.run import Run
from earmark.runs.unlabelled import with_unlabelled
from earmark.training.losses import PRESENT
from earmark.training.schedule import round_of
from helpers import recording, run_earmark, write_audio, write_beeps


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    home = tmp_path_factory.mktemp("unlabelled")
    write_audio(home / "night/a.wav", recording(12, *((start, start + 1, "high") for start in range(1, 12, 3))))
    return write_beeps(home / "data", 8), home / "night"


def dataset_of(data, night, features=()):
    return with_unlabelled(prepare(replace(load_corpus(data), unlabelled=night), features), features)


@given(st.integers(1, 5), st.integers(5, 60))
def test_rounds_cover_the_epochs_in_order_and_differ_by_one_at_most(rounds, epochs):
    found = [round_of(epoch, epochs, rounds) for epoch in range(epochs)]
    lengths = [sum(number == n for number, _, _ in found) for n in range(rounds)]
    assert found == [(n, place, length) for n, length in enumerate(lengths) for place in range(length)]
    assert max(lengths) - min(lengths) <= 1


def test_labelled_audio_is_left_out_by_place_and_by_content_and_long_files_are_cut(folders, tmp_path, monkeypatch):
    data, night = folders
    shutil.copy(night / "a.wav", tmp_path)
    shutil.copy(data / "low/0.wav", tmp_path / "copy.wav")
    assert dataset_of(data, tmp_path).unlabelled == dataset_of(data, night).unlabelled
    with pytest.raises(EarmarkError, match="not labelled already"):
        dataset_of(data, data)
    monkeypatch.setattr(unlabelled, "PIECE_SECONDS", 5)
    assert len(dataset_of(data, night).unlabelled) == 3


def test_the_second_round_trains_on_what_the_first_hears_and_resumes_exactly(folders, tmp_path):
    plan = Catalog().plan("scratch", epochs=8, clips_per_epoch=64)
    dataset = dataset_of(*folders, plan.features)
    job = Run.start(tmp_path, plan, dataset).job()
    (learn := job.learner(dataset)).fit()
    rates, labels = learn.history.table().rate, learn.pseudo_labels.tensors["labels"].float()
    assert len(rates) == 16 and np.allclose(rates[:8], rates[8:])
    high, *others = labels.amax(dim=2).mean(dim=0)
    assert high > 0.3 > 3 * max(others)
    scenes = learn.dls.train.epoch(np.random.default_rng(0))
    scenes.soundscapes = learn.pseudo_labels._drawn
    soft = np.array([targets[PRESENT].max() for _, targets in scenes.pairs()])
    assert 0.25 < (soft > 0).mean() < 0.6 and soft.max() < 1
    (again := job.learner(dataset)).fit()
    assert torch.equal(again.pseudo_labels.tensors["labels"].float(), labels)


@pytest.mark.slow
def test_the_command_keeps_the_folder_and_refuses_other_audio(folders, tmp_path):
    data, night = folders
    options = {"recipe": "scratch", "epochs": 1, "folds": [1]}
    flags = ["--recipe", "scratch", "--set", "epochs=1", "--fold", "1"]
    result = run_earmark("train", data, "-o", run := tmp_path / "run", *flags, "--unlabelled", night)
    assert result.returncode == 0, result.stderr
    (fit,) = json.loads((run / "jobs/scratch/fold-1/fits.json").read_text())
    assert fit["epochs"] == 2 and "PseudoLabels()" in fit["callbacks"]
    write_audio(tmp_path / "other/b.wav", recording(3))
    with pytest.raises(EarmarkError, match="other unlabelled audio"):
        earmark.train(data, run, unlabelled=tmp_path / "other", **options)
    with pytest.raises(EarmarkError, match="cannot learn from unlabelled audio"):
        earmark.train(data, tmp_path / "paper", "mel-avg", unlabelled=night)
