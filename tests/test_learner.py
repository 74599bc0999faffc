"""`earmark.learner` as a fastai user would try it, and earmark's callbacks in a `Learner` of someone else's."""

import json
from copy import deepcopy

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
from fastai.callback.core import Callback
from fastai.callback.progress import CSVLogger
from fastai.callback.tracker import EarlyStoppingCallback, SaveModelCallback
from fastai.data.core import DataLoaders
from fastai.data.load import DataLoader
from fastai.learner import Learner
from fastai.losses import BCEWithLogitsLossFlat, CrossEntropyLossFlat
from torch import nn
from torchvision.ops import sigmoid_focal_loss

import earmark
from earmark.recipes.catalog import Catalog
from earmark.training.callbacks import Mixup, NoisyEpochs, WeightAveraging
from earmark.training.losses import RecipeLoss
from helpers import read_csv, write_beeps


def tiny(tags, bins):
    layers = nn.Conv2d(1, 4, (1, 3)), nn.ReLU(), nn.AdaptiveMaxPool2d((bins, 1)), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(4 * bins, tags))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_beeps(tmp_path_factory.mktemp("beeps"), 8)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def weights_of(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters()])


class Steps(Callback):
    order = 100

    def __init__(self):
        self.rates, self.inputs, self.states = [], [], []

    def before_step(self):
        self.rates.append(self.opt.param_groups[-1]["lr"])
        self.inputs.append(self.xb[0].clone())

    def after_train(self):
        self.states.append(weights_of(self.model))


@pytest.mark.parametrize("recipe", ["scratch", "demo-cnn1"])
def test_the_recipes_own_network_takes_fastais_calls(data, recipe):
    learn = earmark.learner(data, recipe, clips_per_epoch=16)
    assert f"Total params: {len(weights_of(learn.model)):,}" in learn.summary()
    first = deepcopy(next(learn.model.parameters()))
    learn.freeze()
    learn.fit(1)
    assert first.equal(next(learn.model.parameters()))
    learn.fine_tune(1)
    assert not first.equal(next(learn.model.parameters())) and len(learn.history.rows) == 3
    before = weights_of(learn.model)
    learn.lr_find(num_it=6, suggest_funcs=None, show_plot=False)
    assert before.equal(weights_of(learn.model)) and len(learn.history.rows) == 3
    scores, truth = learn.get_preds()
    assert scores.shape == truth.shape == (6, 3) and truth.sum(dim=0).tolist() == [2, 2, 2]
    windows, _, losses = learn.get_preds(with_loss=True)
    assert len(windows) == len(losses) >= 6 and 0 <= windows.min() <= windows.max() <= 1
    assert list(learn.validate()) == pytest.approx(
        learn.history.table().iloc[-1][["valid_loss", "lwlrap"]].tolist(), 0.1
    )
    learn.show_results(max_n=2)
    assert all(panel.get_title().startswith("true: ") for panel in plt.gcf().axes)


def test_the_history_has_the_rates_that_the_steps_had(data):
    learn = earmark.learner(data, model=tiny, clips_per_epoch=32).add_cb(steps := Steps())
    learn.fit_one_cycle(3, 1e-5)
    learn.fit(2, 3e-4)
    learn.fit(4)
    rates = np.reshape(steps.rates, (9, 2))
    np.testing.assert_allclose(learn.history.table().rate, rates.mean(axis=1))
    assert rates[:3].max() <= 1e-5 and (rates[3:5] == 3e-4).all() and 0.008 < rates[5:].max() <= 0.01
    assert not steps.inputs[0].equal(steps.inputs[6]), "a second fit draws new batches"


def test_fastais_trackers_stop_the_fit_log_it_and_bring_back_the_best_epoch(data):
    learn, steps = earmark.learner(data, model=tiny, epochs=9, clips_per_epoch=16), Steps()
    never_better = {"min_delta": 1e9}
    learn.fit(
        cbs=[steps, EarlyStoppingCallback(patience=2, **never_better), SaveModelCallback(**never_better), CSVLogger()]
    )
    logged, history = pd.read_csv("history.csv"), learn.history.table()
    assert len(history) == 3 and weights_of(learn.model).equal(steps.states[0])
    np.testing.assert_allclose(logged[["valid_loss", "lwlrap"]], history[["valid_loss", "lwlrap"]])


def test_show_batch_draws_what_the_network_gets_in_seconds_and_hertz(data):
    class Blank(Callback):
        def before_batch(self):
            self.xb[0][:, :, :10] = 7

    learn = earmark.learner(data, model=tiny, mix=0, hiss=0, mask=0, shift=0, colour=0).add_cb(Blank())
    learn.dls.show_batch(max_n=4)
    panels = plt.gcf().axes
    assert len(panels) == 4 and panels[0].get_xlim() == pytest.approx((0, learn.recipe.windows.frames * 512 / 32000))
    hertz = [float(label.get_text().replace(",", "")) for label in panels[0].get_yticklabels()]
    for panel in panels:
        image = panel.images[0].get_array()
        loudest = np.interp(10 + image[10:].max(axis=1).argmax(), panel.get_yticks(), np.log(hertz))
        assert (image[:10] == 7).all()
        if pitch := {"middle": 1200, "high": 4000}.get(panel.get_title()):
            assert np.exp(loudest) == pytest.approx(pitch, rel=0.5)


