import librosa
import numpy as np
import pytest

from earmark.audio.decode import Sound
from earmark.audio.effects import EFFECTS
from helpers import RATE, tone


def pitch_of(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def test_every_copy_sounds_different_and_they_lie_to_both_sides_of_the_original():
    copies = [effect(Sound(tone(440, 1), RATE)).samples for effect in EFFECTS]
    lengths, pitches = np.array([(len(c) / RATE, pitch_of(c, RATE) / 440) for c in copies]).round(2).T
    assert len({*zip(lengths, pitches, strict=True)} - {(1, 1)}) == len(EFFECTS)
    assert (lengths < 1).sum() == (lengths > 1).sum() > 0 and (pitches < 1).sum() == (pitches > 1).sum() > 0


@pytest.mark.parametrize("effect", EFFECTS, ids=str)
def test_stretch_changes_only_the_length_and_shift_only_the_pitch(effect):
    samples, rate = effect(Sound(tone(440, 2), RATE))
    expected = (2 / effect.amount, 440) if effect.kind == "stretch" else (2, 440 * 2 ** (effect.amount / 12))
    assert (len(samples) / rate, pitch_of(samples, rate)) == pytest.approx(expected, rel=0.003)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("effect", EFFECTS[::3], ids=str)
def test_effects_match_librosa(effect):
    noise = np.random.default_rng(0).normal(0, 0.1, RATE)
    if effect.kind == "stretch":
        expected = librosa.effects.time_stretch(noise, rate=effect.amount, n_fft=1024)
    else:
        expected = librosa.effects.pitch_shift(noise, sr=RATE, n_steps=effect.amount, n_fft=1024)
    assert np.std(effect(Sound(noise.astype(np.float32), RATE)).samples - expected) < 0.05 * np.std(expected)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("effect", [EFFECTS[0], EFFECTS[-1]], ids=str)
def test_one_sample_survives(effect):
    assert np.isfinite(effect(Sound(np.ones(1, np.float32), RATE)).samples).all()
