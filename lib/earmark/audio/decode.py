"""A file to mono float32 samples, whole or block by block."""

import io
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import ArrayLike

from earmark.audio.source import Source
from earmark.errors import UnreadableAudio

BLOCK_SAMPLES = 1 << 21  # over all channels
RATES = range(1_000, 1_000_001)  # a damaged header's 1 Hz would be resampled to gigabytes
MOST_CHANNELS = 256
LONGEST_CLIP_SECONDS = 1200  # what is held in memory at once


class Sound(NamedTuple):
    samples: np.ndarray
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


def decode(source: Source, longest: float = math.inf) -> Sound:
    """The file's samples at their own rate. Raises `UnreadableAudio` with the reason."""
    parts, seconds = [], 0.0
    for block in blocks(source):
        parts.append(block)
        if (seconds := seconds + block.seconds) > longest + 1:
            raise UnreadableAudio(f"it is over {longest / 60:.0f} minutes long; annotate it, or cut it into clips")
    return joined(parts)


def joined(parts: list[Sound]) -> Sound:
    return Sound(np.concatenate([part.samples for part in parts]), parts[0].rate)


def pieces(audio: Source | Sound, seconds: float) -> Iterator[Sound]:
    """The audio as one piece if it is about `seconds` long or less, else in pieces of about that length."""
    held: list[Sound] = []
    for block in blocks(audio):
        if sum(part.seconds for part in held) > seconds + 1 and block.seconds > 1:
            yield joined(held)
            held = []
        held.append(block)
    yield joined(held)


def blocks(audio: Source | Sound) -> Iterator[Sound]:
    """The samples in order, some seconds at a time. Raises `UnreadableAudio` if there are none."""
    if isinstance(audio, Sound):
        starts = range(0, len(audio.samples), BLOCK_SAMPLES)
        yield from (Sound(audio.samples[start : start + BLOCK_SAMPLES], audio.rate) for start in starts)
        return
    start, stop = audio.span or (0, None)
    count = 0
    try:
        with audio.open() as file:
            for channels, rate in _read(file, start, stop):
                wanted = channels if stop is None else channels[: _frames(start, stop, rate) - count]
                if len(wanted):
                    count += len(wanted)
                    yield _checked(wanted, rate)
                if stop is not None and count >= _frames(start, stop, rate):
                    break
    except OSError as error:
        raise UnreadableAudio(error.strerror or str(error)) from None
    if not count:
        raise UnreadableAudio("the recording ends before it" if start else "it has no samples")


def length_of(source: Source) -> float:
    """Seconds, from the header if it has them."""
    with suppress(soundfile.SoundFileError, TypeError), source.open() as file:
        if 0 < (seconds := soundfile.info(file).duration) < 1e7:
            return seconds
    with suppress(ImportError), source.open() as file:
        import av

        with suppress(av.FFmpegError), _container(file) as container:
            if container.duration and "mp4" in container.format.name:  # other formats only guess
                return container.duration / av.time_base
    return sum(block.seconds for block in blocks(source))


def from_array(array: ArrayLike, rate: float) -> Sound:
    """Samples, or channels of them along the shorter axis. Whole numbers are scaled by their type's range."""
    values = np.asarray(array)
    if values.ndim not in (1, 2) or not values.size or values.dtype.kind not in "fiu":
        raise UnreadableAudio(f"samples must be numbers in one or two dimensions, not {values.dtype} {values.shape}")
    if values.dtype.kind != "f":
        limits = np.iinfo(values.dtype)
        values = (values - float(limits.min)) / ((float(limits.max) - limits.min + 1) / 2) - 1
    channels = values.reshape(len(values), -1).astype(np.float32, copy=False)
    return _checked(channels.T if channels.shape[1] > len(channels) else channels, round(rate))


def _frames(start: float, stop: float, rate: int) -> int:
    return round(stop * rate) - round(start * rate)


def _checked(channels: np.ndarray, rate: int) -> Sound:
    if rate not in RATES:
        raise UnreadableAudio(f"its sample rate of {rate:,} Hz is outside {RATES[0]:,} to {RATES[-1]:,}")
    if channels.shape[1] > MOST_CHANNELS:
        raise UnreadableAudio(f"it has {channels.shape[1]} channels, and the limit is {MOST_CHANNELS}")
    if not np.isfinite(channels).all():
        raise UnreadableAudio("it has NaN or infinite samples")
    return Sound(to_mono(channels), rate)


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        return False  # or soundfile seeks after every read, which is slow in Ogg and leaves a click in MP3


