"""Whether a result keeps the mean of its input, overall and at each brightness.

Pixels that are bright by chance must come out darker, so binning single pixels by brightness shows
a shift in every good result. Here whole blocks are binned, in bins far wider than a block's noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

BLOCK = 16
BINS = ("dim", "middling", "bright")


@dataclass(frozen=True)
class Shift:
    """A change in the mean, as a share of the light."""

    share: float
    error: float
    """Its standard error."""
    tone_curve: float
    """The part of a rise that is right and proper, if these are colour photographs."""


def shifts(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> dict[str, Shift]:
    """For `(H, W, C)` inputs and results: "overall", and those of `BINS` that can be told apart."""
    blocks = np.concatenate([_blocks(noisy, result) for noisy, result in pairs])
    light, change, curve, number = blocks.T
    chosen = {"overall": number >= -1} | {name: number == n for n, name in enumerate(BINS)}
    found = {}
    for name, members in chosen.items():
        total = light[members].sum()
        if members.sum() >= 4 and total > 0:
            share = change[members].sum() / total
            scatter = change[members] - share * light[members]
            error = np.linalg.norm(scatter) / total
            found[name] = Shift(float(share), float(error), float(curve[members].sum() / total))
    return found


def _blocks(noisy: np.ndarray, result: np.ndarray) -> np.ndarray:
    """For each block of each channel: its light, change, tone curve's rise, and bin or -1."""
    rows = []
    for before, after in zip(np.moveaxis(noisy, 2, 0), np.moveaxis(result, 2, 0), strict=True):
        low, high = np.quantile(before, [0.005, 0.995])
        # Removing a hot pixel is no loss of light.
        hot = (np.abs(before - high) > 4 * (high - low)) & (high > low)
        light = _means(np.where(hot, low, before)) - min(low, 0)
        difference = np.where(hot, 0, after - before)
        change = _means(difference)
        curve = _tone_curve(light, difference) if noisy.shape[2] == 3 else 0 * light
        rows.append(np.c_[light, change, curve, _bins(light, change)])
    table = np.concatenate(rows)
    table[:, :3] /= table[:, 0].mean() or 1  # so that each crop counts alike
    return table


def _tone_curve(light: np.ndarray, difference: np.ndarray) -> np.ndarray:
    """A camera stores about the root of the light, and noise lowers the mean of a root."""
    variance = _means(np.square(difference)) - np.square(_means(difference))
    most = np.sqrt(np.square(light) + variance.clip(0)) - np.abs(light)
    return np.minimum(_means(difference).clip(0), most)


def _means(channel: np.ndarray) -> np.ndarray:
    side = min(BLOCK, *channel.shape)
    down, across = (size // side for size in channel.shape)
    whole = channel[: down * side, : across * side]
    return whole.reshape(down, side, across, side).mean((1, 3)).ravel()


def _bins(light: np.ndarray, change: np.ndarray) -> np.ndarray:
    brightness = light + change
    low, high = np.quantile(brightness, [0.02, 0.98])
    edges = np.linspace(low, high, len(BINS) + 1)
    # Between blocks of like brightness, the change differs by noise alone.
    steps = np.diff(change[np.argsort(brightness)])
    noise = np.sqrt(np.square(steps).sum() / max(1, 2 * len(steps)))
    if edges[1] - edges[0] <= 4 * noise:
        return np.full(len(light), -1)
    return np.digitize(brightness, edges[1:-1])
