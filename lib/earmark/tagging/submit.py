"""A model and a test set to a submission file."""

from pathlib import Path

import pandas as pd

from earmark.data.tables import write_table
from earmark.data.testset import Exam, load_exam
from earmark.errors import EarmarkError
from earmark.messages import counted, say, some
from earmark.scoring.submission import check_tags_fit, format_submission
from earmark.tagging.tagger import Tagger


def require_exam(data: Path) -> Exam:
    if (exam := load_exam(data)) is None:
        raise EarmarkError(f"{data} has no test set: that is sample_submission.csv, and audio in test/ or audio_test/")
    return exam


def write_submission(tagger: Tagger, exam: Exam, path: Path) -> pd.DataFrame:
    """Tag the test clips and write the submission. An unreadable clip gets a neutral row, and is named."""
    check_tags_fit(tagger.tags, exam)
    neutral = [f"{name} (the file is missing)" for name, source in exam.clips.items() if source is None]
    present = {name: source for name, source in exam.clips.items() if source}
    scores = tagger.tag_sources(present, lambda name, reason: neutral.append(f"{name} ({reason})"))
    if len(neutral) > len(scores):
        raise EarmarkError(f"most of the test clips cannot be read: {some(neutral, 3)}")
    if neutral:
        say(f"Gave a neutral row to {counted(len(neutral), 'clip')}: {some(neutral, 20)}")
    if untrained := [tag for tag in exam.columns or [] if tag not in tagger.tags]:
        say(f"The model never saw {counted(len(untrained), 'tag')}, scored 0: {some(untrained)}")
    submission = format_submission(scores, exam)
    write_table(submission, path)
    return submission
