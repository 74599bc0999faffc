"""The same work on many files. A small file has too few windows for all the cores, so those go side by side."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from earmark.audio.decode import Sound
from earmark.audio.source import Source
from earmark.errors import UnreadableAudio
from earmark.messages import progress_bar
from earmark.parallel import on_all_cores

MANY_FILES, SMALL_BYTES = 16, 1 << 23
FILES_AT_A_TIME = 64


def is_small(audio: Source | Sound) -> bool:
    with suppress(OSError):
        return (audio.path.stat().st_size if isinstance(audio, Source) else audio.samples.nbytes) <= SMALL_BYTES
    return False


def each_readable[Result](
    clips: Mapping[str, Source | Sound],
    work: Callable[[Source | Sound], Result],
    on_unreadable: Callable[[str, UnreadableAudio], object],
    doing: str,
    is_thread_safe: Callable[[], bool],
) -> Iterator[tuple[str, Result]]:
    """Each name with its result, in order. `doing` titles the progress bar."""

    def attempt(name: str) -> Result | UnreadableAudio:
        try:
            return work(clips[name])
        except UnreadableAudio as reason:
            return reason

    names = list(clips)
    with progress_bar(len(names), doing) as bar:
        for first in range(0, len(names), FILES_AT_A_TIME):
            chunk = names[first : first + FILES_AT_A_TIME]
            shared = len(chunk) >= MANY_FILES and all(is_small(clips[name]) for name in chunk) and is_thread_safe()
            for name, result in zip(chunk, (on_all_cores if shared else map)(attempt, chunk), strict=True):
                if isinstance(result, UnreadableAudio):
                    on_unreadable(name, result)
                else:
                    yield name, result
                bar.update()
