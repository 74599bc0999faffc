import json
import re

import nbformat
import pytest

from earmark.errors import EarmarkError
from earmark.files import copy_notebooks
from helpers import REPOSITORY, read_csv, run_earmark, run_notebook

NOTEBOOKS = sorted((REPOSITORY / "notebooks").glob("0*.ipynb"))
TUTORIAL = REPOSITORY / "notebooks/tutorial.ipynb"


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_clean_and_its_parameters_are_documented(path):
    cells = nbformat.read(path, 4).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert cells[0].source.startswith("# ") and not any(cell.outputs for cell in code)
    assert [cell for cell in code if "parameters" in cell.metadata.get("tags", [])] == code[:1]
    section = (REPOSITORY / "docs/notebooks.md").read_text().split(f"### {path.stem}\n")[1].split("\n##")[0]
    documented = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)\|", section, re.M)))
    assert documented == re.findall(r"^(\w+) =", code[0].source, re.M)


@pytest.mark.slow
def test_each_notebook_works_with_its_defaults_even_last_to_first(tmp_path):
    assert run_earmark("notebooks", cwd=tmp_path).returncode == 0
    copies = sorted((tmp_path / "notebooks").iterdir(), reverse=True)
    assert [copy.name for copy in copies] == [path.name for path in (TUTORIAL, *reversed(NOTEBOOKS))]
    for notebook in copies:
        result = run_notebook(notebook, cwd=notebook.parent)  # where Jupyter would start it
        assert result.returncode == 0, result.stderr
    assert len(read_csv(tmp_path / "runs/demo/submission.csv")) == 120
    assert json.loads((tmp_path / "runs/demo/metrics.json").read_text())["lwlrap"] > 0.85
    assert json.loads((tmp_path / "runs/events/metrics.json").read_text())["events"]["event_f1"] > 0.7
    assert len(read_csv(tmp_path / "runs/tutorial/try-1/submission.csv")) == 120
    assert json.loads((tmp_path / "runs/tutorial/try-1/metrics.json").read_text())["test"]["all"]["lwlrap"] > 0.85


def test_the_tutorial_is_saved_with_the_outputs_of_one_clean_run():
    code = [cell for cell in nbformat.read(TUTORIAL, 4).cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert not any(output.output_type == "error" or output.get("name") == "stderr" for output in outputs)
    assert any("image/png" in output.get("data", {}) for output in outputs) and TUTORIAL.stat().st_size < 1.5e6


@pytest.mark.slow
def test_a_misspelt_parameter_stops_the_notebook_before_any_work(tmp_path):
    result = run_notebook(NOTEBOOKS[2], cwd=tmp_path, epoch=3)
    assert result.returncode == 1 and "unknown parameter 'epoch'; did you mean 'epochs'?" in result.stderr
    assert not (tmp_path / "runs").exists()


def test_copies_never_replace_an_edited_notebook(tmp_path):
    edited = copy_notebooks(tmp_path)[0]
    edited.write_text("mine")
    with pytest.raises(EarmarkError, match="exists and differs"):
        copy_notebooks(tmp_path)
    assert edited.read_text() == "mine"
