"""The planes that training draws its crops from: any amount of data, in bounded memory."""

import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from ubsn.denoising import values
from ubsn.networks.design import Spot
from ubsn.networks.stack import neighbours_of
from ubsn.pixels import middle
from ubsn.training.survey import Data, Source

MEMORY = 2**29
"""Bytes of decoded planes to hold."""
CLIP = 2**24
"""A long stack is read in clips of about this many bytes."""
HELD_CLIPS = 16


@dataclass(eq=False)
class Plane:
    pixels: np.ndarray
    """`(H, W, C)`, without outliers."""
    neighbours: list[np.ndarray]
    spot: Spot
    whole: np.ndarray
    """The same before any rows were held out."""
    mapping: values.Mapping | None = None
    """To the model's values, once it is known."""

    def rows(self, rows: slice) -> "Plane":
        neighbours = [other[rows] for other in self.neighbours]
        return replace(self, pixels=self.pixels[rows], neighbours=neighbours)

    def detached(self) -> "Plane":
        """A copy that keeps no large plane in memory. The middle stands for the whole."""
        neighbours = [other.copy() for other in self.neighbours]
        return Plane(self.pixels.copy(), neighbours, self.spot, middle(self.whole, 512).copy())


class Group:
    """Planes that can share a step, because they take one blind spot and one size of crop."""

    def __init__(self, planes: list[Plane], side: int) -> None:
        self.planes = planes
        self.side = side
        self.spot = planes[0].spot
        self.ends = np.cumsum([plane.pixels.size for plane in planes])

    def draw(self, rng: np.random.Generator) -> Plane:
        """Each pixel is as likely as any other."""
        return self.planes[np.searchsorted(self.ends, rng.integers(self.ends[-1]), "right")]


class Window:
    """The planes that are in memory. Small ones give smaller crops, so that all are used."""

    def __init__(self, planes: list[Plane], side: int) -> None:
        self.planes = planes
        alike = defaultdict(list)
        for plane in planes:
            shortest = min(plane.pixels.shape[:2])
            alike[plane.spot, side if shortest >= side else shortest // 8 * 8].append(plane)
        self.groups = [Group(members, side) for (_, side), members in alike.items()]
        sizes = np.array([group.ends[-1] for group in self.groups])
        self._shares = sizes / sizes.sum()

    def draw(self, rng: np.random.Generator) -> Group:
        return self.groups[rng.choice(len(self.groups), p=self._shares)]


class Pool:
    """As many clips as fit in memory, exchanged one by one as training uses them up.

    A clip is replaced once as many values have been drawn as it holds, so decoding stays a small
    part of the work. Which clips are in hand depends on that count alone, so resuming is exact.
    With `hold_out`, the bottom strip of a few clips is kept from training, in `held`.
    """

    def __init__(self, data: Data, side: int, seed: int, hold_out: bool, neighbours: int) -> None:
        self._data = data
        self._side = side
        self._neighbours = neighbours
        clips = [(source, part) for source in data.sources for part in _parts(source, neighbours)]
        self._clips = [clips[i] for i in np.random.default_rng(seed).permutation(len(clips))]
        self.values = sum(math.prod(source.stack.shape) for source in data.sources)
        self._reader = ThreadPoolExecutor(2)
        self._loaded: dict[int, Future[list[Plane]]] = {}
        self._cuts: dict[int, int] = {}
        self._start = 0
        self._rotates = len(self._in_hand()) < len(clips)
        self.held = self._hold_out() if hold_out else None
        planes = self._planes()
        data.require_some(planes)
        self.window = Window(planes, side)

    def after(self, drawn: int) -> Window:
        """The planes on offer once so many values have been drawn."""
        start = drawn * len(self._clips) // self.values if self._rotates else 0
        if start != self._start:
            self._start = start
            if planes := self._planes():
                self.window = Window(planes, self._side)
        return self.window

    def _in_hand(self) -> list[int]:
        """The clips from the start on that fit in memory. They and the next are being read."""
        order = [(self._start + offset) % len(self._clips) for offset in range(len(self._clips))]
        count = size = 0
        while count < len(order) and size < MEMORY:
            source, part = self._clips[order[count]]
            size += len(part) * _plane_bytes(source)
            count += 1
        self._loaded = {
            index: self._loaded.get(index) or self._reader.submit(self._read, *self._clips[index])
            for index in order[: count + 1]
        }
        return order[:count]

    def _read(self, source: Source, part: range) -> list[Plane]:
        planes = [values.without_outliers(plane) for plane in self._data.read(source, part)]
        each_side = self._neighbours if source.neighbours and len(planes) > 1 else 0
        found = []
        for index, plane in enumerate(planes):
            neighbours = [planes[n] for n in neighbours_of(index, len(planes), each_side)]
            found.append(Plane(plane, neighbours, source.spot, whole=plane))
        return found

    def _planes(self) -> list[Plane]:
        return [
            plane.rows(slice(self._cuts[index])) if index in self._cuts else plane
            for index in self._in_hand()
            for plane in self._loaded[index].result()
        ]

    def _hold_out(self) -> Window | None:
        tall = [i for i in self._in_hand() if self._clips[i][0].stack.shape[1] >= 32]
        strips = []
        for index in tall[:: max(1, math.ceil(len(tall) / HELD_CLIPS))]:
            height = self._clips[index][0].stack.shape[1]
            self._cuts[index] = height - min(self._side, max(8, height // 48 * 8))
            planes = self._loaded[index].result()
            few = planes[:: max(1, len(planes) * len(tall) // HELD_CLIPS)]
            strips += [plane.rows(slice(self._cuts[index], None)).detached() for plane in few]
        return Window(strips, self._side) if strips else None


def _plane_bytes(source: Source) -> int:
    return math.prod(source.stack.shape[1:]) * source.stack.dtype.itemsize


def _parts(source: Source, neighbours: int) -> Sequence[range]:
    """Even runs of planes, each long enough for a plane and its neighbours."""
    planes = len(source.stack)
    least = 2 * neighbours + 1 if source.neighbours else 1
    count = max(1, planes // max(least, CLIP // _plane_bytes(source)))
    return [range(planes * n // count, planes * (n + 1) // count) for n in range(count)]
