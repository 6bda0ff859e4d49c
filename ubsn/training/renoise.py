"""What a student learns from: a teacher's results, as targets and as scenes for new noise.

On real pairs alone a student can only equal its teacher. But the teacher's results are plausible
scenes, the more so when shrunk, and under simulated noise they are exact targets. Nothing here
comes from a clean image.
"""

import io

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ubsn import pixels
from ubsn.data import camera
from ubsn.data.camera import gaussian, log_uniform
from ubsn.data.patches import Patches, crop

type Rng = np.random.Generator
SHRINKS = (1, 1.25, 1.5, 2, 3)
LUMA = torch.tensor([0.299, 0.587, 0.114])[:, None, None]


class Lessons:
    """Draws pairs from planes that hold the noisy channels followed by the teacher's."""

    def __init__(self, patches: Patches, simulate: float) -> None:
        self.patches, self.simulate, self.side = patches, simulate, patches.side
        results = [plane[..., plane.shape[2] // 2 :] for plane in patches.planes if simulate]
        self.scenes = [[self._shrunk(result, factor) for factor in SHRINKS] for result in results]
        # Most of a photograph is flat, and flat scenes teach little about keeping detail.
        detail = [np.abs(np.diff(scene[-1], axis=0)).mean() ** 1.5 + 1e-12 for scene in self.scenes]
        self.by_detail = np.cumsum(detail) / np.sum(detail)

    def _shrunk(self, result: np.ndarray, factor: float) -> np.ndarray:
        """Shrinking, or else blurring, gets rid of the noise that the teacher left."""
        x = pixels.to_tensor(result)
        size = [max(self.side, round(side / factor)) for side in x.shape[1:]]
        if factor == 1:
            return _blur(x, 1.0).movedim(0, -1).contiguous().numpy()
        return (
            F.interpolate(x[None], size, mode="bicubic", antialias=True)[0].movedim(0, -1).numpy()
        )

    def draw(self, rng: Rng) -> tuple[Tensor, Tensor]:
        if rng.random() >= self.simulate:
            noisy, target = pixels.to_tensor(self.patches.draw(rng)).chunk(2)
            return noisy, target
        kinds = self._sensor, self.processed, self._white, self._clean
        noisy, target = kinds[rng.choice(4, p=(0.56, 0.31, 0.03, 0.1))](rng)
        turns = int(rng.integers(4))  # for every order of the Bayer cell
        return noisy.rot90(turns, (1, 2)), target.rot90(turns, (1, 2))

    def scene(self, rng: Rng, least: float, detailed: float) -> Tensor:
        """A crop shrunk by `least` or more, which with the chance `detailed` is a busy one."""
        index = int(rng.integers(len(self.scenes)))
        if rng.random() < detailed:
            index = int(np.searchsorted(self.by_detail[:-1], rng.random()))
        scene = self.scenes[index][rng.integers(SHRINKS.index(least), len(SHRINKS))]
        x = pixels.to_tensor(crop(scene, self.side, rng))
        x = x[rng.permutation(3).tolist()] if rng.random() < 0.5 else x
        return (x * log_uniform(rng, 0.7, 1.6)).clamp(0, 1)

    def _sharp_scene(self, rng: Rng) -> Tensor:
        """Shrunk results pasted over one another, with the fine texture of others laid on."""
        x = _cored(self.scene(rng, 2, 0.5))
        for _ in range(rng.integers(3)):
            mask = torch.sigmoid((self._field(rng) - rng.random()) * log_uniform(rng, 5, 60))
            x = x.lerp(_cored(self.scene(rng, 2, 1)), mask)
        if rng.random() < 0.6:
            tint = 1 + gaussian(x[:, :1, :1], rng) * 0.2
            x = x * (self._texture(rng) * tint * log_uniform(rng, 0.04, 0.3)).exp()
        x = x.lerp(_grey(x), rng.random()) if rng.random() < 0.4 else x
        return camera.power(x.clamp(max=1), log_uniform(rng, 0.45, 1.1))

    def _texture(self, rng: Rng) -> Tensor:
        """Grey detail: of a shrunk result, or of a noisy crop drawn out into fibres."""
        if rng.random() < 0.4:
            x = self.scene(rng, 3, 1).mean(0, keepdim=True)
        else:
            grain = _grey(pixels.to_tensor(self.patches.draw(rng))[:3])
            angle, across = rng.uniform(0, np.pi), log_uniform(rng, 0.6, 3)
            along = across * log_uniform(rng, 0.08, 0.8)
            cos, sin = np.cos(angle), np.sin(angle)
            turn = torch.tensor([[along * cos, along * sin, 0], [-across * sin, across * cos, 0]])
            grid = F.affine_grid(turn[None].float(), [1, *grain.shape], align_corners=False)
            x = F.grid_sample(grain[None], grid, "bicubic", "reflection", align_corners=False)[0]
        return _unit(x - _blur(x, log_uniform(rng, 1, 4))) * (self._field(rng) * 0.4).exp()

    def _field(self, rng: Rng) -> Tensor:
        """Smooth and random, with values of about 1 either way."""
        coarse = gaussian(torch.empty(1, 1, *rng.integers(2, 10, 2)), rng)
        return F.interpolate(coarse, self.side, mode="bicubic")[0]

    def _sensor(self, rng: Rng) -> tuple[Tensor, Tensor]:
        """A camera that does nothing about its noise, like SIDD's."""
        scene = self._sharp_scene(rng) if rng.random() < 0.08 else self.scene(rng, 1, 0.25)
        noisy, target = camera.photograph(scene, log_uniform(rng, 4e-4, 0.03), rng)
        return _jpeg(noisy, rng) if rng.random() < 0.1 else noisy, target

    def processed(self, rng: Rng) -> tuple[Tensor, Tensor]:
        """A camera that smooths its noise, in colour above all, leaving it faint and coarse."""
        if rng.random() < 0.3:
            scene = self._sharp_scene(rng)
        else:
            scene = _cored(self.scene(rng, 1, 0.35))
            scene = camera.power(scene, log_uniform(rng, 0.5, 1))
        noise = torch.sub(*camera.photograph(scene, 0.002, rng))
        # Smoothing would turn its skew into a shift of brightness.
        noise = (noise - noise.mean((1, 2), keepdim=True)) * rng.choice((-1, 1))
        grey = _grey(noise)
        luma = _blur(grey, rng.uniform(0.1, 1)) + _blur(grey, 2) * rng.uniform(-0.4, 0.8)
        chroma = gaussian(noise, rng) if rng.random() < 0.5 else noise
        sigma = log_uniform(rng, 0.7, 4)
        chroma = _blur(chroma - _grey(chroma), sigma)
        chroma = chroma - _blur(chroma, 2 * sigma) * rng.uniform(0, 0.8)
        noise = _unit(_unit(luma) + _unit(chroma) * log_uniform(rng, 0.25, 1.3))
        noisy = _eight_bit(scene + noise * log_uniform(rng, 3, 10) / 255)
        return _jpeg(noisy, rng) if rng.random() < 0.7 else noisy, scene

    def _white(self, rng: Rng) -> tuple[Tensor, Tensor]:
        """A sensor with no mosaic: grey, as in a microscope, or in three colours."""
        scene = self._sharp_scene(rng) if rng.random() < 0.5 else self.scene(rng, 2, 0)
        scene = _grey(scene) if rng.random() < 0.5 else scene
        spread = log_uniform(rng, 0.012, 0.15) * (1 + rng.random() * (2 * scene - 1)).sqrt()
        noisy = _eight_bit(scene + spread * gaussian(scene, rng))
        return noisy.expand(3, -1, -1), scene.expand(3, -1, -1)

    def _clean(self, rng: Rng) -> tuple[Tensor, Tensor]:
        """A good photograph, whose faint grain should stay."""
        scene = self._sharp_scene(rng)
        if rng.random() < 0.25:  # Grey texture is the easiest to mistake for noise.
            scene = _grey(scene) + self._texture(rng) * log_uniform(rng, 0.005, 0.06)
            scene = scene.expand(3, -1, -1)
        scene = _eight_bit(scene + gaussian(scene[:1], rng) * rng.uniform(0, 1.5) / 255)
        scene = _jpeg(scene, rng) if rng.random() < 0.3 else scene
        return scene, scene


def _grey(x: Tensor) -> Tensor:
    return (x * LUMA).sum(0, keepdim=True)


def _unit(x: Tensor) -> Tensor:
    return x / (x.square().mean().sqrt() + 1e-8)


def _eight_bit(x: Tensor) -> Tensor:
    return (x.clamp(0, 1) * 255).round() / 255


def _blur(x: Tensor, sigma: float) -> Tensor:
    """Gaussian."""
    distances = (torch.arange(n)[:, None] - torch.arange(n) for n in x.shape[-2:])
    down, across = ((-(d / sigma).square().clamp(max=60) / 2).softmax(1) for d in distances)
    return down @ x @ across.T


def _cored(x: Tensor) -> Tensor:
    """Without faint blotches, of colour above all. A student that kept them would keep noise."""
    smooth = _blur(x, 4)
    luma = _grey(x - smooth)
    return (smooth + F.softshrink(luma, 0.004) + F.softshrink(x - smooth - luma, 0.015)).clamp(0, 1)


def _jpeg(x: Tensor, rng: Rng) -> Tensor:
    file, quality, subsampling = io.BytesIO(), int(rng.integers(70, 100)), int(rng.integers(3))
    image = Image.fromarray(pixels.to_array(x, np.dtype(np.uint8)))
    image.save(file, "JPEG", quality=quality, subsampling=subsampling)
    return pixels.to_tensor(np.asarray(Image.open(file)))
