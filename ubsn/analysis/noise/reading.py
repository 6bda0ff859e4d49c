"""One reading of the noise of some images, and the blind spot that it asks for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ubsn.analysis.noise import flats, grain, stripes
from ubsn.analysis.noise.grain import LAGS
from ubsn.pixels import full_scale

GONE = 0.06
"""A correlation that matters is followed until it falls below this."""
STRIPED = 0.04
"""Stripes matter once they make up this share of the noise's variance."""


@dataclass(frozen=True)
class Noise:
    """The size and correlation of the noise in the flattest parts of some images."""

    level: float = 0.0
    """The standard deviation, where the range of an integer type is 1."""
    along_x: tuple[float, ...] = (0.0,) * LAGS
    along_y: tuple[float, ...] = (0.0,) * LAGS
    """Correlations at lags 1, 2, ..., along the width and the height, stripes included."""
    rows: float = 0.0
    columns: float = 0.0
    """The shares of the variance that are offsets of whole rows, and of whole columns."""
    levels: tuple[float, ...] = ()
    """The level of each channel, or 0 for one that gave no reading."""
    scale: float = 1.0
    """Multiplies a level into the files' units."""
    pixels: int = 0
    """How many values the reading rests on."""

    @property
    def known(self) -> bool:
        """False if the images were too small, constant, or had no noise to tell from the scene."""
        return self.pixels > 0

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the smallest blind spot that hides the correlated pixels.

        Each is odd, or 0 for the whole way: (1, 3) hides the neighbours to the left and right, and
        (1, 0) the whole row.
        """
        short = max(1 - self.rows - self.columns, 1e-6)  # the share that is not stripes
        along_y = (np.array(self.along_y) - self.columns) / short
        along_x = (np.array(self.along_x) - self.rows) / short
        tall, wide = grain.correlated(along_y[0], along_x[0], self.pixels)
        doubt = grain.doubt(self.pixels)
        height = _side(along_y, doubt, both=wide) if tall else 1
        width = _side(along_x, doubt, both=tall) if wide else 1
        if max(self.rows, self.columns) < STRIPED:
            return height, width
        # A blind spot cannot be endless both ways, so the stronger stripes decide.
        return (height or 1, 0) if self.rows >= self.columns else (0, width or 1)

    @property
    def stride(self) -> int:
        """The distance at which pixels' noise is independent, up to 5."""
        return LAGS if 0 in self.shape else min(LAGS, max(self.shape) // 2 + 1)

    @property
    def blind_spot(self) -> int:
        """The side of a square that hides the correlated pixels, with one ring to spare."""
        return 1 if self.stride == 1 else 2 * self.stride + 1

    @property
    def kind(self) -> str:
        """In a few words."""
        height, width = self.shape
        if not self.known:
            return "no reading"
        if 0 in self.shape:
            return "horizontal stripes" if width == 0 else "vertical stripes"
        if min(height, width) > 1:
            return "correlated noise"
        if height == width:
            return "white noise"
        return "noise correlated along " + ("rows" if width > 1 else "columns")

    def __str__(self) -> str:
        if not self.known:
            return (
                "no reading: no noise can be told from the scene. The images may be clean, "
                f"smoothed, enlarged, or under {flats.SMALLEST} pixels across"
            )
        levels = ", ".join(f"{level * self.scale:.4g}" for level in self.levels or [self.level])
        lines = [
            self.kind,
            f"level in flat areas: {levels} (standard deviation, in the files' units)",
            "correlation along the width: " + " ".join(f"{c:z5.2f}" for c in self.along_x),
            "correlation along the height:" + " ".join(f"{c:z5.2f}" for c in self.along_y),
        ]
        for name, share in (("rows", self.rows), ("columns", self.columns)):
            if share >= STRIPED:
                lines.append(f"offsets of whole {name} make up {share:.0%} of the variance")
        height, width = (side or "all" for side in self.shape)
        lines.append(f"recommended blind spot: {height} x {width} pixels (height x width)")
        if self.stride > 1 and 0 not in self.shape:
            lines[-1] += f", or PD with stride {self.stride}"
        return "\n".join(lines)


def estimate(planes: Iterable[np.ndarray]) -> Noise:
    """Read the noise of one or more `(H, W, C)` planes, in a time that their size does not change.

    A gain or an offset on any channel changes its level accordingly, and nothing else.
    """
    return pool([_read_plane(plane) for plane in planes])


def pool(readings: Sequence[Noise]) -> Noise:
    """One reading for many. Each counts alike in the correlations, however strong its noise."""
    known = [reading for reading in readings if reading.known]
    if not known:
        return Noise()
    level = _root_mean_square([reading.level for reading in known])
    same_channels = len({len(reading.levels) for reading in known}) == 1
    levels = _root_mean_square([reading.levels for reading in known]) if same_channels else ()
    return Noise(
        level=float(level),
        along_x=tuple(np.mean([reading.along_x for reading in known], 0).tolist()),
        along_y=tuple(np.mean([reading.along_y for reading in known], 0).tolist()),
        rows=float(np.mean([reading.rows for reading in known])),
        columns=float(np.mean([reading.columns for reading in known])),
        levels=tuple(map(float, levels)),
        scale=known[0].scale,
        pixels=sum(reading.pixels for reading in known),
    )


def groups[T](readings: Mapping[T, Noise]) -> list[tuple[list[T], Noise]]:
    """Sort named readings by their kind of noise and of pixels, and pool each group.

    The largest group comes first.
    """
    members = defaultdict(list)
    for name, reading in readings.items():
        members[reading.kind, reading.scale, len(reading.levels)].append(name)
    by_size = sorted(members.values(), key=len, reverse=True)
    return [(names, pool([readings[name] for name in names])) for names in by_size]


def spread[T](items: Sequence[T], most: int = 64) -> list[T]:
    """An even sample, which is plenty for an estimate."""
    step = max(1, -(-len(items) // most))
    return [items[index] for index in range(0, len(items), step)]


def _read_plane(plane: np.ndarray) -> Noise:
    if min(plane.shape[:2]) < flats.SMALLEST:
        return Noise()
    patches = max(200, flats.PATCHES // plane.shape[2])
    channels = [_read_channel(channel, patches) for channel in np.moveaxis(plane, 2, 0)]
    return replace(pool(channels), levels=tuple(channel.level for channel in channels))


def _read_channel(channel: np.ndarray, patches: int) -> Noise:
    squares = flats.without_outliers(flats.patches(channel, patches))
    flat = squares[flats.flattest(squares)]
    if not len(flat):
        return Noise()
    rows = stripes.variance(channel)
    columns = stripes.variance(channel.T)
    if rows:
        flat -= flat.mean(2, keepdims=True)
    if columns:
        flat -= flat.mean(1, keepdims=True)
    pixels = min(flat.size, channel.size // 2)  # Patches overlap in a small image.
    found = grain.read(flat, pixels)
    if found is None:
        return Noise()
    total = float(found.variance + rows + columns)
    scale = full_scale(channel.dtype)
    return Noise(
        level=float(total**0.5 / scale),
        along_x=tuple((found.along_x * found.variance + rows) / total),
        along_y=tuple((found.along_y * found.variance + columns) / total),
        rows=rows / total,
        columns=columns / total,
        scale=scale,
        pixels=pixels,
    )


def _side(correlation: np.ndarray, doubt: float, both: bool) -> int:
    """The blind spot along a correlated axis. `both` says that the other one is correlated too."""
    # Sharpening makes the correlation negative, which gives the noise away just as well.
    size = correlation * np.sign(correlation[0])
    if not both and not doubt and size.min() > 0.2:
        return 0
    # The far lags are the least sure, so a strong correlation is taken to reach one pixel further.
    reach = 2 if both and size[0] > 0.3 else 1
    while reach < LAGS - 1 and size[reach] > GONE + doubt:
        reach += 1
    return 2 * reach + 1


def _root_mean_square(values: Sequence) -> np.ndarray:
    return np.sqrt(np.mean(np.square(values), 0))
