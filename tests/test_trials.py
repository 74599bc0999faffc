"""Which candidates a search leaves out, and the other ways in which a frozen YAMNet listens."""

import numpy as np
import pytest
import torch

import earmark
from earmark.errors import EarmarkError
from earmark.execution import local
from earmark.features.yamnet import LOG_OFFSET
from earmark.networks.frozen_yamnet import FrozenYamnet, as_log_mel
from earmark.networks.yamnet import YAMNet
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import View
from earmark.training.trials import Trials
from helpers import train_in_process, write_audio
from test_export import assert_exports

CATALOG = Catalog()


def tried(voiced_share=0.0, **wrong):
    """`wrong` has each probe's errors in three folds of 100 windows, or one count for all three."""
    trials = Trials()
    for name, counts in wrong.items():
        errors = {fold: torch.arange(100) < count for fold, count in enumerate(np.resize(counts, 3).tolist())}
        trials.errors[CATALOG.recipe(f"{name.replace('_', '-')}-probe")] = errors
    trials.voiced_share = voiced_share
    return trials


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"yamnet": 2}, "under 2.5% errors"),
        ({"yamnet": (0, 0, 6)}, None),  # 2% in all, but 3% without the first fold
        ({"yamnet": 30, "whisper": 20}, "encoder of speech"),
        ({"yamnet": 30, "whisper": (0, 20, 50)}, None),
        ({"yamnet": 12, "yamnet_views": 8, "yamnet_pitch": 14}, "deep layers"),
        ({"yamnet": 12, "yamnet_pitch": 14}, None),
        ({"whisper": 20}, None),
        ({}, None),
    ],
)
def test_the_network_is_left_out_only_for_a_reason_that_holds_without_each_fold(wrong, reason):
    given = tried(**wrong).against_networks()
    assert given is None if reason is None else reason in given


@pytest.mark.parametrize(
    ("voiced_share", "wrong", "is_tried"),
    [
        (0.1, {"yamnet": 30}, False),
        (0.9, {"yamnet": 30}, True),
        (0.9, {"yamnet": 30, "whisper_tiny": 10}, True),
        (0.9, {"yamnet": 30, "whisper_tiny": 40}, False),
        (0.9, {"yamnet": 30, "whisper_tiny": 1}, False),
        (None, {}, True),
        (None, {"whisper_tiny": 10}, False),
    ],
)
def test_a_large_encoder_is_fetched_only_where_it_is_likely_to_help(voiced_share, wrong, is_tried):
    reason = tried(voiced_share, **wrong).against_probe(CATALOG.recipe("whisper-small-probe"), may_stop=True)
    assert (reason is None) == is_tried


@pytest.mark.parametrize(
    ("name", "early_errors", "spared", "outdone"),
    [("timed", 14, 0, ["default", "resnet"]), ("best", 14, 1, ["resnet"]), ("best", 10, 1, []), ("default", 14, 0, [])],
)
def test_imagenets_networks_give_way_to_a_fine_tuned_yamnet_where_its_deep_layers_lead(
    name, early_errors, spared, outdone
):
    trials = tried(yamnet=8, yamnet_pitch=early_errors)
    assert [recipe.name for recipe in trials.outdone(CATALOG.plan(name).networks, spared)] == outdone


def test_a_searchs_probes_do_not_keep_its_networks_from_running_side_by_side(monkeypatch):
    for name, value in {"gpus": [], "cores": 2, "memory": 1 << 40}.items():
        monkeypatch.setattr(local, name, lambda value=value: value)
    assert [local.usual_jobs(CATALOG.plan(name), 4) for name in ("default", "scratch", "mel-avg")] == [2, 2, 1]


def test_pitch_leads_only_where_its_heads_beat_all_others():
    assert tried(yamnet=40, yamnet_pitch=30).pitch_leads
    assert not (tried(yamnet=40, yamnet_pitch=30, whisper=10).pitch_leads or tried(yamnet=40).pitch_leads)


def test_a_fully_flattened_view_is_deaf_to_an_equaliser_and_has_its_level():
    seeded = torch.Generator().manual_seed(0)
    windows, equaliser = torch.randn(2, 1, 64, 96, generator=seeded), torch.randn(64, 1, generator=seeded)
    heard = as_log_mel(windows, View(1, 20))
    torch.testing.assert_close(as_log_mel(windows + equaliser, View(1, 20)), heard)
    torch.testing.assert_close((heard.exp() - LOG_OFFSET).norm(dim=2).amax(dim=(1, 2)), torch.full((2,), 20.0))


def test_several_views_give_the_mean_of_each_ones_vectors():
    torch.manual_seed(0)
    recipe, state, windows = CATALOG.recipe("yamnet-views-probe"), YAMNet().state_dict(), torch.randn(1, 1, 64, 96)
    alone = [FrozenYamnet(CATALOG.recipe("quick", views=[view]), state).vectors(windows) for view in recipe.views]
    for together, each in zip(FrozenYamnet(recipe, state).vectors(windows), zip(*alone, strict=True), strict=True):
        torch.testing.assert_close(together, torch.stack(each).mean(dim=0))


@pytest.mark.parametrize("settings", [{"keeps_pitch": True}, {"views": [[0.5, 50]]}])
def test_yamnets_settings_are_refused_for_another_network(settings):
    with pytest.raises(EarmarkError, match="need encoder=yamnet"):
        CATALOG.recipe("default", **settings)


def test_slowed_heads_tell_apart_whistles_above_yamnets_band_and_export(real_data, tmp_path):
    rng, times, pitches = np.random.default_rng(0), np.arange(44100) / 44100, {"low": 11000, "high": 16000}
    for tag, hertz in pitches.items():
        for number in range(8):
            whistle = np.sin(2 * np.pi * hertz * rng.uniform(0.97, 1.03) * times) * np.hanning(len(times))
            samples = 0.3 * whistle + rng.normal(0, 0.003, len(times))
            write_audio(tmp_path / f"data/{tag}/{number}.wav", samples, 44100)
    run = train_in_process(tmp_path / "data", tmp_path / "run", CATALOG.plan("yamnet-pitch-probe"), (1, 2))
    assert (run.plan.finest.rate, run.plan.finest.fmax) == (44100, pytest.approx(20672, abs=1))
    scores = earmark.Tagger.load(run.folder).tag(tmp_path / "data")
    assert list(scores.idxmax(axis=1)) == [name.partition("/")[0] for name in scores.index]
    # Early layers hear rounding errors in one sample, and from 44.1 kHz the graph resamples a clip's edge otherwise.
    assert_exports(run.folder, tmp_path / "model.onnx", shortest=20, least_embedded=1000)
