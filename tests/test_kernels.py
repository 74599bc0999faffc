"""A kernel that is forked from the warm process is as separate, and as easy to stop, as one that is started afresh."""

import json
import os
import sys
import time

import nbformat
import psutil
import pytest

from earmark.errors import EarmarkError
from earmark.execution import warm
from earmark.execution.cards import off_this_process
from earmark.execution.drive import drive
from earmark.execution.local import LocalExecutor
from earmark.execution.machine import share_of
from earmark.execution.notebooks import Step, execute
from helpers import run_command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="kernels are forked only on Linux")


@pytest.fixture(scope="module")
def process():
    before = set(psutil.Process().children(recursive=True))
    with warm.warm_kernels():
        warm.expect_training()
        yield warm.warm_process()
    assert set(psutil.Process().children(recursive=True)) <= before


def step_of(folder, code, name="mine", **fields):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(f"import json, os, sys, time\n{code}")])
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, folder / f"{name}.ipynb")
    return Step(name, name, folder / f"out/{name}.ipynb", {}, folder=folder, **fields)


def printed(step):
    return json.loads("".join(output.text for output in nbformat.read(step.output, 4).cells[-1].outputs))


def value_in_kernel(folder, expression, variables=None, name="mine"):
    execute(step := step_of(folder, f"print(json.dumps({expression}))", name), variables or {}, lambda: False)
    return printed(step)


def test_a_kernel_has_the_libraries_already_unless_its_notebook_was_edited(process, tmp_path):
    wanted = [*warm.FOR_KERNELS, *warm.FOR_MODELS, *warm.FOR_TRAINING]
    missing = value_in_kernel(tmp_path, f"[name for name in {wanted} if name not in sys.modules]")
    assert missing == [] or off_this_process(eval, "__import__('torch').cuda.is_available()")
    assert value_in_kernel(tmp_path, "'torch' in sys.modules", name="03_train") is False


def test_what_is_imported_before_any_gpu_is_looked_for_needs_no_torch():
    program = f"import sys, {', '.join(warm.FOR_KERNELS)}; print({{'torch', 'nbformat'}} & set(sys.modules))"
    assert run_command(sys.executable, "-c", program).stdout == "set()\n"


def test_kernels_share_nothing_and_get_the_commands_folder_and_variables(process, tmp_path, monkeypatch):
    execute(step_of(tmp_path, "sys.left_behind = os.environ['LEFT'] = '1'"), {}, lambda: False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LATER", "a")
    asked = "[hasattr(sys, 'left_behind'), *map(os.environ.get, ['LEFT', 'LATER', 'GIVEN']), os.getcwd()]"
    assert value_in_kernel(tmp_path, asked, {"GIVEN": "$HOME"}) == [False, None, "a", "$HOME", str(tmp_path)]


def test_a_kernel_computes_with_its_share_of_the_threads(process, tmp_path):
    code = "import torch\nprint(json.dumps([torch.get_num_threads(), int(torch.ones(1000, 1000).exp2().sum())]))"
    usual = json.loads(run_command(sys.executable, "-c", f"import json\n{code}").stdout)
    for threads, expected in ((3, [3, 2_000_000]), (None, usual)):
        execute(step := step_of(tmp_path, code), share_of(0, threads, []), lambda: False)
        assert printed(step) == expected


def test_a_kernel_that_dies_or_is_stopped_is_named_and_leaves_no_process(process, tmp_path):
    with pytest.raises(EarmarkError, match="its kernel died"):
        execute(step_of(tmp_path, "os.kill(os.getpid(), 9)"), {}, lambda: False)
    note = tmp_path / "pid"
    step = step_of(tmp_path, f"print(os.getpid(), file=open({str(note)!r}, 'w'), flush=True); time.sleep(60)")
    with pytest.raises(EarmarkError, match="it was stopped"):
        execute(step, {}, lambda: note.exists() and bool(note.read_text()))
    assert not psutil.pid_exists(int(note.read_text()))


def test_work_in_a_fork_gives_its_result_its_error_or_word_of_its_death(process):
    assert not psutil.pid_exists(off_this_process(os.getpid))
    with pytest.raises(ValueError, match="seven"):
        off_this_process(int, "seven")
    with pytest.raises(EarmarkError, match="crashed"):
        off_this_process(os._exit, 1)


def test_light_notebooks_run_beside_the_jobs_and_take_no_jobs_place(process, tmp_path):
    begun, ended = (str(tmp_path / name) for name in ("begun", "ended"))
    waiting = f"while not os.path.exists({ended!r}): time.sleep(0.05)\nprint(os.nice(0))"
    alone = f"os.mkdir({begun!r}); time.sleep(0.3); os.rmdir({begun!r})\n"  # fails if the two overlap
    light, endings = step_of(tmp_path, waiting, "light"), {"first": "", "second": f"os.mkdir({ended!r})"}
    jobs = [step_of(tmp_path, alone + last, name, trains=True) for name, last in endings.items()]
    drive([[*jobs, light]], LocalExecutor(1), deadline=time.monotonic() + 60)
    assert printed(light) > os.nice(0)
