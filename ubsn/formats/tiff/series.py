"""Which pages of a TIFF make which stacks. tifffile knows the dialects of microscopes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from ubsn.errors import require
from ubsn.formats import tables
from ubsn.formats.ifd import CUT_SHORT, Directories
from ubsn.formats.picture import Results
from ubsn.formats.stack import Stack, in_file
from ubsn.formats.tiff import ome, tags
from ubsn.formats.tiff.pages import Pages

MOST_CHANNELS = 16
MISSING = "the file is cut short: some of its planes are missing"


@dataclass(eq=False)
class Series:
    """One image of any number of dimensions."""

    pages: Pages
    runs: list[np.ndarray]
    """For each stack, the indices of its pages as `(planes, pages to a plane)`."""
    shape: tuple[int, int, int]
    """Of a plane."""
    ordered: bool
    alpha: int
    premultiplied: bool
    table: np.ndarray | None
    """`(entries, 3)` 8-bit colours."""
    indexed: bool
    """Whether the table lists unrelated colours, so that planes are read as RGB."""
    truncated: bool
    """Whether a description stands in for the directories of all pages but the first."""
    levels: list[Pages] = field(default_factory=list)
    """The same pages at lower resolutions."""

    def stack(self, run: np.ndarray) -> Stack:
        def decode(index: int) -> np.ndarray:
            with self.pages.path.open("rb") as stream:
                parts = [self.pages.read(stream, page) for page in run[index]]
            plane = parts[0] if len(parts) == 1 else np.stack(parts)
            if self.table is not None and self.indexed:
                return np.dstack([self.table[plane[..., 0]], plane[..., 1:]])
            return plane

        shape = len(run), *self.shape
        ordered = self.ordered and len(run) > 1
        return in_file(self.pages.path, shape, self.pages.dtype, decode, ordered, self.alpha)


def new_pages(images: list[Series], results: Results) -> Iterator[tuple[Series, int, np.ndarray]]:
    """Each page's image, its index there, and its new pixels `(H, W, C)`."""
    runs = [(image, run) for image in images for run in image.runs]
    for (image, run), planes in zip(runs, results, strict=True):
        for indices, plane in zip(run, planes, strict=True):
            parts = plane.reshape(len(indices), *image.pages.shape[:2], -1)
            for index, part in zip(indices.tolist(), parts, strict=True):
                yield image, index, part


def survey(path: Path) -> tuple[list[Series], bool]:
    """The file's images, and whether it also holds previews or masks. No pixel is read."""
    with path.open("rb") as stream:
        directories = Directories(stream)
        chain = list(directories.chain())
        require(chain, "the file holds no image")
        layouts = {_layout(directories, offset) for offset in chain}
        appended = len(chain) > 1 and all(_stands_alone(directories, offset) for offset in chain)
        descriptions = [entry.value for entry in directories.read(chain[0], {tags.DESCRIPTION})]
    # These two dialects would lead tifffile on to other files.
    options: dict[str, Any] = {"is_mmstack": False, "is_ndtiff": False}
    if len(layouts) > 1:
        options["is_uniform"] = False
    if appended:
        options["is_shaped"] = False
    if xml := next(filter(ome.describes, descriptions), None):
        ome.check(xml, len(chain))
        options["omexml"] = ome.without_file_names(xml).rstrip(b"\0").decode(errors="replace")
    with tifffile.TiffFile(path, **options) as file:
        found = [level for series in file.series for level in series.levels]
        promised = (file.imagej_metadata or {}).get("images", 0) * file.pages.first.size
        require(file.is_ome or sum(series.size for series in found) >= promised, MISSING)
        listed = {offset for series in found for offset in _directories(series, chain)}
        strays = [file.pages[i].aspage() for i, offset in enumerate(chain) if offset not in listed]
        found += [tifffile.TiffPageSeries([page]) for page in strays if page.size]
        return _sorted_out(path, found, chain)


def _layout(directories: Directories, offset: int) -> tuple[bytes, ...]:
    return tuple(entry.value for entry in directories.read(offset, tags.LAYOUT))


def _stands_alone(directories: Directories, offset: int) -> bool:
    """Whether tifffile wrote the page as a whole array, as it does frames that are appended."""
    text = b"".join(entry.value for entry in directories.read(offset, {tags.DESCRIPTION}))
    return text.startswith(b'{"shape"') and b'"truncated"' not in text


def _sorted_out(path: Path, found: list[Any], chain: list[int]) -> tuple[list[Series], bool]:
    images: list[Series] = []
    extras = False
    pictures = [series for series in found if not series.keyframe.is_mask]
    any_full = any(not _is_reduced(series.keyframe) for series in pictures)
    for series in pictures:
        if not (any_full and _is_reduced(series.keyframe)):
            images += _images(path, series, chain)
        elif images and _is_level(series, images[-1]):
            images[-1].levels.append(_pages(path, series, chain))
        else:
            extras = True
    require(images, "the file holds no image")
    return images, extras or len(pictures) < len(found)


def _is_reduced(page: Any) -> bool:
    return page.is_reduced or (page.is_subifd and page.parent.is_ome)


