"""Running a network on an image with a border added, and cutting the border off again."""

from collections.abc import Callable

import numpy as np
import torch.nn.functional as F
from torch import Tensor

type Network = Callable[[Tensor], Tensor]
"""Maps `(N, C, H, W)` to a tensor of the same height and width."""


def pad(x: Tensor, left: int, right: int, top: int, bottom: int, mode: str) -> Tensor:
    """As `F.pad`, except that a reflected border may be wider than the image."""
    height, width = x.shape[-2:]
    if mode == "reflect" and (max(top, bottom) >= height or max(left, right) >= width):
        rows = np.pad(np.arange(height), (top, bottom), mode="reflect")
        columns = np.pad(np.arange(width), (left, right), mode="reflect")
        return x[..., rows.tolist(), :][..., columns.tolist()]
    return F.pad(x, (left, right, top, bottom), mode)


def on_whole_cells(network: Network, x: Tensor, cell: int, mode: str = "constant") -> Tensor:
    """Run the network with the bottom and right sides extended to multiples of `cell`.

    Any mode but zeros copies pixels into their own fields, which a blind network must not train on.
    """
    if cell == 1:
        return network(x)
    height, width = x.shape[-2:]
    bottom = (height + cell - 1) // cell * cell - height
    right = (width + cell - 1) // cell * cell - width
    return network(pad(x, 0, right, 0, bottom, mode))[..., :height, :width]


def with_border(network: Network, border: int, mode: str) -> Network:
    """The network, run inside a border on all four sides."""

    def run(x: Tensor) -> Tensor:
        height, width = x.shape[-2:]
        y = network(pad(x, border, border, border, border, mode))
        return y[..., border : border + height, border : border + width]

    return run
