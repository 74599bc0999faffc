import pytest

from earmark.errors import EarmarkError
from earmark.recipes.catalog import Catalog, parse_settings
from earmark.training.schedule import plan_epochs


@pytest.mark.parametrize("name", Catalog().names("ensembles"))
def test_an_ensembles_members_differ_in_more_than_their_names(name):
    recipes = Catalog().plan(name).recipes
    assert len({recipe.model_copy(update={"name": "same"}) for recipe in recipes}) == len(recipes) > 1


def test_a_papers_recipe_is_what_its_name_says():
    for recipe in Catalog().papers().recipes:
        assert recipe.name in (f"{recipe.feature.name}-{recipe.network}", f"agafonov-{recipe.network}")


def test_a_base_gives_all_that_an_entry_leaves_out_and_a_setting_overrides_both(tmp_path):
    (tmp_path / "mine.toml").write_text(
        '[recipes.child]\nbase = "mel-avg"\nepochs = 3\nseed = 5\n[recipes.grandchild]\nbase = "child"\nepochs = 4'
    )
    catalog = Catalog(tmp_path / "mine.toml")
    changed = dict(set(catalog.recipe("grandchild", mixup=0.9)) - set(catalog.recipe("mel-avg")))
    assert changed == {"name": "grandchild", "epochs": 4, "seed": 5, "mixup": 0.9}
    assert catalog.recipe("mel-avg") == Catalog().recipe("mel-avg")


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
        ('[recipes.a]\nbase = "mel-avg"\n[ensembles.a]\nmembers = ["mel-avg"]', "both a recipe and an ensemble"),
        ('[ensembles.mine]\nmembers = ["mel-avg", "mel-avg"]', "once"),
    ],
)
def test_mistakes_in_a_users_catalog_are_named(tmp_path, content, message):
    (tmp_path / "mine.toml").write_text(content)
    with pytest.raises(EarmarkError, match=message):
        Catalog(tmp_path / "mine.toml").plan("mine")


def test_a_users_entry_wins_over_a_built_in_one_and_leaves_the_others_alone(tmp_path):
    (tmp_path / "mine.toml").write_text(
        '[recipes.quick]\nbase = "mel-avg"\n[recipes.default]\nbase = "default"\nepochs = 3\n'
        '[features.levels]\nbase = "levels"\nbins = 40\n[recipes.mine]\nbase = "scratch"\nfeature = "levels"\n'
    )
    mine, built_in = Catalog(tmp_path / "mine.toml"), Catalog()
    assert mine.plan("quick").recipes == (built_in.recipe("mel-avg").model_copy(update={"name": "quick"}),)
    assert mine.plan("default") == built_in.plan("default", epochs=3)
    assert mine.recipe("mine").feature.bins == 40
    assert (mine.plan("best"), mine.plan("scratch")) == (built_in.plan("best"), built_in.plan("scratch"))
