"""PUCA."""

import torch
from torch import Tensor, nn

from ubsn.networks.base import Passes
from ubsn.networks.peers.layers import (
    NO_PD,
    PD,
    Expansion,
    MaskedConv,
    Norm,
    off_centre,
    pointwise_layers,
)


class GatedBlock(nn.Module):
    """PUCA's dilated attention block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial = Expansion(width, 2 * width, 2, bias=True)
        self.attend = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, width, 1))
        self.pointwise = nn.Sequential(Norm(width, True), nn.Conv2d(width, 2 * width, 1))
        self.out = nn.ModuleList(nn.Conv2d(width, width, 1) for _ in range(2))
        self.gains = nn.Parameter(torch.ones(2, width, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        y = torch.mul(*self.spatial(x).chunk(2, 1))
        x = x + self.gains[0] * self.out[0](y * self.attend(y))
        return x + self.gains[1] * self.out[1](torch.mul(*self.pointwise(x).chunk(2, 1)))


class PatchLevel(nn.Sequential):
    """Adds to its input what its layers make of it at half size, moving 2x2 patches to channels."""

    def forward(self, x: Tensor) -> Tensor:
        narrow, *layers = self
        count, _, height, width = x.shape
        y = narrow(x).reshape(count, -1, height // 4, 2, 2, width // 4, 2, 2)
        y = y.permute(0, 2, 4, 5, 7, 1, 3, 6).reshape(count, height // 2, width // 2, -1)
        y = y.permute(0, 3, 1, 2)  # Channels stay last in memory, where the norms want them.
        for layer in layers:
            y = layer(y)
        y = y.reshape(count, -1, 2, 2, height // 4, 2, width // 4, 2)
        y = y.permute(0, 4, 2, 5, 6, 3, 7, 1).reshape(count, height, width, -1)
        return x + y.permute(0, 3, 1, 2)


class PUCA(nn.Module):
    """Jang, Park, Jung, Lew, Bae and Yoon, NeurIPS 2023: a U-Net that pools by moving patches."""

    multiple = 8

    def __init__(self, channels: int = 3, width: int = 128) -> None:
        super().__init__()

        def blocks(count: int, n: int) -> list[nn.Module]:
            return [GatedBlock(n) for _ in range(count)]

        def level(n: int, *inner: nn.Module) -> nn.Module:
            return PatchLevel(nn.Conv2d(n, n // 2, 1), *inner, nn.Conv2d(2 * n, 4 * n, 1))

        deep = level(2 * width, *blocks(4, 4 * width))
        self.stem = nn.Conv2d(channels, width, 1)
        self.body = nn.Sequential(
            MaskedConv(width, width, 3, off_centre),
            *pointwise_layers(width, width, width)[::2],
            *blocks(3, width),
            level(width, *blocks(4, 2 * width), deep, *blocks(4, 2 * width)),
            *blocks(3, width),
            nn.Conv2d(width, width, 1),
        )
        self.tail = nn.Sequential(
            *pointwise_layers(width, width, width // 2, width // 2, channels)[::2]
        )

    def forward(self, x: Tensor, pd: PD = NO_PD) -> Tensor:
        return self.tail(pd(self.body, self.stem(x)))


PUCA_PASSES = Passes(
    training={"pd": PD(stride=4, border=2, mosaic=True)},
    first={"pd": PD(stride=2, border=2, mosaic=True)},
    refining={"pd": PD(border=4)},
)
