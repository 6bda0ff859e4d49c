"""How well a denoiser predicts pixels that it was not shown, beside the best Gaussian blur.

If a hidden pixel's noise is independent of all that is shown, the squared error of a prediction
is its true error plus the noise's variance, which is the same for every denoiser (Batson and
Royer, "Noise2Self", 2019). So the lower error is the better denoiser, with no clean image.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ubsn.analysis import noise
from ubsn.evaluation.crops import Crop

SPACING = 5
WIDTHS = 0.5 * 1.4 ** np.arange(9)
"""The blurs that are tried, as standard deviations in pixels."""
FAINT = 0.04
"""Even this much correlation with a neighbour that is shown would favour the least smoothing."""


@dataclass(frozen=True)
class HeldOut:
    ratio: float
    """The denoiser's mean squared error over the best blur's. Both include the noise itself."""
    error: float
    """Its standard error."""
    crops: int


def excess(crop: Crop, denoise: Callable[[Crop], np.ndarray]) -> np.ndarray | None:
    """At each hidden pixel, the squared error less the blur's, over the blur's mean.

    It is None where the noise is correlated further than a pixel, or both ways: a hole large
    enough to hide that would test inpainting.
    """
    noisy = crop.noisy
    found = noise.estimate([noisy])
    if not found.known or found.shape not in ((1, 1), (1, 3), (3, 1)):
        return None
    targets = np.zeros(noisy.shape[:2], bool)
    targets[2:-2:SPACING, 2:-2:SPACING] = True
    along_y, along_x = abs(found.along_y[0]), abs(found.along_x[0])
    hole = (1, 1) if max(along_y, along_x) < FAINT else (1, 3) if along_x > along_y else (3, 1)
    shown = _filled(noisy, ndimage.binary_dilation(targets, np.ones(hole, bool)))
    planes = crop.planes.copy()
    planes[crop.centre] = shown if planes.dtype.kind == "f" else shown.round()
    masked = replace(crop, planes=planes)
    errors = np.square(denoise(masked) - noisy)[targets]  # (pixels, C)
    blurs = [ndimage.gaussian_filter(masked.noisy, (width, width, 0)) for width in WIDTHS]
    blur_errors = np.square(np.array(blurs) - noisy)[:, targets]  # (widths, pixels, C)
    excesses = []
    for channel in np.flatnonzero(found.levels):
        candidates = blur_errors[..., channel]
        # Nothing predicts a hot pixel, and it must not drown the others.
        limit = 30 * np.quantile(candidates[2], 0.99)
        usual = candidates[2] <= limit
        best = min(candidates[:, usual], key=np.mean)
        if best.any():
            excesses.append((errors[usual, channel] - best) / best.mean())
    return np.concatenate(excesses) if excesses else None


def pool(excesses: Sequence[np.ndarray]) -> HeldOut | None:
    if not excesses:
        return None
    values = np.concatenate(excesses)
    error = values.std() / len(values) ** 0.5
    return HeldOut(1 + float(values.mean()), float(error), len(excesses))


def _filled(image: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Replace the hidden pixels by a mean of the nearest others."""
    shown = ~hidden[..., None]
    total = ndimage.gaussian_filter(image * shown, (0.8, 0.8, 0))
    weight = ndimage.gaussian_filter(shown.astype(float), (0.8, 0.8, 0))
    return np.where(shown, image, total / weight)
