import pytest

from earmark.errors import EarmarkError
from earmark.recipes.catalog import Catalog, parse_settings
from earmark.training.schedule import plan_epochs

SHARED = {"mel-avg", "mel_weighted-avg", "mel_n-max", "cqt_n_weighted-max"}


def test_the_ensembles_are_the_papers():
    members = {name: set(Catalog().plan(name).by_name) for name in Catalog().names("ensembles")}
    assert members["paischer-1"] == SHARED | {"cqt_weighted-avg"}
    assert members["paischer-2"] == SHARED | {"cqt_weighted-avg", "mel_n-maxconv"}
    assert members["paischer-3"] == SHARED | {"mel_n_weighted-max"}
    assert members["agafonov-2"] == {f"agafonov-{name}" for name in ("cnn1", "cnn2", "seresnet", "crnn")}
    first, second = (Catalog().plan(name).fusion for name in ("agafonov-1", "agafonov-2"))
    assert (first.method, first.weights, second.method) == ("fitted", (0.3, 0.3, 0.2, 0.2), "geometric")


def test_a_2019_recipe_is_what_its_name_says():
    recipes = [recipe for recipe in Catalog().papers().recipes if not recipe.name.startswith("agafonov")]
    assert len(recipes) == 7
    for recipe in recipes:
        assert recipe.name == f"{recipe.feature.name}-{recipe.network}"
        assert (recipe.epochs, recipe.batch_size, recipe.windows_per_clip, recipe.mixup) == (200, 7, 15, 0.3)
        assert recipe.swa == (recipe.network == "avg")


def test_the_papers_schedules():
    step, linear = (plan_epochs(Catalog().recipe(name), False) for name in ("mel-avg", "mel_n-max"))
    assert [epoch.rate for epoch in step] == pytest.approx([1e-3] * 150 + [1e-4] * 50)
    assert [linear[n - 1].rate for n in (1, 50, 125, 200)] == pytest.approx([1e-3, 1e-3, 5.05e-4, 1e-5])
    assert [epoch.number for epoch in step if epoch.averaged] == list(range(186, 201))
    assert not any(epoch.noisy or epoch.averaged for epoch in linear)
    assert [e.number for e in plan_epochs(Catalog().recipe("mel-avg"), True) if e.noisy] == list(range(5, 200, 5))


def test_settings_get_their_types():
    plan = Catalog().plan("demo", **parse_settings(["swa=false", "epochs=3", "weights=3,1", "feature=mel_n"]))
    assert {(r.swa, r.epochs, r.feature.rate) for r in plan.recipes} == {(False, 3, 32000)}
    assert plan.fusion.weights == (3, 1)


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("mel-agv", "seed=0", "unknown recipe 'mel-agv'; did you mean 'mel-avg'"),
        ("mel-avg", "epoch=3", "unknown setting 'epoch'; did you mean 'epochs'"),
        ("mel-avg", "epochs=0", "epochs: .*greater than 0, not '0'"),
        ("mel-avg", "learning_rate=nan", "learning_rate"),
        ("mel-avg", "epochs", "KEY=VALUE"),
        ("mel-avg", "feature=mell", "unknown feature 'mell'"),
        ("demo", "weights=1", "2 members need 2 weights"),
        ("demo", "fusion=median", "'mean', 'geometric', 'fitted' or"),
    ],
)
def test_mistakes_are_named(name, setting, message):
    with pytest.raises(EarmarkError, match=message):
        Catalog().plan(name, **parse_settings([setting]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[recipes.mine", "not TOML"),
        ("[recipe.mine]", "did you mean 'recipes'"),
        ('[recipes]\nbase = "mel-avg"', "own heading"),
        ('[recipes.mine]\nbase = "mine"', "its own base"),
        ('[recipes.mine]\nbase = "mel-avg"\nepoch = 3', "did you mean 'epochs'"),
        ('[recipes.demo]\nbase = "mel-avg"', "is taken"),
        ('[ensembles.mine]\nmembers = ["mel-avg", "mel-avg"]', "once"),
    ],
)
def test_mistakes_in_a_users_catalog_are_named(tmp_path, content, message):
    (tmp_path / "mine.toml").write_text(content)
    with pytest.raises(EarmarkError, match=message):
        Catalog(tmp_path / "mine.toml").plan("mine")
