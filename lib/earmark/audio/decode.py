"""A file to mono float32 samples."""

import io
import math
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile
import soxr

from earmark.audio.source import Source
from earmark.errors import UnreadableAudio

BLOCK_FRAMES = 1 << 20
RATES = range(1_000, 1_000_001)  # a damaged header's 1 Hz would be resampled to gigabytes


class Sound(NamedTuple):
    samples: np.ndarray
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


def decode(source: Source) -> Sound:
    """The file's samples at their own rate. Raises `UnreadableAudio` with the reason."""
    try:
        with source.open() as file:
            channels, rate = _with_libsndfile(file) or _with_ffmpeg(file)
    except OSError as error:
        raise UnreadableAudio(error.strerror or str(error)) from None
    if rate not in RATES:
        raise UnreadableAudio(f"its sample rate of {rate:,} Hz is outside {RATES[0]:,} to {RATES[-1]:,}")
    if not np.isfinite(channels).all():
        raise UnreadableAudio("it has NaN or infinite samples")
    return Sound(to_mono(channels), rate)


def _with_libsndfile(file: BinaryIO) -> tuple[np.ndarray, int] | None:
    # In blocks, because a damaged header may promise any length.
    blocks = []
    try:
        with soundfile.SoundFile(file) as audio:
            while len(block := audio.read(BLOCK_FRAMES, dtype="float32", always_2d=True)):
                blocks.append(block)
    except (soundfile.SoundFileError, TypeError):  # the second is for a name that ends in .raw
        return None
    return (np.concatenate(blocks), audio.samplerate) if blocks else None


def _with_ffmpeg(file: BinaryIO) -> tuple[np.ndarray, int]:
    """M4A, and the WAV and FLAC files whose headers libsndfile refuses."""
    if not file.seek(0, io.SEEK_END):
        raise UnreadableAudio("the file is empty")
    file.seek(0)
    try:
        import av
    except ImportError:  # Kaggle's image
        raise UnreadableAudio("libsndfile cannot read it, and PyAV is not installed") from None

    blocks, rate = [], 0
    try:
        # No protocols: a playlist posing as audio must not open other files or addresses.
        with av.open(file, "r", options={"protocol_whitelist": "none"}, metadata_errors="ignore") as container:
            if container.streams.audio[0].codec_context is None:  # PyAV 18.0 crashes on decoding such a stream
                raise UnreadableAudio("no decoder knows its encoding")
            to_float = av.AudioResampler(format="flt")
            for frame in container.decode(audio=0):
                for block in to_float.resample(frame):
                    blocks.append(block.to_ndarray().reshape(block.samples, -1))
                    rate = block.sample_rate
    except (av.FFmpegError, IndexError, ValueError):
        if not blocks:
            raise UnreadableAudio("it is not audio, or is damaged") from None
    if not blocks:
        raise UnreadableAudio("it has no samples")
    return np.concatenate(blocks), rate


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
