"""Pixel-shuffle downsampling (PD): sub-images in which neighbours no longer share their noise.

Plain PD is from Lee, Son and Lee (CVPR 2022). Randomized PD is the U-BSN paper's. The stride is f.
"""

import numpy as np
import torch
from torch import Tensor

from ubsn.method.padding import Network, on_whole_cells


def randomized_pd(
    network: Network, x: Tensor, stride: int, rng: np.random.Generator | None
) -> Tensor:
    """Shuffle `(N, C, H, W)` into a mosaic of sub-images, run the network, and undo the shuffle.

    With `rng=None` nothing is permuted or turned, which is plain PD.
    """

    def run(image: Tensor) -> Tensor:
        height, width = image.shape[2:]
        order = mosaic_order(height, width, stride, rng).to(image.device)
        mosaic = image.flatten(2).index_select(2, order).unflatten(2, (height, width))
        result = network(mosaic).flatten(2)  # (N, C, H * W)
        return torch.empty_like(result).index_copy(2, order, result).unflatten(2, (height, width))

    return on_whole_cells(run, x, stride)


def mosaic_order(
    height: int, width: int, stride: int, rng: np.random.Generator | None = None
) -> Tensor:
    """For each pixel of the mosaic, its flat index in an image whose sides are multiples of f.

    With a generator, the pixels of every f-by-f cell are permuted on their own, and every sub-image
    is turned at random (by half turns only, unless it is square).
    """
    indices = torch.arange(height * width).view(1, 1, height, width)
    parts = split(indices, stride)  # (f * f, 1, H / f, W / f)
    if rng is not None:
        parts = torch.from_numpy(rng.permuted(parts.numpy(), axis=0))
        turns = rng.integers(4, size=len(parts)) * (1 if height == width else 2)
        turned = [part.rot90(int(k), (1, 2)) for part, k in zip(parts, turns, strict=True)]
        parts = torch.stack(turned)
    return to_mosaic(parts, stride).flatten()


def on_sub_images(network: Network, x: Tensor, stride: int, padding: str = "constant") -> Tensor:
    """Plain PD with no mosaic: the network gets the sub-images as one batch."""

    def run(image: Tensor) -> Tensor:
        return join(network(split(image, stride)), stride)

    return on_whole_cells(run, x, stride, padding)


def side_by_side(network: Network, stride: int) -> Network:
    """For `on_sub_images`: the network then gets each image's sub-images as one mosaic."""
    return lambda parts: from_mosaic(network(to_mosaic(parts, stride)), stride)


def split(x: Tensor, stride: int) -> Tensor:
    """`(N, C, H, W)` to `(N * f * f, C, H / f, W / f)`, with each image's sub-images together."""
    cells = x.unflatten(3, (-1, stride)).unflatten(2, (-1, stride))  # (N, C, H / f, f, W / f, f)
    parts = cells.permute(0, 3, 5, 2, 4, 1).flatten(0, 2)  # (N * f * f, H / f, W / f, C)
    return parts.permute(0, 3, 1, 2)  # Channels stay last in memory, where convolutions want them.


def join(parts: Tensor, stride: int) -> Tensor:
    """The inverse of `split`."""
    count, channels, height, width = parts.shape
    cells = parts.unflatten(0, (-1, stride, stride))  # (N, f, f, C, H / f, W / f)
    shape = count // stride**2, height * stride, width * stride, channels
    return cells.permute(0, 4, 1, 5, 2, 3).reshape(shape).permute(0, 3, 1, 2)


def to_mosaic(parts: Tensor, stride: int) -> Tensor:
    """Lay each image's sub-images side by side, f in a row."""
    tiles = parts.unflatten(0, (-1, stride, stride))  # (N, f, f, C, h, w)
    mosaic = tiles.permute(0, 1, 4, 2, 5, 3).flatten(3, 4).flatten(1, 2)  # (N, f * h, f * w, C)
    return mosaic.permute(0, 3, 1, 2)


def from_mosaic(mosaic: Tensor, stride: int) -> Tensor:
    """The inverse of `to_mosaic`."""
    tiles = mosaic.unflatten(3, (stride, -1)).unflatten(2, (stride, -1))  # (N, C, f, h, f, w)
    return tiles.permute(0, 2, 4, 1, 3, 5).flatten(0, 2)  # (N * f * f, C, h, w)
