"""Time stretch and pitch shift, with the amounts of Salamon and Bello (2017)."""

import warnings
from typing import Literal, NamedTuple

import librosa
import numpy as np

from earmark.audio.decode import Sound

VOCODER_SECONDS = 0.064

# librosa 1.0 warns about its own calls to its phase vocoder, which users can do nothing about.
warnings.filterwarnings("ignore", category=FutureWarning, module="librosa.effects")
warnings.filterwarnings("ignore", module="numba.np.ufunc.dufunc")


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
            return Sound(librosa.effects.time_stretch(samples, rate=self.amount, n_fft=fft), sound.rate)
        return Sound(librosa.effects.pitch_shift(samples, sr=sound.rate, n_steps=self.amount, n_fft=fft), sound.rate)


EFFECTS = (
    *(Effect("stretch", speed) for speed in (0.81, 0.93, 1.07, 1.23)),
    *(Effect("shift", sign * semitones) for semitones in (1, 2, 2.5, 3.5) for sign in (-1, 1)),
)
