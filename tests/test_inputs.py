"""Recordings and tables as people really have them, and as nobody should."""

import io
import zipfile

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import earmark
from earmark.audio.decode import decode
from earmark.audio.source import Source
from earmark.data.layouts import load_corpus
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.features.dataset import prepare
from earmark.labels.reading import read_annotations
from earmark.labels.truth import read_labels
from earmark.recipes.catalog import Catalog
from earmark.runs.results import load_ensemble
from earmark.scoring import mistakes
from helpers import RATE, read_csv, recording, tone, train_in_process, write_audio, write_beeps

BEEP = recording(1, (0, 1, "middle"))


@pytest.fixture(scope="module")
def tagger(beeps):
    return earmark.Tagger.load(beeps.folder)


@pytest.mark.parametrize(("rate", "gain"), [(8000, 1), (22050, 1), (48000, 1), (192000, 1), (RATE, 0.1)])
def test_the_same_sound_at_another_rate_or_level_gets_the_same_tag(tagger, tmp_path, rate, gain):
    path = write_audio(tmp_path / "a.wav", gain * soxr.resample(BEEP, RATE, rate), rate)
    assert tagger.tag(path).iloc[0].idxmax() == "middle" and decode(Source(path)).seconds == 1


def test_odd_clips_get_finite_scores(tagger):
    clips = [np.zeros(RATE), np.full(RATE, 0.3), np.eye(1, RATE, 500)[0], np.ones(1), tone(440, 0.01), 1e30 * BEEP]
    assert np.isfinite(tagger.tag(clips, rate=RATE)).all(axis=None)


def test_arrays_score_as_their_files_do(tagger, tmp_path):
    path = write_audio(tmp_path / "a.wav", BEEP)
    whole = soundfile.read(path, dtype="int16")[0]
    shapes = [whole, whole / 32768, np.stack([whole, whole]), np.stack([whole, -whole], axis=1)]
    np.testing.assert_allclose(tagger.tag(shapes, rate=RATE), np.repeat(tagger.tag(path), 4, axis=0), atol=1e-4)
    assert tagger.tag(np.array([str(path)])).equals(tagger.tag(path))
    assert tagger.heard(shapes[0], rate=RATE) == {"0": ["middle"]}
    for audio, rate in ((whole, None), (path, RATE), (np.zeros((2, 2, 2)), RATE), (np.array([np.nan]), RATE)):
        with pytest.raises(EarmarkError):
            tagger.tag(audio, rate=rate)


def test_an_mp3_named_wav_is_read_without_clicks_between_blocks(tmp_path, monkeypatch):
    path = write_audio(tmp_path / "B.WAV", tone(440, 3), format="MP3")
    monkeypatch.setattr("earmark.audio.decode.BLOCK_SAMPLES", 5000)
    np.testing.assert_allclose(decode(Source(path)).samples, soundfile.read(path)[0], atol=1e-6)


def test_a_recording_past_the_limit_is_left_out_of_training_but_tagged_in_pieces(tagger, tmp_path, monkeypatch):
    for module in ("features.cache", "tagging.tagger"):
        monkeypatch.setattr(f"earmark.{module}.LONGEST_CLIP_SECONDS", 60)
    path = write_audio(write_beeps(tmp_path, 4) / "low/long.wav", recording(300, (290, 299, "low")))
    assert "minutes long" in prepare(load_corpus(tmp_path)).corpus.skipped["low/long.wav"]
    assert tagger.tag(path).iloc[0].low > 0.6


def test_too_many_channels_and_a_zip_bomb_are_refused(tmp_path, monkeypatch):
    with pytest.raises(UnreadableAudio, match="300 channels"):
        decode(Source(write_audio(tmp_path / "a.wav", np.zeros((400, 300)))))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.wav", bytes(5000))
    monkeypatch.setattr("earmark.audio.source.LARGEST_ZIPPED_BYTES", 4999)
    with pytest.raises(UnreadableAudio, match="unzips to over"):
        decode(Source(tmp_path / "a.zip", "a.wav"))


def test_odd_names_and_tags_survive_and_a_rare_tag_is_marked(tmp_path):
    tags = ["None", "NA", "Steller's Jay", "Möwe", "a/b", "Bus", "Bus_horn", ""]
    names = {name: tags[place % 8] for place, name in enumerate(["007", "1e3", *map(str, range(30))])} | {"x": "rare"}
    for place, name in enumerate(names):
        write_audio(tmp_path / f"data/{name}.wav", tone(200 + 20 * place, 0.2))
    (tmp_path / "data/labels.csv").write_text("file,tags\n" + "".join(f"{n},{t}\n" for n, t in names.items()), "utf-8")
    plan = Catalog().plan("scratch", epochs=1, batch_size=100)
    run = train_in_process(tmp_path / "data", tmp_path / "run", plan, (1, 2, 3, 4))
    assert (
        earmark.Tagger.load(run.folder).tags
        == list(read_csv(run.folder / "oof.csv").columns)
        == sorted({*names.values()} - {""})
    )
    assert set(read_csv(run.folder / "oof.csv").index) == set(names)
    assert mistakes.per_tag(load_ensemble(run)).clips["rare"] == 1
    assert any(
        "cannot be scored in every fold" in note and "rare" in note for note in run.dataset(plan.recipes[0]).notes()
    )


