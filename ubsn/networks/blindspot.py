"""The blind-spot convolution, with which each of U-BSN's skip connections ends."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ubsn.networks.design import Taps


class BlindConv(nn.Module):
    """A dilated 3x3 convolution with no centre tap, and its ReLU.

    Args:
        channels: Of the input and of the output.
        dilation: How far out the eight taps lie. `ubsn.safe_dilations` gives the least that is
            blind. For a blind spot that is not square it is a `Taps`.
    """

    def __init__(self, channels: int, dilation: int | Taps) -> None:
        super().__init__()
        self.dilation = dilation
        bound = (8 * channels) ** -0.5  # as in nn.Conv2d
        self.weight = nn.Parameter(torch.empty(channels, channels, 8).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(channels).uniform_(-bound, bound))

    def forward(self, x: Tensor, dilation: int | Taps | None = None) -> Tensor:
        """Maps `(N, C, H, W)` to the same shape. A dilation given here holds for this call."""
        taps = Taps.of(dilation or self.dilation)
        spacing = taps.down, taps.across
        return F.relu(F.conv2d(x, self.kernel(taps), self.bias, padding=spacing, dilation=spacing))

    def kernel(self, taps: Taps) -> Tensor:
        """`(C, C, 3, 3)`: the eight weights in row-major order, around a centre of zero."""
        before, after = self.weight.chunk(2, dim=2)
        centre = torch.zeros_like(before[..., :1])
        kernel = torch.cat([before, centre, after], dim=2).unflatten(2, (3, 3))
        if not taps.own_row:
            kernel = kernel * kernel.new_tensor([[1], [0], [1]])
        if not taps.own_column:
            kernel = kernel * kernel.new_tensor([1, 0, 1])
        return kernel

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, dilation={self.dilation}"
