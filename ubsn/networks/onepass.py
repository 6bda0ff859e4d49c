"""The small denoiser that a blind-spot teacher is distilled into. It is not J-invariant."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ubsn.networks import fast

LIMIT = 32.0
"""In units of the local contrast, which is zero between flat blocks."""


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.second.weight.data *= 0.3

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x)


class Layers(nn.Module):
    """A residual U-Net on cells of 2x2 pixels, with two coarser levels below them."""

    multiple = 8
    edge_mode = "replicate"

    def __init__(self, features: int, channels: int, width: int) -> None:
        super().__init__()
        self.widths = widths = width, 2 * width, 3 * width
        self.head = nn.Conv2d(features, width, 3, padding=1)
        self.encoder = nn.ModuleList(Block(n) for n in widths[:2])
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.middle = nn.Sequential(*(Block(widths[2]) for _ in range(3)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in pairwise(widths[::-1]))
        self.decoder = nn.ModuleList(Block(n) for n in widths[1::-1])
        self.tail = nn.Conv2d(width, 4 * channels, 3, padding=1)
        self.tail.weight.data *= 0.1

    def layers(self, features: Tensor, biases: Sequence[Tensor] = ()) -> Tensor:
        """The correction for each pixel of each cell. Each level may get a bias on the way down."""
        y = self.head(features)
        skips = []
        for level, (block, down) in enumerate(zip(self.encoder, self.down, strict=True)):
            skips.append(block(y + biases[level] if biases else y))
            y = down(skips[-1])
        y = self.middle(y + biases[-1] if biases else y)
        for up, block in zip(self.up, self.decoder, strict=True):
            y = block(up(y).add_(skips.pop()))
        return self.tail(y).to(features.dtype)


class OnePass(Layers):
    """The student of `ubsn distill`.

    It sees the image as deviations from the local mean, in units of the local contrast, and its
    correction is in the same units. So faint and strong noise look alike to it, and a flat colour
    comes back exactly, whatever the weights.
    """

    reach = 93
    tile = 1024

    def __init__(self, channels: int = 3, width: int = 32) -> None:
        super().__init__(5 * channels + 1, channels, width)

    def forward(self, x: Tensor) -> Tensor:
        cells = fast.layout(F.pixel_unshuffle(x, 2))
        with fast.full_precision(x):
            features, contrast = self._normalise(cells)
        correction = self.layers(features).clamp(-LIMIT, LIMIT)
        return F.pixel_shuffle(torch.addcmul(cells, correction, contrast), 2)

    def _normalise(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The layers' input and the contrast, from statistics of 8x8 pixels, interpolated."""
        mean = F.avg_pool2d(cells, 4).unflatten(1, (-1, 4)).mean(2)
        spread = fast.layout(mean.repeat_interleave(4, 1))
        deviation = (cells - F.interpolate(spread, scale_factor=4)).abs()
        contrast = F.avg_pool2d(deviation, 4).mean(1, keepdim=True) + 1e-5
        spread, mean, contrast = (
            F.interpolate(part, scale_factor=4, mode="bilinear")
            for part in (spread, fast.layout(mean), contrast)
        )
        deviation = ((cells - spread) * (0.7 / contrast)).clamp(-LIMIT, LIMIT)
        parts = deviation, mean, (contrast + 0.01).log() + 2
        joined = torch.cat([part.permute(0, 2, 3, 1) for part in parts], 3)
        return joined.permute(0, 3, 1, 2), contrast
