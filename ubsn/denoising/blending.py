"""Giving each pixel a say in its own result, which a blind-spot network denies it.

Under white noise, a pixel's distance from its blind prediction is its noise plus whatever the
prediction missed. Where such distances are larger than the noise explains, Wiener's rule gives
back the share that is signal.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

RADIUS, NEAR = 20, 3
"""The radii of the two windows in which distances are averaged."""
FARTHEST = 25
"""In the wide one no pixel counts for more than this many times its noise's variance."""
EDGY = 6
"""Patches hold an edge if their coarse frequencies have this many times the fine ones' power."""
PATCH, PATCHES, BINS = 8, 16_000, 16
type Curve = tuple[np.ndarray, np.ndarray]
"""Intensities, and the variance of the noise at each."""


def noise_curve(channel: np.ndarray) -> Curve:
    """From the fine frequencies of those patches of `(H, W)` whose coarse ones are calmest."""
    from scipy.fft import dctn

    step = max(PATCH // 2, int((channel.size / PATCHES) ** 0.5))
    windows = np.lib.stride_tricks.sliding_window_view(channel, (PATCH, PATCH))[::step, ::step]
    patches = windows.reshape(-1, PATCH, PATCH).astype(np.float64)
    power = dctn(patches, axes=(1, 2), norm="ortho") ** 2
    frequency = np.indices((PATCH, PATCH)).sum(0)
    coarse = power[:, (frequency > 0) & (frequency < PATCH)].mean(1)
    fine = power[:, frequency >= PATCH].mean(1)
    mean = patches.mean((1, 2))
    # Bins of equal width, because rare bright objects have the most noise.
    number = np.digitize(mean, np.linspace(mean.min(), mean.max(), BINS + 1)[1:-1])
    bins = [np.flatnonzero(number == n) for n in np.unique(number)]
    calm = [b[np.argsort(coarse[b])[: max(32, len(b) // 4)]] for b in bins]
    # At some brightnesses there are only edges, whose fine frequencies are not noise.
    calm = [c for c in calm if coarse[c].mean() <= EDGY * fine[c].mean()] or calm
    levels = np.array([mean[c].mean() for c in calm])
    variances = np.array([fine[c].mean() for c in calm])
    # Small things are brighter than any patch, and their noise grows on with their light.
    weights = np.sqrt([len(c) for c in calm])
    slope = np.polyfit(levels - levels[0], variances, 1, w=weights)[0] if len(calm) > 1 else 0
    at_peak = variances[-1] + max(slope, 0) * (channel.max() - levels[-1])
    return np.append(levels, channel.max()), np.append(variances, at_peak)


def blend(noisy: Tensor, predicted: Tensor, curves: list[Curve]) -> Tensor:
    """Of `(N, C, H, W)` tensors, with a curve for each channel of each image."""
    channels = zip(predicted.flatten(0, 1).cpu().numpy(), curves, strict=True)
    variances = np.stack([np.interp(channel, *curve) for channel, curve in channels])
    variance = torch.from_numpy(variances).to(noisy).view(noisy.shape).clamp(min=1e-12)
    distance = noisy - predicted
    counted = torch.minimum(distance.square(), FARTHEST * variance)
    wide = _local(counted, RADIUS) / _local(variance, RADIUS)
    near = _local(distance.square(), NEAR) / _local(variance, NEAR)
    # A small window says little, unless it holds far more than noise: a sharp edge or a hot pixel.
    sure = ((near - 2.5) / 2).clamp(0, 1)
    return predicted + distance * torch.maximum(_signal(wide), sure * _signal(near))


def _signal(ratio: Tensor) -> Tensor:
    """The signal's share in distances whose squares are this many times the noise's variance."""
    return 1 - 1 / ratio.clamp(min=1)


def _local(x: Tensor, radius: int) -> Tensor:
    """The sum over a window, up to a factor. Nothing is counted beyond the image's edges."""
    side = 2 * radius + 1
    padded = F.pad(x, [radius] * 4)
    return F.avg_pool2d(F.avg_pool2d(padded, (side, 1), stride=1), (1, side), stride=1)
