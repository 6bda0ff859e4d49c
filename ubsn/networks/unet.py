"""The layers of U-BSN (Yu, Han and Yoon, WACV 2025), in stock PyTorch.

The encoder is an ordinary one, and sees everything. Each skip connection ends in a blind-spot
convolution. After that nothing mixes positions, so no output pixel sees its own input pixel.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ubsn.networks import design
from ubsn.networks.blindspot import BlindConv
from ubsn.networks.design import Spot


class ConvReLU(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3) -> None:
        super().__init__(nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.ReLU())


class Merge(nn.Module):
    """A step of the decoder. Copying, concatenating and a 1x1 convolution all keep J-invariance."""

    def __init__(self, coarse: int, fine: int, outputs: int) -> None:
        super().__init__()
        self.upsample = nn.Upsample(scale_factor=2, mode="nearest")
        self.conv = nn.Conv2d(coarse + fine, outputs, kernel_size=1)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.conv(torch.cat([self.upsample(coarse), fine], dim=1)).relu()


class Head(nn.Sequential):
    """Four 1x1 convolutions from features to the image. The last has no ReLU."""

    def __init__(self, features: int, channels: int) -> None:
        widths = [features] + [max(width, 2 * channels) for width in (48, 24, 8)]
        hidden = [ConvReLU(inputs, outputs, kernel=1) for inputs, outputs in pairwise(widths)]
        super().__init__(*hidden, nn.Conv2d(widths[-1], channels, kernel_size=1))


class BlindSpotUNet(nn.Module):
    """Maps `(N, C, H, W)` to the same shape. H and W must be multiples of `multiple`.

    The defaults are the paper's. `widths` has the encoder's channels at each level, finest first,
    and `extra` the number of 3x3 layers on each level's skip branch.
    """

    def __init__(
        self,
        channels: int = 3,
        widths: Sequence[int] = (128, 128, 128, 128),
        extra: Sequence[int] = (5, 3, 0, 0),
    ) -> None:
        super().__init__()
        first = nn.Sequential(ConvReLU(channels, widths[0]), ConvReLU(widths[0], widths[0]))
        self.trunk = nn.ModuleList([first])
        for finer, coarser in pairwise(widths):
            self.trunk.append(nn.Sequential(nn.MaxPool2d(2), ConvReLU(finer, coarser)))

        self.extra = nn.ModuleList()
        for width, count in zip(widths, extra, strict=True):
            self.extra.append(nn.Sequential(*(ConvReLU(width, width) for _ in range(count))))

        self.levels = design.levels(encoder(extra))
        self.multiple = self.levels[-1].scale
        self.blind = nn.ModuleList()
        for width, level in zip(widths, self.levels, strict=True):
            self.blind.append(BlindConv(width, level.dilation()))  # 8, 6, 3 and 3 in the paper

        self.decoder = nn.ModuleList()
        self.features = widths[-1]
        for width in reversed(widths[:-1]):
            self.decoder.append(Merge(self.features, width, 2 * width))
            self.features = 2 * width
        self.head = Head(self.features, channels)

    def forward(self, x: Tensor, blind_spots: Sequence[Spot] | None = None) -> Tensor:
        """`blind_spots` gives each level another blind spot, for this call only."""
        return self.head(self.decode(self.encode(x, blind_spots)))

    def encode(self, x: Tensor, blind_spots: Sequence[Spot] | None = None) -> list[Tensor]:
        """Each level's blind features, `(N, width, H / scale, W / scale)`, finest first."""
        skips = []
        for index, level in enumerate(self.levels):
            x = self.trunk[index](x)  # The next level pools this, not the extra layers' output.
            taps = level.taps(blind_spots[index]) if blind_spots else None
            skips.append(self.blind[index](self.extra[index](x), taps))
        return skips

    def decode(self, skips: list[Tensor]) -> Tensor:
        """Gather the levels, coarsest first, into `(N, features, H, W)`."""
        y = skips.pop()
        for merge in self.decoder:
            y = merge(y, skips.pop())
        return y


def encoder(extra: Sequence[int]) -> list[design.Conv | design.Pool | design.Skip]:
    """The encoder above as the design rule reads it, which then gives the dilations."""
    layers: list[design.Conv | design.Pool | design.Skip] = []
    for index, count in enumerate(extra):
        layers.append(design.Pool(2) if index else design.Conv(3))
        layers += [design.Conv(3), design.Skip((design.Conv(3),) * count)]
    return layers
