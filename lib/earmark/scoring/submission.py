"""The two competitions' submission formats."""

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
    if exam.columns is not None and (foreign := [tag for tag in tags if tag not in exam.columns]):
        raise EarmarkError(f"the sample submission has no column for {some(foreign)}")


def format_submission(scores: pd.DataFrame, exam: Exam) -> pd.DataFrame:
    """Scores in the sample's order and form. A clip without scores gets the same score for every tag."""
    scores = scores.reindex(list(exam.clips)).fillna(1 / len(scores.columns))
    if not exam.top_three:
        return scores.reindex(columns=exam.columns or scores.columns, fill_value=0.0)
    best = scores.columns.to_numpy()[np.argsort(-scores.to_numpy(), axis=1, kind="stable")[:, :3]]
    return pd.DataFrame({"label": [" ".join(tags) for tags in best]}, index=scores.index)


def check_submission(path: Path, exam: Exam, tags: Sequence[str]) -> pd.DataFrame:
    """Read a written submission back and hold it against the sample. Gives the checks, or raises on a failed one."""
    table = read_table(Source(path))
    columns = ["label"] if exam.top_three else exam.columns or list(tags)
    checks = {
        f"{len(exam.clips):,} rows, in the sample's order": list(table.iloc[:, 0]) == list(exam.clips),
        f"{len(columns) + 1} columns, in the sample's order": list(table.columns[1:]) == columns,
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
