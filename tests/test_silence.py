import subprocess

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

from earmark.audio.decode import Sound, decode
from earmark.audio.silence import DETECTORS, keep_and_normalise, kept_samples
from earmark.audio.source import Source
from helpers import RATE, needs, tone, write_audio

SOX_HEAD = ["norm", "-0.1", "silence", "1", "0.025", "0.15%"]
SOX_BOTH = [*SOX_HEAD, "norm", "-0.1", "reverse", "silence", "1", "0.025", "0.15%", "reverse"]


def frames_after_sox(path, effects):
    output = path.with_name("sox.wav")
    subprocess.run(["sox", "-D", path, output, *effects], check=True, capture_output=True)
    return soundfile.info(output).frames


@needs("sox")
def test_both_cuts_are_within_10_ms_of_sox(real_clips, tmp_path):
    errors, trimmed = [], 0
    for clip in [*real_clips[:400:2], *real_clips[400:]]:
        samples, rate = decode(Source(clip))
        path = write_audio(tmp_path / "clip.wav", samples / max(1, 1.01 * np.abs(samples).max()), rate)
        start = len(samples) - frames_after_sox(path, SOX_HEAD)
        stop = start + frames_after_sox(path, SOX_BOTH)
        kept = np.flatnonzero(kept_samples(decode(Source(path)), "ends"))
        errors.append(max(abs(kept[0] - start), abs(kept[-1] + 1 - stop)) / rate)
        trimmed += len(samples) - (stop - start) > 0.1 * rate
    assert trimmed > 20
    assert np.mean(np.array(errors) <= 0.01) >= 0.99


@pytest.mark.parametrize("gain", [1, 1e-25, 1e25])
def test_activity_is_the_plain_moving_average_sample_for_sample(real_clips, gain):
    for clip in real_clips[::25]:
        samples, rate = decode(Source(clip))
        decay = np.exp(-100 / rate)
        energy = lfilter([1], [1, -decay], samples.astype(float) ** 2 + 1e-100)
        keep = kept_samples(Sound(samples * np.float32(gain), rate), "activity")
        assert np.sum(keep != (energy >= energy.max() / 10**4)) <= 1


def bursts(level):
    """Tones from 0.5 to 1 s and from 2 to 2.5 s of three seconds, over hiss 70 dB down."""
    samples = np.random.default_rng(0).normal(0, level * 2e-4, 3 * RATE).astype(np.float32)
    for start in (RATE // 2, 2 * RATE):
        samples[start : start + RATE // 2] += tone(1000, 0.5, level=level)
    return Sound(samples, RATE)


def edges(keep):
    return np.flatnonzero(np.diff(np.r_[0, keep, 0])) / RATE


@pytest.mark.parametrize("level", [0.9, 0.001])
def test_the_2019_method_cuts_only_the_ends(level):
    assert edges(kept_samples(bursts(level), "ends")) == pytest.approx([0.5, 2.5], abs=0.002)


@pytest.mark.parametrize("level", [0.9, 0.001])
def test_the_2018_detector_finds_each_burst(level):
    tail = 0.01 * np.log(10**4)  # a 10 ms average takes this long to fall by 40 dB
    assert edges(kept_samples(bursts(level), "activity")) == pytest.approx([0.5, 1 + tail, 2, 2.5 + tail], abs=0.003)


@pytest.mark.parametrize("method", DETECTORS)
def test_a_silent_clip_is_kept_whole(method):
    assert kept_samples(Sound(np.zeros(RATE, np.float32), RATE), method).all()


def test_what_is_kept_peaks_a_tenth_of_a_decibel_under_full_scale():
    sound = bursts(0.01)
    peak = np.abs(keep_and_normalise(sound, kept_samples(sound, "ends")).samples).max()
    assert 20 * np.log10(peak) == pytest.approx(-0.1, abs=1e-4)
