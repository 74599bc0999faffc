"""Power spectra in torch, from operations that every ONNX runtime has."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


class MelPower(nn.Module):
    """(batch, samples) to (batch, frames, bins), with no padding.

    Args:
        shaping: The (samples, samples) matrix that a frame is multiplied by, such as a window on the diagonal.
        fft: The length of the transform, to which a frame is filled with zeros.
        hop: Samples from one frame to the next.
        bank: (fft // 2 + 1, bins).
    """

    def __init__(self, shaping: np.ndarray, fft: int, hop: int, bank: np.ndarray) -> None:
        super().__init__()
        basis = np.fft.rfft(shaping, fft).T
        self.basis = nn.Buffer(torch.tensor(np.vstack([basis.real, basis.imag])[:, None], dtype=torch.float32))
        self.hop, self.bank = hop, nn.Buffer(torch.tensor(bank, dtype=torch.float32))

    def forward(self, samples: Tensor) -> Tensor:
        real, imaginary = F.conv1d(samples[:, None], self.basis, stride=self.hop).square().chunk(2, dim=1)
        return (real + imaginary).mT @ self.bank
