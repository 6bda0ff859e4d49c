"""Keeping the texture of a clean picture from being taken for noise.

Seen from near, gravel or fur is just like noise. But noise lies over a whole picture. So where a
tenth of a picture shows that it is clean, little more is taken from the rest than from that tenth.
Noise of many colours, or white noise in a grey image, is like no texture, and is always removed.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ubsn.networks.local import around

BLOCK = 8
MEASURES = 6
"""How many numbers `measure` gives for a block."""
WITNESSES = 0.1
"""The share of a picture that must be clean."""
MARGIN = 2.0
"""How much stronger noise may be than it is in the cleanest parts."""
LEVELS = 16
"""The number of brightnesses at which the noise is judged."""
FEWEST_REGIONS = 64
"""Of 2x2 blocks. In a smaller picture, a few sharp things could pass for a clean tenth."""


def measure(noisy: Tensor, result: Tensor) -> Tensor:
    """`(N, MEASURES, H / 8, W / 8)` of `(N, C, H, W)`, where C is 1 or 3.

    They are the energy that was removed, the part of it that is not all of one hue, the share of
    pixels that repeat their neighbour, the brightness, and the finest detail before and after.
    """
    removed = noisy - result
    powers = _blocks(removed.square())
    products = _blocks(removed * removed.roll(1, dims=1)) if noisy.shape[1] > 1 else powers
    energy = powers.mean(1, keepdim=True)
    # The 2x2 minors of the channels' covariance vanish if the channels rise and fall together.
    minors = (powers * powers.roll(1, dims=1) - products.square()).mean(1, keepdim=True)
    first = noisy[:, :1]
    repeats = F.pad((first[..., 1:] == first[..., :-1]).to(noisy.dtype), (0, 1))
    measures = [
        energy,
        minors / energy.clamp(min=1e-30),
        _blocks(repeats),
        _blocks(noisy).mean(1, keepdim=True),
        _finest(noisy),
        _finest(result),
    ]
    return torch.cat(measures, dim=1)


def gains(measures: Tensor) -> Tensor:
    """`(N, 1, H / 8, W / 8)`: the share of each block's correction that should be applied."""
    measures = measures.double()
    regions = _blocks(measures, 2).flatten(2)
    if regions.shape[2] < FEWEST_REGIONS:
        return torch.ones_like(measures[:, :1], dtype=torch.float32)
    removed, coloured, _, brightness = around(measures[:, :4], 5).split(1, dim=1)
    removed = removed + 1e-30
    ceiling = MARGIN * _noise_of_cleanest(regions, brightness.flatten(1)).view_as(removed)

    before, after = measures[:, 4:].sqrt().split(1, dim=1)
    whiteness = (around((before - after).square(), 5) / removed).sqrt()
    # Each of these passes from 0 to 1 between what textures reach and what noise does.
    white = (whiteness - 0.86) / 0.08 * (coloured < 0.001 * removed)
    colourful = (coloured / removed - 0.12) / 0.13
    gain = (ceiling.square() / removed).maximum(white).maximum(colourful)
    return gain.clamp(0, 1).float()


def _noise_of_cleanest(regions: Tensor, brightness: Tensor) -> Tensor:
    """The noise that the witnesses among `(N, MEASURES, regions)` allow at each brightness.

    Noise may grow with the light. So a darker region counts only as far as it kept its fine detail.
    """
    removed, _, repeats, light, before, after = regions[:, :, None].unbind(1)  # (N, 1, regions)
    darkest = light.amin(2)
    step = (light.amax(2) - darkest) / (LEVELS - 1) + 1e-30
    levels = darkest + step * torch.arange(LEVELS)  # (N, LEVELS)

    kept = (after / (before + 1e-30)).sqrt().clamp(0.03, 1)
    evidence = removed.sqrt() / torch.where(light < levels[:, :, None], kept, 1)
    # Frames and lettering prove nothing, nor do highlights, where clipping hides the noise.
    highlight = light > (levels[:, -1:] - step / 2)[:, :, None]
    evidence = torch.where((repeats > 0.6) | highlight, 1e30, evidence)
    noise = evidence.kthvalue(round(WITNESSES * evidence.shape[2]), dim=2).values.clamp(min=1e-30)

    place = ((brightness - darkest) / step).clamp(0, LEVELS - 1.001)
    below, above = (noise.log().gather(1, place.long() + offset) for offset in (0, 1))
    return below.lerp(above, place.frac()).exp()


def _blocks(x: Tensor, side: int = BLOCK) -> Tensor:
    return F.avg_pool2d(x, side, ceil_mode=True)


def _finest(x: Tensor) -> Tensor:
    """The energy of the diagonal Haar wavelet, which for white noise is its variance."""
    if x.shape[2] % 2 or x.shape[3] % 2:
        x = F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2), "replicate")
    rows = x[..., ::2, :] - x[..., 1::2, :]
    diagonal = (rows[..., ::2] - rows[..., 1::2]) / 2
    return _blocks(diagonal.square().mean(1, keepdim=True), BLOCK // 2)
