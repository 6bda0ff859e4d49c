"""A new TIFF, for pixels of another type or from another format: one plain strip to a page."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from tifffile import PHOTOMETRIC

from ubsn.errors import InputError
from ubsn.formats import ifd
from ubsn.formats.ifd import LONG, SHORT, Directories, Entry
from ubsn.formats.picture import Metadata, Results
from ubsn.formats.stack import Stack
from ubsn.formats.tiff import ome, tags
from ubsn.formats.tiff.series import Series, new_pages

CLASSIC = 2**32
"""A larger file must be a BigTIFF."""
SCANIMAGE = b"\1\3\3\7"


def create(stack: Stack, metadata: Metadata, target: Path) -> list[str]:
    """A file of planes that came from elsewhere. Returns the names of what it cannot hold."""
    size = int(np.prod(stack.shape[1:])) * stack.dtype.itemsize
    with target.open("wb+") as stream:
        file, described = _start_with_exif(stream, metadata.exif, len(stack) * (size + 512))
        lost = ["EXIF"] if metadata.exif and not described else []
        if metadata.comment and any(entry.code == tags.DESCRIPTION for entry in described):
            lost.append("the comment")
        colours = stack.shape[3] - stack.alpha
        photometric = PHOTOMETRIC.RGB if colours == 3 else PHOTOMETRIC.MINISBLACK
        if metadata.table is not None:
            photometric = PHOTOMETRIC.PALETTE
        extra = [0] * (0 if colours == 3 else colours - 1) + [2] * stack.alpha
        storage = _storage(file, stack.shape[1:], stack.dtype, photometric, False, extra)
        entries = {entry.code: entry for entry in [*_notes(file, metadata), *described, *storage]}
        link = file.first_link
        for plane in stack:
            start = file.append(_stored(plane, stack.dtype, file.order))
            link = _add(file, link, list(entries.values()), start)
            entries = {entry.code: entry for entry in storage}
    return lost


def _start_with_exif(stream: BinaryIO, exif: bytes, size: int) -> tuple[Directories, list[Entry]]:
    """EXIF is itself a TIFF. As the head of the file it keeps the offsets in a maker's notes."""
    big = size + 2**27 > CLASSIC
    with suppress(InputError, StopIteration):
        source = Directories(io.BytesIO(exif))
        entries = source.read(next(source.chain()))
        if not big:
            stream.write(exif)
            return Directories(stream), [e for e in entries if e.code not in tags.STORAGE]
    return Directories.start(stream, "<", big), []


def _notes(file: Directories, metadata: Metadata) -> Iterator[Entry]:
    for code, kind, value in (
        (tags.XMP, ifd.BYTE, metadata.xmp),
        (tags.ICC, ifd.UNDEFINED, metadata.icc),
        (tags.IPTC, ifd.UNDEFINED, metadata.iptc),
    ):
        if value:
            yield Entry(code, kind, len(value), value)
    if metadata.comment:
        yield ifd.text(tags.DESCRIPTION, metadata.comment)
    if metadata.dpi:
        yield file.numbers(tags.RESOLUTION_UNIT, SHORT, [2])
        for code, dpi in zip((tags.X_RESOLUTION, tags.Y_RESOLUTION), metadata.dpi, strict=True):
            ratio = Fraction(dpi).limit_denominator(max(1, int(2**31 / (dpi + 1))))
            yield file.numbers(code, ifd.RATIONAL, ratio.as_integer_ratio())
    if metadata.table is not None:
        colours = np.zeros((3, 256), int)
        colours[:, : len(metadata.table)] = metadata.table.T
        yield file.numbers(tags.COLOUR_TABLE, SHORT, (colours.ravel() * 257).tolist())


