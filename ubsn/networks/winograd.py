"""3x3 convolutions on the CPU by Winograd's minimal filtering F(6, 3), applied along rows.

Six outputs of a row cost 8 products in place of 18 (Lavin and Gray, CVPR 2016). With channels
last, both transforms are batched matrix products on views, and what lies between them is one
grouped 3x1 convolution, which oneDNN runs near the processor's peak. The image goes through in
bands that stay in the cache.
"""

import math
import platform
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

OUT, IN = 6, 8
BAND = 1 << 20  # values in one band


def _transforms() -> tuple[Tensor, Tensor, Tensor]:
    """Toom-Cook's matrices for the data, the kernel and the result. The last point is infinity."""
    points = np.array([1, 0, -1, 2, -2, 0.5, -0.5])

    def evaluate(terms: int) -> np.ndarray:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    matrices = np.linalg.inv(evaluate(IN)).T, evaluate(3), evaluate(OUT).T
    data, kernel, result = (torch.tensor(m.copy(), dtype=torch.float32) for m in matrices)
    return data, kernel, result


DATA, KERNEL, RESULT = _transforms()


@cache
def available() -> bool:
    """Whether this is an x86 processor, and PyTorch's private operators still do what we need."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    x = torch.ones(1, 3, 3, 2, dtype=torch.float32, device="cpu")  # (N, H, W, C)
    try:
        y = _convolve(x, x.new_ones(2, 2, 3, 3), x.new_zeros(2), 1)
        gradient = _weight_gradient(x, _masked(x, y), 1)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return bool((y[0, 1, 1, 0] - 18).abs() + (gradient[0, 0, 1, 1] - 9).abs() < 1e-3)


def conv_relu(x: Tensor, weight: Tensor, bias: Tensor, dilation: int = 1) -> Tensor:
    """`relu(conv2d(x, weight, bias, padding="same", dilation))` in float32, channels last."""
    width = x.shape[3]
    if width % dilation:
        wider = torch.nn.functional.pad(x, (0, -width % dilation))
        return conv_relu(wider, weight, bias, dilation)[..., :width]
    return _ConvRelu.apply(x.permute(0, 2, 3, 1), weight, bias, dilation).permute(0, 3, 1, 2)


class _ConvRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, dilation: int) -> Tensor:
        y = _convolve(x, weight, bias, dilation)
        ctx.dilation = dilation
        ctx.save_for_backward(x, weight, y)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, y = ctx.saved_tensors
        grad = _masked(grad, y)
        for_x, for_weight, for_bias, _ = ctx.needs_input_grad
        return (
            _convolve(grad, weight.flip(2, 3).transpose(0, 1), None, ctx.dilation)
            if for_x
            else None,
            _weight_gradient(x, grad, ctx.dilation) if for_weight else None,
            grad.sum((0, 1, 2)) if for_bias else None,
            None,
        )


def _masked(grad: Tensor, y: Tensor) -> Tensor:
    """The gradient before the ReLU whose output is `y`."""
    return torch.ops.aten.threshold_backward(grad, y, 0, grad_input=_empty(*y.shape))


def _empty(*shape: int) -> Tensor:
    """NumPy asks the system for huge pages, which saves most of the cost of a first write."""
    return torch.from_numpy(np.empty(shape, np.float32))


def _pieces(x: Tensor, y: Tensor, dilation: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The transform of each band of `x`, and a view of that band in `y`. Both are `(N, H, W, C)`.

    A convolution of dilation d is an ordinary one on each sub-image of stride d.
    """
    if dilation == 1:
        yield from _bands(x, y)
        return
    for image, row in np.ndindex(len(x), min(dilation, x.shape[1])):
        rows = (whole[image, row::dilation] for whole in (x, y))
        yield from _bands(*(part.unflatten(1, (-1, dilation)).movedim(2, 0) for part in rows))


def _bands(x: Tensor, y: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """A band's transform has a row more on either side."""
    count, height, width, channels = x.shape
    tiles = width // OUT + 1  # Leaves a zero column, which also pads the row before.
    most_rows = max(8, BAND // (width * channels))
    bands = math.ceil(height / most_rows)
    rows = math.ceil(height / bands)
    images = min(count, max(1, most_rows // height))  # Small images share a band.
    flat = x.new_zeros(images * (rows + 2) * tiles * OUT + 2, channels)
    padded = flat[:-2].view(images, rows + 2, tiles * OUT, channels)[:, :, 1 : width + 1]
    windows = flat.unfold(0, IN, OUT).transpose(1, 2)
    for first in range(0, count, images):
        for top in range(0, height, rows):
            band = x[first : first + images, max(top - 1, 0) : top + rows + 1]
            start = int(top == 0)
            padded[:, :start] = 0
            padded[: len(band), start : start + band.shape[1]] = band
            padded[:, start + band.shape[1] :] = 0
            spread = _multiply(DATA, windows).view(images, rows + 2, tiles, IN * channels)
            spread = spread[: len(band), : height - top + 2].permute(0, 3, 1, 2)
            yield spread, y[first : first + images, top : top + rows]


def _multiply(matrix: Tensor, batch: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch)


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    """The convolution of `(N, H, W, C)`. A bias brings the ReLU with it."""
    channels = len(weight)
    kernel = (KERNEL @ weight.reshape(-1, 3).T).view(IN * channels, -1, 3, 1)
    settings = [0, 0], [1, 1], [1, 1], IN
    # The result weighs the point 1 alike in all six outputs, so the bias can ride on it.
    shift = None if bias is None else torch.cat([bias, bias.new_zeros((IN - 1) * channels)])
    y = _empty(*x.shape[:3], channels)
    for spread, out in _pieces(x, y, dilation):
        if not kernel.is_mkldnn:
            kernel = torch.ops.mkldnn._reorder_convolution_weight(kernel, *settings, spread.shape)
        product = torch.ops.mkldnn._convolution_pointwise(
            spread, kernel, shift, *settings, "none", [], ""
        ).permute(0, 2, 3, 1)
        band = _multiply(RESULT, product.reshape(-1, IN, channels))
        band = band.view(*product.shape[:2], -1, channels)[:, :, : out.shape[2]]
        torch.clamp(band, min=-torch.inf if bias is None else 0, out=out)
    return y


def _weight_gradient(x: Tensor, grad: Tensor, dilation: int) -> Tensor:
    channels = grad.shape[3]
    total = x.new_zeros(IN, channels, 1, 3, x.shape[3]).movedim(4, 2)
    settings = None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [False, True, False]
    for spread, band in _pieces(x, grad, dilation):
        band = torch.nn.functional.pad(band, (0, 0, 0, OUT - band.shape[2] % OUT))
        product = _multiply(RESULT.T, band.reshape(-1, OUT, channels))
        product = product.view(*band.shape[:2], -1, IN * channels).permute(0, 3, 1, 2)
        # oneDNN does this four times faster a group at a time, with the taps along its rows.
        for part, *pair in zip(total, product.mT.chunk(IN, 1), spread.mT.chunk(IN, 1), strict=True):
            pair = [half.contiguous(memory_format=torch.channels_last) for half in pair]
            part += torch.ops.aten.convolution_backward(*pair, part, *settings)[1]
    return (total.reshape(IN, -1).T @ KERNEL).view(channels, -1, 3, 3)
