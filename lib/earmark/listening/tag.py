"""What `earmark tag` does: check the outputs, load the model, then print or write."""

from collections.abc import Sequence
from pathlib import Path

from earmark.data.destinations import check_outputs, write_output
from earmark.data.names import name_audio
from earmark.data.output import csv_text
from earmark.listening.agreement import say_agreement
from earmark.listening.model import load_tagger
from earmark.messages import say

SCORES_FORM, HEARD_FORM = r"fname,.*\n.*,\d[.e][\d.e-]+\n", r"fname,labels\n"


def name_unreadable(name: str, reason: object) -> None:
    """Say that a file is left out, and why."""
    say(f"earmark: cannot read {name}: {reason}")


def tag_files(
    model: Path, audio: Sequence[Path], output: Path | None, heard: Path | None, top: int, fast: bool
) -> bool:
    """Gives whether every file could be read."""
    sources = name_audio(audio)
    inputs = [model, *(source.path for source in sources.values())]
    check_outputs([output, heard], inputs, forms={output: SCORES_FORM, heard: HEARD_FORM})
    tagger = load_tagger(model, fast)
    tagged = tagger.tag_clips(sources, name_unreadable)
    if output and tagged:
        scores = ((name, *clip.scores) for name, clip in tagged.items())
        write_output(output, csv_text([("fname", *tagger.tags), *scores]))
        print(f"Wrote {output}")
    if heard and tagged:
        labels = ((name, ",".join(clip.heard)) for name, clip in tagged.items())
        write_output(heard, csv_text([("fname", "labels"), *labels]), model_labels=True)
        print(f"Wrote {heard}")
    for name, clip in () if output or heard else tagged.items():
        best = sorted(zip(tagger.tags, clip.scores, strict=True), key=lambda pair: -pair[1])[:top]
        verdict = f" (heard: {', '.join(clip.heard) or 'none of these'})" if tagger.header.thresholds else ""
        print(f"{name}: {', '.join(f'{label} {score:.3f}' for label, score in best)}{verdict}")
    if fast and tagged:
        say_agreement(model, [sources[name] for name in tagged])
    return len(tagged) == len(sources)
