"""AP-BSN."""

import torch
from torch import Tensor, nn

from ubsn.networks.base import Passes
from ubsn.networks.peers.layers import (
    NO_PD,
    PD,
    MaskedConv,
    dilated_branch,
    off_centre,
    pointwise_layers,
    tail_layers,
)


class APBSN(nn.Module):
    """Lee, Son and Lee, CVPR 2022: two branches of dilated convolutions at full resolution."""

    multiple = 1

    def __init__(self, channels: int = 3, width: int = 128) -> None:
        super().__init__()
        self.stem = nn.Sequential(*pointwise_layers(channels, width))
        self.branches = nn.ModuleList(
            nn.Sequential(MaskedConv(width, width, 2 * d - 1, off_centre), dilated_branch(width, d))
            for d in (2, 3)
        )
        self.tail = tail_layers(width, channels)

    def forward(self, x: Tensor, pd: PD = NO_PD) -> Tensor:
        def network(x: Tensor) -> Tensor:
            x = self.stem(x)
            return self.tail(torch.cat([branch(x) for branch in self.branches], 1))

        return pd(network, x)


APBSN_PASSES = Passes(
    training={"pd": PD(stride=5, border=2, mosaic=True)},
    first={"pd": PD(stride=2, border=2, mosaic=True)},
    refining={"pd": PD(border=2)},
)