def rebuild(
    source: Path, images: list[Series], results: Results, target: Path, as_float: bool
) -> list[str]:
    """The pages in their order with their tags, as float32 or with their palettes made RGB."""
    dtypes = {image: np.dtype("f4") if as_float else image.pages.dtype for image in images}
    sizes = {image: _page_values(image) * dtypes[image].itemsize for image in images}
    lost: set[str] = set()
    with source.open("rb") as original, target.open("wb+") as stream:
        old = Directories(original)
        pages = _in_file_order(old, images)
        starts = np.cumsum([0, *(sizes[image] for image, _ in pages)]).tolist()
        # ImageJ reads no BigTIFF. Past 4 GB it expects one directory, and planes without a gap.
        first = old.read(int(pages[0][0].pages.directories[0]), {tags.DESCRIPTION})
        imagej = any(entry.value.startswith(b"ImageJ=") for entry in first)
        large = starts[-1] + _tags_size(old, images) > CLASSIC
        file = Directories.start(stream, old.order, old.big or (large and not imagej))
        _copy_scanimage_header(old, file)

        def entries(image: Series, index: int) -> list[Entry]:
            directory = int(image.pages.directories[index] or image.pages.directories[0])
            return _converted(old, directory, file, image, dtypes[image], lost)

        link = _add(file, file.first_link, entries(*pages[0]), 0)
        base = -(-file.size // 16) * 16
        _set_start(file, base)
        places = {page: base + start for page, start in zip(pages, starts, strict=False)}
        for image, index, plane in new_pages(images, results):
            if not as_float and not image.indexed:
                plane = image.pages.stretched(plane)
            stored = _stored(plane, dtypes[image], file.order, image.pages.planar)
            file.put(places[image, index], stored)
        for image, index in pages[1:]:
            alone = imagej and large and not file.big
            if not alone and (image.pages.directories[index] or not image.truncated):
                link = _add(file, link, entries(image, index), places[image, index])
    if any(image.levels for image in images):
        lost.add("the pyramid")
    return sorted(lost)


def _page_values(image: Series) -> int:
    height, width, samples = image.pages.shape
    return height * width * (samples + 2 * image.indexed)


def _tags_size(old: Directories, images: list[Series]) -> int:
    """A generous bound on the bytes that the new directories need."""
    pixels = sum(int(image.pages.sizes.sum()) for image in images)
    return max(old.size - pixels, 0) + sum(1024 * len(image.pages) for image in images)


def _in_file_order(old: Directories, images: list[Series]) -> list[tuple[Series, int]]:
    """Planes that have no directory follow the first of their series."""
    rank = {offset: number for number, offset in enumerate(old.chain())}

    def key(page: tuple[Series, int]) -> tuple[int, int]:
        image, index = page
        directories = image.pages.directories
        if directories[index]:
            return rank.get(int(directories[index]), len(rank)), 0
        return rank.get(int(directories[0]), 0) if image.truncated else len(rank), index

    return sorted(((image, i) for image in images for i in range(len(image.pages))), key=key)


def _copy_scanimage_header(old: Directories, file: Directories) -> None:
    """It follows the TIFF header, holds no offsets, and says how channels are interleaved."""
    old.stream.seek(16)
    header = old.stream.read(16)
    if old.big and header.startswith(SCANIMAGE):
        size = sum(int.from_bytes(header[i : i + 4], "little") for i in (8, 12))
        file.append(header + old.stream.read(min(size, old.size)))


def _converted(
    old: Directories,
    directory: int,
    file: Directories,
    image: Series,
    dtype: np.dtype,
    lost: set[str],
) -> list[Entry]:
    """A page's tags for its new pixels. Adds to `lost` the names of those that cannot stay."""
    pages, kept = image.pages, []
    for entry in old.detach(old.read(directory)):
        if entry.code in tags.UNMOVABLE:
            lost.add("the microscope's own blocks")
        elif entry.code == tags.LAYERS:
            lost.add("Photoshop's layers")
        elif entry.code == tags.DESCRIPTION and ome.describes(entry.value):
            xml = ome.mended(entry.value, as_float=dtype.kind == "f")
            kept.append(ifd.text(entry.code, xml))
        elif entry.code == tags.DESCRIPTION and image.indexed and b'"shape":' in entry.value:
            continue  # It gives the shape of the indices.
        elif entry.code not in tags.STORAGE - {tags.EXTRA_SAMPLES}:
            kept.append(entry)
    photometric = pages.photometric
    if image.indexed or photometric == PHOTOMETRIC.YCBCR:
        photometric = PHOTOMETRIC.RGB
    elif photometric == PHOTOMETRIC.PALETTE:
        photometric = PHOTOMETRIC.MINISBLACK
        lost.add("the colour table")
    height, width, samples = pages.shape
    shape = height, width, samples + 2 * image.indexed
    return kept + _storage(file, shape, dtype, photometric, pages.planar, [])


def _storage(
    file: Directories,
    shape: tuple[int, ...],
    dtype: np.dtype,
    photometric: int,
    planar: bool,
    extra: list[int],
) -> list[Entry]:
    """The tags of a page, but for where its strips start."""
    height, width, samples = shape
    strips = samples if planar else 1
    entries = [
        file.numbers(tags.WIDTH, LONG, [width]),
        file.numbers(tags.LENGTH, LONG, [height]),
        file.numbers(tags.BITS, SHORT, [8 * dtype.itemsize] * samples),
        file.numbers(tags.COMPRESSION, SHORT, [1]),
        file.numbers(tags.PHOTOMETRIC, SHORT, [photometric]),
        file.numbers(tags.SAMPLES, SHORT, [samples]),
        file.numbers(tags.ROWS_PER_STRIP, LONG, [height]),
        file.offsets(
            tags.STRIP_SIZES, [height * width * samples * dtype.itemsize // strips] * strips
        ),
        file.numbers(tags.PLANAR, SHORT, [2 if planar else 1]),
        file.numbers(tags.SAMPLE_FORMAT, SHORT, [{"u": 1, "i": 2, "f": 3}[dtype.kind]] * samples),
    ]
    return [*entries, file.numbers(tags.EXTRA_SAMPLES, SHORT, extra)] if extra else entries


def _starts(file: Directories, entries: Iterable[Entry], start: int) -> Entry:
    sizes = next(entry for entry in entries if entry.code == tags.STRIP_SIZES)
    starts = [start + strip * file.number(sizes) for strip in range(sizes.count)]
    return file.offsets(tags.STRIP_OFFSETS, starts)


def _add(file: Directories, link: int, entries: list[Entry], start: int) -> int:
    """Add a page whose pixels begin at `start` to the chain, and return its own link."""
    offset = file.add([*entries, _starts(file, entries, start)])
    file.point(link, offset)
    return file.link_after(offset)


def _set_start(file: Directories, start: int) -> None:
    """Point the first page at its pixels, without making the file longer."""
    first = next(file.chain())
    entries = file.read(first)
    starts = _starts(file, entries, start)
    file.overwrite(
        first, [file.revised(e, starts) if e.code == starts.code else e for e in entries]
    )


def _stored(
    plane: np.ndarray, dtype: np.dtype, order: Literal["<", ">"], planar: bool = False
) -> Any:
    values = np.moveaxis(plane, -1, 0) if planar else plane
    return np.ascontiguousarray(values, dtype.newbyteorder(order)).ravel().view(np.uint8)
