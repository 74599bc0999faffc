import numpy as np
import pandas as pd
import pytest

from earmark.data.corpus import Clip
from earmark.recipes.settings import Fusion
from earmark.scoring.ensemble import Ensemble
from earmark.scoring.fusion import fit, fuse, without
from earmark.scoring.metrics import map3

SCORES = {"a": np.array([[0.1, 0.9]]), "b": np.array([[0.4, 0.1]]), "c": np.array([[1.0, 0.0]])}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"parts": ("a", "b")}, [0.25, 0.5]),
        ({"parts": ("a", "b"), "method": "geometric"}, [0.2, 0.3]),
        ({"parts": ("a", "b"), "weights": (3, 1)}, [0.175, 0.7]),
        ({"parts": (Fusion(name="inner", parts=("a", "b"), method="geometric"), "c")}, [0.6, 0.15]),
    ],
)
def test_fusions_by_hand(settings, expected):
    assert fuse(Fusion(name="f", **settings), SCORES)[0] == pytest.approx(expected)


def test_leaving_a_member_out():
    fusion = Fusion(name="f", parts=(Fusion(name="inner", parts=("a", "b")), "c"))
    assert fuse(without(fusion, "a"), SCORES)[0] == pytest.approx([0.7, 0.05])
    assert without(Fusion(name="f", parts=("a",)), "a") is None


def test_fitting_finds_the_member_that_knows():
    rng = np.random.default_rng(0)
    truth = np.eye(6)[rng.integers(6, size=300)]
    scores = {"noise": 3 * rng.random(truth.shape), "knows": truth + rng.random(truth.shape)}
    start = Fusion(name="f", parts=("noise", "knows"), method="fitted", weights=(0.8, 0.2))
    fitted = fit(start, scores, truth)
    assert fitted.weights[1] > 0.9 and sum(fitted.weights) == pytest.approx(1)
    assert map3(truth, fuse(start, scores)) < 0.5 and map3(truth, fuse(fitted, scores)) > 0.99


@pytest.mark.parametrize("folds", [1, 4])
def test_the_reported_score_gains_nothing_from_fitting_to_noise(folds):
    tags, names, reported, fitted = list("abcde"), [f"m{index}" for index in range(10)], [], []
    clips = [Clip(f"{index}.wav", (tags[index % 5],), None, fold=index % folds) for index in range(40)]
    for seed in range(60):
        rng = np.random.default_rng(seed)
        members = {name: pd.DataFrame(rng.random((40, 5)), [clip.name for clip in clips], tags) for name in names}
        ensemble = Ensemble(Fusion(name="f", parts=tuple(names), method="fitted"), clips, tags, members)
        reported.append(ensemble.measure(ensemble.scores)["map3"])
        fitted.append(map3(ensemble.truth, fuse(ensemble.final_fusion, ensemble.members)))
    chance = (1 + 1 / 2 + 1 / 3) / 5
    assert np.mean(fitted) > chance + 0.1
    assert np.mean(reported) < chance + 0.02


def test_a_fitted_geometric_mean_finds_the_true_exponents_and_drops_what_adds_nothing():
    rng = np.random.default_rng(0)
    first, second, noise = rng.normal(size=(3, 4000, 5))
    truth = np.eye(5, dtype=bool)[(3 * first + second + rng.gumbel(size=first.shape)).argmax(axis=1)]
    scores = {name: np.exp(x - 9) for name, x in {"copy": first, "a": first, "b": second, "noise": noise}.items()}
    fitted = fit(Fusion(name="all", method="fitted-geometric", parts=tuple(scores)), scores, truth)
    np.testing.assert_allclose(fitted.weights, [0, 0.75, 0.25, 0], atol=0.02)
    assert fitted.only(scores).members == ["a", "b"]
