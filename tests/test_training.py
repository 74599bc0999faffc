"""What really happens in `fit`, seen from a callback that shares no code with the ones under test."""

from collections import Counter
from copy import deepcopy
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from fastai.callback.core import Callback
from scipy import stats

from earmark.data.layouts import load_corpus
from earmark.errors import EarmarkError
from earmark.features.dataset import prepare
from earmark.recipes.catalog import Catalog
from earmark.training.batches import Batches
from earmark.training.callbacks import Mixup
from earmark.training.learner import make_learner, score_validation
from earmark.training.optimisers import unwrapped
from helpers import write_tones


class Witness(Callback):
    order = 15

    def __init__(self, reads):
        self.reads, self.seen = reads, []

    def before_epoch(self):
        self.reads.clear()
        self.rates, self.targets = [], []

    def before_step(self):
        self.rates.append(self.opt.param_groups[0]["lr"])
        self.targets.append(self.yb[0])

    def after_train(self):
        state = deepcopy(self.model.state_dict())
        self.seen.append({"examples": list(self.reads), "rates": self.rates, "targets": self.targets, "state": state})


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_tones(tmp_path_factory.mktemp("tones"), per_tag=8, noisy=12)


def fitted(data, name="demo-avg", **settings):
    recipe, reads, real = Catalog().recipe(name, **settings), [], Batches.spectrogram
    learn = make_learner(prepare(load_corpus(data), [recipe.feature]), recipe, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Batches, "spectrogram", lambda self, example: reads.append(example) or real(self, example))
        learn.add_cb(Witness(reads)).fit(recipe.epochs)
    return learn, learn.witness.seen


@pytest.fixture(scope="module")
def twenty_epochs(data):
    return fitted(data, epochs=20, swa_share=0.2)


def test_every_fifth_epoch_but_the_last_takes_as_many_steps_on_fresh_noisy_clips(twenty_epochs):
    learn, epochs = twenty_epochs
    curated = {example.clip for example in learn.dls.train.examples}
    assert len(curated) == 18 and not any(clip.noisy or clip.fold == 1 for clip in curated)
    subsets = set()
    for number, epoch in enumerate(epochs, 1):
        clips = [example.clip for example in epoch["examples"]]
        assert len(set(clips)) == len(clips) == 18 and [len(batch) for batch in epoch["targets"]] == [7, 7, 4]
        if number in (5, 10, 15):
            assert all(clip.noisy for clip in clips)
            subsets.add(frozenset(clips))
        else:
            assert set(clips) == curated
    assert len(subsets) == 3


def test_each_step_had_its_epochs_rate(twenty_epochs):
    expected = ([1e-3] * 4 + [1e-4]) * 3 + [1e-4] * 5
    np.testing.assert_allclose([epoch["rates"] for epoch in twenty_epochs[1]], np.repeat([expected], 3, axis=0).T)


def test_the_final_weights_and_statistics_are_the_mean_of_the_last_epochs(twenty_epochs):
    learn, epochs = twenty_epochs
    for key, value in learn.model.state_dict().items():
        if value.is_floating_point():
            torch.testing.assert_close(value, torch.stack([epoch["state"][key] for epoch in epochs[-4:]]).mean(dim=0))
    assert not learn.model.state_dict()["0.2.running_mean"].equal(epochs[-1]["state"]["0.2.running_mean"])


def test_it_learns_with_plain_adam_on_mixed_targets(twenty_epochs):
    learn, epochs = twenty_epochs
    group = unwrapped(learn.opt).param_groups[0]
    assert (group["betas"], group["weight_decay"], group["eps"], group["fused"]) == ((0.9, 0.999), 0, 1e-8, True)
    assert any(((batch > 0.1) & (batch < 0.9)).any() for batch in epochs[0]["targets"])
    assert score_validation(learn).idxmax(axis=1).tolist() == [e.clip.tags[0] for e in learn.dls.valid.examples]


