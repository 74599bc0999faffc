"""How far `--fast` agrees with the full model, on the audio at hand."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from earmark.audio.decode import Sound, decode, length_of
from earmark.audio.source import Source
from earmark.errors import UnreadableAudio
from earmark.listening.model import load_tagger
from earmark.messages import counted, say

EXCERPTS, EXCERPT_SECONDS = 10, 5


def _excerpts(sources: Sequence[Source]) -> Iterator[Sound]:
    """Evenly spread over the files, and over each file where there are few."""
    chosen = [sources[place] for place in np.unique(np.linspace(0, len(sources) - 1, EXCERPTS).astype(int))]
    for source in chosen:
        with suppress(UnreadableAudio):  # it has been named already
            seconds = length_of(source)
            count = max(1, min(EXCERPTS // len(chosen), int(seconds // EXCERPT_SECONDS)))
            for start in (max(0, (place + 0.5) * seconds / count - EXCERPT_SECONDS / 2) for place in range(count)):
                yield decode(replace(source, span=(start, start + EXCERPT_SECONDS)))


def say_agreement(model: Path, sources: Sequence[Source]) -> None:
    """Score a few excerpts both ways, and say how they compare."""
    if not (sounds := list(_excerpts(sources))):
        return
    clips = {str(place): sound for place, sound in enumerate(sounds)}
    full, fast = ([*load_tagger(model, is_fast).tag_clips(clips).values()] for is_fast in (False, True))
    same = sum(set(one.heard) == set(other.heard) for one, other in zip(full, fast, strict=True))
    gap = np.mean([np.abs(one.scores - other.scores).max() for one, other in zip(full, fast, strict=True)])
    say(
        f"--fast hears the same tags as the full model in {same} of {counted(len(sounds), 'excerpt')} of this audio; "
        f"the score that differs most does so by {gap:.3f} on average"
    )
