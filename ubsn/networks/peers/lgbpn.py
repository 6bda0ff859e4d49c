"""LG-BPN."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ubsn.networks.base import Passes
from ubsn.networks.peers.layers import (
    NO_PD,
    PD,
    Expansion,
    MaskedConv,
    dilated_branch,
    dilated_conv,
    pointwise_layers,
    tail_layers,
)


class TransformerBlock(nn.Module):
    """LG-BPN's channel attention and gated feed-forward layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = int(width * 2.66)
        self.qkv, self.feed = (Expansion(width, n, 3, bias=False) for n in (3 * width, 2 * hidden))
        self.temperature = nn.Parameter(torch.ones(2, 1, 1))
        self.out = nn.ModuleList(nn.Conv2d(n, width, 1, bias=False) for n in (width, hidden))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).flatten(2).unflatten(1, (3, 2, -1)).unbind(1)
        products = F.normalize(query, dim=-1) @ F.normalize(key, dim=-1).mT
        x = x + self.out[0](((products * self.temperature).softmax(-1) @ value).reshape(x.shape))
        gate, content = self.feed(x).chunk(2, 1)
        return x + self.out[1](F.gelu(gate) * content)


class LGBPN(nn.Module):
    """Wang, Fu, Liu and Zhang, CVPR 2023: large masked kernels, one local and one global branch."""

    multiple = 1

    def __init__(self, channels: int = 3, width: int = 128) -> None:
        super().__init__()
        stem = width * 3 // 16

        def far(row: Tensor, column: Tensor) -> Tensor:
            return row.abs() + column.abs() > 4

        self.stem = nn.Sequential(*pointwise_layers(channels, stem))
        self.near = MaskedConv(stem, width, 9, far)
        self.wide = MaskedConv(stem, width, 21, lambda i, j: far(i, j) & ((i | j) % 2 == 0))
        self.local = dilated_branch(width, 2)
        blocks = [TransformerBlock(width) for _ in range(6)]
        self.attention = nn.Sequential(*blocks, dilated_conv(width, 3, bias=False))
        self.tail = tail_layers(width, channels)

    def forward(
        self,
        x: Tensor,
        pd: PD = NO_PD,
        local_pd: PD = NO_PD,
        global_pd: PD = NO_PD,
        ratios: tuple[float, float] = (1, 1),
    ) -> Tensor:
        """The ratios shrink the local and the global branch's large kernel."""

        def network(x: Tensor) -> Tensor:
            x = self.stem(x)
            near = local_pd(self.local, self.near(x, ratios[0]), "reflect")
            far = global_pd(self.attention, self.wide(x, ratios[1]), "reflect")
            return self.tail(torch.cat([near, far], 1))

        return pd(network, x)


LGBPN_PASSES = Passes(
    training={"local_pd": PD(4, border=2, mosaic=True), "global_pd": PD(5, mosaic=True)},
    first={"local_pd": PD(3, border=2), "global_pd": PD(4, border=7), "ratios": (0.72, 0.80)},
    refining={
        "pd": PD(border=2),
        "local_pd": PD(2, border=2),
        "global_pd": PD(4, border=7),
        "ratios": (0.46, 0.43),
    },
)
