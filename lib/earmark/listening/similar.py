"""What `earmark similar` does: check the output, load the model, search, then print or write."""

from collections.abc import Sequence
from pathlib import Path

from earmark.data.destinations import check_outputs, write_output
from earmark.data.names import name_audio
from earmark.data.output import csv_text
from earmark.listening.model import load_tagger
from earmark.listening.tag import name_unreadable
from earmark.messages import counted

HITS_FORM = r"fname,start,end,score\n"


def search_files(
    model: Path,
    example: Path,
    audio: Sequence[Path],
    output: Path | None,
    top: int,
    start: float | None,
    end: float | None,
) -> bool:
    """Gives whether every file could be read."""
    sources, unreadable = name_audio(audio), []
    check_outputs([output], [model, example, *(source.path for source in sources.values())], forms={output: HITS_FORM})

    def leave_out(name: str, reason: Exception) -> None:
        name_unreadable(name, reason)
        unreadable.append(name)

    hits = load_tagger(model, False).search_clips(example, sources, leave_out, top, start, end)
    if output and hits:
        write_output(output, csv_text([hits[0]._fields, *hits]), model_labels=True)
        print(
            f"Wrote {output}: {counted(len(hits), 'hit')} in {counted(len({hit.fname for hit in hits}), 'recording')}"
        )
    for hit in () if output else hits:
        print(f"{hit.fname}: {hit.start:.2f} to {hit.end:.2f} s, {hit.score:.3f}")
    return not unreadable
