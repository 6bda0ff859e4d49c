"""What a denoiser removed, beside the noise that there was to remove."""

from dataclasses import dataclass

import numpy as np

from ubsn.analysis import noise
from ubsn.analysis.noise import flats

STRONG_STRIPES = 0.15
"""As a share of the noise's variance."""


@dataclass(frozen=True)
class Removed:
    size: float
    """Its standard deviation over the noise's, in the flattest areas. Ideally 1."""
    structure: float
    """Its coarse power everywhere over that in the flattest areas. Lost detail takes it past 1."""
    correlation: float
    noise_correlation: float
    """Between neighbours in the flattest areas, as the mean of the two axes."""
    stripes: float
    """The size of the stripes in it over that of the noise's, or 1 if those are faint or absent."""


def compare(noisy: np.ndarray, result: np.ndarray) -> Removed | None:
    """The mean over those channels of `(H, W, C)` floats whose noise can be read."""
    channels = [_channel(noisy[..., c], result[..., c]) for c in range(noisy.shape[2])]
    known = [channel for channel in channels if channel]
    return Removed(*np.mean(known, 0).tolist()) if known else None


def _channel(noisy: np.ndarray, result: np.ndarray) -> tuple[float, ...]:
    found = noise.estimate([noisy[..., None]])
    if not found.known:
        return ()
    raw = flats.patches(noisy)
    squares = flats.without_outliers(raw)
    removed = np.where(squares == raw, raw - flats.patches(result), 0)
    removed -= removed.mean((1, 2), keepdims=True)
    chosen = flats.flattest(squares)
    if found.shape != (1, 1):
        chosen = chosen[: flats.quietest(squares[chosen])]
    flat = removed[chosen]
    power = np.square(flat).mean()
    down = (flat[:, 1:] * flat[:, :-1]).mean()
    across = (flat[..., 1:] * flat[..., :-1]).mean()
    return (
        power**0.5 / found.level,
        _structure(squares, removed, chosen),
        (down + across) / 2 / (power or 1),
        (found.along_y[0] + found.along_x[0]) / 2,
        _stripes(flat, found),
    )


def _stripes(flat: np.ndarray, found: noise.Noise) -> float:
    share = max(found.rows, found.columns)
    if share < STRONG_STRIPES:
        return 1.0
    lines = flat if found.rows > found.columns else flat.swapaxes(1, 2)
    left, right = (half.mean(2) for half in np.array_split(lines, 2, axis=2))
    return (max(0, (left * right).mean()) / share) ** 0.5 / found.level


def _structure(squares: np.ndarray, removed: np.ndarray, chosen: np.ndarray) -> float:
    """Noise is weak at a coarse scale, where lost detail therefore shows first."""
    # Noise grows with brightness, by as much as the finest detail does.
    fine = np.square(np.diff(np.diff(squares, n=2, axis=1), n=2, axis=2)).mean((1, 2))
    growth = max(1, fine.mean() / (fine[chosen].mean() or np.inf))
    coarse = flats.blocks(removed).var((1, 2))
    # Where a denoiser removes next to nothing, the noise itself sets the scale.
    expected = max(coarse[chosen].mean(), flats.blocks(squares[chosen]).var((1, 2)).min())
    return coarse.mean() / (growth * expected or np.inf)
