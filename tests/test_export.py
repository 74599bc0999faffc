"""An exported file, run by ONNX Runtime alone, against the model that it came from."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import earmark
from earmark.audio.decode import Sound, resample
from earmark.errors import EarmarkError
from earmark.exporting.front_end import resampled
from earmark.exporting.model import export_model
from earmark.graphs.builder import Graph
from earmark.recipes.catalog import Catalog
from earmark.runs.blend import blend
from helpers import RATE, code_blocks, recording, run_command, run_earmark, train_in_process, write_audio
from test_formats import MODELS, formula_scores

EVENTS = (0.1, 0.5, "low"), (3, 4, "high"), (60.2, 60.9, "middle")


def assert_exports(model, path, embeds=True, shortest=1, longest=7.3, least_embedded=2):
    """For one sample, less than a frame, less than a window, silence, and several windows in a batch."""
    export_model(model, path)
    session, tagger = onnxruntime.InferenceSession(path), earmark.Tagger.load(model)
    rate = int(session.get_modelmeta().custom_metadata_map["sample_rate"])
    sound = resample(Sound(recording(62, *EVENTS), RATE), rate).samples
    pair = np.stack([sound, sound[::-1]])[:, : int(longest * rate) + 1]
    for batch in (*(sound[None, :size] for size in (shortest, 101, rate // 3)), 0 * sound[None, :rate], pair):
        scores, *embedding = session.run(None, {"waveform": batch})
        np.testing.assert_allclose(scores, tagger.tag(list(batch), rate=rate), atol=1e-3)
        assert len(embedding) == embeds
        if embeds and batch.shape[1] >= least_embedded:  # one sample has nothing in the band but rounding errors
            vectors = tagger.embed(list(batch), rate=rate).to_numpy()
            np.testing.assert_allclose(embedding[0], vectors, atol=0.01 * np.abs(vectors).max() + 1e-6)
    np.testing.assert_allclose(earmark.Tagger.load(path).tag(list(pair), rate=rate), scores, atol=1e-3)


@pytest.fixture(scope="module")
def exported(beeps, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    export_model(beeps.folder, path)
    return path


def test_folds_of_a_detector_export_for_clips_of_any_length(beeps, tmp_path):
    assert_exports(beeps.folder, tmp_path / "model.onnx", longest=61)


def test_the_file_is_valid_and_describes_itself(beeps, exported):
    onnx.checker.check_model(exported)
    described = {entry.key: json.loads(entry.value) for entry in onnx.load(exported).metadata_props}
    thresholds = earmark.Tagger.load(beeps.folder).header.thresholds
    assert (described["sample_rate"], described["tags"]) == (32000, ["high", "low", "middle"])
    assert described["thresholds"] == thresholds and described["rules"]["low"]["threshold"] == thresholds["low"]


def test_members_at_two_rates_export_with_their_fusion(beeps, real_data, tmp_path):
    probe = train_in_process(beeps.record.data, tmp_path / "probe", Catalog().plan("yamnet-probe", epochs=1), (1, 2))
    assert_exports(blend([probe.folder, beeps.folder], tmp_path / "both", "geometric").folder, tmp_path / "model.onnx")


def test_heads_and_yamnet_export(beeps, real_data, tmp_path):
    heads = earmark.train(beeps.record.data, tmp_path / "heads", "head", [1, 2], start_from=beeps.folder)
    assert_exports(heads.folder, tmp_path / "heads.onnx")
    assert_exports(Path("yamnet"), tmp_path / "yamnet.onnx", longest=2)


@settings(max_examples=12)
@given(st.sampled_from([(32000, 16000), (48000, 32000), (44100, 16000), (32000, 22050)]), st.integers(1, 3000))
def test_the_graph_resamples_as_soxr_does(rates, count):
    graph, samples = Graph(), np.random.default_rng(count).uniform(-1, 1, count).astype(np.float32)
    graph.output(resampled(graph.input("samples", ["count"]), *rates))
    (got,) = onnxruntime.InferenceSession(graph.model().SerializeToString()).run(None, {"samples": samples})
    # At an odd ratio soxr has two stages, and the first drops what rings before the clip begins.
    np.testing.assert_allclose(got[2:], resample(Sound(samples, rates[0]), rates[1]).samples[2:], atol=2e-5)


def test_tag_and_scan_take_the_file_and_import_no_torch(beeps, exported, tmp_path):
    path = write_audio(tmp_path / "a.wav", recording(6, *EVENTS[:2]))
    others = [write_audio(tmp_path / f"{number}.wav", recording(number)) for number in (1, 2)]
    for name, audio in {"tag": [path], "scan": [path], "scan-2": [*others, "--jobs=2"]}.items():
        arguments = ["-m", "earmark", name.partition("-")[0], exported, *audio, "-o", tmp_path / f"{name}.csv"]
        result = run_command(sys.executable, *arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert result.returncode == 0 and not re.search(r"\| +(torch|pandas|onnx)$", result.stderr, re.M)
    tagger = earmark.Tagger.load(beeps.folder)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "tag.csv", index_col=0), tagger.tag(path), atol=1e-4)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "scan.csv"), tagger.scan(path), atol=1e-3)


def test_the_docs_use_the_file_with_onnx_runtime_alone(exported, tmp_path):
    shutil.copy(exported, tmp_path)
    write_audio(tmp_path / "clip.wav", recording(2, (0.5, 1.5, "middle")))
    (code,) = code_blocks("docs/export.md", "python")
    result = run_command(sys.executable, "-c", code, cwd=tmp_path)
    assert re.fullmatch(r"middle [01]\.\d+\n", result.stdout), result.stderr
    assert "earmark" not in code and len([*filter(None, code.splitlines())]) <= 10


def test_an_exported_file_is_an_encoder(beeps, exported, tmp_path):
    run = train_in_process(beeps.record.data, tmp_path / "run", Catalog().plan("quick", encoder=str(exported)))
    assert json.loads((run.folder / "metrics.json").read_text())["accuracy"] == 1
    assert_exports(run.folder, tmp_path / "again.onnx")


def test_what_cannot_be_exported_or_opened_gets_one_line(beeps, exported, tmp_path):
    formula_scores(json.loads(MODELS[0]), tmp_path)
    result = run_earmark("export", tmp_path, "-o", tmp_path / "old.onnx")
    assert result.returncode == 1 and re.fullmatch(r"earmark: scratch cannot be exported: .*\n", result.stderr)
    (short := tmp_path / "short.onnx").write_bytes(exported.read_bytes()[:-1000])
    with pytest.raises(EarmarkError, match="cut short"):
        earmark.Tagger.load(short)
    with pytest.raises(EarmarkError, match="may hold your own work"):
        export_model(beeps.folder, short)
    with pytest.raises(EarmarkError, match=r"must end in \.onnx"):
        export_model(beeps.folder, tmp_path / "model.safetensors")
    with pytest.raises(EarmarkError, match="no weights to train"):
        earmark.train(beeps.record.data, tmp_path / "run", start_from=exported)
    assert not (tmp_path / "old.onnx").exists()
