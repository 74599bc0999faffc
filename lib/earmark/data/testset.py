"""A competition's test clips and the form that its submissions take."""

from dataclasses import dataclass
from pathlib import Path

from earmark.audio.source import Source
from earmark.data.folder import SAMPLE, TEST_PLACES, TRUTH_TABLES, DataFolder
from earmark.data.names import NameIndex
from earmark.data.tables import plain_heading, read_table
from earmark.errors import EarmarkError


@dataclass(frozen=True)
class Exam:
    """The clips to tag, in the submission's order. A clip whose file is missing has no source."""

    clips: dict[str, Source | None]
    top_three: bool  # 2018: `fname,label` with three tags. 2019: a column per tag
    truth: Source | None
    name_heading: str = "fname"
    header: list[str] | None = None  # the sample's, as it is written

    @property
    def columns(self) -> list[str] | None:
        """The sample's tags, in its order, if it has a column for each."""
        if self.top_three or self.header is None:
            return None
        return [heading for heading in self.header if heading != self.name_heading]


def truth_table(path: Path) -> Source:
    """A label table itself, or the test labels in a competition's folder."""
    if not path.is_dir():
        return Source(path)
    if (table := DataFolder(path).table(*TRUTH_TABLES, "labels.csv")) is None:
        raise EarmarkError(f"{path} has no test labels or labels.csv; name the label table itself")
    return table


def load_exam(root: Path) -> Exam | None:
    """The test set, or None if there is no table or no audio for one.

    Zenodo has no sample submission, so its test table gives the rows.
    """
    folder = DataFolder(root)
    sample, truth = folder.table(SAMPLE), folder.table(*TRUTH_TABLES)
    if (rows := sample or truth) is None or not (audio := folder.audio(*TEST_PLACES)):
        return None
    table, index = read_table(rows), NameIndex(audio)
    if table.fname.duplicated().any():
        raise EarmarkError(f"{rows} lists {table.fname[table.fname.duplicated()].iloc[0]} twice")
    clips = {name: audio.get(index.find(name) or "") for name in table.fname}
    if 2 * sum(source is not None for source in clips.values()) < max(1, len(clips)):
        raise EarmarkError(f"most of the {len(clips)} clips in {rows} are not among the test audio")
    top_three = "label" in map(plain_heading, table.columns) and (sample is None or len(table.columns) == 2)
    if sample is None:
        return Exam(clips, top_three, truth)
    return Exam(clips, top_three, truth, table.attrs["names"], table.attrs["header"])


def require_exam(data: Path) -> Exam:
    if (exam := load_exam(data)) is None:
        raise EarmarkError(f"{data} has no test set: that is sample_submission.csv, and audio in test/ or audio_test/")
    return exam
