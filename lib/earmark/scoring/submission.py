"""The competitions' submission formats."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from earmark.audio.source import Source
from earmark.data.tables import read_table
from earmark.data.testset import Exam
from earmark.errors import EarmarkError
from earmark.messages import some
from earmark.scoring.predictions import read_scores


def check_tags_fit(tags: Sequence[str], exam: Exam) -> None:
    """Refuse, before any work, a model whose tags the submission cannot hold."""
    if exam.top_three and (spaced := [tag for tag in tags if len(tag.split()) > 1]):
        raise EarmarkError(f"this submission separates tags by spaces, so it cannot hold {some(map(repr, spaced))}")
    if exam.columns is None or not (foreign := [tag for tag in tags if tag not in exam.columns]):
        return
    # Recordings of the wild also name species that are not scored. A model of another year lacks most that are.
    if not (exam.row_seconds and 2 * (len(tags) - len(foreign)) >= len(exam.columns)):
        raise EarmarkError(f"the sample submission has no column for {some(foreign)}")


def _header(exam: Exam, tags: Sequence[str]) -> list[str]:
    return exam.header or [exam.name_heading, *(["label"] if exam.top_three else tags)]


def format_submission(scores: pd.DataFrame, exam: Exam) -> str:
    """CSV text in the sample's order and form. A clip without scores gets the same score for every tag."""
    tags, header = scores.columns.to_numpy(), _header(exam, list(scores.columns))
    table = scores.reindex(list(exam.clips)).fillna(1 / len(tags))
    if exam.top_three:
        best = tags[np.argsort(-table.to_numpy(), axis=1, kind="stable")[:, :3]]
        table = pd.DataFrame([[" ".join(row)] * len(header) for row in best], table.index, header)
    table = table.reindex(columns=header, fill_value=0.0).assign(**{exam.name_heading: table.index})
    return table.to_csv(index=False, lineterminator="\n")


def check_submission(path: Path, exam: Exam, tags: Sequence[str]) -> pd.DataFrame:
    """Read a written submission back and hold it against the sample. Gives the checks, or raises on a failed one."""
    table = read_table(Source(path))
    header = _header(exam, tags)
    checks = {
        f"{len(exam.clips):,} rows, in the sample's order": list(table.iloc[:, 0]) == list(exam.clips),
        f"{len(header)} columns, in the sample's order": table.attrs["header"] == header,
    }
    if exam.top_three:
        guesses = [set(cell.split()) & set(tags) for cell in table.iloc[:, -1]]
        checks["three different known tags a row"] = all(len(row) == min(3, len(tags)) for row in guesses)
    else:
        scores = read_scores(path).to_numpy()
        checks["every score between 0 and 1"] = bool(((scores >= 0) & (scores <= 1)).all())
    if failed := [check for check, passed in checks.items() if not passed]:
        raise EarmarkError(f"{path} should have {' and '.join(failed)}")
    return pd.DataFrame({"result": "passed"}, index=list(checks))
