import json
import shutil

import numpy as np
import pandas as pd
import pytest

import earmark
from earmark.errors import EarmarkError
from earmark.recipes.catalog import Catalog
from earmark.runs.blend import blend
from helpers import PITCHES, read_csv, run_earmark, train_in_process, write_tones


def trained(data, folder, name="demo-cnn1", folds=(1,), **settings):
    return train_in_process(data, folder, Catalog().plan(name, epochs=1, **settings), folds).folder


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("blend")
    data = write_tones(home / "data")
    shutil.copytree(data / "audio", data / "test")
    pd.DataFrame(0, read_csv(data / "labels.csv").index, list(PITCHES)).to_csv(data / "sample_submission.csv")
    trained(data, home / "a", "demo", fusion="geometric")
    trained(data, home / "b", "agafonov-cnn1")
    trained(data, home / "c", "demo-cnn1", seed=1)
    return home


@pytest.mark.slow
def test_a_blend_of_both_papers_is_a_run_like_any_other(home):
    result = run_earmark("blend", "a", "b", "c", "-o", "blend", "--weights", "2,1,1", cwd=home)
    assert result.returncode == 0, result.stderr
    a, b, c, blended = (read_csv(home / name / "oof.csv") for name in ("a", "b", "c", "blend"))
    np.testing.assert_allclose(blended, (2 * a + b + c) / 4, atol=1e-6)
    tagged = earmark.Tagger.load(home / "blend").tag(home / "data/audio")
    np.testing.assert_allclose(tagged.loc[blended.index], blended, atol=1e-5)
    submission = read_csv(home / "blend/submission.csv")
    np.testing.assert_allclose(submission.loc[blended.index, blended.columns], blended, atol=1e-5)
    assert "demo-cnn1.2" in (home / "blend/report.html").read_text()

    again = blend([home / "blend"], home / "again", "fitted")
    weights = json.loads((again.folder / "metrics.json").read_text())["weights"]
    assert list(weights) == ["demo", "agafonov-cnn1", "demo-cnn1"] and sum(weights.values()) == pytest.approx(1)
    with pytest.raises(EarmarkError, match="choose another folder"):
        blend([home / "a", home / "b"], home / "a")


def test_runs_that_differ_are_refused_with_the_reason(home, tmp_path):
    other_tags = write_tones(tmp_path / "tags", pitches={"low": 300, "middle": 1200, "shrill": 4000})
    other_folds = write_tones(tmp_path / "folds")
    table = read_csv(other_folds / "labels.csv")
    table.assign(fold=np.arange(len(table)) % 2 + 1).to_csv(other_folds / "labels.csv")
    for reason, folder in {
        "different tags: only one has high, shrill": trained(other_tags, tmp_path / "1"),
        "different folds for": trained(other_folds, tmp_path / "2"),
        r"finished different folds: \[1\] and \[2\]": trained(home / "data", tmp_path / "3", folds=[2]),
    }.items():
        with pytest.raises(EarmarkError, match=reason):
            blend([home / "a", folder], tmp_path / "blend")
    assert not (tmp_path / "blend").exists()
