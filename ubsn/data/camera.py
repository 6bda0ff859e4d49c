"""A simulated camera: Bayer mosaic, shot and read noise, demosaicing, colour matrix, gamma.

Demosaicing spreads each sensor value over its neighbours, so the noise comes out correlated, as
SIDD's is. The constants come from SIDD's noisy training blocks alone: undoing the sRGB curve and
one 3x3 matrix per phone leaves images that Malvar's filters reproduce up to quantisation.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# Sensor to linear sRGB for the five phones, before the tint that all of them share.
_MATRICES = np.array(
    [
        [[1.08, -0.40, 0.32], [-0.16, 1.36, -0.20], [0.00, -0.55, 1.55]],
        [[1.15, -0.36, 0.21], [-0.17, 1.27, -0.10], [-0.02, -0.42, 1.44]],
        [[1.61, -0.41, -0.20], [-0.18, 1.54, -0.36], [0.04, -0.35, 1.31]],
        [[1.18, -0.70, 0.52], [-0.15, 1.35, -0.20], [-0.02, -0.54, 1.56]],
        [[1.12, -0.44, 0.32], [-0.14, 1.05, 0.09], [-0.01, -0.32, 1.33]],
    ]
) / np.array([0.83, 1.0, 1.05])


def _demosaicing_kernel() -> Tensor:
    """The filters of Malvar, He and Cutler (ICASSP 2004), for a whole RGGB cell at a time."""

    def mirror(*quarter: list[float]) -> np.ndarray:
        return np.pad(np.array(quarter) / 8, (0, 2), "reflect")

    same = mirror([0, 0, 0], [0, 0, 0], [0, 0, 8])
    green = mirror([0, 0, -1], [0, 0, 2], [-1, 2, 4])
    along = mirror([0, 0, 0.5], [0, -1, 0], [-1, 4, 5])
    across = mirror([0, 0, -1.5], [0, 2, 0], [-1.5, 0, 6])
    filters = [same, along, along.T, across, green, same, same, green, across, along.T, along, same]
    shifts = [((row, 1 - row), (column, 1 - column)) for row in (0, 1) for column in (0, 1)] * 3
    return torch.tensor(np.stack(list(map(np.pad, filters, shifts)))[:, None], dtype=torch.float32)


_DEMOSAIC = _demosaicing_kernel()


def _generator(rng: np.random.Generator) -> torch.Generator:
    return torch.Generator().manual_seed(int(rng.integers(2**62)))


def gaussian(like: Tensor, rng: np.random.Generator) -> Tensor:
    return torch.randn(like.shape, generator=_generator(rng))


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def photograph(scene: Tensor, shot: float, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A noisy and a noise-free picture of an sRGB scene `(3, H, W)` with even sides.

    `shot` is the variance of a green sensor value over its mean. SIDD's runs from 0.001 to 0.025.
    The phone, its white balance and its read noise are drawn at random.
    """
    matrix = torch.tensor(rng.choice(_MATRICES) + rng.normal(0, 0.02, (3, 3)), dtype=torch.float32)
    linear = torch.where(scene < 0.04045, scene / 12.92, power((scene + 0.055) / 1.055, 2.4))
    raw = _mosaic(_mix(matrix.inverse(), linear).clamp(0, 1))
    gains = torch.tensor([rng.uniform(1.4, 2.8), 1, rng.uniform(1.4, 2.8)], dtype=torch.float32)
    gain = _mosaic(gains[:, None, None].expand_as(scene))
    read = shot * (shot / 0.005) ** 0.5 * log_uniform(rng, 0.001, 0.05)
    counted = torch.poisson(raw / (shot * gain), _generator(rng)) * shot * gain
    measured = counted + read**0.5 * gain * gaussian(raw, rng)
    if rng.random() < 0.5:  # Some sensors clip at black, which lifts the mean of many frames too.
        spread = (shot * gain * raw + read * gain**2).sqrt()
        density = (-(raw / spread).square().clamp(max=60) / 2).exp() / (2 * np.pi) ** 0.5
        measured, raw = (
            measured.clamp(min=0),
            raw * torch.special.ndtr(raw / spread) + spread * density,
        )
    linear = _mix(matrix, demosaic(torch.stack([measured.clamp(max=1), raw]))).clamp(0, 1)
    srgb = torch.where(linear < 0.0031308, linear * 12.92, 1.055 * power(linear, 1 / 2.4) - 0.055)
    return (srgb[0] * 255).round() / 255, srgb[1]


def demosaic(raw: Tensor) -> Tensor:
    """RGGB mosaics `(N, H, W)` to `(N, 3, H, W)`."""
    padded = F.pad(raw[:, None], [2] * 4, "reflect")
    return F.pixel_shuffle(F.conv2d(padded, _DEMOSAIC, stride=2), 2)


def power(x: Tensor, exponent: float) -> Tensor:
    return (x.clamp(min=1e-6).log() * exponent).exp()  # several times faster than pow


def _mix(matrix: Tensor, x: Tensor) -> Tensor:
    return (matrix @ x.flatten(-2)).view(x.shape)


def _mosaic(x: Tensor) -> Tensor:
    raw = x[1].clone()
    raw[::2, ::2], raw[1::2, 1::2] = x[0, ::2, ::2], x[2, 1::2, 1::2]
    return raw
