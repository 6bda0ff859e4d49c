"""A few crops of a few planes, which stand for any amount of data."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from ubsn.data.sources import Item
from ubsn.errors import InputError
from ubsn.formats import Stack

CROPS, SIDE = 9, 192
NEIGHBOURS = 3


@dataclass(frozen=True)
class Crop:
    """The same window of a plane and of its neighbours in a stack, if it has any."""

    planes: np.ndarray
    """`(planes, H, W, C)`, in the file's type."""
    centre: int = 0
    """The plane that is judged."""

    @property
    def noisy(self) -> np.ndarray:
        return self.planes[self.centre].astype(float)


def sample(items: Sequence[Item], rng: np.random.Generator) -> list[Crop]:
    """Up to nine crops, spread evenly over the files. An unreadable file is passed over."""
    crops: list[Crop] = []
    for index, count in _shares(len(items), 2 * CROPS, rng.random()):
        with suppress(InputError):
            stacks = items[index].stacks()
            for number, share in _shares(len(stacks), count, rng.random()):
                crops += _from_stack(stacks[number], share, rng)
    # Any blur does well on an empty field, so the busier of each two is kept.
    pairs = np.array_split(np.arange(len(crops)), CROPS)
    return [max((crops[index] for index in pair), key=_detail) for pair in pairs if len(pair)]


def _detail(crop: Crop) -> float:
    """The variance at a middle scale, which is mostly the scene's, over that at the finest."""
    noisy = crop.noisy
    middle = ndimage.uniform_filter(noisy, (5, 5, 1)) - ndimage.uniform_filter(noisy, (15, 15, 1))
    fine = noisy - ndimage.uniform_filter(noisy, (3, 3, 1))
    return middle.var() / (fine.var() or 1)


def _shares(size: int, count: int, phase: float = 0.5) -> list[tuple[int, int]]:
    """Deal `count` draws evenly over `size` things: each chosen index, and how often it came."""
    draws = ((np.arange(count) + phase) * size / count).astype(int)
    indices, counts = np.unique(draws[draws < size], return_counts=True)
    return list(zip(indices.tolist(), counts.tolist(), strict=True))


def _from_stack(stack: Stack, count: int, rng: np.random.Generator) -> Iterator[Crop]:
    length = min(len(stack), 2 * NEIGHBOURS + 1) if stack.ordered else 1
    if length > 1:
        count = -(-count // 4)  # Each costs several planes.
    for start, share in _shares(len(stack) - length + 1, count):
        middle = stack[start + length // 2]
        for window in _windows(middle, share, rng):
            planes = [
                (middle if offset == length // 2 else stack[start + offset])[window].copy()
                for offset in range(length)
            ]
            yield Crop(np.stack(planes), length // 2)


def _windows(plane: np.ndarray, count: int, rng: np.random.Generator) -> list[tuple[slice, slice]]:
    """Up to `count` random windows that do not overlap."""
    starts = []
    for size in plane.shape[:2]:
        side = min(size, SIDE)
        starts.append(range(rng.integers(size % side + 1), size - side + 1, side))
    corners = rng.permutation(list(product(*starts)))[:count]
    return [np.s_[top : top + SIDE, left : left + SIDE] for top, left in corners]
