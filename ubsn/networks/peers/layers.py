"""What the peers share."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ubsn.method.padding import Network, pad, with_border
from ubsn.method.pd import on_sub_images, side_by_side


@dataclass(frozen=True)
class PD:
    """Plain PD with a border around each sub-image. The defaults do nothing."""

    stride: int = 1
    border: int = 0
    mosaic: bool = False
    """Sub-images lie side by side in borders of zeros, or else apart in reflected ones."""

    def __call__(self, layers: Network, x: Tensor, padding: str = "constant") -> Tensor:
        if self == NO_PD:
            return layers(x)
        if self.mosaic:
            bordered = with_border(side_by_side(layers, self.stride), self.border, "constant")
        else:
            bordered = with_border(layers, self.border, "reflect")
        return on_sub_images(bordered, x, self.stride, padding)


NO_PD = PD()


class MaskedConv(nn.Conv2d):
    """Keeps the taps at the offsets where `keep(row, column)` holds, but stores them all."""

    mask: Tensor

    def __init__(
        self, inputs: int, outputs: int, kernel: int, keep: Callable[[Tensor, Tensor], Tensor]
    ) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2)
        offsets = torch.arange(kernel) - kernel // 2
        self.register_buffer("mask", keep(offsets[:, None], offsets).float(), persistent=False)

    def forward(self, x: Tensor, ratio: float | None = None) -> Tensor:
        """With a ratio, padding is reflected and taps are read bilinearly at shrunk offsets."""
        kernel, radius = self.weight * self.mask, self.kernel_size[0] // 2
        if ratio is None:
            return F.conv2d(x, kernel, self.bias, padding=radius)
        if ratio != 1:
            offsets = torch.arange(-radius, radius + 1).to(x)
            share = (1 - (offsets[:, None] - ratio * offsets).abs()).clamp(min=0)
            kernel = share @ kernel @ share.T
        # With channels last, the gradient of so large a kernel is far slower.
        x = pad(x, radius, radius, radius, radius, "reflect")
        return F.conv2d(x.contiguous(), kernel.contiguous(), self.bias)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Norm(nn.Module):
    """Normalises each pixel across its channels. Uncentred, it has neither mean nor shift."""

    def __init__(self, width: int, centred: bool) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width, 1, 1))
        self.shift = nn.Parameter(torch.zeros(width, 1, 1)) if centred else None

    def forward(self, x: Tensor) -> Tensor:
        if self.shift is None:
            variance = (x - x.mean(1, keepdim=True)).square().mean(1, keepdim=True)
            return x * (variance + 1e-5).rsqrt() * self.gain
        gain, shift = self.gain.flatten(), self.shift.flatten()
        return F.layer_norm(x.movedim(1, 3), gain.shape, gain, shift, 1e-6).movedim(3, 1)


def off_centre(row: Tensor, column: Tensor) -> Tensor:
    return (row != 0) | (column != 0)


def pointwise_layers(*widths: int) -> list[nn.Module]:
    """1x1 convolutions, each with a ReLU."""
    return [layer for a, b in pairwise(widths) for layer in (nn.Conv2d(a, b, 1), nn.ReLU())]


def dilated_conv(width: int, dilation: int, groups: int = 1, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(width, width, 3, 1, dilation, dilation, groups, bias)


def dilated_branch(width: int, dilation: int) -> nn.Sequential:
    blocks = [
        Residual(dilated_conv(width, dilation), nn.ReLU(), nn.Conv2d(width, width, 1))
        for _ in range(9)
    ]
    return nn.Sequential(
        nn.ReLU(), *pointwise_layers(*[width] * 3), *blocks, *pointwise_layers(width, width)
    )


def tail_layers(width: int, channels: int) -> nn.Sequential:
    return nn.Sequential(*pointwise_layers(2 * width, width, width // 2, width // 2, channels)[:-1])


class Expansion(nn.Module):
    """A norm, a 1x1 convolution to more channels, and a dilated depthwise one."""

    def __init__(self, width: int, wider: int, dilation: int, bias: bool) -> None:
        super().__init__()
        self.norm, self.point = Norm(width, bias), nn.Conv2d(width, wider, 1, bias=bias)
        self.depthwise = dilated_conv(wider, dilation, wider, bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.depthwise(self.point(self.norm(x)))
