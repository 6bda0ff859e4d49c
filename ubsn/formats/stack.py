"""Planes that are read from their file only when they are asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ubsn import pixels
from ubsn.errors import reading


@dataclass(frozen=True, eq=False)
class Stack(Sequence):
    """A sequence of `(H, W, C)` planes of one shape. A photograph is a stack of one plane.

    Each access reads and decodes anew, from any thread, and leaves no file open.
    """

    shape: tuple[int, int, int, int]
    """`(planes, H, W, C)`."""
    dtype: np.dtype
    read: Callable[[int], np.ndarray]
    ordered: bool = False
    """Whether neighbouring planes may be adjacent in time or depth."""
    alpha: int = 0
    """How many of the last channels are transparency."""

    @classmethod
    def of(cls, planes: np.ndarray, ordered: bool = False) -> "Stack":
        """The stack of an array `(planes, H, W, C)` that is already in memory."""
        count, height, width, channels = planes.shape
        return cls((count, height, width, channels), planes.dtype, planes.__getitem__, ordered)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        return self.read(range(len(self))[index])

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.read, range(len(self)))

    def loaded(self) -> "Stack":
        """The same stack with all its planes in memory."""
        return replace(self, read=list(self).__getitem__)

    def without_alpha(self) -> "Stack":
        channels = self.shape[3] - self.alpha

        def read(index: int) -> np.ndarray:
            return self.read(index)[..., :channels]

        return Stack((*self.shape[:3], channels), self.dtype, read, self.ordered)


def in_file(
    path: Path,
    shape: tuple[int, int, int, int],
    dtype: np.dtype,
    decode: Callable[[int], np.ndarray],
    ordered: bool = False,
    alpha: int = 0,
) -> Stack:
    """Refuse what a file declares before anything is allocated, and name it in later errors."""
    _, height, width, channels = shape
    pixels.check_size(height * width)
    pixels.as_planes(np.zeros((min(height, 1), min(width, 1), channels), dtype))

    def read(index: int) -> np.ndarray:
        with reading(path):
            return pixels.as_planes(decode(index).reshape(shape[1:]))[0]

    return Stack(shape, dtype, read, ordered, alpha)
