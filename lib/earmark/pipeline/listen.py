"""What `earmark tag` and `earmark scan` do with a model: check the outputs, load it, then print or write."""

import gc
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from earmark.audio.decode import blocks
from earmark.audio.source import Source
from earmark.data import events as formats
from earmark.data.destinations import check_outputs, write_output
from earmark.data.names import name_audio
from earmark.data.output import csv_text
from earmark.data.written import EVENTS_FORM
from earmark.messages import counted, say

if TYPE_CHECKING:
    from earmark.recipes.settings import Feature
    from earmark.tagging.tagger import Tagger

SCORES_FORM, HEARD_FORM = r"fname,.*\n.*,\d[.e][\d.e-]+\n", r"fname,labels\n"


def load_tagger(model: Path, fast: bool) -> "Tagger":
    """For a process that does nothing else."""
    gc.disable()  # importing torch makes many objects that stay, and the collector would go over them again and again
    from earmark.tagging.tagger import Tagger

    tagger = Tagger.load(model, fast)
    gc.freeze()
    gc.enable()
    return tagger


def _unreadable(name: str, reason: Exception) -> None:
    say(f"earmark: cannot read {name}: {reason}")


def tag_files(
    model: Path, audio: Sequence[Path], output: Path | None, heard: Path | None, top: int, fast: bool
) -> bool:
    """Gives whether every file could be read."""
    sources = name_audio(audio)
    inputs = [model, *(source.path for source in sources.values())]
    check_outputs([output, heard], inputs, forms={output: SCORES_FORM, heard: HEARD_FORM})
    tagger = load_tagger(model, fast)
    tagged = tagger.tag_clips(sources, _unreadable)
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
    return len(tagged) == len(sources)


def _heard_band(source: Source, feature: "Feature") -> tuple[float, float]:
    """The part of the model's band that the recording can hold, in Hz."""
    return feature.fmin, min(feature.fmax or feature.rate / 2, next(blocks(source)).rate / 2)


def scan_files(
    model: Path,
    audio: Sequence[Path],
    output: Path | None,
    raven: Path | None,
    audacity: Path | None,
    timeline: Path | None,
    fast: bool,
    **options: Any,
) -> bool:
    """Gives whether every file could be read."""
    sources = name_audio(audio)
    tables = formats.paths_beside(raven, sources, formats.RAVEN_SUFFIX) if raven else {}
    labels = formats.paths_beside(audacity, sources, formats.AUDACITY_SUFFIX) if audacity else {}
    pictures = formats.paths_beside(timeline, sources, ".png") if timeline else {}
    # People correct the table that lies with the recordings, so there its form alone does not make it replaceable.
    with_recordings = output and any(output.parent.resolve() == path.resolve() for path in audio)
    check_outputs(
        [output],
        [model, *(source.path for source in sources.values())],
        forms={} if with_recordings else {output: EVENTS_FORM},
        in_folders=[*tables.values(), *labels.values(), *pictures.values()],
    )
    tagger = load_tagger(model, fast)
    feature, found = tagger.plan.features[0], {}
    for name, events in tagger.scan_clips(sources, _unreadable, **options):
        found[name] = events
        if tables:
            table = formats.raven_text(events, _heard_band(sources[name], feature), stamped=True)
            write_output(tables[name], table, model_labels=True)
        if labels:
            write_output(labels[name], formats.audacity_text(events), model_labels=True)
        if pictures:
            from earmark.report.timeline import plot_timeline

            picture = io.BytesIO()
            plot_timeline(sources[name], events, feature, name).savefig(picture, format="png", dpi=150)
            write_output(pictures[name], picture.getvalue())
        for event in [] if output else events:
            print(f"{name}: {event.start:.2f} to {event.end:.2f} s, {event.tag} {event.score:.3f}")
    if output and found:
        write_output(output, formats.events_text(found), model_labels=True)
    if found:
        total = f"{counted(sum(map(len, found.values())), 'event')} in {counted(len(found), 'recording')}"
        print(f"Wrote {output}: {total}" if output else f"Found {total}")
    return len(found) == len(sources)
