"""The patches of one channel in which there is least to see but noise."""

import numpy as np

SIDE = 24
SMALLEST = 12
"""An image that is narrower than this gives no reading."""
PATCHES, FEWEST = 600, 30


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


def _lost(squares: np.ndarray) -> np.ndarray:
    """The share of each patch that is constant, or at the image's darkest or brightest value."""
    count, side = squares.shape[:2]
    cells = side // 4
    blocks = squares[:, : 4 * cells, : 4 * cells].reshape(count, cells, 4, cells, 4)
    blocks = blocks.swapaxes(2, 3).reshape(count, cells**2, 16)  # (patches, blocks, pixels)
    constant = (blocks == blocks[..., :1]).all(2).mean(1)
    clipped = ((squares == squares.min()) | (squares == squares.max())).mean((1, 2))
    return np.maximum(constant, clipped / 4)
