"""The example in the docstring of everything that `earmark` exports, run as it is printed."""

import doctest

import nbformat
import pytest

import earmark
from earmark.files import write_whole
from earmark.recipes.catalog import Catalog
from helpers import recording, train_in_process, write_audio, write_beeps

NEEDS = {"compare": ["finish"]}  # examples whose output another reads


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """`runs/first` is trained but for its report, so that the example of `train` has little left to do."""
    home = tmp_path_factory.mktemp("examples")
    run = train_in_process(write_beeps(home / "clips"), home / "runs/first", Catalog().plan("scratch", epochs=2))
    for name in ("01_eda", "02_features", run.job().notebook_name):
        write_whole(run.notebook(name), nbformat.writes(nbformat.v4.new_notebook()))
    write_audio(home / "recordings/night.wav", recording(4, (1, 2, "low")))
    (home / "events.csv").write_text("fname,start,end,tag,score\nnight.wav,1,2,low,0.9\n")
    return home


@pytest.mark.slow
@pytest.mark.parametrize("name", earmark.__all__)
def test_the_example(home, name, monkeypatch):
    monkeypatch.chdir(home)
    for needed in [*NEEDS.get(name, ()), name]:
        text = getattr(earmark, needed).__doc__
        example = doctest.DocTestParser().get_doctest(text, {"earmark": earmark}, needed, None, 0)
        result = doctest.DocTestRunner().run(example)
        assert result.attempted and not result.failed
