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

SCENES = "astronaut", "chelsea", "coffee"
BLOCK = 256
BLOCK_ZOOM = 4
"""A block of SIDD is a small part of a large photograph, and holds little detail."""


def photograph(
    name: str, shot: float, seed: int = 0, zoom: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """A noisy and a clean 8-bit picture from the simulated camera."""
    return _through_camera(_scene(name), zoom, shot, np.random.default_rng(seed))


def block(split: str, index: int) -> tuple[np.ndarray, np.ndarray]:
    """A noisy and a clean block like SIDD's. Each index has its own place, phone and noise.

    The split `train` takes the left half of each photograph, and `val` the right half.
    """
    half = int(split != "train")
    scene = np.array_split(_scene(SCENES[index % len(SCENES)]), 2, axis=1)[half]
    rng = np.random.default_rng([index, half])
    if split == "train" and index % 2:  # The photographs are all warm, which would teach a tint.
        scene = scene[..., rng.permutation(3)]
    side = BLOCK // BLOCK_ZOOM
    top, left = (rng.integers(size - side + 1) for size in scene.shape[:2])
    shot = np.exp(rng.uniform(np.log(0.003), np.log(0.015)))
    return _through_camera(scene[top : top + side, left : left + side], BLOCK_ZOOM, shot, rng)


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


def write_blocks(folder: Path, train: int = 48, val: int = 16) -> Path:
    """Lay out `train/noisy`, `val/noisy` and `val/clean`, which share no part of a scene."""
    for kind in ("train/noisy", "val/noisy", "val/clean"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for index in range(train):
        noisy, _ = block("train", index)
        Image.fromarray(noisy).save(folder / f"train/noisy/{index:02}.png", compress_level=0)
    for index in range(val):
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
