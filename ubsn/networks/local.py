"""An image as its local mean, its local contrast and what deviates from them.

Statistics are taken over blocks of 8x8 pixels, and used on cells of 2x2 pixels. Flat shapes, such
as frames and blown highlights, say nothing about the noise beside them, so they are left out.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ubsn.networks import fast

CELLS = 4
"""The number of cells along a block's side."""


@dataclass(frozen=True)
class Local:
    cells: Tensor
    """`(N, C, 4, H / 2, W / 2)`: the four pixels of each cell."""
    live: Tensor
    """`(N, 1, 4, H / 2, W / 2)`: 0 in flat shapes, and 1 elsewhere."""
    weight: Tensor
    """`(N, 1, H / 8, W / 8)`: the share of each block that is live, and never quite 0."""
    blocks: Tensor
    """`(N, C + 1, H / 8, W / 8)`: each channel's mean, then the mean absolute deviation."""

    @classmethod
    def of(cls, x: Tensor, flat_side: int) -> "Local":
        cells = to_cells(x)
        live = to_cells((~flat_shapes(x, flat_side)).to(x.dtype))
        counted = live + 1e-6  # A block with no live pixel still has a mean.
        weight = block_means(counted)
        mean = block_means(cells * counted) / weight
        repeated = F.interpolate(fast.layout(mean), scale_factor=CELLS)
        deviation = block_means((cells - repeated[:, :, None]).abs() * live) / weight
        return cls(cells, live, weight, torch.cat([mean, deviation.mean(1, keepdim=True)], dim=1))

    def at_cells(self, blocks: Tensor) -> Tensor:
        """Interpolate between blocks, by their weights."""
        return enlarged(blocks * self.weight) / enlarged(self.weight)


def to_cells(x: Tensor) -> Tensor:
    return F.pixel_unshuffle(x, 2).unflatten(1, (-1, 4))


def to_pixels(cells: Tensor) -> Tensor:
    return F.pixel_shuffle(cells.flatten(1, 2), 2)


def block_means(cells: Tensor) -> Tensor:
    return F.avg_pool2d(cells.mean(2), CELLS)


def enlarged(blocks: Tensor, factor: int = CELLS) -> Tensor:
    return F.interpolate(blocks, scale_factor=factor, mode="bilinear")


def around(blocks: Tensor, side: int = 3) -> Tensor:
    """The mean over a square of blocks."""
    return F.avg_pool2d(F.pad(blocks, [side // 2] * 4, "replicate"), side, stride=1)


def flat_shapes(x: Tensor, side: int) -> Tensor:
    """`(N, 1, H, W)`: which pixels lie in a square of one colour. Its side is a power of two.

    Half of the square may hang over the image's edge.
    """
    padded = F.pad(x.detach(), [side // 2] * 4, "replicate")
    corner = padded[..., :-1, :-1]
    same = corner == padded[..., 1:, 1:]
    same &= corner == padded[..., 1:, :-1]
    same &= corner == padded[..., :-1, 1:]
    flat = same[:, :1]  # squares of 2x2 pixels, each marked at its top left
    for channel in same[:, 1:].split(1, dim=1) if x.shape[1] > 1 else ():
        flat = flat & channel

    doublings = [2**power for power in range(side.bit_length() - 1)]
    for step in [*doublings[:-1], side // 2 - 1]:  # Four flat squares make a larger one.
        flat = flat[..., step:, :] & flat[..., :-step, :]
        flat = flat[..., step:] & flat[..., :-step]
    flat = F.pad(flat, [side // 2 - 1] * 4)
    for step in doublings:  # Each mark spreads over its square.
        flat = flat[..., step:, :] | flat[..., :-step, :]
        flat = flat[..., step:] | flat[..., :-step]
    return flat
