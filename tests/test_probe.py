"""Heads on a frozen YAMNet, alone and as `default`'s partner."""

import json

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open

import earmark
from earmark.audio.decode import decode
from earmark.audio.source import Source
from earmark.data.layouts import load_corpus
from earmark.features.dataset import prepare
from earmark.recipes.catalog import Catalog
from earmark.runs.run import Run, plan_for
from earmark.training import adapt
from helpers import read_csv, train_in_process, write_beeps


@pytest.fixture(scope="module")
def run(real_data, tmp_path_factory):
    home, rows = tmp_path_factory.mktemp("probe"), pd.read_csv(real_data / "esc10/labels.csv")
    (home / "audio").symlink_to(real_data / "esc10/audio")
    rows.query("fold < 4 and labels in ('dog', 'rooster', 'rain')").to_csv(home / "labels.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARMARK_BACKBONES", str(real_data.parent / "models"))
        plan = Catalog().plan("yamnet-probe", clips_per_epoch=240)
        return train_in_process(home, tmp_path_factory.mktemp("run"), plan, (1, 2))


def test_it_hears_a_quiet_dog_and_no_tag_in_hiss_or_speech(run, real_data):
    tagger, cases = earmark.Tagger.load(run.folder), real_data / "cases/audio"
    assert json.loads((run.folder / "metrics.json").read_text())["accuracy"] > 0.95
    heard = tagger.heard([cases / "quiet-dog.flac", cases / "hiss-and-a-click.flac"])
    assert heard == {"quiet-dog.flac": ["dog"], "hiss-and-a-click.flac": []}
    speech = [decode(Source(path)).samples for path in sorted((real_data / "digits/audio").iterdir())[::20]]
    assert tagger.scan(np.concatenate(speech), rate=8000).empty


def test_folds_share_one_stored_encoder_and_give_the_mean_of_their_own_scores(run):
    with safe_open(run.folder / "model.safetensors", "pt") as file:
        assert {name.split("/")[1] for name in file.keys() if "/encoder." in name} == {"1"}  # noqa: SIM118
    oof = read_csv(run.job(fold=2).oof)[::6]
    paths = [run.record.data / "audio" / name for name in oof.index]
    np.testing.assert_allclose(earmark.Tagger.load(run.job(fold=2).model).tag(paths), oof, atol=1e-4)
    models = run.job(fold=1).model, run.job(fold=2).model, run.folder
    first, second, both = (
        next(tagger.scorers["yamnet-probe"].frames([earmark.extract(paths[0], "yamnet").T]))
        for tagger in map(earmark.Tagger.load, models)
    )
    np.testing.assert_allclose(both, (first + second) / 2, atol=1e-5)


def test_a_setting_or_a_base_means_the_fine_tuned_network_alone(tmp_path):
    (tmp_path / "mine.toml").write_text('[recipes.mine]\nbase = "default"\n')
    catalog = Catalog(tmp_path / "mine.toml")
    plans = catalog.plan("default", seed=3), catalog.plan("default", epochs=3), catalog.plan("mine")
    assert [list(plan.by_name) for plan in plans] == [["default", "yamnet-probe"], ["default"], ["mine"]]


def test_without_yamnet_default_goes_on_and_a_resumed_run_keeps_its_members(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("EARMARK_BACKBONES", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(adapt, "_has_yamnet", adapt._has_yamnet.__wrapped__)
    dataset, folder = prepare(load_corpus(write_beeps(tmp_path / "data", 4))), tmp_path / "run"
    assert Run.start(folder, plan_for(folder, None, None, {}), dataset).plan.pretrained == [
        "mobilenetv3_large_100.ra_in1k"
    ]
    assert "Training without YAMNet" in capsys.readouterr().err
    monkeypatch.setattr(adapt, "_has_yamnet", lambda: True)
    assert list(Run.start(folder, plan_for(folder, None, None, {}), dataset).plan.by_name) == ["default"]
