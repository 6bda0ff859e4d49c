"""Like-shaped pages of a TIFF: where their pixels lie, and how to decode and encode them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from ubsn.errors import require
from ubsn.formats.ifd import CUT_SHORT
from ubsn.formats.tiff import tags

JPEG = COMPRESSION.JPEG, COMPRESSION.OJPEG
KEPT_COMPRESSIONS = {
    COMPRESSION.NONE,
    COMPRESSION.LZW,
    COMPRESSION.PACKBITS,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.LZMA,
    COMPRESSION.ZSTD,
}
"""The others lose detail or have options of their own, and give way to Deflate."""


class Pages:
    """`offsets` and `sizes` are `(pages, segments)`; a segment is a strip or a tile.

    `directories` has the offset of each page's tags. It is 0 for a plane that has none, as in
    ImageJ's large stacks.
    """

    def __init__(self, path: Path, page: Any, frames: list[Any], directories: list[int]) -> None:
        """`page` is tifffile's key frame. With no `frames`, planes follow its own without a gap."""
        _check(page)
        self.path = path
        self.directories = np.array(directories)
        self.order = page.parent.byteorder
        self.dtype = np.dtype(page.dtype)
        self.bits = page.bitspersample
        self.shape = page.imagelength, page.imagewidth, page.samplesperpixel
        self.planar = page.shaped[0] > 1
        self.tiled = page.is_tiled
        self.compression = page.compression
        self.predictor = page.predictor
        self.photometric = page.photometric
        self.stored_plainly = page.compression == page.predictor == page.fillorder == 1
        self.states_extremes = any(code in page.tags for code in tags.LOWEST | tags.HIGHEST)
        self._missing = page.nodata
        if frames:
            self.offsets = np.array([frame.dataoffsets for frame in frames])
            self.sizes = np.array([frame.databytecounts for frame in frames])
            self._tables = [frame.jpegtables for frame in frames]
            self._decode = page.decode
            rows = page.tilelength if page.is_tiled else page.rowsperstrip
            self._segment = rows, page.tilewidth or page.imagewidth
            require(self.offsets.shape[1] >= np.prod(page.chunked), "some strips are missing")
        else:
            starts = page.dataoffsets[0] + page.nbytes * np.arange(len(directories))
            self.offsets = starts[:, None]
            self.sizes = np.full_like(self.offsets, page.nbytes)
        self.contiguous = not frames
        require((self.offsets + self.sizes).max() <= page.parent.filehandle.size, CUT_SHORT)

    def __len__(self) -> int:
        return len(self.directories)

    def read(self, stream: BinaryIO, index: int) -> np.ndarray:
        """One page as `(H, W, C)`."""
        height, width, samples = self.shape
        layers = samples if self.planar else 1
        stored = np.empty((layers, height, width, samples // layers), self.dtype)
        if self.contiguous:
            stream.seek(self.offsets[index, 0])
            require(stream.readinto(stored) == stored.nbytes, CUT_SHORT)  # type: ignore[attr-defined]
            if not self.dtype.newbyteorder(self.order).isnative:
                stored.byteswap(inplace=True)
        else:
            self._read_segments(stream, index, stored)
        return np.moveaxis(stored[..., 0], 0, -1) if self.planar else stored[0]

    def _read_segments(self, stream: BinaryIO, index: int, stored: np.ndarray) -> None:
        options = {"jpegtables": self._tables[index]}
        for number, target in enumerate(self._segments(stored)):
            offset, size = self.offsets[index, number], self.sizes[index, number]
            if offset and size:
                stream.seek(offset)
                segment = self._decode(stream.read(size), number, **options)[0]
                target[:] = segment[0, : target.shape[0], : target.shape[1]]
            else:
                target[:] = self._missing

    def _segments(self, stored: np.ndarray) -> Iterator[np.ndarray]:
        rows, columns = self._segment
        for layer in stored:
            for top in range(0, self.shape[0], rows):
                for left in range(0, self.shape[1], columns):
                    yield layer[top : top + rows, left : left + columns]

    def stretched(self, plane: np.ndarray) -> np.ndarray:
        """Samples of fewer bits than their type has, scaled so that white is the type's maximum."""
        if self.bits == 8 * self.dtype.itemsize:
            return plane
        top, white = 2**self.bits - 1, np.iinfo(self.dtype).max
        return np.round(np.minimum(plane, top) * np.float32(white / top)).astype(self.dtype)

    @property
    def new_compression(self) -> int:
        kept = self.compression in KEPT_COMPRESSIONS
        return self.compression if kept else COMPRESSION.ADOBE_DEFLATE

    @property
    def new_predictor(self) -> int:
        kept = self.compression in KEPT_COMPRESSIONS - {COMPRESSION.NONE}
        usual = 3 if self.dtype.kind == "f" else 2
        return usual if kept and self.predictor == usual else 1

    def encode(self, plane: np.ndarray) -> list[Any]:
        """The bytes of each segment of a page `(H, W, C)`, cut as the old ones were."""
        stored = np.moveaxis(plane, -1, 0)[..., None] if self.planar else plane[None]
        if self.contiguous:
            return [self._bytes(stored).ravel()]
        encoded = []
        for segment in self._segments(stored):
            if self.tiled and segment.shape[:2] != self._segment:
                bottom, right = np.subtract(self._segment, segment.shape[:2])
                segment = np.pad(segment, ((0, bottom), (0, right), (0, 0)))
            rows = self._bytes(segment)
            compress = tifffile.TIFF.COMPRESSORS[self.new_compression]
            encoded.append(rows.ravel() if self.new_compression == 1 else compress(rows))
        return encoded

    def _bytes(self, values: np.ndarray) -> np.ndarray:
        """`(..., W, C)` as rows of bytes, as the file holds them before compression."""
        if self.new_predictor != 1:
            predict = tifffile.TIFF.PREDICTORS[self.new_predictor]
            values = predict(np.ascontiguousarray(values), axis=-2)
        rows = values.reshape(len(values), -1)
        if self.bits != 8 * self.dtype.itemsize:
            shifts = np.arange(self.bits - 1, -1, -1, dtype=self.dtype)
            bits = np.minimum(rows, 2**self.bits - 1)[..., None] >> shifts & 1
            return np.packbits(bits.reshape(len(rows), -1), axis=1)
        order = "=" if self.new_predictor == 3 else self.order  # That predictor orders the bytes.
        return np.ascontiguousarray(rows, self.dtype.newbyteorder(order)).view(np.uint8)


def _check(page: Any) -> None:
    """Refuse, by name, what could not be written back with the same look."""
    photometric, bits = page.photometric, page.bitspersample
    require(photometric != PHOTOMETRIC.SEPARATED, "CMYK is not supported; convert it to RGB")
    known = [PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE]
    if page.compression in JPEG and page.planarconfig == 1:
        known.append(PHOTOMETRIC.YCBCR)  # It is decoded to RGB.
    name = getattr(photometric, "name", photometric)
    require(photometric in known, f"{name} colour is not supported; convert it to RGB or grey")
    require(page.imagedepth == 1, "volumetric pages are not supported; save one plane to a page")
    require(bits != 1, "1-bit images are not supported: they have no grey levels to denoise")
    whole = page.dtype is not None and bits == 8 * page.dtype.itemsize
    packed = page.dtype is not None and page.dtype.kind == "u" and isinstance(bits, int)
    require(whole or packed, f"samples of {bits} bits are not supported; use 8 or 16, or float32")
