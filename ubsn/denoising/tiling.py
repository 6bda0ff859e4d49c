"""Tiles whose results join without seams, because each is run with all the context it can see."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any


@dataclass(frozen=True)
class Span:
    """One axis of a tile."""

    core: slice
    """What the tile is responsible for."""
    window: slice
    """What it reads."""

    @property
    def inner(self) -> slice:
        """The core's place in the window."""
        return slice(self.core.start - self.window.start, self.core.stop - self.window.start)


def spans(size: int, tile: int, reach: int, multiple: int) -> list[Span]:
    """Even cores of about `tile` at most. Every cut inside the axis falls on a multiple."""
    cells = math.ceil(size / multiple)
    halo = math.ceil(reach / multiple) * multiple
    count = 1 if size <= tile + halo else min(cells, math.ceil(size / tile))
    cuts = [min(size, cells * index // count * multiple) for index in range(count + 1)]
    return [
        Span(slice(start, stop), slice(max(0, start - halo), min(size, stop + halo)))
        for start, stop in pairwise(cuts)
    ]


def tiles(height: int, width: int, tile: int, reach: int, multiple: int) -> list[tuple[Span, Span]]:
    return list(product(spans(height, tile, reach, multiple), spans(width, tile, reach, multiple)))


def tiled(
    function: Callable[[Any], Any],
    x: Any,
    out: Any,
    tile: int,
    reach: int,
    multiple: int,
    progress: Callable[[int], object],
) -> Any:
    """`out[:] = function(x)`, a piece at a time, for a function that sees no farther than `reach`.

    Both are arrays or tensors `(N, C, H, W)`. `progress` gets the pixels of each finished piece.
    """
    for rows, columns in tiles(x.shape[2], x.shape[3], tile, reach, multiple):
        piece = function(x[..., rows.window, columns.window])[..., rows.inner, columns.inner]
        out[..., rows.core, columns.core] = piece
        progress(math.prod(piece[:, 0].shape))
    return out
