"""A model and a test set to a submission file."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from earmark.audio.source import Source
from earmark.data.testset import Exam
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.files import write_whole
from earmark.messages import counted, progress_bar, some
from earmark.scoring.rows import NEIGHBOURS, row_scores
from earmark.scoring.submission import check_tags_fit, format_submission
from earmark.tagging.pace import Pace
from earmark.tagging.soundscapes import soundscape_steps
from earmark.tagging.tagger import Tagger

CLIPS_PER_BATCH = 128

Batch = Mapping[str, Source]  # by row


def write_submission(
    tagger: Tagger, exam: Exam, path: Path, pace: Pace | None = None, smooth: float | None = None
) -> list[str]:
    """Score the test set and write the submission. Gives notes for the user, such as which rows are neutral.

    With a `pace`, it ends in time, and still writes every row. `smooth` is `row_scores`' weight of `neighbours`.
    """
    check_tags_fit(tagger.tags, exam)
    smooth = NEIGHBOURS if smooth is None else smooth
    batches, scores = _batches(exam), dict[str, np.ndarray]()
    faults = {name: "the file is missing" for name, source in exam.clips.items() if source is None}
    with progress_bar(sum(map(len, batches)), "tagging", "row") as bar:
        for model, batch in pace.keep(tagger, batches) if pace else ((tagger, batch) for batch in batches):
            scores |= _scored(model, batch, exam.row_seconds, smooth, faults)
            bar.update(len(batch))
    if batches and 2 * len(faults) > len(exam.clips):
        raise EarmarkError(f"most of the test clips cannot be read: {some(_with_reasons(faults, exam), 3)}")
    table = pd.DataFrame(np.reshape([*scores.values()], (-1, len(tagger.tags))), list(scores), tagger.tags, np.float32)
    write_whole(path, format_submission(table, exam))
    notes = list(pace.notes) if pace else []
    if not batches:
        notes.append("There is no test audio, so the sample's rows got neutral scores")
    elif faults:
        rows = f"neutral scores to {counted(len(faults), 'row')}"
        given = rows if exam.row_seconds else f"a neutral row to {counted(len(faults), 'clip')}"
        notes.append(f"Gave {given}: {some(_with_reasons(faults, exam), 20)}")
    if unreached := len(exam.clips) - len(scores) - len(faults):
        notes.append(f"Time ran out, so {counted(unreached, 'row')} got neutral scores")
    return notes + _tag_notes(tagger, exam)


def _batches(exam: Exam) -> list[Batch]:
    """The rows of one soundscape each, or some clips."""
    batches: dict[object, dict[str, Source]] = defaultdict(dict)
    for place, (name, source) in enumerate(exam.clips.items()):
        if source:
            batches[replace(source, span=None) if exam.row_seconds else place // CLIPS_PER_BATCH][name] = source
    return list(batches.values())


def _scored(
    tagger: Tagger, batch: Batch, row_seconds: float | None, smooth: float, faults: dict[str, str]
) -> dict[str, np.ndarray]:
    """The scores of clips, or of one soundscape's rows. Those that get none are added to `faults` with the reason."""
    if not row_seconds:
        tagged = tagger.tag_clips(batch, lambda name, reason: faults.update({name: str(reason)}))
        return {name: clip.scores for name, clip in tagged.items()}
    try:
        soundscape = replace(next(iter(batch.values())), span=None)
        rows = row_scores(*soundscape_steps(tagger, soundscape, row_seconds), neighbours=smooth)
    except UnreadableAudio as reason:
        faults |= dict.fromkeys(batch, str(reason))
        return {}
    places = {name: round(source.span[0] / row_seconds) for name, source in batch.items() if source.span}
    faults |= {name: "the recording ends early" for name, place in places.items() if place >= len(rows)}
    return {name: rows[place] for name, place in places.items() if place < len(rows)}


def _with_reasons(faults: Mapping[str, str], exam: Exam) -> list[str]:
    """A soundscape is named once for all its rows."""
    named = (f"{name.rpartition('_')[0] if exam.row_seconds else name} ({why})" for name, why in faults.items())
    return list(dict.fromkeys(named))


def _tag_notes(tagger: Tagger, exam: Exam) -> list[str]:
    notes, columns = [], exam.columns or tagger.tags
    if untrained := [tag for tag in columns if tag not in tagger.tags]:
        notes.append(f"The model never saw {counted(len(untrained), 'tag')}, scored 0: {some(untrained)}")
    if unasked := [tag for tag in tagger.tags if tag not in columns]:
        notes.append(f"The sample has no column for {counted(len(unasked), 'tag')} of the model's: {some(unasked)}")
    return notes
