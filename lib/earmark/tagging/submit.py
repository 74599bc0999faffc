"""A model and a test set to a submission file."""

from pathlib import Path

from earmark.data.testset import Exam
from earmark.errors import EarmarkError
from earmark.files import write_whole
from earmark.messages import counted, some
from earmark.scoring.submission import check_tags_fit, format_submission
from earmark.tagging.tagger import Tagger


def write_submission(tagger: Tagger, exam: Exam, path: Path) -> list[str]:
    """Tag the test clips and write the submission. Gives notes for the user, such as which rows are neutral."""
    check_tags_fit(tagger.tags, exam)
    neutral = [f"{name} (the file is missing)" for name, source in exam.clips.items() if source is None]
    present = {name: source for name, source in exam.clips.items() if source}
    scores = tagger.table(tagger.tag_clips(present, lambda name, reason: neutral.append(f"{name} ({reason})")))
    if len(neutral) > len(scores):
        raise EarmarkError(f"most of the test clips cannot be read: {some(neutral, 3)}")
    write_whole(path, format_submission(scores, exam))
    notes = [f"Gave a neutral row to {counted(len(neutral), 'clip')}: {some(neutral, 20)}"] if neutral else []
    if untrained := [tag for tag in exam.columns or [] if tag not in tagger.tags]:
        notes.append(f"The model never saw {counted(len(untrained), 'tag')}, scored 0: {some(untrained)}")
    return notes
