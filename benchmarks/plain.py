"""The yardsticks: the papers and a practitioner's tagger, written the obvious way."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import pandas as pd

FEATURES = {
    "mel_n": (32000, 1024, 192),
    "mel": (44100, 2048, 512),
    "mel_n_weighted": (32000, 1024, 192),
    "mel_weighted": (44100, 2048, 512),
    "cqt_n_weighted": (32000, None, 192),
    "cqt_weighted": (44100, None, 512),
}
SILENCE = "norm -0.1 silence 1 0.025 0.15% norm -0.1 reverse silence 1 0.025 0.15% reverse"


def standardise(x: np.ndarray) -> np.ndarray:
    return (x - x.mean()) / (x.std() + 1e-9)


def feature(path: Path, name: str) -> np.ndarray:
    rate, fft, hop = FEATURES[name]
    y, _ = librosa.load(path, sr=rate)
    if fft is None:
        bins, octave = (84, 12) if rate == 32000 else (128, 16)
        cqt = librosa.cqt(y, sr=rate, hop_length=hop, fmin=55, n_bins=bins, bins_per_octave=octave)
        hertz = librosa.cqt_frequencies(n_bins=bins, fmin=55, bins_per_octave=octave)
        return standardise(librosa.perceptual_weighting(np.abs(cqt) ** 2, hertz, ref=np.max))
    x = np.abs(librosa.stft(y, n_fft=fft, hop_length=hop, pad_mode="reflect"))
    if name.endswith("weighted"):
        x = librosa.perceptual_weighting(
            x**2, librosa.fft_frequencies(sr=rate, n_fft=fft), ref=1.0, amin=1e-10, top_db=99
        )
    else:
        x = np.log10(1 + x)
    return standardise(librosa.filters.mel(sr=rate, n_fft=fft, n_mels=128) @ x)


def features(path: Path, names: list[str]) -> list[np.ndarray]:
    """SoX cuts the silence once; each feature then loads the result."""
    with tempfile.NamedTemporaryFile(suffix=".wav") as cut:
        subprocess.run(["sox", path, cut.name, *SILENCE.split()], check=True, capture_output=True)
        return [feature(Path(cut.name), name) for name in names]


def windows(spectrogram: np.ndarray) -> np.ndarray:
    """(windows, 1, bins, 348): repeated to 2784 frames, with a hop of 174."""
    frames = max(2784, spectrogram.shape[1])
    repeated = np.tile(spectrogram, -(-frames // spectrogram.shape[1]))
    starts = [*range(0, frames - 348, 174), frames - 348]
    return np.stack([repeated[None, :, start : start + 348] for start in starts]).astype(np.float32)


def paper_network(name: str, tags: int) -> Any:
    """The paper's layers, all of them torch's own, in torch's usual memory layout."""
    from torch import nn

    from earmark.networks import NETWORKS

    layers = NETWORKS[name](tags, 128)
    return nn.Sequential(*(nn.Dropout(layer.p) if isinstance(layer, nn.Dropout) else layer for layer in layers))


def train_epoch(network: Any, optimiser: Any, clips: list[np.ndarray], targets: Any) -> None:
    import torch

    for first in range(0, len(clips), 7):
        x = torch.from_numpy(np.concatenate([windows(clip)[:15] for clip in clips[first : first + 7]]))
        y = targets[first : first + 7].repeat_interleave(15, dim=0)
        mix, others = torch.distributions.Beta(0.3, 0.3).sample([len(x), 1]), torch.randperm(len(x))
        x, y = x.lerp(x[others], mix[:, :, None, None]), y.lerp(y[others], mix)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(x), y).backward()
        optimiser.step()


def log_mel(path: Path, frames: int) -> np.ndarray:
    return log_mel_of(librosa.load(path, sr=32000)[0], frames)


def log_mel_of(y: np.ndarray, frames: int) -> np.ndarray:
    y, _ = librosa.effects.trim(y, top_db=60)
    mel = librosa.feature.melspectrogram(y=y, sr=32000, n_fft=1024, hop_length=512, n_mels=128)
    x = standardise(librosa.power_to_db(mel, ref=np.max))
    return np.tile(x, -(-frames // x.shape[1]))


def tag(net: Any, clips: list[Any], frames: int = 128) -> Any:
    import torch

    with torch.no_grad():
        cut = (torch.as_tensor(clip).unfold(1, frames, frames // 2).transpose(0, 1)[:, None] for clip in clips)
        return torch.stack([net(w).softmax(1).mean(0) for w in cut])


def trained(clips: list[Any], targets: Any, epochs: int = 30, frames: int = 128, batch: int = 16, seed: int = 0) -> Any:
    """An ImageNet MobileNetV3, fine-tuned on these spectrograms."""
    import timm
    import torch

    torch.manual_seed(seed)
    rng, train = np.random.default_rng(seed), np.arange(len(clips))
    clips, targets = [*map(torch.from_numpy, clips)], torch.tensor(targets, dtype=torch.float32)
    net = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True, in_chans=1, num_classes=targets.shape[1])
    net = net.to(memory_format=torch.channels_last)
    steps = len(train) // batch
    optimiser = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=epochs * steps)
    for _ in range(epochs):
        for ids in rng.permutation(train)[: steps * batch].reshape(steps, batch):
            starts = [rng.integers(clips[i].shape[1] - frames + 1) for i in ids]
            x = torch.stack([clips[i][None, :, s : s + frames] for i, s in zip(ids, starts, strict=True)])
            mix = rng.beta(0.3, 0.3)
            x, y = mix * x + (1 - mix) * x.flip(0), mix * targets[ids] + (1 - mix) * targets[ids].flip(0)
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(net(x), y).backward()
            optimiser.step()
            schedule.step()
    return net.eval()


def fine_tune(data: Path, fold: int, frames: int = 128) -> float:
    """Accuracy on one fold of a network that was trained on the others."""
    table = pd.read_csv(Path(data) / "labels.csv")
    clips = [log_mel(Path(data) / "audio" / name, frames) for name in table.fname]
    targets = pd.get_dummies(table.labels).to_numpy()
    train, valid = np.flatnonzero(table.fold != fold), np.flatnonzero(table.fold == fold)
    guesses = tag(trained([clips[i] for i in train], targets[train]), [clips[i] for i in valid], frames).argmax(1)
    return float((guesses.numpy() == targets[valid].argmax(1)).mean())
