"""Time stretch and pitch shift, with the amounts of Salamon and Bello (2017)."""

from typing import Literal, NamedTuple

import numpy as np
import soxr

from earmark.audio.decode import Sound
from earmark.audio.fourier import inverse_stft, stft

VOCODER_SECONDS = 0.064


def stretched(samples: np.ndarray, speed: float, fft: int) -> np.ndarray:
    """librosa's phase vocoder. Phases are kept as unit complex numbers, so adding them needs no trigonometry."""
    spectra = np.pad(stft(samples, fft, fft // 4), ((0, 1), (0, 0)))
    magnitude = np.abs(spectra)
    silent = magnitude < 1e-30
    phase = np.multiply(spectra, 1 / (magnitude + silent), out=spectra)
    phase[silent] = 1
    positions = np.arange(0, len(spectra) - 1, speed)
    frames, between = positions.astype(int), (positions % 1).astype(np.float32)[:, None]
    turns = np.conjugate(phase[:-1])
    turns *= phase[1:]
    result = np.empty((len(frames), spectra.shape[1]), dtype=np.complex64)
    result[0] = phase[0]
    for earlier, row, frame in zip(result, result[1:], frames.tolist(), strict=False):  # faster than cumprod
        np.multiply(earlier, turns[frame], out=row)
    result *= magnitude[frames] + between * np.diff(magnitude, axis=0)[frames]
    return inverse_stft(result, fft // 4, round(len(samples) / speed))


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