def _read(file: BinaryIO, start: float, stop: float | None) -> Iterator[tuple[np.ndarray, int]]:
    """(frames, channels) from libsndfile and, from wherever that fails, from FFmpeg."""
    reached = start
    # With a descriptor, libsndfile reads without taking the GIL.
    handle = file if isinstance(file, io.BytesIO) else os.dup(file.fileno())
    with suppress(soundfile.SoundFileError), _Stream(handle) as audio:
        size = BLOCK_SAMPLES // audio.channels
        if stop is not None:
            size = max(1, min(size, _frames(start, stop, audio.samplerate)))
        if start:
            audio.seek(round(start * audio.samplerate))
        while len(block := audio.read(size, dtype="float32", always_2d=True)):
            reached += len(block) / audio.samplerate
            yield block, audio.samplerate
        if reached > start:
            return
    if not file.seek(0, io.SEEK_END):
        raise UnreadableAudio("the file is empty")
    file.seek(0)
    try:
        yield from _gathered(_with_ffmpeg(file, reached), math.inf if stop is None else stop - reached)
    except UnreadableAudio:
        if reached == start:
            raise


def _container(file: BinaryIO) -> Any:
    import av

    # No protocols: a playlist posing as audio must not open other files or addresses.
    return av.open(file, "r", options={"protocol_whitelist": "none"}, metadata_errors="ignore")


def _with_ffmpeg(file: BinaryIO, start: float) -> Iterator[tuple[np.ndarray, int]]:
    """M4A, and the WAV and FLAC files whose headers libsndfile refuses."""
    try:
        import av
    except ImportError:  # Kaggle's image
        raise UnreadableAudio("libsndfile cannot read it, and PyAV is not installed") from None

    heard = damaged = False
    try:
        with _container(file) as container:
            stream, to_float = container.streams.audio[0], av.AudioResampler(format="flt")
            if stream.codec_context is None:  # PyAV 18.0 crashes on decoding such a stream
                raise UnreadableAudio("no decoder knows its encoding")
            origin = float((stream.start_time or 0) * (stream.time_base or 0))
            if start > 1:
                container.seek(int((origin + start - 1) * av.time_base))  # a decoder needs a run-up
            for packet in container.demux(stream):
                try:
                    frames = [block for frame in packet.decode() for block in to_float.resample(frame)]
                except av.InvalidDataError:  # one bad packet must not lose the hours after it
                    frames, damaged = [], True
                for block in frames:
                    early = round((origin + start - (block.time or 0)) * block.sample_rate) if start else 0
                    heard = True
                    yield block.to_ndarray().reshape(block.samples, -1)[max(0, early) :], block.sample_rate
    except (av.FFmpegError, IndexError, ValueError):
        damaged = True
    if damaged and not heard:
        raise UnreadableAudio("it is not audio, or is damaged")


def _gathered(frames: Iterable[tuple[np.ndarray, int]], enough: float) -> Iterator[tuple[np.ndarray, int]]:
    """FFmpeg's short frames, joined into blocks of at most `enough` seconds."""
    held, size, rate = [], 0, 0
    for frame, rate in frames:
        held.append(frame)
        if (size := size + frame.size) >= min(BLOCK_SAMPLES, enough * rate * frame.shape[1]):
            yield np.concatenate(held), rate
            held, size = [], 0
    if held:
        yield np.concatenate(held), rate


def to_mono(channels: np.ndarray) -> np.ndarray:
    """The mean of (frames, channels), or the loudest channel where the channels cancel each other."""
    count = channels.shape[1]
    if count == 1:
        return channels[:, 0]
    mixed = channels @ np.full(count, 1 / count, dtype=np.float32)
    energy = np.einsum("fc,fc->c", channels, channels)
    # Unrelated channels keep 1 / count of their mean energy; far less means opposite phase.
    cancelled = mixed @ mixed < energy.mean() / count / 4
    return np.ascontiguousarray(channels[:, energy.argmax()]) if cancelled else mixed


def resample(sound: Sound, rate: int) -> Sound:
    """soxr at high quality, with the length rounded up as librosa does."""
    if rate == sound.rate:
        return sound
    length = math.ceil(len(sound.samples) * rate / sound.rate)
    samples = soxr.resample(sound.samples, sound.rate, rate, quality="HQ")[:length]
    return Sound(np.pad(samples, (0, length - len(samples))), rate)
