"""The design rule: how far out a blind-spot convolution's taps must lie."""

from collections.abc import Iterable
from dataclasses import dataclass

from ubsn.errors import require

type Spot = int | tuple[int, int]
"""A blind spot: the odd side of a square, or its height and width, where 0 is the whole way."""
LARGEST_SPOT = 99


def sides(spot: Spot) -> tuple[int, int]:
    """The height and width of a blind spot, which must be a possible one."""
    pair = tuple(spot) if isinstance(spot, tuple | list) else (spot, spot)
    allowed = (0, *range(1, LARGEST_SPOT + 1, 2))
    require(
        spot != 0 and len(pair) == 2 and all(type(n) is int and n in allowed for n in pair),
        f"a blind spot's side must be odd and at most {LARGEST_SPOT}; "
        "in [height,width], 0 is a whole column or row",
    )
    return pair[0], pair[1]


def covering(first: Spot, second: Spot) -> Spot:
    """The smallest blind spot that hides all that these two hide."""
    pairs = zip(sides(first), sides(second), strict=True)
    height, width = (0 if 0 in pair else max(pair) for pair in pairs)
    return height if height == width != 0 else (height, width)


@dataclass(frozen=True)
class Taps:
    """Where a blind-spot convolution reads: its two dilations, and which taps it keeps."""

    down: int
    across: int
    own_row: bool = True
    """Without its left and right taps, it is blind to the pixel's whole row."""
    own_column: bool = True

    @staticmethod
    def of(dilation: "int | Taps") -> "Taps":
        return dilation if isinstance(dilation, Taps) else Taps(dilation, dilation)


@dataclass(frozen=True)
class Conv:
    """A size-preserving convolution, or any other filter with a square window."""

    kernel: int = 3
    dilation: int = 1

    def __post_init__(self) -> None:
        require(self.kernel > 0 and self.kernel % 2, "a kernel's side must be odd and positive")
        require(self.dilation > 0, "a dilation must be positive")

    @property
    def radius(self) -> int:
        return self.kernel // 2 * self.dilation


@dataclass(frozen=True)
class Pool:
    """Downsampling by cells that do not overlap: max, mean, strided or pixel-unshuffle."""

    factor: int = 2

    def __post_init__(self) -> None:
        require(self.factor > 0, "a pooling factor must be positive")


@dataclass(frozen=True)
class Skip:
    """A branch that leaves the trunk here and ends in a blind-spot convolution."""

    layers: tuple[Conv, ...] = ()


@dataclass(frozen=True)
class Level:
    """A skip branch whose features see `reach` pixels beyond their `scale`-wide cell."""

    scale: int
    reach: int

    def dilation(self, blind_spot: int = 1) -> int:
        """The smallest d with `d * scale > reach + scale - 1 + (blind_spot - 1) / 2`."""
        require(blind_spot > 0 and blind_spot % 2, "a blind spot's side must be odd and positive")
        return (self.reach + self.scale - 1 + blind_spot // 2) // self.scale + 1

    def taps(self, blind_spot: Spot) -> int | Taps:
        """The same rule along each axis on its own. For a square, that is just the dilation."""
        height, width = sides(blind_spot)
        if height == width != 0:
            return self.dilation(height)
        down = self.dilation(height or 1)
        across = self.dilation(width or 1)
        return Taps(down, across, own_row=width != 0, own_column=height != 0)


def levels(encoder: Iterable[Conv | Pool | Skip]) -> list[Level]:
    """The scale and reach of each `Skip` in an encoder, in order."""
    scale = 1
    reach = 0
    found = []
    for layer in encoder:
        if isinstance(layer, Conv):
            reach += scale * layer.radius
        elif isinstance(layer, Pool):
            scale *= layer.factor
        else:
            found.append(Level(scale, reach + scale * sum(conv.radius for conv in layer.layers)))
    return found


def safe_dilations(encoder: Iterable[Conv | Pool | Skip], blind_spot: int = 1) -> list[int]:
    """The smallest dilation that keeps a square of side `blind_spot` unseen, for each `Skip`.

    The rule is tight for encoders whose fields have no gaps. Dilated layers can leave gaps,
    into which a smaller dilation might happen to fit.

    >>> safe_dilations([Conv(3), Conv(3), Skip(), Pool(2), Conv(3), Skip()])
    [3, 3]
    """
    return [level.dilation(blind_spot) for level in levels(encoder)]
