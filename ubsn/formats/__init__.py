"""Image files. A result is its input with new pixels, so whatever else the file held survives."""

import stat
from dataclasses import replace
from pathlib import Path

import numpy as np

from ubsn.errors import InputError, reading, require
from ubsn.files import atomic
from ubsn.formats import jpeg, png, webp
from ubsn.formats.picture import Metadata, Picture, Results, only
from ubsn.formats.search import FORMATS, find, foreign
from ubsn.formats.stack import Stack
from ubsn.pixels import as_planes

__all__ = ["Picture", "Stack", "check", "find", "picture", "save", "stacks", "write"]

PHOTOS = {"jpeg": jpeg, "png": png, "webp": webp}


def picture(path: Path) -> Picture:
    """Open a file as what it is, whatever its name says."""
    with reading(path):
        require(stat.S_ISREG(path.stat().st_mode), "not a regular file")
        if kind := foreign(path):
            raise InputError(f"it is {kind}, which is not supported; convert to TIFF, PNG or JPEG")
        with path.open("rb") as stream:
            start = stream.read(12)
        if start.startswith(b"\xff\xd8"):
            return jpeg.Jpeg(path)
        if start.startswith(png.SIGNATURE):
            return png.Png(path)
        if start.startswith(b"RIFF") and start.endswith(b"WEBP"):
            return webp.Webp(path)
        if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
            from ubsn.formats.tiff import Tiff  # Photographs need not wait for tifffile.

            return Tiff(path)
        require(start[4:8] != b"ftyp", "it holds HEIC or AVIF; convert it to TIFF, PNG or JPEG")
        raise InputError("not a readable PNG, JPEG, WebP or TIFF image")


def stacks(path: Path) -> list[Stack]:
    """The file's stacks without alpha: one for each channel and position. No pixel is decoded."""
    return [stack.without_alpha() for stack in picture(path).stacks]


def check(source: Picture, target: Path, as_float: bool = False) -> None:
    """Refuse a name whose format cannot hold the picture."""
    kind = _format(target)
    require(kind == "tiff" or not as_float, f"{target}: floats need a name that ends in .tif")
    if kind in PHOTOS and kind != _own_format(source):
        with reading(source.path):
            planes = sum(map(len, source.stacks))
            require(planes == 1, f"{target.suffix} cannot hold {planes} planes; use .tif")
            stack, metadata = _for_format(kind, source.stacks[0], source.metadata())
            PHOTOS[kind].check(stack, metadata)


def write(source: Picture, results: Results, target: Path, as_float: bool = False) -> list[str]:
    """Write the picture with new planes, in the format of a name that has passed `check`.

    Returns the names of what the source held and the new file does not.
    """
    kind = _format(target)
    if kind == _own_format(source):
        return source.rewrite(results, target, as_float)
    plane = source.displayed(only(results))
    stack = replace(Stack.of(plane[None]), alpha=source.stacks[0].alpha)
    metadata = source.metadata()
    lost = list(metadata.others)
    if as_float and metadata.table is not None:
        metadata = replace(metadata, table=None)
        lost.append("the colour table")
    return lost + _create(*_for_format(kind, stack, metadata), target)


def save(array: np.ndarray, path: Path, icc: bytes = b"") -> None:
    """Write `(H, W)`, `(H, W, C)` or `(planes, H, W, C)` atomically, in the name's format."""
    planes, kind = as_planes(array), _format(path)
    stack = replace(Stack.of(planes), alpha=int(planes.shape[3] in (2, 4)))
    if kind in PHOTOS:
        require(len(stack) == 1, f"{path.suffix} cannot hold {len(stack)} planes; use .tif")
        PHOTOS[kind].check(stack, Metadata())
    with atomic(path) as draft:
        _create(stack, Metadata(icc=icc), draft)


def _format(path: Path) -> str:
    suffix = path.suffix.lower()
    require(suffix in FORMATS, f"{path}: the name must end in one of {', '.join(FORMATS)}")
    return FORMATS[suffix]


def _own_format(source: Picture) -> str:
    return type(source).__name__.lower()


def _for_format(kind: str, stack: Stack, metadata: Metadata) -> tuple[Stack, Metadata]:
    """Where the format has no place for a colour table, its colours go into the pixels."""
    table = metadata.table
    if table is None or (kind in ("png", "tiff") and stack.shape[3] == 1):
        return stack, metadata

    def read(index: int) -> np.ndarray:
        plane = stack[index]
        return np.dstack([table.take(plane[..., 0], axis=0, mode="clip"), plane[..., 1:]])

    coloured = replace(stack, shape=(*stack.shape[:3], stack.shape[3] + 2), read=read)
    return coloured, replace(metadata, table=None)


def _create(stack: Stack, metadata: Metadata, target: Path) -> list[str]:
    kind = _format(target)
    if kind in PHOTOS:
        return PHOTOS[kind].create(stack[0], metadata, target)
    from ubsn.formats.tiff import fresh

    return fresh.create(stack, metadata, target)
