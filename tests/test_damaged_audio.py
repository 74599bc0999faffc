"""Joined, headerless, oversized and damaged files give all of their audio, at its true time."""

import io
import struct
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from earmark.audio import reader
from earmark.audio.decode import blocks, decode, length_of
from earmark.audio.source import Source
from earmark.audio.spans import SpanQueue
from earmark.errors import UnreadableAudio
from helpers import RATE, run_command, run_earmark, tone, write_audio, write_beeps

LIBSNDFILE = {
    "wav": {"format": "WAV"},
    "flac": {"format": "FLAC"},
    "mp3": {"format": "MP3"},
    "ogg": {"format": "OGG", "subtype": "VORBIS"},
    "opus": {"format": "OGG", "subtype": "OPUS", "compression_level": 0.9},
}
FORMATS = [*LIBSNDFILE, "m4a"]
MARKER_HERTZ = 1000


def marked(seconds, at=None, rate=RATE, channels=1):
    """Hiss, with a fifth of a second of tone from `at`."""
    samples = np.random.default_rng(0).normal(0, 0.01, round(seconds * rate)).astype(np.float32)
    if at is not None:
        samples[round(at * rate) :][: rate // 5] += tone(MARKER_HERTZ, 0.2, rate)
    return np.tile(samples[:, None], channels)


def encoded(kind, samples, rate=RATE, **options):
    file = io.BytesIO()
    if kind in LIBSNDFILE:
        soundfile.write(file, samples, rate, **LIBSNDFILE[kind], **options)
        return file.getvalue()
    av = pytest.importorskip("av")
    layout = ["mono", "stereo"][samples.shape[1] - 1]
    with av.open(file, "w", format={"m4a": "mp4", "aac": "adts"}[kind]) as container:
        stream = container.add_stream("aac", rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


def saved(folder, content):
    (folder / "a.wav").write_bytes(content)
    return Source(folder / "a.wav")


def marker_time(sound):
    """The start of the fifth of a second that has most of the marker's pitch."""
    turned = sound.samples * np.exp(2j * np.pi * MARKER_HERTZ * np.arange(len(sound.samples)) / sound.rate)
    size, sums = sound.rate // 5, np.cumsum(turned)
    level = np.abs(sums[size:] - sums[:-size]) / size
    assert level.max() > 0.15
    return level.argmax() / sound.rate


def gaps_of(source):
    return SpanQueue([source]).take()[1].gaps


def damaged(content, how, start, share):
    first, count = int(len(content) * start), max(1, int(len(content) * share))
    filling = {"zeros": bytes(count), "noise": np.random.default_rng(1).bytes(count), "cut": b""}[how]
    return content[:first] + filling + content[first + count :]


def without_length_header(mp3):
    """The second frame starts at the next sync word with the same version and layer."""
    return mp3[mp3.index(mp3[:2], mp3.index(b"LAME") + 36) :]


@pytest.fixture
def no_pyav(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=6, phases=[Phase.generate])
@given(
    shapes=st.lists(st.tuples(st.sampled_from([8000, 16000, 24000]), st.integers(1, 2)), min_size=2, max_size=3),
    at=st.floats(0.1, 1.5),
)
def test_a_marker_in_the_last_of_joined_files_is_at_its_time(tmp_path_factory, kind, shapes, at):
    folder, last = tmp_path_factory.mktemp("joined"), len(shapes) - 1
    parts = [encoded(kind, marked(2, at if n == last else None, *shape), shape[0]) for n, shape in enumerate(shapes)]
    before = sum(decode(saved(folder, part)).seconds for part in parts[:-1])
    source = saved(folder, b"".join(parts))
    sound = decode(source)
    assert before == pytest.approx(2 * last, abs=0.3 if kind == "m4a" else 0)  # AAC pads its last frame
    assert {block.rate for block in blocks(source)} == {max(rate for rate, _ in shapes)}
    assert marker_time(sound) == pytest.approx(before + at, abs=0.01)
    assert marker_time(decode(Source(source.path, span=(before + 0.05, before + 2)))) == pytest.approx(
        at - 0.05, abs=0.01
    )
    assert length_of(source) == pytest.approx(sound.seconds, abs=1e-3) and not gaps_of(source)


@pytest.mark.parametrize("kind", FORMATS[1:])
@settings(max_examples=10, phases=[Phase.generate])
@given(
    how=st.sampled_from(["zeros", "noise", "cut"]),
    start=st.floats(0.15, 0.5),
    share=st.floats(0.02, 0.15),
    at=st.floats(10.5, 11.5),
)
def test_a_marker_after_damage_is_at_its_time(tmp_path_factory, kind, how, start, share, at):
    how = "zeros" if (kind, how) == ("m4a", "cut") else how  # an M4A's index gives byte offsets
    source = saved(tmp_path_factory.mktemp("damaged"), damaged(encoded(kind, marked(12, at)), how, start, share))
    sound, (gap, *_) = decode(source), gaps_of(source)
    assert marker_time(sound) == pytest.approx(at, abs=0.01)
    assert marker_time(decode(Source(source.path, span=(10, 12)))) == pytest.approx(at - 10, abs=0.01)
    assert sound.seconds == pytest.approx(12, abs=0.1) and gap.kind == "exact"
    assert gap.start - 1.5 < 12 * (start + share / 2) < gap.stop + 1.5
    assert not sound.samples[round(gap.start * RATE) + 1 : round(gap.stop * RATE) - 1].any()
    assert length_of(source) == pytest.approx(sound.seconds, abs=0.07 if kind == "m4a" else 1e-3)


@pytest.mark.parametrize("kind", ["flac", "mp3", "ogg", "opus"])
def test_damage_is_named_once_and_needs_no_pyav(tmp_path, capsys, no_pyav, kind):
    source = saved(tmp_path, damaged(encoded(kind, marked(12, 11)), "noise", 0.4, 0.1))
    assert [marker_time(decode(source)) for _ in range(2)] == pytest.approx([11, 11], abs=0.01)
    (gap,) = gaps_of(source)
    line = f"earmark: {source} is damaged from {gap.start:.2f} to {gap.stop:.2f} s (read as silence)\n"
    assert capsys.readouterr().err == line


@pytest.mark.parametrize("kind", ["flac", "mp3", "ogg", "opus"])
def test_a_file_that_is_cut_short_says_so(tmp_path, no_pyav, kind):
    content = encoded(kind, marked(12, 1))
    source = saved(tmp_path, content[: len(content) // 2])
    sound, (gap,) = decode(source), gaps_of(source)
    assert 3 < sound.seconds < 6.5 and marker_time(sound) == pytest.approx(1, abs=0.01)
    assert (gap.kind, gap.start, length_of(source)) == ("end", *[pytest.approx(sound.seconds)] * 2)


def test_one_wrong_byte_in_a_flac_loses_one_frame(tmp_path):
    samples = decode(saved(tmp_path, content := encoded("flac", marked(6, 5)))).samples
    source = saved(tmp_path, damaged(content, "noise", 0.5, 0))
    (gap,) = gaps_of(source)
    samples[round(gap.start * RATE) :][:4096] = 0
    np.testing.assert_array_equal(decode(source).samples, samples)


def test_a_command_names_the_damage_and_goes_on(tmp_path):
    data = write_beeps(tmp_path / "data", 2)
    path = write_audio(data / "low/a.flac", np.random.default_rng(0).normal(0, 0.1, 48000), 16000)
    content = bytearray(path.read_bytes())
    content[len(content) * 11 // 24] ^= 0xFF  # in the sixth frame of 4,096 samples
    path.write_bytes(content)
    result = run_earmark("features", data, "--feature", "logmel")
    assert result.returncode == 0 and "7 clips" in result.stdout
    assert "low/a.flac is damaged from 1.28 to 1.54 s (read as silence)" in result.stderr


def test_a_variable_rate_mp3_needs_no_length_header(tmp_path, no_pyav):
    samples = marked(10, 9)
    samples[:RATE] *= 25  # a large first frame makes the file look short
    samples[RATE : 8 * RATE] = 0
    source = saved(tmp_path, without_length_header(encoded("mp3", samples)))
    sound = decode(source)
    assert soundfile.info(source.path).duration < 8
    assert marker_time(sound) == pytest.approx(9 + 1105 / RATE, abs=0.01)  # nothing tells of the encoder's delay
    assert length_of(source) == sound.seconds and not gaps_of(source)


def test_a_damaged_mp3_with_no_length_header_says_that_times_may_be_off(tmp_path):
    content = encoded("mp3", marked(12, 11), bitrate_mode="CONSTANT", compression_level=0.5)
    source = saved(tmp_path, damaged(without_length_header(content), "zeros", 0.4, 0.1))
    assert marker_time(decode(source)) == pytest.approx(11 + 1105 / RATE, abs=0.01)
    assert "later times may be off" in str(*gaps_of(source))


@pytest.mark.parametrize("frames", [10**4, 2**32 - 1])
def test_a_damaged_frame_count_does_not_stretch_a_gap(tmp_path, frames):
    content = encoded("mp3", marked(12, 11), bitrate_mode="CONSTANT", compression_level=0.5)
    at = content.index(b"Info") + 8
    source = saved(tmp_path, damaged(content[:at] + frames.to_bytes(4) + content[at + 4 :], "zeros", 0.4, 0.1))
    assert length_of(source) == pytest.approx(12, abs=0.2)
    assert marker_time(decode(source)) == pytest.approx(11, abs=0.1)
    assert "later times may be off" in str(*gaps_of(source))


def test_tags_between_joined_mp3s_are_no_damage(tmp_path):
    part = without_length_header(encoded("mp3", marked(2)))
    tagged = b"ID3\3\0\0\0\0\2\0" + bytes(256) + part + b"TAG".ljust(128, b"x")
    alone, source = decode(saved(tmp_path, tagged)).seconds, saved(tmp_path, 3 * tagged)
    assert decode(source).seconds == pytest.approx(3 * alone) and not gaps_of(source)


def test_an_aac_stream_may_change_its_rate_and_channels(tmp_path):
    first = encoded("aac", marked(2))
    before = decode(saved(tmp_path, first)).seconds
    source = saved(tmp_path, first + encoded("aac", marked(2, 1, 32000, 2), 32000))
    sound = decode(source)
    assert marker_time(sound) == pytest.approx(before + 1, abs=0.05) and length_of(source) == sound.seconds


@pytest.mark.parametrize("field", [lambda size: size % 2**32, lambda size: 0, lambda size: 2**32 - 1])
def test_a_wav_over_4_gib_is_read_to_its_end(tmp_path, no_pyav, field):
    ending, size = encoded("wav", marked(1, 0.5)), 2**32 + 10 * 2 * RATE
    with (tmp_path / "a.wav").open("wb") as file:
        file.write(b"RIFF" + struct.pack("<I", field(size + 36)) + ending[8:40] + struct.pack("<I", field(size)))
        file.seek(44 + size - 2 * RATE)
        file.write(ending[44:])
    seconds = size / 2 / RATE
    assert length_of(Source(tmp_path / "a.wav")) == seconds
    assert marker_time(decode(Source(tmp_path / "a.wav", span=(seconds - 1, seconds)))) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(("declared", "tail", "seconds"), [(0, b"", 2), (2 * RATE, b"", 2), (4 * RATE, bytes(9000), 2)])
def test_a_wav_whose_size_is_out_of_date_gives_its_samples(tmp_path, no_pyav, declared, tail, seconds):
    content = encoded("wav", marked(2))
    source = saved(tmp_path, content[:40] + struct.pack("<I", declared) + content[44:] + tail)
    assert decode(source).seconds == length_of(source) == seconds


def test_an_m4a_without_pyav_is_refused(tmp_path, monkeypatch):
    source = saved(tmp_path, 2 * encoded("m4a", marked(1)))
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(UnreadableAudio, match="PyAV"):
        decode(source)


@pytest.mark.parametrize("name", ["vbr-no-length-header.mp3", "joined.mp3", "joined.ogg"])
def test_the_files_from_the_field_are_30_seconds_long(real_data, no_pyav, name):
    source = Source(real_data / "cases/audio" / name)
    assert decode(source).seconds == length_of(source) == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize("kind", LIBSNDFILE)
def test_a_sound_file_gives_just_what_libsndfile_gives(tmp_path, kind):
    source = saved(tmp_path, encoded(kind, marked(3, 1)))
    with soundfile.SoundFile(source.path) as file:
        np.testing.assert_array_equal(decode(source).samples, file.read(file.frames, dtype="float32"))


def test_common_formats_do_not_import_pyav(tmp_path):
    for kind in LIBSNDFILE:
        (tmp_path / kind).write_bytes(encoded(kind, marked(1)))
    program = (
        "import sys, pathlib; from earmark.audio.decode import decode, Source;"
        "print(sum(decode(Source(p)).seconds for p in pathlib.Path(sys.argv[1]).iterdir()), 'av' in sys.modules)"
    )
    assert run_command(sys.executable, "-c", program, tmp_path).stdout.split() == ["5.0", "False"]


@pytest.mark.parametrize("kind", ["mp3", "ogg", "m4a"])
def test_overlapping_spans_come_from_one_pass_in_flat_memory(tmp_path, monkeypatch, kind):
    source = saved(tmp_path, encoded(kind, marked(40, 30, 8000), 8000))
    whole, reads, real = decode(source).samples, [], reader.Reader.read
    monkeypatch.setattr(reader.Reader, "read", lambda *arguments: reads.append(arguments[1]) or real(*arguments))
    monkeypatch.setattr("earmark.audio.decode.BLOCK_SAMPLES", 4000)
    rng = np.random.default_rng(0)
    spans = [(start, start + rng.uniform(0.01, 2)) for start in rng.uniform(0, 39.9, 300)]
    queue = SpanQueue([Source(source.path, span=span) for span in [*spans, (50, 51)]])
    tracemalloc.start()
    for _ in spans:
        clip, decoded = queue.take()
        assert np.array_equal(decoded.sound.samples, whole[round(clip.span[0] * 8000) : round(clip.span[1] * 8000)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "ends before" in str(queue.take()[1])
    assert reads == [0] and peak < whole.nbytes / 2
