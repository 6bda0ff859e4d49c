"""Data that needs no download: scikit-image's public-domain and CC0 pictures, made noisy."""

from functools import cache
from pathlib import Path

import numpy as np
import skimage.data
import torch.nn.functional as F
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from ubsn import pixels
from ubsn.data import camera

TRAIN = "coffee", "rocket", "immunohistochemistry", "retina"
VAL = "astronaut", "chelsea"
BLOCK = 256


def photograph(
    name: str, shot: float, seed: int = 0, zoom: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """A noisy and a clean 8-bit picture from the simulated camera."""
    return _through_camera(_scene(name), zoom, shot, np.random.default_rng(seed))


def block(split: str, index: int) -> tuple[np.ndarray, np.ndarray]:
    """A noisy and a clean block like SIDD's. Each index has its own place, phone and noise."""
    names = TRAIN if split == "train" else VAL
    scene = _scene(names[index % len(names)])
    rng = np.random.default_rng([index, len(names)])
    side = BLOCK // 2
    top, left = (rng.integers(size - side + 1) for size in scene.shape[:2])
    shot = np.exp(rng.uniform(np.log(0.003), np.log(0.015)))
    return _through_camera(scene[top : top + side, left : left + side], 2, shot, rng)


def micrograph(seed: int = 0, tissue: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """A noisy and a clean 12-bit grey picture, with shot and read noise.

    It shows made-up fluorescent nuclei and filaments, or else a photograph of stained tissue.
    """
    rng, photons = np.random.default_rng(seed), 20
    nuclei, course, stain = (
        (field := gaussian_filter(rng.normal(size=(512, 512)), size)) / field.std()
        for size in (10, 14, 30)
    )
    light = 0.03 + expit(25 * (nuclei - 1.2)) / 2 + np.exp(-150 * course**2) * expit(stain) / 2
    if tissue:
        light = 1 - skimage.data.immunohistochemistry().mean(2) / 255
    counts = rng.poisson(light * photons) + rng.normal(0, 1, light.shape)
    noisy, clean = (300 + 1800 * x for x in (counts / photons, light))
    return noisy.round().clip(0, 4095).astype(np.uint16), clean.round().astype(np.uint16)


def write_blocks(folder: Path) -> Path:
    """Lay out `train/noisy`, `val/noisy` and `val/clean`, with no scene in both splits."""
    for kind in ("train/noisy", "val/noisy", "val/clean"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for index in range(48):
        noisy, _ = block("train", index)
        Image.fromarray(noisy).save(folder / f"train/noisy/{index:02}.png", compress_level=0)
    for index in range(16):
        noisy, clean = block("val", index)
        Image.fromarray(noisy).save(folder / f"val/noisy/{index:02}.png", compress_level=0)
        Image.fromarray(clean).save(folder / f"val/clean/{index:02}.png", compress_level=0)
    return folder


@cache
def _scene(name: str) -> np.ndarray:
    return pixels.middle(getattr(skimage.data, name)(), 512)


def _through_camera(
    picture: np.ndarray, zoom: int, shot: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Enlarging makes these small web pictures about as sharp, pixel for pixel, as a phone's."""
    scene = F.interpolate(pixels.to_tensor(picture)[None], scale_factor=zoom, mode="bicubic")[0]
    height, width = (side // 2 * 2 for side in scene.shape[1:])
    noisy, clean = camera.photograph(scene[:, :height, :width].clamp(0, 1), shot, rng)
    return pixels.to_array(noisy, np.dtype(np.uint8)), pixels.to_array(clean, np.dtype(np.uint8))