def test_finish_records_what_was_used_adds_folds_and_overwrites_nothing(data, tmp_path):
    def fitted(fold, rate=2e-3):
        learn = earmark.learner(data, "demo-cnn1", fold, mixup=0)
        learn.loss_func = BCEWithLogitsLossFlat()
        learn.fit(2, rate, cbs=Mixup(0.7))
        return learn

    with pytest.raises(earmark.EarmarkError, match="fit it first"):
        earmark.finish(earmark.learner(data, model=tiny), "run")
    for fold in (1, 2, 2):
        run = earmark.finish(fitted(fold), "run", report=False)
    (recipe,), (fit,) = (
        run.plan.recipes,
        json.loads((tmp_path / "run/metrics.json").read_text())["fits"]["demo-cnn1"]["2"],
    )
    assert (recipe.epochs, recipe.learning_rate, recipe.loss) == (2, 2e-3, "custom") and run.finished_folds == [1, 2]
    assert fit["rates"] == [2e-3, 2e-3] and "BCEWithLogits" in fit["loss"]
    assert "Mixup(alpha=0.7, windows_per_clip=1)" in fit["callbacks"]
    with pytest.raises(earmark.EarmarkError, match="already holds another network for fold 2"):
        earmark.finish(fitted(2, 1e-3), "run")


def test_train_adds_no_folds_to_a_run_whose_loss_it_cannot_repeat(data):
    learn = earmark.learner(data, "demo-cnn1")
    learn.loss_func = BCEWithLogitsLossFlat()
    learn.fit(1)
    earmark.finish(learn, "run", report=False)
    with pytest.raises(earmark.EarmarkError, match="holds a run with loss=custom"):
        earmark.train(data, "run")


@pytest.mark.parametrize(
    ("model", "complaint"),
    [(nn.Sequential(nn.Flatten(), nn.Linear(5, 3)), "fails on a batch of shape"), (tiny(5, 96), r"give \(2, 3\)")],
)
def test_a_model_of_the_wrong_shape_is_named_at_once(data, model, complaint):
    with pytest.raises(earmark.EarmarkError, match=complaint):
        earmark.learner(data, model=model)


@pytest.mark.parametrize("soft", [False, True])
def test_mixup_noisy_epochs_and_swa_work_in_a_plain_learner(soft):
    def loader(level, count):
        targets = torch.eye(2)[torch.arange(count) % 2] if soft else torch.arange(count) % 2
        return DataLoader(list(zip(level + torch.rand(count, 4), targets, strict=True)), bs=4)

    steps, loss = Steps(), BCEWithLogitsLossFlat() if soft else CrossEntropyLossFlat()
    callbacks = [Mixup(1), NoisyEpochs(loader(10, 4), every=2), WeightAveraging(0.5), steps]
    learn = Learner(DataLoaders(loader(0, 9), loader(0, 4)), nn.Linear(4, 2), loss_func=loss, cbs=callbacks)
    learn.fit(4, 0.1)  # the last batch of each epoch holds one row
    assert [bool(batch.min() >= 10) for batch in steps.inputs] == [False] * 3 + [True] * 3 + [False] * 6
    assert steps.rates == pytest.approx([0.1] * 3 + [0.01] * 3 + [0.1] * 6)
    assert not steps.inputs[0].equal(steps.inputs[6])
    learn.validate()
    torch.testing.assert_close(weights_of(learn.model), (steps.states[2] + steps.states[3]) / 2)


@pytest.mark.parametrize("loss", ["bce", "focal"])
def test_the_loss_setting_gives_the_textbook_loss(loss):
    logits, targets = torch.randn(5, 3), torch.eye(3)[[0, 1, 2, 0, 1]]
    expected = sigmoid_focal_loss(logits, targets, alpha=-1, gamma=2 * (loss == "focal"), reduction="sum") / 5
    torch.testing.assert_close(RecipeLoss(Catalog().recipe("scratch", loss=loss))(logits, targets), expected)


@pytest.mark.parametrize(("pooling", "pool"), [("mean", np.mean), ("max", np.max)])
def test_the_pooling_setting_makes_a_clips_score_from_its_frames(data, pooling, pool):
    learn = earmark.learner(data, pooling=pooling, loss="focal", clips_per_epoch=16)
    learn.fit(1)
    tagger, oof = earmark.Tagger.load(earmark.finish(learn, "run", report=False).folder), read_csv("run/oof.csv")
    example = learn.dls.valid.examples[0]
    (frames,) = tagger.scorers["scratch"].frames([learn.dls.valid.spectrogram(example)])
    np.testing.assert_allclose(oof.loc[example.clip.name], pool(frames[:, 0], axis=0), rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(tagger.tag(data).loc[oof.index], oof, rtol=1e-3, atol=1e-6)
