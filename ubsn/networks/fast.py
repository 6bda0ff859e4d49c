"""Faster equivalents of the plain layers, put in from outside, and the switch that turns them off.

Each class here derives from the plain one of its name, has the same weights, and falls back on it.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ubsn import devices
from ubsn.method.pd import on_sub_images
from ubsn.networks import blindspot, unet, winograd
from ubsn.networks.design import Spot, Taps
from ubsn.networks.peers import layers as peers

_DIRECT = ContextVar("direct", default=os.environ.get("UBSN_DIRECT") == "1")


@contextmanager
def direct() -> Iterator[None]:
    """Run networks as stock PyTorch layers, as `UBSN_DIRECT=1` does for a whole process.

    The fast path agrees to rounding, but its rounding lets a pixel reach its own output, and it
    has no second derivative.
    """
    token = _DIRECT.set(True)
    try:
        yield
    finally:
        _DIRECT.reset(token)


def is_direct() -> bool:
    return _DIRECT.get()


def enabled(x: Tensor) -> bool:
    """A compiler does better with the stock layers, which it can fuse."""
    return not torch.compiler.is_compiling() and (x.is_cpu or x.is_cuda) and not is_direct()


def layout(x: Tensor) -> Tensor:
    """A copy of a network's input, in the memory order that suits the path."""
    order = torch.channels_last if enabled(x) else torch.contiguous_format
    return x.clone(memory_format=order)


def full_precision(x: Tensor) -> torch.autocast:
    """Suspends bfloat16, which cannot hold an image's levels, on the device where it may be on."""
    return torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False)


def _winograd_pays(x: Tensor) -> bool:
    """Only on wide, large float32 tensors do the saved products outweigh the transforms."""
    return (
        enabled(x)
        and x.is_cpu
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and x.shape[1] >= 64
        and x.numel() >= 1 << 19
        and winograd.available()
    )


class ConvReLU(unet.ConvReLU):
    """With channels last, Winograd's filtering, and the ReLU in place."""

    def forward(self, x: Tensor) -> Tensor:
        if not enabled(x):
            return super().forward(x)
        conv: Any = self[0]
        if conv.kernel_size == (3, 3) and _winograd_pays(x):
            return winograd.conv_relu(x, conv.weight, conv.bias)
        return conv(x if x.stride(1) == 1 else layout(x)).relu_()


class BlindConv(blindspot.BlindConv):
    __doc__ = blindspot.BlindConv.__doc__

    def forward(self, x: Tensor, dilation: int | Taps | None = None) -> Tensor:
        taps = Taps.of(dilation or self.dilation)
        mostly_edge = min(x.shape[2:]) < 16 * taps.down  # as are the grids that it would run on
        if taps.down != taps.across or not _winograd_pays(x) or mostly_edge:
            return super().forward(x, dilation)
        return winograd.conv_relu(x, self.kernel(taps), self.bias, taps.down)


class Merge(unet.Merge):
    """The convolution's coarse half commutes with upsampling, so it runs on the small tensor."""

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        if not enabled(fine):
            return super().forward(coarse, fine)
        for_coarse, for_fine = self.conv.weight.split([coarse.shape[1], fine.shape[1]], dim=1)
        y = F.conv2d(fine, for_fine, self.conv.bias)
        return _AddUpsampled.apply(y, F.conv2d(coarse, for_coarse)).relu_()


class _AddUpsampled(torch.autograd.Function):
    """Adds in place without building the upsampled tensor, or copying its gradient."""

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, fine: Tensor, coarse: Tensor) -> Tensor:
        ctx.mark_dirty(fine)
        fine.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).add_(coarse[:, :, :, None, :, None])
        return fine

    @staticmethod
    def backward(ctx: object, *grads: Tensor) -> tuple[Tensor, Tensor]:
        return grads[0], F.avg_pool2d(grads[0], 2) * 4


class Head(unet.Head):
    """The last layer keeps its precision while the others run in bfloat16."""

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self
        for layer in hidden:
            x = layer(x)
        with full_precision(x):
            return last(x.to(last.get_parameter("weight").dtype))


class BlindSpotUNet(unet.BlindSpotUNet):
    """The decoder and the head mix no rows, so they can take bands that stay in the cache."""

    def forward(self, x: Tensor, blind_spots: Sequence[Spot] | None = None) -> Tensor:
        if not (enabled(x) and x.is_cpu) or torch.is_grad_enabled():
            return super().forward(x, blind_spots)
        row = len(x) * x.shape[3] * self.features
        rows = self.multiple * max(1, winograd.BAND // (row * self.multiple))
        skips = zip(self.encode(x, blind_spots), self.levels, strict=True)
        bands = zip(*(skip.split(rows // level.scale, 2) for skip, level in skips), strict=True)
        return torch.cat([self.head(self.decode(list(band))) for band in bands], 2)


class Expansion(peers.Expansion):
    """oneDNN's depthwise convolution is slow if it is dilated, or its channels are not in 16s."""

    def forward(self, x: Tensor) -> Tensor:
        if not (enabled(x) and x.is_cpu):
            return super().forward(x)
        width = self.point.out_channels
        spare = -width % 16

        def filled(conv: nn.Conv2d) -> dict[str, Any]:
            bias = None if conv.bias is None else F.pad(conv.bias, (0, spare))
            return {"weight": F.pad(conv.weight, (0, 0) * 3 + (0, spare)), "bias": bias}

        plain = partial(F.conv2d, **filled(self.depthwise), padding=1, groups=width + spare)
        wide = F.conv2d(self.norm(x), **filled(self.point))
        return on_sub_images(plain, wide, self.depthwise.dilation[0])[:, :width]


_FASTER: dict[type, type] = {
    layer.__bases__[0]: layer
    for layer in (ConvReLU, BlindConv, Merge, Head, BlindSpotUNet, Expansion)
}


def accelerate(network: nn.Module) -> nn.Module:
    """Turn each layer of the network into its faster equivalent, in place."""
    for layer in network.modules():
        layer.__class__ = _FASTER.get(type(layer), type(layer))
    return network


def bfloat16_works(network: nn.Module, device: torch.device) -> bool:
    """On a CPU, oneDNN's dilated convolution fails at widths over 16 that 16 does not divide."""
    if not devices.has_bfloat16(device):
        return False
    dilated = [
        layer
        for layer in network.modules()
        if isinstance(layer, blindspot.BlindConv | nn.Conv2d) and layer.dilation != (1, 1)
    ]
    widths = [layer.weight.shape[1] for layer in dilated if device.type == "cpu"]
    return all(width <= 16 or width % 16 == 0 for width in widths)
