"""Encoders that take samples: the audio models of transformers, and ONNX files."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from onnx import TensorProto, helper, numpy_helper, save

import earmark
from earmark.errors import EarmarkError
from earmark.networks.hub_encoders import hub_encoder
from earmark.networks.waveform_encoder import waveform_encoder
from earmark.recipes.catalog import Catalog
from helpers import read_csv, recording, train_in_process, write_beeps
from test_export import assert_exports

SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}


def small_model(family):
    if family == "whisper":
        sizes = {"d_model": 12, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
        return transformers.WhisperModel(transformers.WhisperConfig(**sizes)), transformers.WhisperFeatureExtractor()
    if family == "wav2vec2":
        config = transformers.Wav2Vec2Config(**SMALL, conv_dim=(8,) * 7, num_conv_pos_embedding_groups=2)
        return transformers.Wav2Vec2Model(config), transformers.Wav2Vec2FeatureExtractor()
    if family == "ast":
        config = transformers.ASTConfig(**SMALL, max_length=200)
        return transformers.ASTModel(config), transformers.ASTFeatureExtractor(max_length=200)
    audio = {"patch_embeds_hidden_size": 8, "hidden_size": 64, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    config = transformers.ClapConfig(text_config=SMALL | {"vocab_size": 9}, audio_config=audio)
    return transformers.ClapModel(config), transformers.ClapFeatureExtractor(truncation="rand_trunc", padding="pad")


@pytest.mark.parametrize("family", ["whisper", "wav2vec2", "ast", "clap"])
def test_the_front_end_is_that_of_transformers_and_the_graph_gives_the_networks_vectors(family, tmp_path):
    torch.manual_seed(0)
    model, front = small_model(family)
    model.save_pretrained(tmp_path)
    front.save_pretrained(tmp_path)
    samples = recording(2, (0.2, 0.9, "low"), hiss=0.05)[:25600]
    length = {"max_length": len(samples)} if family == "whisper" else {}
    expected = front(samples, sampling_rate=front.sampling_rate, return_tensors="pt", **length)
    network, batch = hub_encoder(tmp_path, len(samples)), torch.from_numpy(samples)[None]
    np.testing.assert_allclose(network.front_end(batch), expected[front.model_input_names[0]], atol=0.01)
    vectors = waveform_encoder(str(tmp_path), len(samples)).vectors(batch.view(1, 1, -1, 320).mT)
    np.testing.assert_allclose(vectors.mT, network(batch), atol=2e-3)


def filter_bank_file(path, metadata):
    """An encoder like Perch: a fixed window of samples to scores and to one vector, here of 40 bands' energies."""
    waves = np.sin(np.geomspace(0.03, 1.5, 40)[:, None, None] * np.arange(32)) * np.hanning(32)
    weights = [
        numpy_helper.from_array(value, name)
        for name, value in {"waves": waves.astype("f"), "one": np.array([1])}.items()
    ]
    steps = [
        helper.make_node("Unsqueeze", ["audio", "one"], ["channel"]),
        helper.make_node("Conv", ["channel", "waves"], ["bands"], strides=[7]),
        helper.make_node("ReduceL2", ["bands"], ["embedding"], axes=[2], keepdims=0),
        helper.make_node("ReduceMax", ["embedding"], ["label"], axes=[1]),
    ]
    audio, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in {"audio": ["n", 30000], "label": ["n", 1], "embedding": ["n", 40]}.items()
    )
    graph = helper.make_graph(steps, "bank", [audio], outputs, weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    helper.set_model_props(model, metadata)
    save(model, path)
    return path


def test_any_onnx_file_is_an_encoder_and_the_model_needs_it_no_more(tmp_path):
    data, file = write_beeps(tmp_path / "data"), filter_bank_file(tmp_path / "bank.onnx", {"sample_rate": "22050"})
    run = train_in_process(data, tmp_path / "run", Catalog().plan("quick", encoder=str(file)))
    file.unlink()
    tagger, oof = earmark.Tagger.load(run.folder), read_csv(run.folder / "oof.csv")
    assert json.loads((run.folder / "metrics.json").read_text())["accuracy"] == 1
    np.testing.assert_allclose(tagger.tag([data / name for name in oof.index]), oof, atol=2e-3)
    assert tagger.heard(np.zeros(16000), rate=16000) == {"0": []}
    (event,) = tagger.scan(recording(12, (5, 6, "middle")), rate=16000).itertuples()
    assert event.tag == "middle" and 3.5 < event.start < 5.5 < event.end < 7.5
    assert tagger.embed(data / "low/0.wav").shape == (1, 80)
    assert_exports(run.folder, tmp_path / "model.onnx")
    with pytest.raises(EarmarkError, match="does not state its sample rate"):
        train_in_process(data, tmp_path / "other", Catalog().plan("quick", encoder=str(filter_bank_file(file, {}))))


def test_quick_hears_speech_and_takes_whisper_for_it(real_data, tmp_path):
    rows = pd.read_csv(real_data / "digits/labels.csv").query("labels < 'digit4' and fold > 1")[::3]
    (data := tmp_path / "data").mkdir()
    (data / "audio").symlink_to(real_data / "digits/audio")
    rows.to_csv(data / "labels.csv", index=False)
    run = train_in_process(data, tmp_path / "run", Catalog().plan("quick"), (2, 3))
    metrics = json.loads((run.folder / "metrics.json").read_text())
    assert metrics["weights"]["whisper-tiny-probe"] > 0.5 and metrics["accuracy"] > 0.9
