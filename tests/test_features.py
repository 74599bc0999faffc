import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import earmark
from earmark.audio.decode import Sound
from earmark.features import transforms
from earmark.features.cqt import cqt_magnitude
from earmark.features.extract import Extractor
from earmark.features.windows import covering_starts, cut_windows, training_starts
from earmark.recipes.catalog import Catalog
from helpers import RATE, tone, write_audio

# Rate, FFT size (or the CQT's bins per octave), hop and bins, written out apart from the catalog.
PAPERS = {
    "mel_n": (32000, 1024, 192, 128),
    "mel": (44100, 2048, 512, 128),
    "mel_n_weighted": (32000, 1024, 192, 128),
    "mel_weighted": (44100, 2048, 512, 128),
    "cqt_n_weighted": (32000, 12, 192, 84),
    "cqt_weighted": (44100, 16, 512, 128),
    "logmel64": (16000, 512, 256, 64),
    "logmel128": (16000, 512, 256, 128),
}
WINDOWS_2019, WINDOWS_2018 = Catalog().recipe("mel-avg").windows, Catalog().recipe("agafonov-cnn1").windows


def with_librosa(path, name):
    rate, size, hop, bins = PAPERS[name]
    samples, _ = librosa.load(path, sr=rate)
    if name.startswith("cqt"):
        layout = {"fmin": 55, "n_bins": bins, "bins_per_octave": size}
        power = np.abs(librosa.cqt(samples, sr=rate, hop_length=hop, **layout)) ** 2
        return librosa.perceptual_weighting(power, librosa.cqt_frequencies(**layout), ref=np.max)
    magnitude = np.abs(librosa.stft(samples, n_fft=size, hop_length=hop, pad_mode="reflect"))
    mel = librosa.filters.mel(sr=rate, n_fft=size, n_mels=bins)
    if name.startswith("logmel"):
        return librosa.power_to_db(mel @ magnitude**2)
    if name.endswith("weighted"):
        hertz = librosa.fft_frequencies(sr=rate, n_fft=size)
        return mel @ librosa.perceptual_weighting(magnitude**2, hertz, ref=1.0, amin=1e-10, top_db=99)
    return mel @ np.log10(1 + magnitude)


def assert_like_librosa(path, name):
    plain = with_librosa(path, name)
    np.testing.assert_allclose(earmark.extract(path, name, trim=False), (plain - plain.mean()) / plain.std(), atol=0.02)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PAPERS)
def test_real_clips_match_librosa(real_clips, name):
    for path in [*real_clips[7:400:80], *real_clips[-3:-1]]:
        assert_like_librosa(path, name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PAPERS)
def test_a_sweep_matches_librosa(tmp_path, name):
    sweep = 0.5 * librosa.chirp(fmin=60, fmax=20000, sr=48000, duration=1.3)
    assert_like_librosa(write_audio(tmp_path / "a.wav", sweep, 48000), name)


@pytest.mark.parametrize("rate", [8000, 22050, 48000, 192000])
def test_a_tone_lands_in_its_bin_at_any_rate(tmp_path, rate):
    values = earmark.extract(write_audio(tmp_path / "a.wav", tone(880, 1, rate), rate), "cqt_n_weighted")
    assert values.mean(axis=1).argmax() == 48  # four octaves above 55 Hz
    assert values.shape == (84, 1 + 32000 // 192)


def test_trimming_removes_silence_and_level(tmp_path):
    sound = np.random.default_rng(0).uniform(-0.5, 0.5, RATE)
    loud = write_audio(tmp_path / "a.wav", np.pad(sound, RATE), subtype="FLOAT")
    quiet = write_audio(tmp_path / "b.wav", np.pad(sound, 2 * RATE) / 10, subtype="FLOAT")
    np.testing.assert_allclose(earmark.extract(loud, "mel"), earmark.extract(quiet, "mel"), atol=1e-3)
    assert (earmark.extract(loud, "mel").shape[1], earmark.extract(loud, "mel", trim=False).shape[1]) == (87, 259)


@pytest.mark.parametrize(
    "samples",
    [np.zeros(RATE), np.full(RATE, 0.3), np.eye(1, RATE, 500)[0], np.ones(1), tone(440, 0.01), np.full(99, 1e30)],
    ids=["zeros", "offset", "click", "one sample", "10 ms", "huge"],
)
def test_odd_clips_give_finite_features(samples):
    extractor = Extractor(Sound(samples.astype(np.float32), 192000))
    for feature in Catalog().papers().features:
        values = extractor.stored(feature)
        assert len(values) and values.shape[1] == feature.bins and np.isfinite(values).all()
        assert values.any() == (np.ptp(samples) > 0)


def test_four_mel_features_share_two_stfts(monkeypatch):
    calls, real = [], transforms.stft_magnitude
    monkeypatch.setattr(transforms, "stft_magnitude", lambda x, *setting: calls.append(setting) or real(x, *setting))
    extractor = Extractor(Sound(tone(440), RATE))
    for name in ("mel", "mel_n", "mel_weighted", "mel_n_weighted"):
        extractor.values(Catalog().feature(name))
    assert calls == [(2048, 512), (1024, 192)]


@pytest.mark.parametrize("frames", [1, 431, 2784, 9000])
def test_training_takes_15_half_overlapping_windows_of_the_repeated_or_cut_clip(frames):
    spectrogram = np.arange(frames)[:, None]
    windows = cut_windows(spectrogram, training_starts(frames, WINDOWS_2019, 15, None), WINDOWS_2019)
    padded = np.tile(np.arange(frames), 2784)[:2784]
    np.testing.assert_array_equal(windows[:, 0], [padded[174 * index :][:348] for index in range(15)])


@given(st.integers(1, 20000), st.sampled_from([WINDOWS_2019, WINDOWS_2018]))
def test_prediction_hears_every_frame(frames, windows):
    heard = cut_windows(np.arange(frames)[:, None], covering_starts(frames, windows), windows)
    assert len(np.unique(heard)) == frames


def test_random_windows_stay_inside_the_cut_but_reach_all_of_an_uncut_clip():
    rng = np.random.default_rng(0)
    assert 2300 < training_starts(9000, WINDOWS_2019, 500, rng).max() <= 2784 - 348
    assert 8500 < training_starts(9000, WINDOWS_2018, 500, rng).max() <= 9000 - 315


# Where the bins reach above 0.4 of the rate, librosa's versions differ in when they halve it.
@given(st.sampled_from([12, 16, 24]), st.integers(13, 70), st.floats(30, 50), st.sampled_from([128, 192, 512]))
@pytest.mark.filterwarnings("ignore")
def test_any_cqt_matches_librosa(per_octave, bins, fmin, hop):
    layout = {"bins_per_octave": per_octave, "fmin": fmin * 2 ** (6 - bins / per_octave)}  # no early downsampling
    feature = Catalog().feature("cqt_weighted").model_copy(update={"rate": 8000, "hop": hop, "bins": bins, **layout})
    samples = np.random.default_rng(0).standard_normal(8000, np.float32)
    plain = np.abs(librosa.cqt(samples, sr=8000, hop_length=hop, n_bins=bins, **layout))
    np.testing.assert_allclose(cqt_magnitude(samples, feature).T, plain, atol=1e-3)
