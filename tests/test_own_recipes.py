"""What `default`, `best` and `scratch` add to the papers' training."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fastai.callback.core import Callback

from earmark.data.layouts import load_corpus
from earmark.features.dataset import prepare
from earmark.features.windows import cut_windows, loud_start_odds
from earmark.recipes.catalog import Catalog
from earmark.training.adapt import adapted
from earmark.training.augment import Augment
from earmark.training.learner import make_learner
from earmark.training.losses import sigmoid_loss
from earmark.training.optimisers import orthogonalised
from helpers import tone, write_audio, write_beeps, write_tones

SCRATCH = Catalog().recipe("scratch")


class Witness(Callback):
    def before_fit(self):
        self.rates, self.epochs = [], []

    def before_step(self):
        self.rates.append(self.opt.param_groups[0]["lr"])

    def after_train(self):
        self.epochs.append(list(zip((example.clip for example in self.dl.examples), self.dl.truth, strict=True)))


@pytest.mark.parametrize("shape", [(20, 60), (60, 20)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_their_values(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalised(matrix).float() @ right.T
    assert 0.6 < inner.diag().min() <= inner.diag().max() < 1.25
    assert (inner - inner.diag().diag()).abs().max() < 0.1


def test_the_loss_is_least_with_each_true_tag_high_and_takes_clips_with_none():
    targets = torch.tensor([[1.0, 1, 0], [0, 0, 0]])
    assert sigmoid_loss(torch.zeros(2, 3), targets).item() == pytest.approx(3 * np.log(2) + 3 * np.log(3) / 2)
    assert sigmoid_loss(40 * targets - 20, targets).item() == pytest.approx(3 * np.log(2) / 2)


def test_crops_find_the_sound_in_a_sparse_clip():
    spectrogram = np.random.default_rng(0).normal(0, 0.3, (5000, 8))
    spectrogram[3000:3010] += 5
    starts = np.searchsorted(loud_start_odds(spectrogram, SCRATCH.windows), np.linspace(0.01, 0.99, 99))
    assert (cut_windows(spectrogram, starts, SCRATCH.windows).max(axis=(1, 2)) > 4).all() and np.ptp(starts) > 100


def test_a_stretched_window_plays_at_its_speed():
    cut = cut_windows(np.arange(1000)[:, None], np.array([300, 300]), SCRATCH.windows, np.array([0.5, 2]))
    assert np.ptp(cut, axis=2).ravel().tolist() == [64, 254]


@pytest.mark.parametrize("setting", ["shift", "colour", "hiss", "mask"])
def test_each_augmentation_does_what_it_says(setting):
    augment = Augment(
        Catalog()
        .recipe("scratch", feature="logmel")
        .model_copy(update=dict.fromkeys(["shift", "colour", "hiss", "mask"], 0) | {setting: 0.25})
    )
    windows = torch.full((200, 1, 40, 20), -3.0)
    windows[:, :, 20] = 3
    augment.learn = SimpleNamespace(rng=np.random.default_rng(0), xb=(windows.clone(),))
    augment.before_batch()
    changed = augment.learn.xb[0]
    if setting == "shift":
        assert set(changed[:, 0, :, 0].argmax(dim=1).tolist()) == set(range(10, 31))
    elif setting == "colour":
        assert changed.std(dim=3).max() < 1e-5 and (changed - windows).std() > 0.2
    elif setting == "hiss":
        assert (changed >= windows).all() and 30 < (changed != windows).flatten(1).any(dim=1).sum() < 70
    else:
        assert ((changed == windows) | (changed == 0)).all() and (changed == 0).all(dim=3).sum(dim=2).max() == 10


@pytest.mark.parametrize(("seconds", "frames", "clips"), [(0.3, 64, 48), (1.3, 96, 48), (5, 128, 48), (33, 128, 80)])
def test_crops_and_steps_adapt_to_the_clips(tmp_path, seconds, frames, clips):
    for index in range(8):
        write_audio(tmp_path / f"tag{index % 2}/{index}.wav", tone(300 + index, seconds))
    recipe = adapted(SCRATCH, prepare(load_corpus(tmp_path)))
    assert (recipe.windows.frames, recipe.clips_per_epoch) == (frames, clips)


def test_a_rare_tag_is_drawn_by_the_root_of_its_count(tmp_path):
    write_beeps(tmp_path, 48, {"common": 300})
    write_beeps(tmp_path, 4, {"rare": 900})
    learn = make_learner(prepare(load_corpus(tmp_path), [SCRATCH.feature]), SCRATCH, 1)
    drawn = Counter(e.clip.tags[0] for e in learn.dls.train.drawn(1000, np.random.default_rng(0)).examples)
    assert drawn["common"] / drawn["rare"] == pytest.approx((36 / 3) ** 0.5, rel=0.05)


def test_a_noisy_set_is_mixed_in_first(tmp_path):
    dataset = prepare(load_corpus(write_tones(tmp_path, noisy=40)), [SCRATCH.feature])
    learn = make_learner(dataset, Catalog().recipe("scratch", epochs=5, clips_per_epoch=96, noisy_share=0.8), 1)
    learn.add_cb(Witness()).fit(5)
    epochs = learn.witness.epochs
    assert [sum(clip.noisy for clip, _ in epoch) for epoch in epochs] == [64] * 4 + [0]
    assert {len(epoch) for epoch in epochs} == {96}
    expected = np.interp((np.arange(30) + 0.5) / 30, [0, 0.15, 1], [0, 1e-2, 1e-5])
    np.testing.assert_allclose(learn.witness.rates, expected, rtol=1e-6)
