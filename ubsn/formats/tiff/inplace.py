"""A copy of a TIFF with new pixels. Nothing else in it moves, so every offset stays true."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tifffile import PHOTOMETRIC

from ubsn.formats.ifd import SHORT, Directories, text
from ubsn.formats.picture import Results
from ubsn.formats.tiff import ome, tags
from ubsn.formats.tiff.pages import Pages
from ubsn.formats.tiff.series import Series, new_pages

NUMBERS = {1: "u1", 3: "u2", 4: "u4", 6: "i1", 8: "i2", 9: "i4", 11: "f4", 12: "f8"}
"""NumPy's name for each of TIFF's plain types."""
STATISTIC = re.compile(rb'\s*<Item name="STATISTICS_[^<]*</Item>')


def write(source: Path, images: list[Series], results: Results, target: Path) -> list[str]:
    """Returns the names of what could not stay."""
    shutil.copyfile(source, target)
    with target.open("rb+") as stream:
        file = Directories(stream)
        shared = _shared(file, images)
        for image, index, plane in new_pages(images, results):
            if image.pages.states_extremes and image.pages.directories[index]:
                _mend_extremes(file, image.pages, index, plane)
            _replace(file, image.pages, index, plane, shared)
            for level in image.levels:
                _replace(file, level, index, _shrunk(plane, level), shared)
        return _mend_first_page(file)


def _shared(file: Directories, images: list[Series]) -> set[int]:
    """The offsets of segments whose room is not theirs alone, and so must be left as it is.

    Writers point several tiles at one blank, leave tiles out, and overstate sizes.
    """
    every = [pages for image in images for pages in (image.pages, *image.levels)]
    offsets = np.concatenate([pages.offsets.ravel() for pages in every])
    ends = offsets + np.concatenate([pages.sizes.ravel() for pages in every])
    starts = np.sort(np.concatenate([offsets, list(file.chain())]))
    within = np.searchsorted(starts, ends) - np.searchsorted(starts, offsets)
    return {0, *offsets[within > 1].tolist()}


def _shrunk(plane: np.ndarray, level: Pages) -> np.ndarray:
    height, width, _ = level.shape
    shrunk = np.empty(level.shape, level.dtype)
    for channel in range(plane.shape[2]):
        image = Image.fromarray(plane[..., channel].astype(np.float32))
        values = np.asarray(image.resize((width, height), Image.Resampling.BOX))
        shrunk[..., channel] = values if level.dtype.kind == "f" else values.round()
    return shrunk


def _replace(
    file: Directories, pages: Pages, index: int, plane: np.ndarray, shared: set[int]
) -> None:
    segments = pages.encode(plane)
    old = list(zip(pages.offsets[index].tolist(), pages.sizes[index].tolist(), strict=True))
    own = [(offset, size) for offset, size in old if offset not in shared]
    fits = own == old and all(
        len(new) <= size for new, (_, size) in zip(segments, old, strict=False)
    )
    if pages.contiguous or (pages.stored_plainly and fits):
        for segment, (offset, _) in zip(segments, old, strict=False):
            file.put(offset, segment)
        return
    offsets = list(_place(file, segments, own))
    sizes = [len(segment) for segment in segments]
    changed = [
        file.offsets(tags.TILE_OFFSETS if pages.tiled else tags.STRIP_OFFSETS, offsets),
        file.offsets(tags.TILE_SIZES if pages.tiled else tags.STRIP_SIZES, sizes),
        file.numbers(tags.COMPRESSION, SHORT, [pages.new_compression]),
        file.numbers(tags.PREDICTOR, SHORT, [pages.new_predictor]),
    ]
    if pages.photometric == PHOTOMETRIC.YCBCR:
        changed.append(file.numbers(tags.PHOTOMETRIC, SHORT, [PHOTOMETRIC.RGB]))
    updates = {entry.code: entry for entry in changed}
    directory = int(pages.directories[index])
    entries = [entry for entry in file.read(directory) if entry.code not in tags.CODEC]
    file.overwrite(directory, [updates.get(entry.code, entry) for entry in entries])


def _place(file: Directories, segments: list[Any], old: list[tuple[int, int]]) -> Iterator[int]:
    """Erase the old segments, and write the new ones in their room or else at the file's end."""
    rooms: list[list[int]] = []
    for offset, size in sorted(old):
        file.put(offset, bytes(size))
        if rooms and rooms[-1][1] == offset:
            rooms[-1][1] += size
        else:
            rooms.append([offset, offset + size])
    rooms.reverse()
    for segment in segments:
        while rooms and rooms[-1][0] + len(segment) > rooms[-1][1]:
            rooms.pop()
        if rooms:
            file.put(rooms[-1][0], segment)
            yield rooms[-1][0]
            rooms[-1][0] += len(segment)
        else:
            yield file.append(segment)


def _mend_extremes(file: Directories, pages: Pages, index: int, plane: np.ndarray) -> None:
    """A tag that held an extreme of the old pixels gets the new one, and a bound stays a bound."""
    with pages.path.open("rb") as stream:
        old = pages.read(stream, index)
    directory = int(pages.directories[index])
    entries = file.read(directory)
    for number, entry in enumerate(entries):
        if entry.code not in tags.LOWEST | tags.HIGHEST or entry.type not in NUMBERS:
            continue
        stated = np.frombuffer(entry.value, file.order + NUMBERS[entry.type])
        pick = np.minimum if entry.code in tags.LOWEST else np.maximum
        axes = (0, 1) if entry.count == plane.shape[2] else None
        before, after = pick.reduce(old, axes), pick.reduce(plane, axes)
        values = np.where(stated == before, after, pick(stated, after))
        if np.can_cast(plane.dtype, stated.dtype):
            mended = replace(entry, value=values.astype(stated.dtype).tobytes(), offset=0)
            entries[number] = mended
    file.overwrite(directory, entries)


def _mend_first_page(file: Directories) -> list[str]:
    """OME-XML and Photoshop's layers would lead to the old pixels, and statistics tell of them."""
    first = next(file.chain())
    old = file.read(first)
    new = []
    for entry in old:
        if entry.code == tags.DESCRIPTION and ome.describes(entry.value):
            new.append(file.revised(entry, text(entry.code, ome.mended(entry.value))))
        elif entry.code == tags.GDAL and STATISTIC.search(entry.value):
            items = STATISTIC.sub(b"", entry.value).rstrip(b"\0")
            new.append(file.revised(entry, text(entry.code, items)))
        elif entry.code != tags.LAYERS:
            new.append(entry)
    if new != old:
        file.overwrite(first, new)
    return ["Photoshop's layers"] if len(new) < len(old) else []
