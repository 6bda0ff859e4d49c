"""Noise of the kinds that a phone's sensor does not make, on `(C, H, W)` arrays from 0 to 1."""

import io

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import convolve
from scipy.special import ndtr

from research.default.scenes import Rng, blur, fractal
from ubsn.data.camera import demosaic, log_uniform

type Pair = tuple[np.ndarray, np.ndarray]
"""An input and its target."""


def white(scene: np.ndarray, rng: Rng) -> np.ndarray:
    """Gaussian noise of 2 to 60 levels, which may grow with the light or across the crop."""
    sigma = rng.uniform(12, 40) if rng.random() < 0.55 else log_uniform(rng, 2, 60)
    noise = rng.standard_normal(scene.shape, np.float32) * sigma / 255
    if rng.random() < 0.2:
        noise *= np.sqrt(1 + rng.random() * (2 * scene - 1))
    if rng.random() < 0.08:
        side = scene.shape[-1]
        noise *= np.exp(0.4 * fractal(rng, 3)[:side, :side])
    return eight_bit(scene + noise)


def grain(scene: np.ndarray, rng: Rng, levels: float, coarsest: float) -> np.ndarray:
    """Film grain, or noise that resizing and compression have smeared."""
    size = rng.uniform(0.3, coarsest)
    noise = _unit(blur(rng.standard_normal(scene[:1].shape, np.float32), size))
    if len(scene) == 1 and coarsest < 1 and rng.random() < 0.4:
        noise = _unit(smeared(rng.standard_normal(scene.shape), rng))
    if len(scene) == 3:
        dyes = blur(rng.standard_normal(scene.shape, np.float32), size * log_uniform(rng, 1, 4))
        noise = _unit(noise + _unit(dyes) * log_uniform(rng, 0.15, 2.5))
    noisy = eight_bit(scene + noise * levels / 255)
    return jpeg(noisy, rng.integers(65, 98)) if rng.random() < 0.3 else noisy


def detector(scene: np.ndarray, rng: Rng) -> Pair:
    """Shot and read noise. The target is the mean of many such frames, so no light is lost."""
    kind = rng.choice(["white", "smeared", "along rows"], p=[0.2, 0.55, 0.25])
    if kind == "smeared":  # What smears the noise smears the scene too.
        scene = blur(scene, log_uniform(rng, 0.4, 1.8))
    photon = log_uniform(rng, 0.003, 0.2) if rng.random() < 0.85 else log_uniform(rng, 5e-4, 1.5)
    counted = rng.poisson(scene / photon) * photon
    excess = rng.uniform(0, 0.7) * (rng.random() < 0.5)  # A multiplier's gain varies.
    read = log_uniform(rng, 0.001, 0.03) * (rng.random() < 0.85)
    spread = np.sqrt(excess**2 * photon * counted + read**2)
    noise = counted - scene + spread * rng.standard_normal(scene.shape, np.float32)

    if kind == "smeared":
        # A colour camera smooths the noise of its hues, which leaves blotches in each channel.
        signs = rng.choice((-1, 1), noise.shape)
        blotches = _unit(blur(noise * signs, rng.uniform(1.2, 3))) * max(rng.uniform(-0.5, 0.7), 0)
        noise = _unit(_unit(smeared(noise, rng)) + blotches) * noise.std() * rng.uniform(0.5, 1)
    elif kind == "along rows":
        noise = blur(noise, (0, log_uniform(rng, 0.33, 0.7)))
    if rng.random() < (0.5 if kind == "smeared" else 0.1):
        offsets = blur(rng.normal(size=(*scene.shape[:2], 1)), (rng.uniform(0.2, 1), 0))
        noise += _unit(offsets) * noise.std() * log_uniform(rng, 0.05, 0.35)

    if photon > 0.2 or rng.random() < 0.5:
        return scene + noise, scene
    # The detector saturates, which lowers the mean of many frames too.
    variance = photon * scene * (1 + excess**2) + read**2
    sigma = np.sqrt(variance * noise.var() / variance.mean()) + 1e-6
    over = (scene - 1) / sigma
    lost = sigma * (over * ndtr(over) + np.exp(-(over**2) / 2) / np.sqrt(2 * np.pi))
    return np.round((scene + noise).clip(max=1) * 255) / 255, scene - lost


