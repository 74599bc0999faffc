"""A competition's test clips and the form that its submissions take."""

from dataclasses import dataclass
from pathlib import Path

from earmark.audio.source import Source
from earmark.data.competitions import Competition, built_in
from earmark.data.folder import SAMPLE, TEST_PLACES, TRUTH_TABLES, DataFolder
from earmark.data.names import NameIndex
from earmark.data.soundscapes import soundscape_rows
from earmark.data.tables import plain_heading, read_table
from earmark.errors import EarmarkError
from earmark.labels.competitions import competition_of


@dataclass(frozen=True)
class Exam:
    """The clips to tag, in the submission's order. A clip whose file is missing has no source.

    With `row_seconds`, each clip is a row of a soundscape, and its source has that span.
    """

    clips: dict[str, Source | None]
    top_three: bool  # 2018: `fname,label` with three tags. 2019: a column per tag
    truth: Source | None
    name_heading: str = "fname"
    header: list[str] | None = None  # the sample's, as it is written
    metric: str = "lwlrap"
    row_seconds: float | None = None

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
    """The test set, or None if there is no table or no audio for one."""
    folder = DataFolder(root)
    exam = _read_exam(folder, _competition_in(folder))
    return exam if exam and any(exam.clips.values()) else None


def require_exam(data: Path, competition: Competition | None = None) -> Exam:
    """The test set. One of soundscapes may have no audio, as the real one is hidden; it then has the sample's rows."""
    folder = DataFolder(data)
    competition = competition or _competition_in(folder)
    if (exam := _read_exam(folder, competition)) is None:
        places = " or ".join(f"{place}/" for place in _test_places(competition)[:2])
        raise EarmarkError(f"{data} has no test set: that is {SAMPLE}, and audio in {places}")
    return exam


def _competition_in(folder: DataFolder) -> Competition | None:
    """A test set of soundscapes is known by its folder, even without the training data."""
    by_rows = (entry for entry in built_in().values() if entry.row_seconds)
    there = (entry for entry in by_rows if any((folder.root / place).is_dir() for place in entry.test_audio))
    return competition_of(folder) or next(there, None)


def _test_places(competition: Competition | None) -> tuple[str, ...]:
    if competition and competition.row_seconds:
        return competition.test_audio
    return (*dict.fromkeys([*(competition.test_audio if competition else ()), "test", "audio_test", *TEST_PLACES]),)


def _read_exam(folder: DataFolder, competition: Competition | None) -> Exam | None:
    """Zenodo has no sample submission, so its test table gives the rows."""
    sample = folder.table(SAMPLE)
    truth = folder.table(*(competition.test_labels if competition else ()), *TRUTH_TABLES)
    audio, row_seconds = folder.audio(*_test_places(competition)), competition and competition.row_seconds
    if (rows := sample or truth) is None or not (audio or row_seconds):
        return None
    table = read_table(rows)
    if table.fname.duplicated().any():
        raise EarmarkError(f"{rows} lists {table.fname[table.fname.duplicated()].iloc[0]} twice")
    if competition and row_seconds:
        clips = soundscape_rows(audio, list(table.fname), row_seconds, competition.test_seconds)
    else:
        index = NameIndex(audio)
        clips = {name: audio.get(index.find(name) or "") for name in table.fname}
        if 2 * sum(source is not None for source in clips.values()) < max(1, len(clips)):
            raise EarmarkError(f"most of the {len(clips)} clips in {rows} are not among the test audio")
    top_three = "label" in map(plain_heading, table.columns) and (sample is None or len(table.columns) == 2)
    metric = "map3" if top_three else competition.metric if competition else "lwlrap"
    header = table.attrs["header"] if sample else None
    name_heading = table.attrs["names"] if sample or row_seconds else "fname"
    return Exam(clips, top_three, truth, name_heading, header, metric, row_seconds or None)
