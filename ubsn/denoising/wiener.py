"""Giving back the detail that a wide blind spot hides, and taking out the noise that got past it.

Noise that neighbours share is independent from one frequency of a patch to the next. So the noisy
patch is filtered there by Wiener's rule, with the network's result as the guess of the scene. It is
the second step of BM3D (Dabov et al., 2007), without the grouping, and with a measured spectrum.
"""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ubsn.denoising.tiling import tiled
from ubsn.method.padding import on_whole_cells

PATCH, STEP = 32, 8
MARGIN = PATCH - STEP
TILE = 256
SAMPLE = 2_000
"""About the most patches that the spectrum is read from."""
CALM = 0.3
"""In this share of them, those that lost the least, what the network removed is taken for noise."""
NEAR = 4
"""The radius of the window of frequencies in which missed detail is sought."""
QUIET = 0.1
"""The share of a patch's frequencies that are taken to hold no detail."""
DOUBT = 1.7
"""Only what was removed beyond this many times the noise is given back as detail."""
CAUTION = 3.5
"""The guess still holds some of the same noise, so the noise counts this many times."""
SHARE = 0.8
"""Of the filter in the result. The rest is the guess, which has the cleaner edges."""
TINY = 1e-10


def filtered(noisy: Tensor, predicted: Tensor, colours: bool) -> Tensor:
    """Of `(N, C, H, W)` tensors with a spread near 1. Colours go as brightness and differences."""
    if min(noisy.shape[2:]) < PATCH:
        return predicted
    channels = noisy.shape[1]
    mixing = (_dct(channels) if colours else torch.eye(channels)).to(noisy)
    result = torch.zeros_like(predicted)
    for row in mixing:
        pairs = torch.stack([torch.einsum("c,nchw->nhw", row, x) for x in (noisy, predicted)], 1)
        for pair, out in zip(pairs, result, strict=True):
            work = partial(_filter, _spectrum(pair))
            on_tile = partial(on_whole_cells, work, cell=STEP, mode="reflect")
            plane = torch.empty_like(pair[None, :1])
            tiled(on_tile, pair[None], plane, TILE, MARGIN, STEP, lambda pixels: None)
            out.addcmul_(plane[0], row[:, None, None])
    return result


def _spectrum(pair: Tensor) -> Tensor:
    """`(PATCH, PATCH)`: the noise's power at each frequency, up to a factor."""
    noisy, predicted = _patches(pair, max(STEP, int((pair[0].numel() / SAMPLE) ** 0.5)))
    power = _transform(noisy - predicted).square()
    energy = power.mean((1, 2), keepdim=True) + TINY
    # Frames and blown highlights are calm, but have no noise to read.
    blocks = F.pixel_unshuffle(noisy[:, None], STEP)
    flat = (blocks.amax(1) == blocks.amin(1)).flatten(1).any(1)
    order = energy.flatten().masked_fill(flat, torch.inf).argsort()
    calm = order[: max(1, round(CALM * int((~flat).sum())))]
    return (power / energy)[calm].mean(0).clamp(min=1e-4)


def _filter(spectrum: Tensor, pair: Tensor) -> Tensor:
    """`(1, 2, H, W)`, the noisy plane and the prediction, to `(1, 1, H, W)`."""
    padded = F.pad(pair, [MARGIN] * 4, "reflect")[0]
    noisy, guess = _transform(_patches(padded, STEP))  # (patches, PATCH, PATCH) each
    removed = noisy - guess
    places = torch.arange(PATCH, device=pair.device)
    near = F.normalize(((places[:, None] - places).abs() <= NEAR).to(pair), p=1)
    relative = near @ (removed.square() / spectrum) @ near.T + TINY
    # Detail leaves some frequencies alone, and those give the patch's own level of noise.
    level = relative[:, 2::4, 2::4].flatten(1).quantile(QUIET, 1)[:, None, None]
    noise = level * spectrum

    guess = guess + removed * (1 - DOUBT * level / relative).clamp(min=0)
    gain = guess.square() / (guess.square() + CAUTION * noise)
    result = guess.lerp(gain * noisy, SHARE)
    result[:, 0, 0] = guess[:, 0, 0]

    # A patch counts for more the less noise it lets through.
    weight = 1 / ((gain.square() * noise).sum((1, 2), keepdim=True) + TINY)
    return _joined(result, weight, padded.shape[1:])[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


def _joined(spectra: Tensor, weight: Tensor, size: torch.Size) -> Tensor:
    """`(1, 1, H, W)`: the weighted mean of the overlapping patches, each fading to its edges."""
    taper = torch.kaiser_window(PATCH, periodic=False, beta=3.0).to(spectra)
    basis = _dct(PATCH).to(spectra) * taper
    patches = basis.T @ (spectra * weight) @ basis
    total = F.fold(patches.flatten(1).T[None], size, PATCH, stride=STEP)
    grid = weight.view(1, 1, (size[0] - MARGIN) // STEP, -1)
    return total / F.conv_transpose2d(grid, taper.outer(taper)[None, None], stride=STEP)


def _patches(planes: Tensor, step: int) -> Tensor:
    """`(C, H, W)` to `(C, patches, PATCH, PATCH)`."""
    return planes.unfold(1, PATCH, step).unfold(2, PATCH, step).flatten(1, 2)


def _transform(patches: Tensor) -> Tensor:
    basis = _dct(PATCH).to(patches)
    return basis @ patches @ basis.T


def _dct(size: int) -> Tensor:
    """The orthonormal discrete cosine transform, a frequency to a row."""
    steps = torch.arange(size)
    return F.normalize(torch.cos(math.pi / size * steps[:, None] * (steps + 0.5)))
