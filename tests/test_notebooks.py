import json
import re

import nbformat
import pytest

from earmark.errors import EarmarkError
from earmark.files import copy_notebooks
from helpers import REPOSITORY, read_csv, run_earmark, run_notebook

NOTEBOOKS = sorted((REPOSITORY / "notebooks").glob("0*.ipynb"))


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
    assert len(copies) == 6
    for notebook in copies:
        result = run_notebook(notebook, cwd=notebook.parent)  # where Jupyter would start it
        assert result.returncode == 0, result.stderr
    assert len(read_csv(tmp_path / "runs/demo/submission.csv")) == 120
    assert json.loads((tmp_path / "runs/demo/metrics.json").read_text())["lwlrap"] > 0.85
    assert json.loads((tmp_path / "runs/events/metrics.json").read_text())["events"]["event_f1"] > 0.7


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
