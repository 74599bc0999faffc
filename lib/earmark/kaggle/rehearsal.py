"""Running a submission kernel on a small stand-in of its competition, before anything is uploaded."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from earmark.data.competitions import FILE_VARIABLE, Competition
from earmark.data.folder import SAMPLE
from earmark.data.testset import require_exam
from earmark.errors import EarmarkError
from earmark.files import write_whole
from earmark.kaggle.probes import write_probe
from earmark.networks.backbones import FOLDERS_VARIABLE
from earmark.scoring.submission import check_submission

READABLE, DAMAGED, ROWS = ("readable_1", "readable_2"), "damaged", 3
NOT_IN_IMAGE = ("av", "python_calamine", "onnx", "onnxruntime", "onnxscript")
# What runs before the kernel's cells, so that it lacks here what it will lack on Kaggle.
AS_ON_KAGGLE = """
import sys

def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError("a kernel has no internet")

sys.addaudithook(refuse_network)
sys.modules.update(dict.fromkeys({absent!r}))
"""


class RehearsalFailed(EarmarkError):
    """The kernel stopped. `log` has all that it wrote to standard error."""

    def __init__(self, stage: str, log: str) -> None:
        reason = log.strip().rpartition("\n")[2].removeprefix("earmark.errors.").removeprefix("EarmarkError: ")
        super().__init__(f"the kernel fails {stage}, so nothing was written: {reason or 'it was killed'}")
        self.log = log


def _script(notebook: str, absent: Sequence[str], **parameters: str) -> str:
    """The notebook's code, with `parameters` set after its first cell's, as papermill would."""
    first, *rest = ("".join(cell["source"]) for cell in json.loads(notebook)["cells"] if cell["cell_type"] == "code")
    changes = [f"{name} = {value!r}" for name, value in parameters.items()]
    return "\n".join([AS_ON_KAGGLE.format(absent=list(absent)), first, *changes, *rest])


def _write_sample(data: Path, competition: Competition, rows: Sequence[str], tags: Sequence[str]) -> None:
    columns = ["label"] if competition.metric == "map3" else tags
    names = pd.Index(rows, name="row_id" if competition.row_seconds else "fname")
    pd.DataFrame(0, names, list(columns)).to_csv(data / SAMPLE)


def _add_test_audio(folder: Path, competition: Competition) -> list[str]:
    """Two files of noise and a damaged one. Gives their names."""
    row_seconds = competition.row_seconds
    paths = [write_probe(folder, stem, ROWS * (row_seconds or 1), bool(row_seconds)) for stem in (*READABLE, DAMAGED)]
    paths[-1].write_text("not audio")
    return [path.name for path in paths]


def rehearse(
    notebook: str,
    dataset: Mapping[str, bytes | str],
    competition: Competition,
    tags: Sequence[str],
    *,
    carried: Sequence[str],
    gpu: bool,
) -> str:
    """Run the kernel offline, without the libraries that Kaggle's image lacks and that are not `carried`.

    Gives what was checked, in words. Raises if the kernel fails, or if its submission is not valid.
    """
    with tempfile.TemporaryDirectory() as scratch:
        inputs, output = Path(scratch, "input"), Path(scratch, "working")
        data = inputs / "competitions" / competition.slug
        for name, content in dataset.items():
            write_whole(inputs / "datasets/owner/files" / name, content)
        write_whole((audio := data / competition.test_audio[0]) / "readme.txt", "")
        absent = [name for name in NOT_IN_IMAGE if name not in carried]
        write_whole(script := output / "kernel.py", _script(notebook, absent, input_root=str(inputs), output_dir="."))
        local = {name: value for name, value in os.environ.items() if name not in (FOLDERS_VARIABLE, FILE_VARIABLE)}
        local |= dict.fromkeys(("TMPDIR", "EARMARK_CACHE", "HF_HOME"), scratch) | {"PYTHONUTF8": "1"}
        local |= {} if gpu else {"CUDA_VISIBLE_DEVICES": "-1"}

        def run(stage: str) -> int:
            (output / "submission.csv").unlink(missing_ok=True)
            command = [sys.executable, str(script)]
            done = subprocess.run(command, cwd=output, env=local, capture_output=True, encoding="utf-8", check=False)
            if done.returncode or any(name in done.stdout for name in READABLE):  # only faults are named
                raise RehearsalFailed(stage, done.stderr if done.returncode else done.stdout.splitlines()[0])
            check_submission(output / "submission.csv", exam := require_exam(data, competition), tags)
            return len(exam.clips)

        if not competition.row_seconds:
            _write_sample(data, competition, _add_test_audio(audio, competition), tags)
            return f"Rehearsed the kernel offline, with a damaged clip among its {run('on a test set')}."
        _write_sample(data, competition, [f"example_{competition.row_seconds:g}"], tags)
        run("as on saving")
        files = len(_add_test_audio(audio, competition))
        scoring = f"as on scoring ({run('as on scoring')} rows of {files} soundscapes, one of them damaged)"
        return f"Rehearsed the kernel offline, as on saving (no test audio) and {scoring}."
