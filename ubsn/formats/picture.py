"""What every format offers: its stacks, its metadata, and a copy of itself with new pixels."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ubsn.formats.stack import Stack

Results = Iterable[Iterable[np.ndarray]]
"""The new planes of each of a picture's stacks, in their order."""
ANIMATION = "animations are not supported; save the frames as a TIFF stack"
CREDENTIALS = "content credentials, which were signed for the old pixels"


@dataclass(frozen=True)
class Metadata:
    """What can pass from one format to another."""

    exif: bytes = b""
    """From its TIFF header on."""
    icc: bytes = b""
    xmp: bytes = b""
    iptc: bytes = b""
    comment: bytes = b""
    dpi: tuple[float, float] | None = None
    table: np.ndarray | None = None
    """The `(entries, 3)` colours in which one 8-bit channel is shown."""
    others: tuple[str, ...] = ()
    """The names of what only the original format can hold."""


class Picture(ABC):
    """An image file. Opening it reads no pixels and keeps no handle."""

    path: Path
    stacks: list[Stack]

    @abstractmethod
    def metadata(self) -> Metadata:
        """For a file of another format."""

    @abstractmethod
    def rewrite(self, results: Results, target: Path, as_float: bool) -> list[str]:
        """Write the file with new pixels, and name what could not stay. Only TIFF holds floats."""

    def displayed(self, plane: np.ndarray) -> np.ndarray:
        """The values that give the plane's look where 0 is black and the type's maximum white."""
        return plane


def only(results: Results) -> np.ndarray:
    """The plane of a picture that has just one."""
    ((plane,),) = results
    return plane


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    """The file's bytes, of which only those that are touched are read."""
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data
