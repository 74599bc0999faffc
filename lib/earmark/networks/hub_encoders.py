"""The audio models of transformers, each behind its own front end: (batch, samples) to (batch, steps, dimensions).

They run only to be recorded as ONNX graphs, so tagging needs neither transformers nor the hub.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.signal import get_window
from torch import Tensor, nn
from torch.nn import functional as F

from earmark.networks.spectrum import MelPower

MOST_LAYERS = 6  # whose outputs make a vector


def _spread(layers: Sequence[Tensor]) -> Tensor:
    """Evenly chosen layers side by side. Which depth knows a task best differs from task to task."""
    stride = -(-len(layers) // MOST_LAYERS)
    return torch.cat(list(layers)[::-stride], dim=2)


def _centred(samples: Tensor, fft: int) -> Tensor:
    return F.pad(samples[:, None], (fft // 2, fft // 2), mode="reflect")[:, 0]


class Whisper(nn.Module):
    """Its encoder, with the table of positions cut to the window, which it would else pad to 30 s."""

    def __init__(self, model: Any, front: Any, samples: int) -> None:
        super().__init__()
        self.encoder, self.fft = model.encoder, front.n_fft
        self.mel = MelPower(np.diag(get_window("hann", self.fft)), self.fft, front.hop_length, front.mel_filters)
        self.encoder.config.max_source_positions = steps = samples // front.hop_length // 2
        self.encoder.embed_positions = nn.Embedding.from_pretrained(self.encoder.embed_positions.weight[:steps].clone())

    def front_end(self, samples: Tensor) -> Tensor:
        levels = self.mel(_centred(samples, self.fft))[:, :-1].clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.amax(dim=(1, 2), keepdim=True) - 8).mT + 4) / 4

    def forward(self, samples: Tensor) -> Tensor:
        return _spread(self.encoder(self.front_end(samples), output_hidden_states=True).hidden_states[1:])


class Wav2Vec2(nn.Module):
    def __init__(self, model: Any, front: Any, samples: int) -> None:
        super().__init__()
        self.model, self.standardises = model, front.do_normalize

    def front_end(self, samples: Tensor) -> Tensor:
        return F.layer_norm(samples, samples.shape[1:], eps=1e-7) if self.standardises else samples

    def forward(self, samples: Tensor) -> Tensor:
        return _spread(self.model(self.front_end(samples), output_hidden_states=True).hidden_states[1:])


class AST(nn.Module):
    """The Audio Spectrogram Transformer, on Kaldi's filter bank. A step is a column of patches."""

    def __init__(self, model: Any, front: Any, samples: int) -> None:
        from transformers.audio_utils import mel_filter_bank

        super().__init__()
        self.model, self.front, config = model, front, model.config
        emphasis = np.eye(400) - 0.97 * np.eye(400, k=1)
        emphasis[0, 0] = 0.03
        shaping = (np.eye(400) - 1 / 400) @ emphasis * np.hanning(400)
        kaldi: dict[str, Any] = {"mel_scale": "kaldi", "triangularize_in_mel_space": True}
        bank = mel_filter_bank(257, config.num_mel_bins, 20, front.sampling_rate // 2, front.sampling_rate, **kaldi)
        self.mel, self.frames = MelPower(shaping, 512, 160, bank), config.max_length
        self.columns = (self.frames - config.patch_size) // config.time_stride + 1
        self.heard_columns = min(self.columns, -(-samples // 160 // config.time_stride))

    def front_end(self, samples: Tensor) -> Tensor:
        levels = self.mel(samples).clamp(min=float(np.finfo(np.float32).eps)).log()
        levels = F.pad(levels, (0, 0, 0, self.frames - levels.shape[1]))
        return (levels - self.front.mean) / (2 * self.front.std) if self.front.do_normalize else levels

    def forward(self, samples: Tensor) -> Tensor:
        tokens = _spread(self.model(self.front_end(samples), output_hidden_states=True).hidden_states[1:])
        return tokens[:, 2:].unflatten(1, (-1, self.columns)).mean(dim=1)[:, : self.heard_columns]


class CLAP(nn.Module):
    """Its audio encoder. It always hears ten seconds, so a shorter window is followed by silence."""

    def __init__(self, model: Any, front: Any, samples: int) -> None:
        super().__init__()
        self.model, self.fft, self.length = model.audio_model, front.fft_window_size, front.nb_max_samples
        if self.model.config.enable_fusion:
            raise ValueError("only CLAP's unfused models are supported")
        bank = front.mel_filters_slaney
        self.mel = MelPower(np.diag(get_window("hann", self.fft)), self.fft, front.hop_length, bank)

    def front_end(self, samples: Tensor) -> Tensor:
        padded = _centred(F.pad(samples, (0, self.length - samples.shape[1])), self.fft)
        return 10 * self.mel(padded).clamp(min=1e-10).log10()[:, None]

    def forward(self, samples: Tensor) -> Tensor:
        steps = self.model(self.front_end(samples)).last_hidden_state.mean(dim=2).mT
        return steps[:, : -(-steps.shape[1] * samples.shape[1] // self.length)]


FAMILIES: dict[str, type[nn.Module]] = {  # by the `model_type` in config.json
    "whisper": Whisper,
    "wav2vec2": Wav2Vec2,
    "audio-spectrogram-transformer": AST,
    "clap": CLAP,
}


def hub_encoder(folder: Path, samples: int) -> nn.Module:
    """The model in the folder, for windows of so many samples. Only safetensors are read, and none of its code runs."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    safely: dict[str, Any] = {"use_safetensors": True, "trust_remote_code": False, "use_kernels": False}
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager", **safely)
    front = transformers.AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
    return FAMILIES[model.config.model_type](model, front, samples).eval().requires_grad_(False)
