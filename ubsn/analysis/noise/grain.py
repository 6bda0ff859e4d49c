"""The variance and short-range correlation of the noise in flat patches.

Some scene is left even there, and two readings tell it from the noise. Scenes hardly reach the
highest frequencies, so the spectrum there shows whether the noise is white along an axis. If it is
white along neither, the variogram is used: noise makes it level off, and a scene adds a slope.
Noise that is smooth over much of a patch reads low: by a fifth for streaks of 15 pixels.
"""

from typing import NamedTuple

import numpy as np

from ubsn.analysis.noise import flats

LAGS = 5
"""Correlations are given up to this distance."""
WHITE = 0.12
"""Neighbours that are less correlated than this give away too little noise to matter."""
SLIGHT = 0.3
"""A correlation up to this may be the scene's, and gets a second look."""


class Grain(NamedTuple):
    variance: float
    along_y: np.ndarray
    along_x: np.ndarray


def correlated(along_y: float, along_x: float, pixels: int) -> tuple[bool, bool]:
    """Whether each correlation, read from so many pixels, matters and is beyond chance."""
    sizes = abs(along_y), abs(along_x)
    if min(sizes) >= WHITE and sum(sizes) / 2 >= WHITE + doubt(2 * pixels):
        return True, True
    return sizes[0] >= WHITE + doubt(pixels), sizes[1] >= WHITE + doubt(pixels)


def doubt(pixels: int) -> float:
    """What chance may add to a correlation that is read from few pixels."""
    return max(0.0, 4 / max(pixels, 1) ** 0.5 - 0.04)


def read(flat: np.ndarray, pixels: int) -> Grain | None:
    """Read `(patches, side, side)`, flattest first, that hold so many distinct pixels.

    The result is None if no noise can be told from the scene.
    """
    found = _read(flat, pixels)
    if found and not any(correlated(found.along_y[0], found.along_x[0], pixels)):
        return found
    # What seemed correlated may be a busy scene, in which fewer patches are flat.
    count = flats.quietest(flat)
    return _read(flat[:count], pixels) if count < len(flat) else found


def _read(flat: np.ndarray, pixels: int) -> Grain | None:
    power = _spectrum(flat)
    half = len(power) // 2
    floor = power[half:, half:].mean()
    if floor <= 1e-12 * flat.var((1, 2)).mean() + 1e-28 * np.square(flat).mean():
        return None
    if _only_rounding(flat, floor, power.mean()):
        return _from_variogram(flat)
    variance_y, along_y = _along_rows(power.T)
    variance_x, along_x = _along_rows(power)
    # A scene adds to the correlation along both axes, so one that has none clears the other.
    if min(along_y[0], along_x[0]) > 0.04:
        along_y = _without_scene(along_y, along_x[0], power.T)
        along_x = _without_scene(along_x, along_y[0], power)
    tall, wide = correlated(along_y[0], along_x[0], pixels)
    if not tall and not wide:
        # A slight correlation r lowers the upper half of the spectrum by 4 r / pi.
        lowered = np.prod(1 - 4 / np.pi * np.clip([along_y[0], along_x[0]], -WHITE, WHITE))
        return Grain(floor / lowered, along_y, along_x)
    if tall != wide:
        return Grain(variance_x if wide else variance_y, along_y, along_x)
    # If the noise is separable, each axis's variance was lowered by the other axis's spectrum.
    separable = Grain(variance_y * variance_x / floor, along_y, along_x)
    return _from_variogram(flat) or separable


def _spectrum(flat: np.ndarray) -> np.ndarray:
    """The mean power of the DCT, in which white noise has its variance everywhere.

    The constant terms are left out, since stripes and straight edges lie in them.
    """
    side = flat.shape[1]
    phases = np.pi / side * np.outer(np.arange(1, side), np.arange(side) + 0.5)
    basis = np.cos(phases) * (2 / side) ** 0.5
    return np.square(basis @ flat @ basis.T).mean(0)


def _only_rounding(flat: np.ndarray, floor: float, total: float) -> bool:
    """Whether the white floor is merely the rounding of noise that has been smoothed."""
    steps = np.abs(np.diff(flat))
    smallest = steps[steps > 0].min(initial=np.inf)
    return floor < 0.2 * smallest**2 and floor < 0.1 * total


def _along_rows(power: np.ndarray) -> tuple[float, np.ndarray]:
    """The variance and correlations along the width, from the highest vertical frequencies."""
    side = len(power) + 1
    frequencies = np.pi * np.arange(side + 1) / side
    profile = np.pad(power[int(0.6 * side) - 1 :].mean(0), 1, mode="edge")
    weights = np.r_[0.5, np.ones(side - 1), 0.5] / side
    covariance = np.cos(np.outer(np.arange(LAGS + 1), frequencies)) @ (weights * profile)
    return covariance[0], covariance[1:] / covariance[0]


def _without_scene(correlation: np.ndarray, other: float, power: np.ndarray) -> np.ndarray:
    """A second look at a slight correlation along the width, given the `other` along the height.

    Slightly correlated noise has the spectrum 1 + 2 r cos(f) up to its very end, whereas the
    scene's share dies away. So does that of noise which is partly white, so half always stays.
    """
    if correlation[0] >= SLIGHT:
        return correlation
    if other > 3 * correlation[0] and other > 2 * SLIGHT:
        return 0 * correlation  # It was read where such noise has no power, and the scene shows.
    half = len(power) // 2
    frequencies = np.pi * np.arange(half + 1, len(power) + 1) / (len(power) + 1)
    slope, variance = np.polyfit(2 * np.cos(frequencies), power[half:, half:].mean(0), 1)
    return correlation * np.clip(slope / abs(variance) / correlation[0], 0.5, 1)


def _from_variogram(flat: np.ndarray) -> Grain | None:
    lags = np.arange(1, 2 * LAGS + 1)
    variogram = np.array([_variogram(flat.swapaxes(1, 2), lags), _variogram(flat, lags)])
    far = slice(LAGS - 1, None)
    slope = np.polyfit(lags[far], variogram[:, far].T, 1)[0].clip(0)
    noise = variogram - slope[:, None] * lags
    variance = noise[:, far].mean(1)
    levels_off = (variance > 0.25 * variogram[:, LAGS - 1]) & (variance > 0.75 * noise.max(1))
    if not levels_off.all() or not noise[:, 0].min() > 0:
        return None
    along_y, along_x = 1 - noise[:, :LAGS] / variance[:, None]
    return Grain(variance.mean(), along_y, along_x)


def _variogram(flat: np.ndarray, lags: np.ndarray) -> list[float]:
    """Half the mean squared difference between pixels of a row, at each distance."""
    return [np.square(flat[..., lag:] - flat[..., :-lag]).mean() / 2 for lag in lags]
