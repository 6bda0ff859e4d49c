"""Random crops of planes."""

from collections.abc import Sequence

import numpy as np


class Patches:
    """Crops of planes of at least their size, each pixel about as likely as any other."""

    def __init__(self, planes: Sequence[np.ndarray], side: int) -> None:
        self.side = min(side, max(min(plane.shape[:2]) for plane in planes))
        self.planes = [plane for plane in planes if min(plane.shape[:2]) >= self.side]
        self._ends = np.cumsum([plane.size for plane in self.planes])

    def plane(self, rng: np.random.Generator) -> np.ndarray:
        return self.planes[np.searchsorted(self._ends, rng.integers(self._ends[-1]), "right")]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return crop(self.plane(rng), self.side, rng)


def crop(plane: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """A square from anywhere, in any of its eight orientations."""
    return oriented(plane[square(plane, side, rng)], rng)


def square(plane: np.ndarray, side: int, rng: np.random.Generator) -> tuple[slice, slice]:
    top, left = (rng.integers(size - side + 1) for size in plane.shape[:2])
    return slice(top, top + side), slice(left, left + side)


def oriented(image: np.ndarray, rng: np.random.Generator, may_turn: bool = True) -> np.ndarray:
    """Flipped and turned at random. Without `may_turn`, rows stay rows."""
    turned = np.rot90(image, int(rng.integers(4)) * (1 if may_turn else 2))
    return turned[::-1] if rng.integers(2) else turned
