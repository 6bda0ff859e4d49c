"""From a file's values to a model's and back: outliers, range and rounding."""

from dataclasses import dataclass

import numpy as np

from ubsn.networks.base import Range
from ubsn.pixels import full_scale, sample

ABSURD = 1e5
"""A value this many times the image's extent away from the rest is no measurement."""
LIGHT_LOST = 0.02
"""The share of an image's light that plain rounding may move."""


def is_photograph(plane: np.ndarray) -> bool:
    return plane.dtype == np.uint8 and plane.shape[2] == 3


def is_grey(plane: np.ndarray) -> bool:
    """Whether `(H, W, C)` holds the same in every channel. Most colour shows in a small sample."""
    return all((part == part[..., :1]).all() for part in (sample(plane), plane))


def without_outliers(plane: np.ndarray) -> np.ndarray:
    """`(H, W, C)`, with hot pixels and marks for "no data" replaced by what lies around them.

    An outlier lies farther from its channel's other values than these span. It also stands nearly
    alone, or is absurd, or is the very lowest or highest value, as borders and saturation are.
    The result is the plane itself if there is none.
    """
    if is_photograph(plane):  # Its values cannot lie far apart.
        return plane
    result = plane
    for index in range(plane.shape[2]):
        channel = plane[..., index]
        lowest, highest = channel.min(), channel.max()
        values = sample(channel)
        inner = np.sort(values[(lowest < values) & (values < highest)]).astype(np.float64)
        if len(inner) < 16:
            continue
        low, high = inner[len(inner) // 500], inner[-1 - len(inner) // 500]
        extent = high - low
        if not extent or (low - extent <= lowest and highest <= high + extent):
            continue
        far = (channel < low - extent) | (channel > high + extent)
        absurd = (channel < low - ABSURD * extent) | (channel > high + ABSURD * extent)
        alone = _sum_3x3(far.astype(np.uint8)) <= 2
        wild = far & (alone | absurd | (channel == lowest) | (channel == highest))
        count = _sum_3x3((~wild).astype(np.uint8))[wild]
        total = _sum_3x3(np.where(wild, 0, channel).astype(np.float32))[wild]
        around = np.where(count, total / np.maximum(count, 1), inner[len(inner) // 2])
        result = plane.copy() if result is plane else result
        result[..., index][wild] = around if plane.dtype.kind == "f" else around.round()
    return result


def _sum_3x3(x: np.ndarray) -> np.ndarray:
    padded = np.pad(x, 1)
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]


@dataclass(frozen=True)
class Mapping:
    """A model gets `(x - shift) * gain` for a file's values x. Both are `(N, C, 1, 1)`."""

    shift: np.ndarray
    gain: np.ndarray

    def to_model(self, x: np.ndarray) -> np.ndarray:
        """Of `(N, C, H, W)`, or of that with the channels of neighbouring planes after it."""
        precise = np.result_type(x.dtype, np.float32)
        planes = x.shape[1] // self.gain.shape[1]
        mapped = np.subtract(x, np.tile(self.shift, (planes, 1, 1)), dtype=precise)
        mapped *= np.tile(self.gain, (planes, 1, 1)).astype(precise)
        return mapped.astype(np.float32, copy=False)

    def to_file(self, y: np.ndarray, dtype: np.dtype, grey: bool = False) -> np.ndarray:
        """The inverse, in the file's type. `grey` averages the channels."""
        x = np.divide(y, self.gain, dtype=np.result_type(dtype, np.float32))
        x += self.shift.astype(x.dtype)
        return to_type(x.mean(1, keepdims=True) if grey else x, dtype)


def to_type(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Integers are rounded and clipped, and floats are kept finite. `x` is overwritten."""
    if dtype.kind != "f":
        np.rint(x, out=x)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return x.clip(limits.min, limits.max, out=x).astype(dtype, copy=False)


def mapping(plane: np.ndarray, known: Range, rescale: bool = True) -> Mapping:
    """What brings `(H, W, C)` to the values that a model knows."""
    shift = np.zeros(plane.shape[2])
    gain = np.full(plane.shape[2], 1 / full_scale(plane.dtype))
    if rescale and known.adaptive:
        mean, spread = statistics(plane)
        # A constant channel is its own result, whatever the network makes of it.
        rounding = np.finfo(np.result_type(plane.dtype, np.float32)).eps
        spread = np.maximum(spread, 8 * rounding * np.abs(mean) + 1e-30)
        gain = 1 / (spread * known.scale)
        shift = mean - known.offset / gain
    elif rescale and plane.dtype != np.uint8:
        low, high = np.quantile(sample(plane).astype(np.float64), [0.001, 0.999]) * gain[0]
        floor = min(low, 0.0)
        sunk = low < min(0, *known.offset) - abs(known.brightest)
        foreign = sunk or high < known.dimmest / 2 or high > 2 * known.brightest
        if foreign and high > floor and known.brightest > 0:
            shift += floor / gain
            gain *= 0.9 * known.brightest / (high - floor)
    return Mapping(shift[None, :, None, None], gain[None, :, None, None])


def statistics(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation."""
    values = sample(plane).astype(np.float64)
    return values.mean((0, 1)), values.std((0, 1))


def is_faint(plane: np.ndarray) -> bool:
    """Whether half a level a pixel, the most that rounding moves, matters beside its light."""
    if plane.dtype.kind == "f" or is_photograph(plane):
        return False
    light = statistics(plane)[0] - plane.min((0, 1))
    return bool((LIGHT_LOST * light < 0.5).any())


def keeping_light(result: np.ndarray, noisy: np.ndarray) -> tuple[np.ndarray, bool]:
    """Round `(H, W, C)` to the noisy plane's type, and say whether errors had to be spread.

    Under a photon a pixel, plain rounding turns all that is faint to black. Where it would move
    more than 2% of a channel's light, each pixel's error is carried on to the next in its row.
    """
    rounded = np.rint(result)
    black = noisy.min((0, 1))
    light = (result - black).sum((0, 1), dtype=np.float64)
    moved = np.abs(_by_blocks(rounded - result)).sum((0, 1))
    spread = (moved > LIGHT_LOST * light) & (light > 0.5)
    if spread.any():
        start = (np.arange(len(result)) * 0.618034 % 1)[:, None, None]  # so that rows differ
        total = (result - black)[..., spread].cumsum(1, dtype=np.float64)
        given = np.maximum.accumulate(np.floor(start + total).clip(0), axis=1)  # none below black
        rounded[..., spread] = black[spread] + np.diff(given, axis=1, prepend=0)
    return to_type(rounded, noisy.dtype), bool(spread.any())


def _by_blocks(x: np.ndarray, side: int = 32) -> np.ndarray:
    rows = np.add.reduceat(x, np.arange(0, x.shape[0], side), axis=0)
    return np.add.reduceat(rows, np.arange(0, x.shape[1], side), axis=1)
