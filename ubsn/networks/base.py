"""What a model carries besides its layers: a value range and an inference procedure."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ubsn.errors import require


@dataclass(frozen=True)
class Inference:
    """How a network is applied to an image. The defaults are the paper's ten passes."""

    stride: int = 2
    """The stride of the pixel-shuffle downsampling (PD). A stride of 1 is no PD."""
    passes: int = 2
    """How many are averaged into the first estimate. If several, images are turned at random."""
    refinements: int = 8
    """The number of passes of random-replacing refinement (R3)."""
    replace: float = 0.16
    """The chance that R3 puts a noisy value back."""
    smooth: int = 0
    """How many 3x3 binomial blurs the first estimate gets, after a wide blind spot has narrowed."""
    blend: bool = False
    """Mix each noisy pixel back in as far as it can be trusted. Only for white noise."""
    wiener: bool = False
    """End with a Wiener filter of the noisy image, guided by the result. For correlated noise."""
    narrow: int = 1
    """The side to which a U-BSN's blind spot narrows, if it is wider than that both ways."""
    keep_mean: bool = False
    """Shift each channel of the result so that it has the mean of the noisy one."""
    measure: bool = False
    """Let each image's own noise choose the blind spot and the last steps. Only for U-BSN."""
    mosaic: bool = False
    """Lay a square image's sub-images side by side, for a network that trained on such mosaics."""

    def __post_init__(self) -> None:
        require(self.stride in range(1, 17), "stride must be from 1 to 16")
        require(self.passes in range(1, 257), "passes must be from 1 to 256")
        require(self.refinements in range(257), "refinements must be from 0 to 256")
        require(self.smooth in range(17), "smooth must be from 0 to 16")
        require(0 <= self.replace <= 1, "replace must be between 0 and 1")


ONE_PASS = Inference(stride=1, passes=1, refinements=0)


@dataclass(frozen=True)
class Passes:
    """Keyword arguments for a network that runs differently in training and in inference."""

    training: dict[str, Any] = field(default_factory=dict)
    first: dict[str, Any] = field(default_factory=dict)
    """For the first estimate."""
    refining: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Range:
    """The values that a model expects, where 0 to 1 is the range of the file's type.

    The layers see `(x - offset) * scale`. Both hold one value, or one for each channel.
    """

    offset: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (255.0,)
    adaptive: bool = False
    """Whether each plane is first mapped so that the layers see a mean of 0 and a spread of 1."""
    dimmest: float = 0.13
    brightest: float = 1.0
    """Otherwise, the peak values of the dimmest and the brightest image that it is meant for."""

    def __post_init__(self) -> None:
        for name in ("offset", "scale"):  # A number or a list will do.
            object.__setattr__(self, name, tuple(np.atleast_1d(getattr(self, name)).tolist()))
        require(all(scale > 0 for scale in self.scale), "scale must be positive")

    def to_layers(self, x: Tensor) -> Tensor:
        return (x - _by_channel(self.offset, x)) * _by_channel(self.scale, x)

    def from_layers(self, y: Tensor) -> Tensor:
        return y / _by_channel(self.scale, y) + _by_channel(self.offset, y)


def _by_channel(values: tuple[float, ...], x: Tensor) -> Tensor | float:
    """Shaped to go with `(N, C, H, W)`, whose channels repeat if it holds neighbouring planes."""
    if len(values) == 1:
        return values[0]
    repeated = torch.tensor(values * (x.shape[1] // len(values)), dtype=x.dtype)
    # A blocking copy would wait for all that the GPU has still to do.
    return repeated.to(x.device, non_blocking=x.is_cuda)[:, None, None]