def _is_level(series: Any, image: Series) -> bool:
    """Whether a reduced series shows the whole of the image, in the same values."""
    page, (height, width, samples) = series.keyframe, image.pages.shape
    alike = (len(series), page.samplesperpixel, page.bitspersample, page.dtype) == (
        len(image.pages),
        samples,
        image.pages.bits,
        image.pages.dtype,
    )
    skew = abs(page.imagewidth * height - page.imagelength * width)
    same_table = np.array_equal(_table(page), image.table)  # type: ignore[arg-type]
    return alike and same_table and skew <= height + width and image.runs[0].shape[1] == 1


def _is_contiguous(series: Any) -> bool:
    """Whether the series' planes follow the first page's without a gap."""
    return series.dataoffset is not None and not series.keyframe.is_tiled


def _directories(series: Any, chain: list[int]) -> list[int]:
    page = series.keyframe
    count = series.size // max(page.size, 1)
    if count > 1 and _is_contiguous(series):
        require(series.dataoffset + count * page.nbytes <= page.parent.filehandle.size, CUT_SHORT)
        if series.is_truncated:
            return [page.offset] + [0] * (count - 1)
        if series.kind in ("imagej", "shaped") and not page.is_subifd:
            known = chain[page.index : page.index + count]  # Far quicker than parsing each page.
            return known + [0] * (count - len(known))
    frames = list(series)
    require(all(frame is not None for frame in frames), MISSING)
    require(len(frames) >= count or series.kind == "scanimage", MISSING)
    return [frame.offset for frame in frames]


def _pages(path: Path, series: Any, chain: list[int]) -> Pages:
    frames = [] if _is_contiguous(series) else list(series)
    return Pages(path, series.keyframe, frames, _directories(series, chain))


def _table(page: Any) -> np.ndarray | None:
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    colours = page.colormap.T
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _is_indexed(page: Any) -> bool:
    table = _table(page)
    measured = page.parent.is_imagej or page.parent.is_ome or page.bitspersample > 8
    return table is not None and not measured and not tables.is_gradient(table)


def _images(path: Path, series: Any, chain: list[int]) -> Iterator[Series]:
    page = series.keyframe
    if _is_indexed(page) and len(series) > 1:  # Each page has a table of its own.
        for frame in series:
            yield from _images(path, tifffile.TiffPageSeries([frame.aspage()]), chain)
        return
    pages, indexed = _pages(path, series, chain), _is_indexed(page)
    height, width, samples = pages.shape
    if _has_channels_last(series):
        rows, shape = series.shape[-3], series.shape[-3:]
    else:
        rows, shape = 1, (height, width, samples + 2 * indexed)
    runs, ordered = _runs(series, len(pages) // rows, page.size * rows)
    runs = [run[:, None] * rows + np.arange(rows) for run in runs]
    premultiplied = tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples
    truncated = series.is_truncated and series.kind in ("imagej", "shaped")
    yield Series(
        pages, runs, shape, ordered, _alpha(series), premultiplied, _table(page), indexed, truncated
    )


def _has_channels_last(series: Any) -> bool:
    """An array `(..., H, W, C)` that is not RGB is saved with each of its rows as a page."""
    if series.kind != "shaped" or series.ndim < 3 or series.keyframe.shape != series.shape[-2:]:
        return False
    height, width, channels = series.shape[-3:]
    unnamed = series.axes.endswith("QYX") and channels < 16 <= min(height, width)
    return unnamed or series.axes.endswith(("YXC", "YXS"))


def _runs(series: Any, planes: int, plane_size: int) -> tuple[list[np.ndarray], bool]:
    """The planes of each stack, and whether they follow each other in time or depth."""
    leading = next(
        (n for n in range(series.ndim) if math.prod(series.shape[n:]) == plane_size), None
    )
    if not leading:
        return [np.arange(planes)], True
    axes, sizes = series.axes[:leading], series.shape[:leading]
    if axes == "C" and sizes[0] > MOST_CHANNELS:
        axes = "I"  # tifffile gives this label to a movie that is saved for ImageJ without axes.
    # Of unnamed axes, the longest is the likeliest to be time or depth.
    unnamed = sorted((i for i in range(leading) if axes[i] in "IQ"), key=lambda i: -sizes[i])
    along = [i for i in [axes.find("T"), axes.find("Z"), *unnamed] if i >= 0 and sizes[i] > 1]
    # A recording that was stopped early ends within a cycle of its channels or slices.
    cycles = -(-planes // math.prod(sizes[1:]))
    grid = np.arange(cycles * math.prod(sizes[1:])).reshape(cycles, *sizes[1:])
    if not along:
        return list(np.arange(planes)[:, None]), False
    lines = np.moveaxis(grid, along[0], -1).reshape(-1, grid.shape[along[0]])
    return [line[line < planes] for line in lines if line[0] < planes], True


def _alpha(series: Any) -> int:
    """How many of the last samples are transparency, or come after it."""
    page = series.keyframe
    kinds = page.extrasamples
    # tifffile labels any deep array (4, H, W) as RGBA, but those are frames or stains.
    guessed = page.is_shaped and page.planarconfig == 2 and page.bitspersample > 8
    if guessed or "S" not in series.axes:
        return 0
    if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4:
        return 1  # Colour files often leave a fourth sample unlabelled, and mean alpha by it.
    return next((len(kinds) - i for i, kind in enumerate(kinds) if kind), 0)
