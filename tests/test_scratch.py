"""`scratch`: two networks for the command, and one wherever one is asked for."""

import numpy as np
import pytest

import earmark
from earmark.data.layouts import load_corpus
from earmark.features.dataset import prepare
from earmark.recipes.catalog import Catalog
from earmark.runs.parameters import open_run
from earmark.runs.run import Run, plan_for
from helpers import read_csv, train_in_process, write_beeps
from test_export import assert_exports

MEMBERS = ["scratch-short", "scratch-long"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_beeps(tmp_path_factory.mktemp("scratch") / "data")


def test_the_command_starts_both_networks_with_no_outside_weights_and_a_notebook_joins_it(data, tmp_path):
    run = Run.start(tmp_path / "run", plan_for(tmp_path / "run", "scratch", None, {}), prepare(load_corpus(data)))
    assert (list(run.plan.by_name), run.plan.pretrained, run.record.chosen) == (MEMBERS, [], ())
    assert open_run(run.folder, data, "scratch").plan == run.plan


def test_a_notebook_starts_one_network_and_the_command_resumes_it(data, tmp_path):
    run = open_run(tmp_path / "run", data, "scratch")
    assert list(run.plan.by_name) == ["scratch"]
    assert [plan_for(run.folder, recipe, None, {}) for recipe in (None, "scratch")] == [run.asked] * 2


def test_a_setting_means_the_one_network():
    assert list(Catalog().plan("scratch", epochs=3).by_name) == ["scratch"]


def test_both_networks_learn_and_tag_and_export_as_they_validated(data, tmp_path):
    plan = Catalog().plan("scratch")
    brief = plan.with_members([recipe.model_copy(update={"epochs": 6}) for recipe in plan.recipes])
    equal = brief.model_copy(update={"fusion": brief.fusion.model_copy(update={"method": "geometric"})})
    run = train_in_process(data, tmp_path / "run", equal)
    oof = read_csv(run.folder / "oof.csv")
    assert list(oof.idxmax(axis=1)) == [name.partition("/")[0] for name in oof.index]
    np.testing.assert_allclose(earmark.Tagger.load(run.folder).tag(data).loc[oof.index], oof, atol=1e-3)
    assert_exports(run.folder, tmp_path / "model.onnx")
