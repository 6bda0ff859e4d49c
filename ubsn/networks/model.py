"""A model: any network, together with what it takes to apply that network to an image."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ubsn.errors import require
from ubsn.method.padding import on_whole_cells
from ubsn.networks import design, fast
from ubsn.networks.base import ONE_PASS, Inference, Passes, Range
from ubsn.networks.design import Spot
from ubsn.networks.stack import StackUNet
from ubsn.networks.unet import BlindSpotUNet

OWN = "own"
"""The name under which a user's network is stored."""
WIDEST = 1024


class Denoiser(nn.Module):
    """Maps `(N, C, H, W)` to the same shape, for any height and width and values from 0 to 1.

    The network may say in attributes how it is to be run. `multiple` (32) is what must divide its
    input's sides, and `edge_mode` ("constant") how they are extended. `reach` (128) is how far
    an output pixel sees, and `tile` (512) the side of the pieces in which to run a large image.
    """

    neighbours = 0
    """How many planes of a stack it can use on each side, given as further channels."""
    passes = Passes()

    def __init__(self, network: nn.Module, channels: int = 3, name: str = OWN) -> None:
        super().__init__()
        self.network: Any = network
        self.channels = channels
        self.name = name
        self.options: dict[str, Any] = {"channels": channels}
        """With the name, all that `build` needs to make the network again."""
        self.range = Range(scale=(1.0,) if name == OWN else (255.0,))
        self.inference = ONE_PASS
        self.multiple: int = getattr(network, "multiple", 32)
        self.padding: str = getattr(network, "edge_mode", "constant")
        self.reach: int = getattr(network, "reach", 128)
        self.tile: int = getattr(network, "tile", 512)

    @property
    def blind_spot(self) -> Spot:
        """A single pixel, as far as we know, unless the network was built with another."""
        return self.options.get("blind_spot", 1)

    @property
    def may_turn(self) -> bool:
        """Whether it treats rows and columns alike."""
        height, width = design.sides(self.blind_spot)
        return height == width

    @property
    def device(self) -> torch.device:
        return next(self.parameters(), torch.empty(0)).device

    def forward(self, x: Tensor, **options: Any) -> Tensor:
        """One bare pass. The options go to the network."""
        layers = partial(self.network, **options)
        y = on_whole_cells(layers, self.range.to_layers(x), self.multiple, self.padding)
        return self.range.from_layers(y.to(x.dtype))


def as_model(module: nn.Module, channels: int = 3) -> Denoiser:
    """A model as it is. Any other module gets values from 0 to 1, in one pass."""
    return module if isinstance(module, Denoiser) else Denoiser(module, channels)


def check_sizes(channels: int, *widths: int) -> None:
    """Refuse an absurd network before any of it is allocated."""
    for name, size in (("channels", channels), *(("width", width) for width in widths)):
        require(size in range(1, WIDEST + 1), f"{name} must be from 1 to {WIDEST}")


class UBSN(Denoiser):
    """The blind-spot U-Net. With no arguments it is the paper's network, untrained.

    Args:
        channels: Of the images.
        width: Channels of every encoder layer, or a width for each level, finest first. The decoder
            has twice as many.
        depth: Number of scales: four, unless there is a width for each.
        blind_spot: Odd side of the square that an output pixel cannot see, or its height and width,
            of which 0 is a whole column or row. `ubsn.denoise` narrows one that is wide both ways,
            by default to one pixel, so that acts only in training and in bare calls.
        extra: Additional 3x3 layers on the skip branch of the first levels.
        neighbours: How many planes of a stack to use on each side. They are given as further
            channels after the plane's own: the one before, the one after, and so on outwards.
    """

    def __init__(
        self,
        channels: int = 3,
        width: int | Sequence[int] = 128,
        depth: int | None = None,
        blind_spot: Spot = 1,
        extra: Sequence[int] = (5, 3),
        neighbours: int = 0,
    ) -> None:
        if depth is None:
            depth = len(width) if isinstance(width, Sequence) else 4
        require(depth in range(1, 9), "depth must be from 1 to 8")
        widths = list(width) if isinstance(width, Sequence) else [width] * depth
        require(len(widths) == depth, f"{len(widths)} widths do not fit a depth of {depth}")
        check_sizes(channels, *widths)
        require(all(count in range(17) for count in extra), "extra layers must number 0 to 16")
        require(neighbours in range(17), "neighbours must be from 0 to 16")

        counts = [extra[level] if level < len(extra) else 0 for level in range(depth)]
        if neighbours:
            network: BlindSpotUNet = StackUNet(channels, widths, counts, neighbours)
        else:
            network = BlindSpotUNet(channels, widths, counts)
        super().__init__(fast.accelerate(network), channels, "ubsn")
        self.options |= {"width": width, "depth": depth, "extra": [*extra]}
        self.options["neighbours"] = self.neighbours = neighbours
        self.inference = Inference()
        self.set_blind_spot(blind_spot)

    @property
    def levels(self) -> list[design.Level]:
        return self.network.levels

    @property
    def blind(self) -> Any:
        """The blind-spot convolutions, finest first."""
        return self.network.blind

    @property
    def passes(self) -> Passes:  # type: ignore[override]
        """The finest level's blind spot narrows for inference, as in AT-BSN (Chen et al., 2024)."""
        if min(design.sides(self.blind_spot)) <= self.inference.narrow:
            return Passes()
        narrowed = [self.inference.narrow] + [self.blind_spot] * (len(self.levels) - 1)
        return Passes(first={"blind_spots": narrowed}, refining={"blind_spots": narrowed})

    def fit_to(self, spot: Spot) -> None:
        """Take this blind spot, and the last steps of inference that suit it if there is no PD."""
        self.set_blind_spot(spot)
        if self.inference.stride > 1:
            return
        height, width = design.sides(spot)
        # Micrographs have less fine detail than photographs, and gain from a gentler narrowing.
        narrow, blurs = (3, 2) if self.range.adaptive else (1, 1)
        self.inference = replace(
            self.inference,
            narrow=narrow,
            smooth=blurs if min(height, width) > 1 else 0,
            blend=max(height, width) == 1,  # The noise is white, but for any stripes.
            wiener=max(height, width) > 1 and not self.neighbours,
        )

    def set_blind_spot(self, spot: Spot) -> None:
        """Move the taps. The weights stay as they are."""
        self.options["blind_spot"] = spot
        for layer, level in zip(self.blind, self.levels, strict=True):
            layer.dilation = level.taps(spot)
        height, width = design.sides(spot)
        self.reach = max(
            (level.dilation(max(height, width, 1)) + 1) * level.scale + level.reach - 1
            for level in self.levels
        )