def test_one_tag_and_a_background_train_a_sigmoid_and_are_refused_by_a_softmax(tmp_path):
    data = write_beeps(tmp_path / "data", 8, {"low": 300, "_background": 4000})
    tagger = earmark.Tagger.load(train_in_process(data, tmp_path / "run", Catalog().plan("scratch", epochs=8)).folder)
    clips = [recording(1, (0, 1, tag)) for tag in ("low", "high")]
    assert tagger.heard(clips, rate=RATE) == {"0": ["low"], "1": []}
    assert list(tagger.header.validation) == ["mean_ap", "roc_auc"]  # ranking one tag is always right
    with pytest.raises(EarmarkError, match="a softmax needs two"):
        earmark.train(data, tmp_path / "other", "mel-avg")


@pytest.mark.parametrize(
    ("rate", "speed", "feature", "pitches"),
    [
        (250_000, 10, "rate = 250000, fmin = 15000, fmax = 120000", (40_000, 90_000)),
        (8000, 1, "rate = 1000, fmax = 500, fft = 256, hop = 16, bins = 64", (60, 220)),
    ],
    ids=["bats", "engines"],
)
def test_a_recipe_of_ones_own_hears_another_band(tmp_path, rate, speed, feature, pitches):
    (tmp_path / "mine.toml").write_text(f'[recipes.mine]\nbase = "scratch"\nepochs = 8\nfeature = {{ {feature} }}\n')
    data = write_beeps(tmp_path / "data", 8, dict(zip("ab", pitches, strict=True)), rate, speed)
    run = train_in_process(data, tmp_path / "run", Catalog(tmp_path / "mine.toml").plan("mine"))
    clips = [
        tone(hertz, 1 / speed, rate) + np.random.default_rng(0).normal(0, 0.001, rate // speed) for hertz in pitches
    ]
    assert earmark.Tagger.load(run.folder).tag(clips, rate=rate).idxmax(axis=1).tolist() == ["a", "b"]


@st.composite
def mangled(draw, originals):
    content = bytearray(draw(st.sampled_from(originals)))
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, 60) | st.integers(0, len(content)))
        pieces = st.binary(max_size=4) | st.sampled_from([b'"', b",", b"\n", b"\t", b"\xff" * 4, bytes(4), b"9" * 400])
        content[at : at + draw(st.sampled_from([0, 1, 4, 10**6]))] = draw(pieces)
    return bytes(content)


def encoded(kind):
    content = io.BytesIO()
    soundfile.write(content, np.stack([tone(440, 0.3)] * 2, axis=1), RATE, format=kind)
    return content.getvalue()


@settings(max_examples=400)
@given(mangled([encoded(kind) for kind in ("WAV", "FLAC", "MP3", "AIFF", "AU")]), st.sampled_from([None, (0.1, 0.2)]))
def test_mangled_audio_gives_samples_or_one_line(tmp_path_factory, content, span):
    path = tmp_path_factory.getbasetemp() / "mangled.wav"
    path.write_bytes(content)
    try:
        samples, _ = decode(Source(path, span=span))
    except UnreadableAudio as reason:
        assert str(reason) and "\n" not in str(reason)
    else:
        assert samples.ndim == 1 and len(samples) and np.isfinite(samples).all()


TABLES = [
    b'fname,labels,fold,noisy\na.wav,"dog,rain",1,false\nb.wav,,2,true\n',
    "File;Start;End;Tag\r\na;0:02;3,5;M\u00f6we\r\n".encode("utf-16"),
    b"fname,start,end,tag\na.wav,1.5,2,dog\n",
    b"Selection\tBegin Time (s)\tEnd Time (s)\tAnnotation\n1\t2\t3\tdog\n",
    b"1.0\t2.0\tdog\n3\t4\train\n",
]


@settings(max_examples=400)
@given(mangled(TABLES), st.sampled_from([lambda path: read_labels(Source(path)), read_annotations]))
def test_a_mangled_table_gives_rows_or_one_line(tmp_path_factory, content, read):
    path = tmp_path_factory.getbasetemp() / "mangled.csv"
    path.write_bytes(content)
    try:
        read(path)
    except EarmarkError as error:
        assert str(path) in str(error) and len(str(error).splitlines()) == 1
