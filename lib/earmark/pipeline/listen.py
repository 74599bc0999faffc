"""What `earmark tag` and `earmark scan` do with a model: check the outputs, load it, then print or write."""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from earmark.data import events as formats
from earmark.data.names import name_audio
from earmark.data.output import check_output, write_rows
from earmark.errors import EarmarkError
from earmark.messages import counted, say

if TYPE_CHECKING:
    from earmark.tagging.tagger import Tagger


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
    for path in filter(None, (output, heard)):
        check_output(path)
    tagger = load_tagger(model, fast)
    tagged = tagger.tag_clips(sources, _unreadable)
    if output and tagged:
        write_rows(output, [("fname", *tagger.tags), *((name, *own.scores) for name, own in tagged.items())])
        print(f"Wrote {output}")
    if heard and tagged:
        write_rows(heard, [("fname", "labels"), *((name, ",".join(own.heard)) for name, own in tagged.items())])
        print(f"Wrote {heard}")
    for name, own in () if output or heard else tagged.items():
        best = sorted(zip(tagger.tags, own.scores, strict=True), key=lambda pair: -pair[1])[:top]
        verdict = f" (heard: {', '.join(own.heard) or 'none of these'})" if tagger.header.thresholds else ""
        print(f"{name}: {', '.join(f'{label} {score:.3f}' for label, score in best)}{verdict}")
    return len(tagged) == len(sources)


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
    if output:
        check_output(output)
        if output.exists() and any(output.parent.resolve() == path.resolve() for path in audio):
            raise EarmarkError(f"{output} lies with the recordings and may have been corrected; choose another output")
    tables = formats.paths_beside(raven, sources, formats.RAVEN_SUFFIX) if raven else {}
    labels = formats.paths_beside(audacity, sources, formats.AUDACITY_SUFFIX) if audacity else {}
    pictures = formats.paths_beside(timeline, sources, ".png") if timeline else {}
    tagger = load_tagger(model, fast)
    feature, found = tagger.plan.features[0], {}
    for name, events in tagger.scan_clips(sources, _unreadable, **options):
        found[name] = events
        if tables:
            formats.write_raven(tables[name], events, (feature.fmin, feature.fmax or feature.rate / 2))
        if labels:
            formats.write_audacity(labels[name], events)
        if pictures:
            from earmark.report.timeline import plot_timeline

            pictures[name].parent.mkdir(parents=True, exist_ok=True)
            plot_timeline(sources[name], events, feature, name).savefig(pictures[name], dpi=150)
        for event in [] if output else events:
            print(f"{name}: {event.start:.2f} to {event.end:.2f} s, {event.tag} {event.score:.3f}")
    if output and found:
        formats.write_events(output, found)
    if found:
        total = f"{counted(sum(map(len, found.values())), 'event')} in {counted(len(found), 'recording')}"
        print(f"Wrote {output}: {total}" if output else f"Found {total}")
    return len(found) == len(sources)
