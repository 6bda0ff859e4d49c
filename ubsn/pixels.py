"""Between users' arrays and the networks' tensors. An integer type's maximum stands for 1."""

import numpy as np
import torch
from torch import Tensor

from ubsn.errors import require

MAX_PIXELS = 2**28
"""In one plane. A stack may have any number of planes."""


def full_scale(dtype: np.dtype) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "ui" else 1.0


def as_planes(array: np.ndarray) -> np.ndarray:
    """View `(H, W)`, `(H, W, C)` or `(planes, H, W, C)` as the last, refusing what is no image."""
    require(array.dtype.kind in "uif", f"pixels of type {array.dtype} are not supported")
    require(
        array.dtype.kind == "f" or array.dtype.itemsize <= 2,
        f"{array.dtype} has no agreed white level; convert to uint8, uint16 or float32",
    )
    require(2 <= array.ndim <= 4 and array.size, f"an array of shape {array.shape} is no image")
    planes = array[..., None] if array.ndim == 2 else array
    planes = planes[None] if planes.ndim == 3 else planes
    require(
        planes.shape[3] <= 16,
        f"shape {array.shape} would mean {planes.shape[3]} channels; they come last, and a "
        "grey stack is (planes, height, width, 1)",
    )
    check_size(planes.shape[1] * planes.shape[2])
    finite = array.dtype.kind != "f" or np.isfinite([array.min(), array.max()]).all()
    require(finite, "some pixels are NaN or infinite")
    return planes


def check_size(pixels: int) -> None:
    require(
        pixels <= MAX_PIXELS, f"{pixels:,} pixels in one plane are past the limit of {MAX_PIXELS:,}"
    )


def to_tensor(array: np.ndarray) -> Tensor:
    """`(..., H, W, C)` of any type to float `(..., C, H, W)`."""
    values = np.divide(array, full_scale(array.dtype), dtype=np.float32, order="C")
    return torch.from_numpy(values).movedim(-1, -3)


def to_array(x: Tensor, dtype: np.dtype) -> np.ndarray:
    """The inverse of `to_tensor`. Integers are rounded and clipped; floats are neither."""
    x = x.detach().movedim(-3, -1)
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        x = (x * limits.max).round_().clamp_(limits.min, limits.max)
    return x.cpu().numpy().astype(dtype)


def sample(plane: np.ndarray) -> np.ndarray:
    """An even grid of some 2**16 of the pixels of `(H, W, ...)`, which is plenty for statistics."""
    step = int((plane.shape[0] * plane.shape[1] / 2**16) ** 0.5) | 1  # odd, for Bayer patterns
    return plane[::step, ::step]


def middle(plane: np.ndarray, side: int) -> np.ndarray:
    """The central crop of at most this side."""
    top, left = (max(0, (size - side) // 2) for size in plane.shape[:2])
    return plane[top : top + side, left : left + side]
