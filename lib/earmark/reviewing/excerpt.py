"""A stretch of a recording as the page needs it: a spectrogram, a waveform and a sound."""

import base64
import functools
import io
import math
from dataclasses import replace
from typing import Any

import numpy as np
import soundfile
from matplotlib.image import imsave
from pydantic import BaseModel, Field

from earmark.audio.audible import slowing_for
from earmark.audio.decode import Sound, decode, resample
from earmark.audio.source import Source
from earmark.errors import UnreadableAudio

LONGEST_SECONDS = 60  # as played; ultrasound is shown in shorter stretches
LEAST_MARGIN, MOST_MARGIN = 0.5, 2  # seconds around an event, likewise
COLUMNS, ROWS, PEAKS = 900, 257, 1200
PLAYABLE_RATES = 8000, 48000
LEAST_RANGE_DB, MOST_RANGE_DB = 25, 75


class Look(BaseModel, allow_inf_nan=False):
    """How the reviewer wants to see and hear an event."""

    zoom: float = Field(1, ge=1 / 64, le=64)  # the window's length, against the usual one
    shift: float = 0  # in windows
    top: int | None = Field(None, ge=250)  # Hz
    slower: int = Field(1, ge=1, le=16)


def excerpt(source: Source, start: float | None, end: float | None, look: Look) -> dict[str, Any]:
    """The window around an event, or a clip from its start. Raises `UnreadableAudio`."""
    native = _rate_of(source, source.stamp())
    rate = min(native, 2 * look.top) if look.top else native
    first, last = _window(start, end, look, slowing_for(native))
    offset, stop = source.span or (0, math.inf)
    if offset + first >= stop:
        raise UnreadableAudio("the clip ends before it")
    sound = resample(decode(replace(source, span=(offset + first, min(stop, offset + last)))), rate)
    samples = sound.samples - sound.samples.mean()
    samples *= 0.7 / max(float(np.abs(samples).max()), 1e-4)
    slowing = slowing_for(rate) * look.slower
    peaks = np.maximum.reduceat(np.abs(samples), np.arange(0, len(samples), 1 + len(samples) // PEAKS))
    return {
        "start": first,
        "end": first + sound.seconds,
        "more": sound.seconds > last - first - 0.001,
        "top": rate / 2,
        "slowing": slowing,
        "peaks": peaks.astype(float).round(2).tolist(),
        "picture": base64.b64encode(_picture(Sound(samples, rate))).decode(),
        "sound": base64.b64encode(_wav(Sound(samples, round(rate / slowing)))).decode(),
    }


@functools.lru_cache(maxsize=4096)
def _rate_of(source: Source, stamp: str) -> int:
    return decode(replace(source, span=(0, 0.01))).rate


def _window(start: float | None, end: float | None, look: Look, slowing: int) -> tuple[float, float]:
    longest = LONGEST_SECONDS / slowing
    if start is None or end is None:
        length = min(longest, longest / 2 * look.zoom)
        first = look.shift * length
    else:
        margin = min(max((end - start) / 2, LEAST_MARGIN / slowing), MOST_MARGIN / slowing)
        usual = min(longest, end - start + 2 * margin)
        length = min(longest, usual * look.zoom)
        first = start - margin + (usual - length) / 2 + look.shift * length
    return max(0, first), max(0, first) + length


def _picture(sound: Sound) -> bytes:
    """Dark on white, on a linear scale of frequency, as in Raven."""
    # Short windows show a trill's notes, and long ones a hoot's pitch.
    size = 2 ** int(np.clip(round(np.log2(len(sound.samples) ** 0.5 * 1.5)), 7, 10))
    per_column = math.ceil(2 * len(sound.samples) / size / COLUMNS)  # so that no click falls between two frames
    centres = np.linspace(0, len(sound.samples), COLUMNS * per_column, endpoint=False).astype(int)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(sound.samples, size // 2), size)[centres]
    spectra = np.abs(np.fft.rfft(frames * np.hanning(size).astype(np.float32), max(size, 2 * (ROWS - 1))))
    levels = 20 * np.log10(spectra.reshape(COLUMNS, per_column, -1).max(axis=1).T + 1e-7)
    # Only half of each band's steady level, so that wind hides no call and a cicada still shows.
    steady = np.percentile(levels, 25, axis=1, keepdims=True)
    levels -= np.maximum(steady - np.median(steady), 0) / 2
    floor, peak = np.percentile(levels, [50, 99.97])
    floor = max(floor, peak - MOST_RANGE_DB)
    content = io.BytesIO()
    ceiling = max(peak, floor + LEAST_RANGE_DB)
    imsave(content, levels, floor, ceiling, "gray_r", "jpeg", "lower", pil_kwargs={"quality": 88})
    return content.getvalue()


def _wav(sound: Sound) -> bytes:
    playable = resample(sound, int(np.clip(sound.rate, *PLAYABLE_RATES)))
    content = io.BytesIO()
    soundfile.write(content, playable.samples.clip(-1, 1), playable.rate, format="WAV")
    return content.getvalue()
