"""A first look at the training data: which stacks can be used, and what their noise asks for."""

import logging
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ubsn.analysis import noise
from ubsn.data.sources import Item
from ubsn.denoising.fitting import spot_for
from ubsn.errors import InputError, require
from ubsn.formats import Stack
from ubsn.networks.design import Spot

log = logging.getLogger(__name__)
SMALLEST = 16
"""The least side of an image that is learned from."""
SURE_SIDE = 64
"""A smaller image says too little about its noise to be treated on its own."""
ALIKE = 0.85
"""If this share of a sample has one kind of noise, the others are taken for stray readings."""


@dataclass
class Source:
    """One stack, or one photograph, and how to learn from it."""

    item: Item
    stack: Stack
    spot: Spot = 1
    neighbours: int = 0


class Data:
    """The usable stacks of some files. A file that cannot be read is named and left out."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        self.left_out: dict[str, str] = {}
        """The reason for each, by the file's name."""
        self._checksums = {path: _checksum(path) for path in {item.path for item in items}}
        self.sources = []
        for item in items:
            try:
                self.sources += [Source(item, stack) for stack in item.stacks()]
            except InputError as error:
                self.leave_out(item, error)
        self.require_some(self.sources)
        self._drop_small()
        first = self.sources[0]
        self.channels = first.stack.shape[3]
        for source in self.sources:
            require(
                source.stack.shape[3] == self.channels,
                f"{source.item.name} has {source.stack.shape[3]} channels, but "
                f"{first.item.name} has {self.channels}; train on one kind of image",
            )

    def read(self, source: Source, indices: Sequence[int]) -> list[np.ndarray]:
        """These planes, or none if one of them is damaged."""
        try:
            return [source.stack[index] for index in indices]
        except InputError as error:
            self.leave_out(source.item, error)
            return []

    def leave_out(self, item: Item, error: InputError) -> None:
        if item.path.name not in self.left_out and len(self.items) > 1:
            log.warning(f"left out {error}")
        self.left_out[item.path.name] = str(error)

    def require_some(self, usable: Sequence) -> None:
        require(usable, next(iter(self.left_out.values()), "there is nothing to learn from"))

    def digest(self, without: Sequence[str]) -> int:
        """Changes with the name or the bytes of any file, except those of these names."""
        return sum(value for path, value in self._checksums.items() if path.name not in without)

    def measure(self) -> list[noise.Noise]:
        """Give each source the blind spot that its noise asks for, and return the kinds found."""
        groups = noise.groups(self._readings(noise.spread(range(len(self.sources)))))
        known = [(members, found) for members, found in groups if found.known]
        sides = [min(source.stack.shape[1:3]) for source in self.sources]
        mixed = known and len(known[0][0]) < ALIKE * sum(len(members) for members, _ in known)
        if not mixed or np.median(sides) < SURE_SIDE:
            common = noise.pool([found for members, found in known for _ in members])
            groups = [(list(range(len(self.sources))), common)]
        elif sum(len(members) for members, _ in groups) < len(self.sources):
            groups = noise.groups(self._readings(range(len(self.sources))))
        for members, found in groups:
            for index in members:
                self.sources[index].spot = spot_for(found)
        return [found for _, found in groups]

    def compare_planes(self) -> int:
        """Note which stacks' neighbouring planes help, and return the most on each side."""
        for source in self.sources:
            if source.stack.ordered and len(source.stack) > 1:
                try:
                    source.neighbours = noise.neighbours(source.stack)
                except InputError as error:
                    self.leave_out(source.item, error)
        return max(source.neighbours for source in self.sources)

    def _readings(self, indices: Sequence[int]) -> dict[int, noise.Noise]:
        planes_each = max(1, 8 // len(indices))
        readings = {}
        for index in indices:
            source = self.sources[index]
            chosen = noise.spread(range(len(source.stack)), planes_each)
            readings[index] = noise.estimate(self.read(source, chosen))
        return readings

    def _drop_small(self) -> None:
        large = [source for source in self.sources if min(source.stack.shape[1:3]) >= SMALLEST]
        require(
            large, f"the images are too small to learn from: none is {SMALLEST} pixels each way"
        )
        if small := len(self.sources) - len(large):
            log.warning(f"left out {small} image(s) under {SMALLEST} pixels across")
        self.sources = large


def _checksum(path: Path) -> int:
    value = zlib.crc32(path.name.encode(errors="replace"))
    # A file that cannot be opened is named when its stacks are listed.
    with suppress(OSError), path.open("rb") as file:
        while block := file.read(2**22):
            value = zlib.crc32(block, value)
    return value
