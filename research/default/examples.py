"""The pairs that the two networks of the default model are tuned on.

Their scenes are drawn by code, or are the student's results on noisy SIDD blocks.
"""

from dataclasses import dataclass

import numpy as np
import torch

from research.default import noises, scenes
from research.default.noises import Pair
from research.default.scenes import Rng
from ubsn.data import camera
from ubsn.data.camera import log_uniform
from ubsn.training.renoise import Lessons

type Drawings = dict[str, np.ndarray]
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def draw_scenes(share: float = 1.0) -> Drawings:
    """Drawing is slow beside a training step, so it is done once."""
    rng = np.random.default_rng(0)
    textures = [scenes.texture(rng) for _ in range(round(200 * share))]
    kinds = {
        "leaves": (900, lambda: scenes.dead_leaves(rng, textures)),
        "surfaces": (400, lambda: scenes.surface(rng, textures)),
        "cells": (900, lambda: scenes.fluorescence(rng)),
        "graphics": (150, lambda: scenes.graphic(rng)),
    }
    return {
        name: np.stack([draw().astype(np.float32) for _ in range(round(count * share))])
        for name, (count, draw) in kinds.items()
    }


@dataclass(frozen=True)
class Examples:
    drawings: Drawings
    lessons: Lessons
    channels: int
    shares: dict[str, int]
    """How often each of the methods from `real` to `boosted` is used."""

    def draw(self, rng: Rng) -> tuple[np.ndarray, np.ndarray, float]:
        """An input, its target, and the boost with which the network is to be run."""
        kind = _choose(rng, **self.shares)
        boost = rng.uniform(0.5, 2) if kind == "boosted" else 0.0
        pair = self.boosted(rng, boost) if boost else getattr(self, kind)(rng)
        if rng.random() < 0.2:
            pair = noises.with_flat_shape(pair, rng)
        if rng.random() < 0.03:
            pair = noises.with_bright_points(pair, rng)
        turns = int(rng.integers(4))
        noisy, target = (np.rot90(x, turns, (1, 2)).astype(np.float32) for x in pair)
        return noisy, target, boost

    def real(self, rng: Rng) -> Pair:
        """A noisy SIDD crop, and what the student made of it."""
        both = self.lessons.patches.draw(rng).transpose(2, 0, 1)
        return self._in_channels(both[:3]), self._in_channels(both[3:])

    def sensor(self, rng: Rng) -> Pair:
        """The simulated camera."""
        if rng.random() < 0.15:
            scene = torch.from_numpy(self._scene(rng)).float()
            shot = log_uniform(rng, 2e-4, 0.02)
        else:
            scene = self.lessons.scene(rng, least=1, detailed=0.25)
            shot = log_uniform(rng, 4e-4, 0.03)
        noisy, target = (x.numpy() for x in camera.photograph(scene, shot, rng))
        if rng.random() < 0.1:
            noisy = noises.jpeg(noisy, rng.integers(70, 100))
        return self._in_channels(noisy), self._in_channels(target)

    def processed(self, rng: Rng) -> Pair:
        """A camera that smooths its noise."""
        noisy, target = self.lessons.processed(rng)
        return self._in_channels(noisy.numpy()), self._in_channels(target.numpy())

    def white(self, rng: Rng) -> Pair:
        scene = self._in_channels(self._scene(rng))
        if self.channels == 3 and rng.random() < 0.06:  # a toned print
            tint = rng.uniform(0.7, 1, (3, 1, 1)) ** rng.integers(2)
            return noises.white(scene[:1], rng) * tint, scene[:1] * tint
        return noises.white(scene, rng), scene

    def grain(self, rng: Rng) -> Pair:
        """Without colour, faint grain on a rough surface cannot be told from that surface."""
        if self.channels == 1:
            scene = self._in_channels(self._scene(rng, leaves=55, surfaces=5, results=36))
            levels = log_uniform(rng, 3, 25)
        else:
            scene = self._scene(rng, leaves=50, surfaces=25, results=22)
            levels = log_uniform(rng, 2, 25)
        return noises.grain(scene, rng, levels, coarsest=0.9), scene

    def clean(self, rng: Rng) -> Pair:
        """A good photograph or a screenshot, which should come back as it is."""
        if rng.random() < 0.15:
            x = self._in_channels(self._drawing("graphics", rng))
        else:
            surfaces = 40 if self.channels == 3 else 3
            x = self._scene(rng, leaves=50, surfaces=surfaces, results=10, graphics=0)
            x = self._in_channels(x)
            if rng.random() < 0.3:  # sharpened
                x = x + (x - scenes.blur(x, 1)) * rng.uniform(0, 1.2)
            x = noises.eight_bit(x + rng.normal(0, rng.uniform(0, 1.5) / 255, x[:1].shape))
        if rng.random() < 0.3:
            x = noises.jpeg(x, rng.integers(70, 98) if rng.random() < 0.75 else rng.integers(8, 70))
        return x, x

    def micrograph(self, rng: Rng) -> Pair:
        if self.channels == 1:
            scene = self._drawing("cells", rng) if rng.random() < 0.92 else self._scene(rng)[:1]
            return noises.detector(scene * log_uniform(rng, 0.5, 1.3), rng)
        stains = [self._drawing("cells", rng) * log_uniform(rng, 0.4, 1) for _ in range(3)]
        pairs = np.concatenate([noises.detector(stain, rng) for stain in stains], axis=1)
        used = rng.permutation([True, rng.random() < 0.7, rng.random() < 0.5])
        noisy, target = (pairs * used[:, None, None]).clip(0, 1)
        return noisy, target

    def boosted(self, rng: Rng, boost: float) -> Pair:
        """The higher the boost, the stronger and coarser the grain, and the smoother the target."""
        scene = self._in_channels(self._scene(rng, leaves=55, surfaces=0, results=41))
        faint = 0.008 * boost
        target = scene - (scene - scenes.blur(scene, 1.5)).clip(-faint, faint)
        levels = log_uniform(rng, 2, 14) * (1 + boost / 2)
        return noises.grain(scene, rng, levels, coarsest=0.7 + 0.5 * boost), target

    def _scene(self, rng: Rng, **changes: float) -> np.ndarray:
        """Something like a sharp colour photograph. The changes are to the shares of its kinds."""
        shares = {"leaves": 58, "surfaces": 12, "results": 26, "graphics": 4} | changes
        kind = _choose(rng, **shares)
        if kind == "results":
            return self.lessons.scene(rng, least=2, detailed=0.8).numpy()
        x = self._drawing(kind, rng)
        if kind == "graphics":  # as a scanner sees it
            return scenes.blur(x, rng.uniform(0.3, 1)) * rng.uniform(0.6, 0.9) + rng.uniform(0, 0.1)
        if self.channels == 3 and rng.random() < 0.4:  # vivid
            x = x + (x - x.mean(0)) * rng.uniform(0, 1.5)
            x = x + (x - x.mean()) * rng.uniform(0, 0.8)
            x = scenes.blur(x.clip(0, 1), 0.4)
        return (x ** log_uniform(rng, 0.7, 1.5) * rng.uniform(0.75, 1.15)).clip(0, 1)

    def _drawing(self, kind: str, rng: Rng) -> np.ndarray:
        side = self.lessons.side
        x = self.drawings[kind][rng.integers(len(self.drawings[kind]))]
        top, left = rng.integers(scenes.SIDE - side + 1, size=2)
        x = x[rng.permutation(len(x)), top : top + side, left : left + side]
        return x[:, ::-1].copy() if rng.integers(2) else x

    def _in_channels(self, x: np.ndarray) -> np.ndarray:
        return np.tensordot(LUMA, x, 1)[None] if self.channels == 1 else x


def _choose(rng: Rng, **shares: float) -> str:
    weights = np.array(list(shares.values()))
    return str(rng.choice(list(shares), p=weights / weights.sum()))