def test_without_swa_the_last_weights_stand_and_the_linear_rate_reaches_its_floor(data):
    learn, epochs = fitted(data, "demo-cnn1", epochs=4)
    assert [epoch["rates"][0] for epoch in epochs] == pytest.approx([1e-3, 6.7e-4, 3.4e-4, 1e-5])
    assert all(value.equal(epochs[-1]["state"][key]) for key, value in learn.model.state_dict().items())


def test_the_loss_takes_multi_hot_targets_unscaled(twenty_epochs):
    loss = twenty_epochs[0].loss_func(torch.zeros(1, 4), torch.tensor([[1.0, 1, 0, 0]]))
    assert loss.item() == pytest.approx(2 * np.log(4))


def test_mixup_blends_windows_and_targets_alike_across_clips_by_a_beta_share():
    clips, each = 5, 400
    owner = torch.arange(clips).repeat_interleave(each)
    targets = torch.eye(clips)[owner]
    mixup = Mixup(0.3, each)
    mixup.learn = type("Learner", (), {"rng": np.random.default_rng(0)})()
    mixup.learn.xb, mixup.learn.yb = (targets.clone().view(-1, 1, clips, 1),), (targets,)
    mixup.before_batch()
    (windows,), (mixed,) = mixup.learn.xb, mixup.learn.yb
    torch.testing.assert_close(windows.flatten(1), mixed)
    assert stats.kstest(mixed[range(len(owner)), owner], stats.beta(0.3, 0.3).cdf).pvalue > 0.01


def test_copies_are_trained_on_but_none_of_a_validation_clip(data):
    learn, (epoch,) = fitted(data, "agafonov-cnn1", epochs=1)
    assert Counter(example.effect is None for example in epoch["examples"]) == {True: 18, False: 18}
    assert not {e.clip.digest for e in epoch["examples"]} & {e.clip.digest for e in learn.dls.valid.examples}
    copy = next(example for example in epoch["examples"] if example.effect and example.effect.kind == "stretch")
    frames = [len(learn.dls.train.spectrogram(example)) for example in (copy, copy._replace(effect=None))]
    assert frames[0] == pytest.approx(frames[1] / copy.effect.amount, abs=2)


def test_the_seed_fixes_the_result(data):
    first, again, other = (score_validation(fitted(data, epochs=2, seed=seed)[0]) for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize(("batch_size", "sizes"), [(17, [18]), (100, [18]), (16, [16, 2])])
def test_no_clip_is_dropped_and_no_batch_has_one_clip(data, batch_size, sizes):
    (epoch,) = fitted(data, "demo-cnn1", epochs=1, batch_size=batch_size)[1]
    assert [len(batch) for batch in epoch["targets"]] == sizes


def test_a_nan_loss_is_an_error(data):
    with pytest.raises(EarmarkError, match="NaN in epoch 1"):
        fitted(data, epochs=2, learning_rate=1e30)


def test_an_interrupt_leaves_no_autocast_and_the_learner_can_be_fitted_again(data):
    recipe = Catalog().recipe("demo-avg", epochs=2)
    learn = make_learner(prepare(load_corpus(data), [recipe.feature]), recipe, 1)
    hook = learn.model[3].register_forward_hook(Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        learn.fit(2)
    hook.remove()
    assert not torch.is_autocast_enabled(learn.dls.device.type)
    assert "forward" not in vars(learn.model)
    learn.fit(2)
    assert learn.history.table().epoch.tolist() == [1, 2]


@pytest.mark.filterwarnings("ignore:.*GradScaler")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_each_precision_trains_in_its_type_and_scores_in_float32(data, monkeypatch, dtype):
    for module in ("tagging.hardware", "training.learner"):
        monkeypatch.setattr(f"earmark.{module}.training_dtype", lambda *_: dtype)
    recipe, seen = Catalog().recipe("demo-cnn1", epochs=1), []
    learn = make_learner(prepare(load_corpus(data), [recipe.feature]), recipe, 1)
    learn.model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(32 * 96, 3))
    learn.model[1].register_forward_hook(lambda layer, inputs, output: seen.append(output.dtype))
    before = learn.model[1].weight.clone()
    learn.fit(1)
    score_validation(learn)
    assert (seen[0], seen[-1]) == (dtype, torch.float32) and not before.equal(learn.model[1].weight.cpu())
