"""Scoring a file of predictions against a label table, joined by name."""

from pathlib import Path

import numpy as np
import pandas as pd

from earmark.audio.source import Source
from earmark.data.corpus import multi_hot
from earmark.data.names import NameIndex
from earmark.data.output import from_text
from earmark.data.tables import plain_heading, read_table
from earmark.errors import EarmarkError
from earmark.labels.truth import read_labels
from earmark.messages import counted, say, some
from earmark.scoring.metrics import measure, one_tag_each


def read_scores(path: Path) -> pd.DataFrame:
    """A table with a column per tag, as clips by tags."""
    return _numbers(_read_named(path), path)


def _read_named(path: Path) -> pd.DataFrame:
    table = read_table(Source(path))
    names = pd.Index(table.iloc[:, 0], name="fname")
    if names.has_duplicates:
        raise EarmarkError(f"{path} lists {names[names.duplicated()][0]} twice")
    return table.iloc[:, 1:].set_axis(names)


def _numbers(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    numbers = table.apply(lambda column: pd.to_numeric(column.str.replace(",", "."), errors="coerce")).astype(float)
    if len(bad := np.argwhere(~np.isfinite(numbers.to_numpy()))):
        row, column = bad[0]
        cell = f"{table.columns[column]} of {table.index[row]} is {table.iloc[row, column]!r}"
        raise EarmarkError(f"{path}: scores must be numbers, but {cell}")
    return numbers


def _ranked(guesses: pd.Series) -> pd.DataFrame:
    """2018's three tags a row as scores of 3, 2 and 1. A repeated tag counts at its first place."""
    rows = [{tag: 3 - place for place, tag in reversed(list(enumerate(cell.split()[:3])))} for cell in guesses]
    return pd.DataFrame(rows, index=guesses.index).fillna(-np.inf)


def score_file(predictions: Path, truth: Source) -> dict[str, dict[str, float]]:
    """Metrics on `all` the clips in both files, and on the `public`, `private` and `verified` ones among them."""
    table, labels = _read_named(predictions).rename(index=from_text, columns=from_text), read_labels(truth)
    top_three = [plain_heading(heading) for heading in table.columns] == ["label"]
    scores = _ranked(table.iloc[:, 0]) if top_three else _numbers(table, predictions)
    labels = labels[(labels.usage != "ignored") & (labels.tags.map(bool) | (not top_three))]
    index = NameIndex(scores.index)
    rows = pd.Series([index.find(name) for name in labels.index], index=labels.index, dtype=object).dropna()
    if rows.empty:
        raise EarmarkError(f"no clip in {predictions} has labels in {truth}")
    if rows.duplicated().any():
        raise EarmarkError(f"{rows[rows.duplicated()].iloc[0]} in {predictions} fits several rows of {truth}")
    if len(rows) < len(labels):
        say(f"Scoring the {len(rows):,} of {counted(len(labels), 'labelled clip')} that have predictions")
    labels = labels.loc[rows.index]
    unscored = sorted({tag for tags in labels.tags for tag in tags} - set(scores.columns))
    if unscored and not top_three:
        say(f"These tags have no scores and rank last: {some(unscored)}")
    tags = [*scores.columns, *unscored]
    values = scores.loc[rows].reindex(columns=tags, fill_value=-np.inf).to_numpy(dtype=float)
    true = multi_hot(list(labels.tags), tags)
    if not true.any():
        raise EarmarkError(f"no clip in {predictions} has a tag in {truth}")
    if top_three and not one_tag_each(true):
        raise EarmarkError(f"three tags a row are scored by MAP@3, which needs one tag per clip in {truth}")
    if top_three:  # a tag that was not guessed must rank below third, however few tags there are
        true, values = np.pad(true, ((0, 0), (0, 3))), np.pad(values, ((0, 0), (0, 3)), constant_values=-np.inf)
    subsets = {
        "all": np.ones(len(labels), dtype=bool),
        "public": (labels.usage == "public").to_numpy(),
        "private": (labels.usage == "private").to_numpy(),
        "verified": labels.manually_verified.map(bool).to_numpy(),
    }
    meaningless = ("lwlrap", "chance_lwlrap", "roc_auc") if top_three else ()
    return {
        name: {key: x for key, x in measure(true[rows], values[rows]).items() if key not in meaningless}
        for name, rows in subsets.items()
        if rows.any()
    }
