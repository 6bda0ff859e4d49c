"""The default model: one small network for colour and one for grey, chosen by the content."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ubsn.errors import require
from ubsn.networks import fast
from ubsn.networks.local import CELLS, Local, around, block_means, enlarged, to_pixels
from ubsn.networks.onepass import Layers

LIMIT = 12.0
"""What the layers see and what they change are bounded by this many times the local contrast."""
MOST_BOOST = 2.0
TINY = 1e-12
"""The least divisor. It is a bound, because ONNX's optimiser drops a sum with so little."""


class General(nn.Module):
    """Maps `(N, 3, H, W)` in sRGB from 0 to 1, or `(N, 1, H, W)` in any units, to the same shape.

    A `strength` under 1 scales the correction. From 1 to 4 the networks take ever coarser and
    stronger detail for noise.
    """

    multiple = Layers.multiple
    edge_mode = Layers.edge_mode
    reach = 48
    """It sees farther, but too faintly for tiles to show."""
    grey_reach = 56
    tile = 448

    def __init__(self, channels: int = 3, width: int = 32) -> None:
        super().__init__()
        require(channels == 3, "the general network is built for 3 channels, and also takes 1")
        self.colour = Colour(width)
        self.grey = Grey(width)

    def forward(self, x: Tensor, strength: float = 1.0) -> Tensor:
        boost = min(math.log2(strength), MOST_BOOST) if strength > 1 else None
        y = self.grey(x, boost) if x.shape[1] == 1 else self._by_content(x, boost)
        return x.lerp(y, strength) if strength < 1 else y

    def _by_content(self, x: Tensor, boost: float | None) -> Tensor:
        share = _grey_share(x.detach())
        if not torch.compiler.is_exporting() and not share.any():
            return self.colour(x, boost)
        luma = x.mean(1, keepdim=True)
        as_grey = x + (self.grey(luma, boost) - luma)
        return self.colour(x, boost).lerp(as_grey, enlarged(share, self.multiple))


class Boosted(Layers):
    """Layers with a second input, the boost: the logarithm to base 2 of the strength."""

    def __init__(self, features: int, channels: int, width: int) -> None:
        super().__init__(features, channels, width)
        self.steering = nn.ParameterList(torch.zeros(count, 1, 1) for count in self.widths)

    def correction(
        self,
        local: Local,
        mean: Tensor,
        contrast: Tensor,
        context: list[Tensor],
        boost: Tensor | float | None,
    ) -> Tensor:
        """What to add to the cells. Flat shapes are hidden from the layers, and get nothing."""
        unit = contrast[:, :, None] * local.live
        deviation = (local.cells - mean[:, :, None]) * (0.7 * local.live / contrast[:, :, None])
        live = local.live.mean(2)
        features = [
            deviation.clamp(-LIMIT, LIMIT).flatten(1, 2),
            *(part * live for part in context),
            1 - live,
        ]
        biases = [] if boost is None else [3 * boost * bias for bias in self.steering]
        change = self.layers(fast.layout(torch.cat(features, dim=1)), biases)
        return unit * change.clamp(-LIMIT, LIMIT).contiguous().unflatten(1, (-1, 4))


class Colour(Boosted):
    """Knows the brightness and the contrast too, on which a camera's noise depends."""

    def __init__(self, width: int) -> None:
        super().__init__(features=17, channels=3, width=width)

    def forward(self, x: Tensor, boost: Tensor | float | None = None) -> Tensor:
        local = Local.of(x, flat_side=8)
        mean, contrast = local.at_cells(local.blocks).split([3, 1], dim=1)
        contrast = contrast + 2e-6
        # The constants standardise SIDD's values.
        context = [(mean.clamp(0, 1) - 0.263) * 4.7, (4.7 * contrast.clamp(max=1) + 0.01).log() + 2]
        return to_pixels(local.cells + self.correction(local, mean, contrast, context, boost))


class Grey(Boosted):
    """Sees only ratios of differences, so its result follows any change of gain and offset."""

    def __init__(self, width: int) -> None:
        super().__init__(features=7, channels=1, width=width)

    def forward(self, x: Tensor, boost: Tensor | float | None = None) -> Tensor:
        local = Local.of(x, flat_side=16)  # In faint light, smaller squares are empty by chance.
        wide = around(local.blocks * local.weight) / around(local.weight)
        statistics = local.at_cells(torch.cat([local.blocks, wide], dim=1))
        mean, contrast, wide_mean, wide_contrast = statistics.split(1, dim=1)
        contrast = contrast.clamp(min=TINY)
        context = [
            ((mean - wide_mean) / contrast).clamp(-4, 4),
            2 * (contrast / wide_contrast.clamp(min=TINY)).log().clamp(-2, 2),
        ]
        correction = self.correction(local, mean, contrast, context, boost)
        if not self.training:  # In a small crop, light rightly comes and goes over the edges.
            # What is lost is mostly photons, which the brighter pixels have more of.
            unit = contrast[:, :, None]
            above = (local.cells + correction - wide_mean[:, :, None]) / unit
            correction = _keeping_light(correction, unit * (1 + above).clamp(0.2, 3.0) * local.live)
        return to_pixels(local.cells + correction)


def _keeping_light(correction: Tensor, room: Tensor) -> Tensor:
    """Give back the light that a neighbourhood lost or gained, to each pixel by its `room`."""
    spread = partial(F.avg_pool2d, kernel_size=5, stride=1, padding=2)  # Symmetry keeps the sum.
    gained = block_means(correction)
    gained = gained / spread(torch.ones_like(gained))  # or some would spill over the edges
    excess = spread(gained) / spread(block_means(room)).clamp(min=TINY)
    return correction - room * F.interpolate(spread(excess), scale_factor=CELLS)[:, :, None]


def _grey_share(x: Tensor) -> Tensor:
    """For each block, 1 if nearly all detail around it is without any colour, and 0 if half is."""
    red, green, blue = x.contiguous().split(1, dim=1)
    neutral = F.avg_pool2d((red - green).abs() + (blue - green).abs(), 8) == 0
    grey_detail = neutral & (F.max_pool2d(green, 8) > -F.max_pool2d(-green, 8))
    votes = around(grey_detail.to(x.dtype), 9)
    voters = around((grey_detail | ~neutral).to(x.dtype), 9)
    return (3 * votes / (voters + 1e-6) - 1.5).clamp(0, 1)
