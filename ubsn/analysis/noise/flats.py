"""The patches of one channel in which there is least to see but noise."""

from collections.abc import Callable

import numpy as np

SIDE = 24
SMALLEST = 12
"""An image that is narrower than this gives no reading."""
PATCHES, FEWEST = 600, 30
BLOCK = 4


def patches(channel: np.ndarray, most: int = PATCHES) -> np.ndarray:
    """About `most` squares at most, spread evenly over `(H, W)`, as `(patches, side, side)`."""
    side = min(SIDE, *channel.shape)
    windows = np.lib.stride_tricks.sliding_window_view(channel, (side, side))
    height, width = windows.shape[:2]
    step = max(side / 3, (height * width / most) ** 0.5)
    tops = np.linspace(0, height - 1, min(most, int(np.ceil(height / step)))).astype(int)
    lefts = np.linspace(0, width - 1, min(most, int(np.ceil(width / step)))).astype(int)
    return windows[tops[:, None], lefts].reshape(-1, side, side).astype(float)


def without_outliers(squares: np.ndarray) -> np.ndarray:
    """Give hot, dead and missing pixels a value typical of their patch."""
    finite = np.isfinite(squares)
    if not finite.all():
        means = np.ma.masked_invalid(squares).mean((1, 2), keepdims=True).filled(0)
        squares = np.where(finite, squares, means)
    ranked = np.sort(squares.reshape(len(squares), -1, 1, 1), axis=1)
    count = ranked.shape[1]
    low, median, high = (ranked[:, int(share * count)] for share in (0.03, 0.5, 0.97))
    # Where nearly all pixels are equal, the others are single photons and must stay.
    margin = np.where(high > low, 1.5 * (high - low), np.inf)
    return np.where((squares < low - margin) | (squares > high + margin), median, squares)


def flattest(squares: np.ndarray) -> np.ndarray:
    """The indices of the flattest quarter of the patches that have noise all over, best first."""
    alive = np.flatnonzero(np.ptp(squares, axis=(1, 2)) > 0)
    if not len(alive):
        return alive
    # Borders, masks and clipped areas are flat because they have lost their noise.
    lost = _lost(squares)[alive]
    usable = alive[lost <= max(0.02, np.quantile(lost, 0.15))]
    order = usable[np.argsort(squares[usable].var((1, 2)), kind="stable")]
    fewest = np.clip(len(alive) // 4, 4, FEWEST)
    return order[: max(fewest, len(order) // 4)]


def quietest(flat: np.ndarray) -> int:
    """How many of these patches, flattest first, are nearly as flat as the first few."""
    variance = flat.var((1, 2))
    return max(FEWEST, int(np.sum(variance < 2 * variance[len(flat) // 16])))


def blocks(squares: np.ndarray, reduce: Callable[..., np.ndarray] = np.mean) -> np.ndarray:
    """Reduce each block of 4x4 pixels of `(..., side, side)` to one value."""
    cells = squares.shape[-1] // BLOCK
    whole = squares[..., : cells * BLOCK, : cells * BLOCK]
    return reduce(whole.reshape(*squares.shape[:-2], cells, BLOCK, cells, BLOCK), axis=(-3, -1))


def _lost(squares: np.ndarray) -> np.ndarray:
    """The share of each patch that is constant, or at the image's darkest or brightest value."""
    constant = (blocks(squares, np.ptp) == 0).mean((1, 2))
    clipped = ((squares == squares.min()) | (squares == squares.max())).mean((1, 2))
    return np.maximum(constant, clipped / 4)
