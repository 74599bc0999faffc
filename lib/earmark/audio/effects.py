"""Time stretch and pitch shift, with the amounts of Salamon and Bello (2017)."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.decode import Sound
from earmark.audio.fourier import frame_blocks, inverse_stft, spectra_of

VOCODER_SECONDS = 0.064


def _vocoded(frames: np.ndarray, speed: float) -> Iterator[np.ndarray]:
    """Spectra at the new speed, a block at a time. Phases are unit complex numbers, which need no trigonometry."""
    positions, reached = np.arange(0, len(frames), speed), None
    for block in frame_blocks(len(positions), frames.shape[1]):
        rows, between = positions[block].astype(int), (positions[block] % 1).astype(np.float32)[:, None]
        phase = spectra_of(frames[rows[0] : rows[-1] + 2])
        rows -= rows[0]
        if len(phase) == rows[-1] + 1:  # silence follows the end
            phase = np.pad(phase, ((0, 1), (0, 0)))
        magnitude = np.abs(phase)
        silent = magnitude < 1e-30
        phase *= 1 / (magnitude + silent)
        phase[silent] = 1
        turns = phase[1:] * phase[:-1].conj()
        spectra = np.empty((len(rows) + 1, phase.shape[1]), dtype=np.complex64)
        spectra[0] = phase[0] if reached is None else reached
        for earlier, later, row in zip(spectra, spectra[1:], rows.tolist(), strict=False):  # faster than cumprod
            np.multiply(earlier, turns[row], out=later)
        reached = spectra[-1]
        yield spectra[:-1] * (magnitude[rows] + between * (magnitude[1:] - magnitude[:-1])[rows])


def stretched(samples: np.ndarray, speed: float, fft: int) -> np.ndarray:
    """librosa's phase vocoder."""
    frames = sliding_window_view(np.pad(samples, fft // 2), fft)[:: fft // 4]
    return inverse_stft(_vocoded(frames, speed), fft, fft // 4, round(len(samples) / speed))


class Effect(NamedTuple):
    """`stretch` plays `amount` times as fast at the same pitch; `shift` moves the pitch by `amount` semitones."""

    kind: Literal["stretch", "shift"]
    amount: float

    def __str__(self) -> str:
        return f"{self.kind}{self.amount:+g}"

    def __call__(self, sound: Sound) -> Sound:
        fft = 2 ** round(np.log2(VOCODER_SECONDS * sound.rate))
        samples = np.pad(sound.samples, (0, max(0, fft - len(sound.samples))))
        if self.kind == "stretch":
            return Sound(stretched(samples, self.amount, fft), sound.rate)
        speed = 2 ** (-self.amount / 12)
        shifted = soxr.resample(stretched(samples, speed, fft), sound.rate / speed, sound.rate)[: len(samples)]
        return Sound(np.pad(shifted, (0, len(samples) - len(shifted))), sound.rate)


EFFECTS = (
    *(Effect("stretch", speed) for speed in (0.81, 0.93, 1.07, 1.23)),
    *(Effect("shift", sign * semitones) for semitones in (1, 2, 2.5, 3.5) for sign in (-1, 1)),
)