def smeared(noise: np.ndarray, rng: Rng) -> np.ndarray:
    """White noise after a blur, a sharper filter, a stencil or demosaicing.

    A network that has met only one shape of spectrum takes any other for detail.
    """
    kind = rng.choice(
        ["blur", "filter", "stencil", "bilinear", "Malvar"], p=[0.1, 0.15, 0.6, 0.05, 0.1]
    )
    if kind == "blur":
        result = blur(noise, rng.uniform(0.45, 1.0))
    elif kind == "filter":
        side = noise.shape[-1]
        across, down = np.meshgrid(np.fft.rfftfreq(side), np.fft.fftfreq(side))
        frequency = np.linalg.norm([across, down * rng.uniform(0.85, 1.15)], rng.uniform(1.5, 4), 0)
        passed = 1 / np.sqrt(1 + (frequency / rng.uniform(0.17, 0.35)) ** rng.uniform(3, 12))
        result = np.fft.irfft2(np.fft.rfft2(noise) * passed)
    elif kind == "stencil":  # Its spectrum may have a ring of zeros, and rise again beyond it.
        centre, corner = rng.uniform(0.8, 2.6), rng.uniform(0.15, 0.8)
        stencil = np.array([[[corner, 1, corner], [1, centre, 1], [corner, 1, corner]]])
        checks = np.indices(noise.shape).sum(0) % 2 * 2 - 1
        result = convolve(noise * (1 + checks * rng.uniform(-1, 1) * rng.integers(2)), stencil)
        result -= blur(result, rng.uniform(0.7, 1.3)) * rng.uniform(0, 0.7)  # sharpened
    else:
        result = np.stack([_demosaiced(plane, kind == "Malvar", rng) for plane in noise])
        result = blur(result, rng.uniform(0.2, 0.7))
    result = _unit(result)
    result += blur(result, rng.uniform(1, 3)) * rng.uniform(-0.5, 0.7) * (rng.random() < 0.5)
    return result + _unit(noise) * rng.uniform(0, 0.15) * (rng.random() < 0.4)


def _demosaiced(raw: np.ndarray, sharp: bool, rng: Rng) -> np.ndarray:
    """One colour from behind a Bayer mosaic, or a mix of the three."""
    if sharp:
        colours = demosaic(torch.from_numpy(raw).float()[None])[0].numpy()
    else:
        rows, columns = np.indices(raw.shape) % 2
        masks = np.stack([rows + columns == count for count in range(3)]).astype(float)
        tent = np.outer([1, 2, 1], [1, 2, 1])[None]
        colours = convolve(raw * masks, tent) / convolve(masks, tent)
    return np.tensordot(rng.dirichlet([0.5] * 3), colours, 1)


def with_flat_shape(pair: Pair, rng: Rng) -> Pair:
    """A frame, a bar, a box or a blown highlight, in the input and the target alike."""
    channels, side, _ = pair[0].shape
    rows, columns = np.mgrid[:side, :side]
    grid = rng.choice([1, 8], p=[0.65, 0.35])
    top, left = rng.integers(side // grid, size=2) * grid
    height, width = rng.integers(1, side // grid // 2 + 1, size=2) * grid
    shapes = [
        rows < height,
        (rows < height) | (columns < width),
        (rows >= top) & (rows < top + height) & (columns >= left) & (columns < left + width),
        np.hypot((rows - top) / height, (columns - left) / width) < 1,
    ]
    inside = np.rot90(shapes[rng.integers(4)], int(rng.integers(4)))
    colour = (0, 1, rng.random((channels, 1, 1)))[rng.integers(3)]
    return np.where(inside, colour, pair[0]), np.where(inside, colour, pair[1])


def with_bright_points(pair: Pair, rng: Rng) -> Pair:
    """Stars or hot pixels. Nothing tells them apart, so both are kept."""
    noisy, target = pair[0].copy(), pair[1].copy()
    rows, columns = rng.integers(noisy.shape[-1], size=(2, rng.integers(1, 5)))
    brightness = noisy.max() + rng.uniform(0.3, 2) if len(noisy) == 1 else 1
    noisy[:, rows, columns] = target[:, rows, columns] = brightness
    return noisy, target


def eight_bit(x: np.ndarray) -> np.ndarray:
    return np.round(x.clip(0, 1) * 255) / 255


def jpeg(x: np.ndarray, quality: int | np.integer) -> np.ndarray:
    levels = np.round(x.clip(0, 1) * 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(levels.transpose(1, 2, 0).squeeze()).save(file, "JPEG", quality=int(quality))
    return np.atleast_3d(np.asarray(Image.open(file))).transpose(2, 0, 1) / 255


def _unit(x: np.ndarray) -> np.ndarray:
    return x / (x.std() + 1e-9)
