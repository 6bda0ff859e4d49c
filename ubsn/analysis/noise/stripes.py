"""Noise that gives each whole row an offset of its own.

Such offsets are the same in the left and right halves of an image, as horizontal structure in the
scene can be. But they change at every row, unlike edges; they do not repeat, unlike a grating; and
they are as strong at the highest frequencies as below, unlike anything seen through a lens.
"""

import numpy as np

ROWS, COLUMNS = 768, 192
"""No more of an image than this is looked at."""
FEWEST = 24
MEDIAN_SQUARE = 0.455
"""Of a standard normal variable."""


def variance(channel: np.ndarray) -> float:
    """The variance of the offsets of the rows of `(H, W)`, or 0 unless there clearly are some."""
    steps = _steps(channel)
    if min(steps.shape) < FEWEST:
        return 0.0
    left, right = (half.mean(1) for half in np.array_split(steps, 2, axis=1))
    shared = (left + right) / 2
    chance = (left - right) / 2
    typical = [np.median(np.square(x - np.median(x))) / MEDIAN_SQUARE / 2 for x in (shared, chance)]
    # Each of the two medians has a relative error of 2.3 over the root of the count.
    if typical[0] <= typical[1] * np.exp(10 / len(steps) ** 0.5):
        return 0.0
    middle, high = _power(shared)
    if high < middle / 5:
        return 0.0
    return max(0.0, min(typical[0], 1.5 * (middle + high) / 2) - typical[1])


def _steps(channel: np.ndarray) -> np.ndarray:
    """The differences from row to row in a sample, without borders and outliers."""
    height, width = channel.shape
    top = max(0, (height - ROWS) // 2)
    sample = channel[top : top + ROWS, :: -(-width // COLUMNS)].astype(float)
    steps = np.diff(np.nan_to_num(sample, posinf=0, neginf=0), axis=0)
    steps = steps[steps.any(1)][:, steps.any(0)]
    if not steps.size:
        return steps
    limit = 2 * np.quantile(np.abs(steps[steps != 0][::5]), 0.9)
    return steps.clip(-limit, limit)


def _power(steps: np.ndarray) -> tuple[float, float]:
    """The offsets' variance as the third and the last quarter of their spectrum imply it."""
    window = np.hanning(len(steps))
    spectrum = np.abs(np.fft.rfft(steps * window)) ** 2 / np.square(window).sum()
    gain = 2 - 2 * np.cos(2 * np.pi * np.fft.rfftfreq(len(steps)))  # of taking differences
    upper = slice(len(spectrum) // 2, None)
    middle, high = np.array_split(spectrum[upper] / gain[upper], 2)
    return np.median(middle) / np.log(2), np.median(high) / np.log(2)
