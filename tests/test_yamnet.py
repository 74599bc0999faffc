"""YAMNet against LiteRT running the published file, and its download from a server on loopback."""

import hashlib
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark.errors import EarmarkError
from earmark.features.yamnet import LOG_OFFSET, mel_bank, mel_magnitudes
from earmark.networks import yamnet_weights
from earmark.networks.yamnet import LAYERS, YAMNet, step_centres
from earmark.networks.yamnet_weights import pretrained_yamnet, yamnet_file, yamnet_tags

PAYLOAD = bytes(range(256)) * 1000


@pytest.fixture
def published(real_data, monkeypatch):
    file = real_data.parent / "models/yamnet/yamnet.tflite"
    if not file.is_file():
        pytest.skip(f"YAMNet's weights are not at {file}")
    monkeypatch.setenv("EARMARK_BACKBONES", str(file.parents[1]))
    return file


@pytest.fixture
def litert(published):
    module = pytest.importorskip("ai_edge_litert.interpreter", reason="ai-edge-litert, the oracle, is not installed")
    interpreter = module.Interpreter(str(published))
    interpreter.allocate_tensors()
    return interpreter


def as_input(mel):
    return torch.from_numpy(np.log(mel + LOG_OFFSET)).T[None, None]


def test_real_windows_get_the_top_tag_and_scores_that_litert_gives(litert, real_data):
    theirs, windows = [], []
    for path in sorted((real_data / "esc50-16k/audio").glob("1-*"))[::4]:
        samples = soundfile.read(path, dtype="float32")[0]
        start = np.clip(np.abs(samples).argmax() - 4000, 0, len(samples) - 15600)
        window = samples[start : start + 15600]
        litert.set_tensor(litert.get_input_details()[0]["index"], window)
        litert.invoke()
        theirs.append(litert.get_tensor(litert.get_output_details()[0]["index"])[0])
        # LiteRT's first frame is centred on sample 200, which 120 more samples make our third.
        windows.append(as_input(mel_magnitudes(np.pad(window, (120, 0)))[2:98]))
    with torch.no_grad():
        ours, theirs = pretrained_yamnet()(torch.cat(windows))[:, :, 0].sigmoid().numpy(), np.array(theirs)
    assert len(ours) == 100
    # Its int8 scores often tie for the top.
    assert np.mean(theirs[np.arange(100), ours.argmax(axis=1)] == theirs.max(axis=1)) >= 0.9
    assert np.abs(ours - theirs).max(axis=1).mean() < 0.1


def test_the_mel_bank_and_offset_are_those_in_the_file(litert):
    floats = {tuple(t["shape"]): t["index"] for t in litert.get_tensor_details() if t["dtype"] == np.float32}
    np.testing.assert_allclose(mel_bank().T, litert.get_tensor(floats[64, 257]), atol=1e-4)
    np.testing.assert_allclose(LOG_OFFSET, litert.get_tensor(floats[64,]))


def test_its_tags_name_a_tone_and_silence_of_any_length(published):
    tags, network = yamnet_tags(), pretrained_yamnet()
    tone = 0.3 * np.sin(2 * np.pi * 440 * np.arange(48000) / 16000)
    heard = [tags[network(as_input(mel_magnitudes(x))).mean(dim=2).argmax()] for x in (tone, np.zeros(20000))]
    assert (len(tags), tags[1], heard) == (521, "Child speech, kid speaking", ["Sine wave", "Silence"])


@pytest.mark.parametrize(("frames", "patches"), [(96, 1), (97, 2), (144, 2), (250, 5)])
def test_each_patch_of_a_long_input_is_tagged_as_it_would_be_alone(published, frames, patches):
    network, log_mel = pretrained_yamnet(), torch.randn(2, 1, 64, frames, generator=torch.Generator().manual_seed(0))
    alone = torch.cat([network(log_mel[..., 48 * patch : 48 * patch + 96]) for patch in range(patches)], dim=2)
    torch.testing.assert_close(network(log_mel), alone, atol=1e-3, rtol=1e-3)


