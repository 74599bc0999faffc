"""Events as clips, in a folder for each tag."""

import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from earmark.audio.decode import Sound
from earmark.audio.source import Source
from earmark.audio.spans import SpanQueue
from earmark.data.decisions import EventKey
from earmark.data.destinations import check_outputs, write_output
from earmark.data.names import audio_under, is_audio
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.files import digest_of
from earmark.messages import counted, progress_bar, say, some
from earmark.reviewing.session import Session, open_session

# What some system refuses, hides or takes for a device, and the escape itself.
UNSAFE = r'(?i)[\x00-\x1f\x7f<>:"/\\|?*%]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).'
LONGEST_NAME_BYTES = 160
POINT_SECONDS = 1  # around a label that marks a moment


def safe_names(names: Collection[str]) -> dict[str, str]:
    """A file name for each, which differs from the others even where case and the encoding of accents do not count."""
    escaped = {name: re.sub(UNSAFE, lambda match: f"%{ord(match[0]):02X}", name) for name in names}
    folded = {name: unicodedata.normalize("NFC", text).casefold() for name, text in escaped.items()}
    counts = Counter(folded.values())
    for name, text in escaped.items():
        if counts[folded[name]] > 1 or len(text.encode()) > LONGEST_NAME_BYTES:
            start = text.encode()[:LONGEST_NAME_BYTES].decode(errors="ignore")
            escaped[name] = f"{start}~{digest_of(name.encode())[:8]}"
    return escaped


def _stems(recordings: Collection[str]) -> dict[str, str]:
    short = {name: re.sub(r"[/\\]", "_", name.rpartition(".")[0] if is_audio(name) else name) for name in recordings}
    counts = Counter(short.values())
    distinct = {name: stem if counts[stem] == 1 else name for name, stem in short.items()}
    safe = safe_names(distinct.values())
    return {name: safe[stem] for name, stem in distinct.items()}


def _kept(session: Session, accepted_only: bool) -> Iterator[EventKey]:
    for number in session.numbers():
        verdict = session.verdict(number)
        if verdict.accepted if verdict else not accepted_only:
            yield session.standing(number)


def _planned(session: Session, events: Sequence[EventKey], folder: Path, pad: float) -> dict[Path, Source]:
    folders, stems = safe_names({key.tag for key in events}), _stems({key.fname for key in events})
    clips = {}
    for fname, start, end, tag in events:
        source, name = session.sources[fname], stems[fname]
        if start is not None and end is not None:
            margin = pad or (POINT_SECONDS / 2 if start == end else 0)
            source = replace(source, span=(max(0, start - margin), end + margin))
            name += f"_{start:09.3f}-{end:09.3f}"
        clips[folder / folders[tag] / f"{name}.wav"] = source
    return clips


def _refuse_other_clips(folder: Path, clips: Collection[Path]) -> None:
    """An event that was rejected since an earlier cut would stay in its tag's folder."""
    present = audio_under(folder) if folder.is_dir() else {}
    if others := [name for name, source in present.items() if source.path not in clips]:
        raise EarmarkError(
            f"{folder} holds audio that is no part of this cut ({some(others, 2)}); choose another folder"
        )


def _wav(sound: Sound) -> bytes:
    """In 16 bits where that loses nothing."""
    scaled, content = sound.samples * 2**15, io.BytesIO()
    whole = scaled.clip(-(2**15), 2**15 - 1).astype(np.int16)
    samples, subtype = (whole, "PCM_16") if np.array_equal(whole, scaled) else (sound.samples, "FLOAT")
    soundfile.write(content, samples, sound.rate, subtype, format="WAV")
    return content.getvalue()


def cut(
    events: Path,
    audio: Sequence[Path],
    folder: Path,
    *,
    decisions: Path | None = None,
    tag: str | None = None,
    accepted_only: bool = False,
    pad: float = 0,
) -> bool:
    """Write each event that was not rejected, as it stands after review. Gives whether all could be cut."""
    if decisions and not decisions.exists():
        raise EarmarkError(f"there is no file {decisions}")
    session = open_session(events, audio, decisions, tag)
    if session.needs_name:
        raise EarmarkError(f"{events} has no tags; review it first, or name one with --tag")
    if not (clips := _planned(session, list(_kept(session, accepted_only)), folder, pad)):
        raise EarmarkError(f"{events} has no {'accepted ' * accepted_only}events to cut")
    _refuse_other_clips(folder, clips)
    check_outputs([], {source.path for source in clips.values()}, in_folders=clips)
    by_file: dict[Source, dict[Source, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path, source in clips.items():
        by_file[replace(source, span=None)][source].append(path)
    written: list[Path] = []
    with progress_bar(len(clips), "Cutting") as bar:
        for file, places in by_file.items():
            queue, failures = SpanQueue(list(places)), Counter[str]()
            for source, result in (queue.take() for _ in places):
                if isinstance(result, UnreadableAudio):
                    failures[str(result)] += len(places[source])
                else:
                    for path in places[source]:
                        write_output(path, _wav(result.sound))
                    written += places[source]
                bar.update(len(places[source]))
            for reason, count in failures.items():
                say(f"earmark: cannot cut {counted(count, 'event')} from {file}: {reason}")
    tags = counted(len({path.parent for path in written}), "tag")
    following = f", following {session.file.path}" if session.file.by_event else ""
    print(f"Wrote {counted(len(written), 'clip')} of {tags} to {folder}{following}")
    return len(written) == len(clips)
