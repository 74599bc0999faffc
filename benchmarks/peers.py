"""The other side of each comparison, as it runs in processes of its own."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import soundfile
import torch
from threadpoolctl import threadpool_limits

import plain
from earmark.audio.decode import Sound
from earmark.audio.effects import Effect
from earmark.audio.silence import active, keep_and_normalise, kept_samples
from earmark.recipes.settings import Plan, Recipe


def share_cores(workers: int) -> None:
    """With a process for each core, more threads only get in the way."""
    if workers > 1:
        threadpool_limits(1)
        torch.set_num_threads(1)


def save(make: Callable[[Path, list[str]], list[np.ndarray]], names: list[str], folder: Path, path: Path) -> None:
    for name, values in zip(names, make(path, names), strict=True):
        np.save(folder / f"{path.stem}-{name}.npy", values.astype(np.float16))


def _loaded(path: Path, rate: int) -> torch.Tensor:
    """Neither peer has SoX's silence step, so both get earmark's, which spares them starting a program."""
    import torchaudio

    sound = Sound(*soundfile.read(path, dtype="float32"))
    samples = torch.from_numpy(keep_and_normalise(sound, kept_samples(sound, "ends")).samples)
    return _built(torchaudio.transforms.Resample, sound.rate, rate)(samples)


@functools.cache
def _built(kind: type, *arguments: Any, **options: Any) -> Any:
    return kind(*arguments, **options)


def with_torchaudio(path: Path, names: list[str]) -> list[np.ndarray]:
    from torchaudio.transforms import MelScale, Spectrogram

    rate, fft, hop = plain.FEATURES[names[0]]
    magnitude = _built(Spectrogram, fft, hop_length=hop, power=1)(_loaded(path, rate))
    mel = _built(MelScale, 128, rate, n_stft=fft // 2 + 1, norm="slaney", mel_scale="slaney")
    return [plain.standardise(mel(torch.log10(1 + magnitude)).numpy())]


def with_nnaudio(path: Path, names: list[str]) -> list[np.ndarray]:
    from nnAudio.features import CQT2010v2

    rate, _, hop = plain.FEATURES[names[0]]
    layout = {"fmin": 55, "n_bins": 84, "bins_per_octave": 12}
    if rate != 32000:
        layout |= {"n_bins": 128, "bins_per_octave": 16}
    cqt = _built(CQT2010v2, rate, hop, pad_mode="constant", earlydownsample=False, verbose=False, **layout)
    power = cqt(_loaded(path, rate))[0].numpy() ** 2
    return [plain.standardise(librosa.perceptual_weighting(power, librosa.cqt_frequencies(**layout), ref=np.max))]


FEATURE_PEERS = [
    *(("torchaudio", with_torchaudio, name) for name in ("mel_n", "mel")),
    *(("nnAudio", with_nnaudio, name) for name in ("cqt_n_weighted", "cqt_weighted")),
]


EFFECTS = {  # librosa's, then earmark's
    "Activity detection": (lambda s: librosa.effects.split(s.samples, top_db=40), active),
    "Stretch": (lambda s: librosa.effects.time_stretch(s.samples, rate=0.81, n_fft=1024), Effect("stretch", 0.81)),
    "Pitch shift": (
        lambda s: librosa.effects.pitch_shift(s.samples, sr=s.rate, n_steps=2, n_fft=1024),
        Effect("shift", 2),
    ),
}


@functools.cache
def sounds(effect: str, paths: tuple[Path, ...]) -> list[Sound]:
    """As the 2018 system has them: activity is detected at the file's rate, and the rest is done at 16 kHz."""
    return [Sound(*librosa.load(path, sr=None if effect == "Activity detection" else 16000)) for path in paths]


def effect_seconds(effect: str, side: int, paths: tuple[Path, ...]) -> float:
    ready, start = sounds(effect, paths), time.perf_counter()
    for sound in ready:
        EFFECTS[effect][side](sound)
    return time.perf_counter() - start


@functools.cache
def _training(recipe: Recipe, paths: tuple[Path, ...]) -> tuple[Any, ...]:
    network = plain.paper_network(recipe.network, 9)
    clips = [plain.features(path, [recipe.feature.name])[0] for path in paths]
    return network, torch.optim.Adam(network.parameters()), clips, torch.eye(9)[: len(paths)]


def epoch(recipe: Recipe, paths: tuple[Path, ...]) -> float:
    ready, start = _training(recipe, paths), time.perf_counter()
    plain.train_epoch(*ready)
    return time.perf_counter() - start


@torch.no_grad()
def ensemble(plan: Plan, clips: list[list[np.ndarray]]) -> None:
    networks = [_built(plain.paper_network, recipe.network, 10).eval() for recipe in plan.recipes]
    for features in clips:
        windows = (torch.from_numpy(plain.windows(feature)) for feature in features)
        torch.stack([network(x).softmax(1).mean(0) for network, x in zip(networks, windows, strict=True)]).mean(0)


def baseline_tags(paths: list[Path]) -> None:
    import timm

    network = _built(timm.create_model, "mobilenetv3_large_100", in_chans=1, num_classes=10)
    network = network.to(memory_format=torch.channels_last).eval()
    plain.tag(network, [torch.from_numpy(plain.log_mel(path, 128)) for path in paths])