@given(st.integers(600, 60000))
@settings(max_examples=10)
def test_mel_magnitudes_are_centred_frames_of_torchs_stft(length):
    samples = np.random.default_rng(length).normal(size=length).astype(np.float32)
    spectrum = torch.stft(torch.tensor(samples), 512, 160, 400, torch.hann_window(400), return_complex=True).abs()
    np.testing.assert_allclose(mel_magnitudes(samples), spectrum.numpy().T @ mel_bank(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("length", [1, 159, 160])
def test_the_shortest_clips_give_finite_logits(length):
    logits = YAMNet()(as_input(mel_magnitudes(np.ones(length))))
    assert logits.shape == (1, 521, 1)
    assert logits.isfinite().all()


@pytest.mark.parametrize(("layer", "frames"), [(0, 7), (10, 97), (16, 250), (22, 513), (26, 700)])
def test_a_steps_centre_is_the_middle_of_the_frames_that_reach_it(layer, frames):
    network = YAMNet()
    for convolution in network.convolutions:  # averaging filters, which no activation cuts off
        torch.nn.init.constant_(convolution.weight, 1 / convolution.weight[0].numel())
        torch.nn.init.zeros_(convolution.bias)
    log_mel = torch.ones(1, 1, 64, frames, requires_grad=True)
    (features,), centres = network.forward_features(log_mel, [layer]), step_centres(layer, frames)
    assert features.shape == (1, LAYERS[layer].out_channels, len(centres))
    step = len(centres) // 2
    features[0, :, step].sum().backward()
    assert log_mel.grad[0, 0].sum(dim=0).nonzero().double().mean() == centres[step]


def test_fine_tuning_reaches_every_layer_and_a_new_network_takes_the_weights(published):
    network, log_mel = pretrained_yamnet(), torch.randn(2, 1, 64, 96, generator=torch.Generator().manual_seed(0))
    before = network(log_mel)[:, 0].mean()
    before.backward()
    assert all(parameter.grad.abs().max() > 0 for parameter in network.parameters())
    torch.optim.SGD(network.parameters(), 1e-6).step()
    copy = YAMNet()
    copy.load_state_dict(network.state_dict())
    assert copy(log_mel)[:, 0].mean() == network(log_mel)[:, 0].mean() < before


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("EARMARK_BACKBONES", str(tmp_path / "backbones"))
    monkeypatch.setattr(yamnet_weights, "SHA256", hashlib.sha256(PAYLOAD).hexdigest())
    return tmp_path / "cache"


@pytest.fixture
def server(cache, monkeypatch):
    served = SimpleNamespace(status=200, body=PAYLOAD, downloads=0)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(served.status)
            self.send_header("Content-Length", str(len(PAYLOAD)))
            self.end_headers()

        def do_GET(self):
            served.downloads += 1
            self.do_HEAD()
            self.wfile.write(served.body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(yamnet_weights, "URL", f"http://127.0.0.1:{http.server_port}/yamnet")
        yield served
        http.shutdown()


def test_the_file_is_downloaded_once_and_again_if_damaged(server, cache):
    assert yamnet_file().is_relative_to(cache)
    assert (yamnet_file().read_bytes(), server.downloads) == (PAYLOAD, 1)
    yamnet_file().write_bytes(PAYLOAD[:100])
    assert (yamnet_file().read_bytes(), server.downloads) == (PAYLOAD, 2)


def test_a_file_under_earmark_backbones_is_used_and_checked_but_never_replaced(server, tmp_path):
    file = tmp_path / "backbones/yamnet/yamnet.tflite"
    file.parent.mkdir(parents=True)
    file.write_bytes(PAYLOAD)
    assert yamnet_file() == file
    file.write_bytes(b"another model")
    with pytest.raises(EarmarkError, match="SHA-256 differs"):
        yamnet_file()
    assert (file.read_bytes(), server.downloads) == (b"another model", 0)


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [(404, b"", "HTTP 404"), (200, PAYLOAD[::-1], "checksum"), (200, PAYLOAD[:999], "connection failed")],
    ids=["missing", "other bytes", "cut short"],
)
def test_a_failed_download_names_its_cause_and_keeps_nothing(server, cache, status, body, reason):
    server.status, server.body = status, body
    with pytest.raises(EarmarkError, match=f"{reason}.*EARMARK_BACKBONES"):
        yamnet_file()
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_a_cache_that_cannot_be_written_is_named(server, cache):
    cache.write_text("a file in the folder's place")
    with pytest.raises(EarmarkError, match="cannot write to"):
        yamnet_file()


@pytest.mark.parametrize(("listens", "reason"), [(False, "connection failed"), (True, "did not answer")])
def test_without_a_network_it_gives_up_in_time(cache, monkeypatch, listens, reason):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
            monkeypatch.setattr(yamnet_weights, "TIMEOUT_SECONDS", 0.3)
        monkeypatch.setattr(yamnet_weights, "URL", f"http://127.0.0.1:{silent.getsockname()[1]}/yamnet")
        started = time.monotonic()
        with pytest.raises(EarmarkError, match=reason):
            yamnet_file()
        assert time.monotonic() - started < 5
