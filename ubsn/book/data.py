"""Blocks of camera noise: from the folder `sidd`, or from the simulated camera if that is empty."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ubsn import pixels
from ubsn.data import samples, sources
from ubsn.errors import require

type Pairs = list[tuple[np.ndarray, np.ndarray]]


def source(sidd: str) -> str:
    """The data's name, for a caption."""
    return "SIDD" if sidd else "the simulated camera"


def scratch() -> Path:
    """A new, empty folder, which is removed when Python ends."""
    path = tempfile.mkdtemp(prefix="ubsn-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return Path(path)


@cache
def folder(sidd: str) -> Path:
    """The data as `ubsn.train` and `ubsn.evaluate` take it."""
    return Path(sidd).expanduser() if sidd else samples.write_blocks(scratch())


def pairs(sidd: str, count: int, side: int = samples.BLOCK) -> Pairs:
    """The middles of so many noisy and clean validation blocks, as 8-bit RGB arrays."""
    if sidd:
        found = list(sources.pairs(_spread(sidd, "val", count)))
    else:
        found = [samples.block("val", index) for index in range(count)]
    return [(pixels.middle(noisy, side), pixels.middle(clean, side)) for noisy, clean in found]


def images(
    sidd: str, count: int, side: int = samples.BLOCK, split: sources.Split = "val"
) -> Tensor:
    """The middles of so many noisy blocks, as `(count, 3, side, side)` from 0 to 1."""
    if sidd:
        found = (item.noisy()[0] for item in _spread(sidd, split, count))
    else:
        found = (samples.block(split, index)[0] for index in range(count))
    return torch.stack([pixels.to_tensor(pixels.middle(noisy, side)) for noisy in found])


def most_contrast(sidd: str, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A pair that is worth showing: of 24, the one whose clean image has the most contrast."""
    return max(pairs(sidd, 24, side), key=lambda pair: pair[1].mean(2).std())


def _spread(sidd: str, split: sources.Split, count: int) -> list[sources.Item]:
    """An even sample of the split."""
    items = sources.items(folder(sidd), split)
    require(count <= len(items), f"{sidd} has {len(items)} {split} blocks, fewer than {count}")
    return [items[index] for index in np.linspace(0, len(items) - 1, count).astype(int)]
