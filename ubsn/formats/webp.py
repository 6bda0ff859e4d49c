"""WebP. The new pixels are stored without loss, among the old file's other chunks."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

from ubsn.errors import require
from ubsn.formats import xmp
from ubsn.formats.ifd import CUT_SHORT
from ubsn.formats.picture import ANIMATION, CREDENTIALS, Metadata, Picture, Results, mapped, only
from ubsn.formats.stack import Stack, in_file

type Chunk = tuple[bytes, bytes]
LARGEST_SIDE = 16_383
PIXELS = {b"VP8X", b"VP8 ", b"VP8L", b"ALPH"}
ANIMATED, ALPHA = 0x02, 0x10
FLAGS = {b"XMP ": 0x04, b"EXIF": 0x08, b"ICCP": 0x20}
"""The bit by which the header announces each chunk of metadata."""


class Webp(Picture):
    def __init__(self, path: Path) -> None:
        self.path = path
        with mapped(path) as data:
            kind, body = data[12:16], data[20:30]
        require(len(body) >= 5, CUT_SHORT)
        if kind == b"VP8X":
            require(not body[0] & ANIMATED, ANIMATION)
            width, height = (1 + int.from_bytes(body[i : i + 3], "little") for i in (4, 7))
            alpha = bool(body[0] & ALPHA)
        elif kind == b"VP8L":  # Fourteen bits for each side, and then one for alpha.
            bits = int.from_bytes(body[1:5], "little")
            width, height = (1 + (bits >> shift) % 2**14 for shift in (0, 14))
            alpha = bool(bits >> 28 & 1)
        else:
            width, height = (int.from_bytes(body[i : i + 2], "little") % 2**14 for i in (6, 8))
            alpha = False

        def decode(_: int) -> np.ndarray:
            return imagecodecs.webp_decode(path.read_bytes(), hasalpha=alpha)

        shape = 1, height, width, 3 + alpha
        self.stacks = [in_file(path, shape, np.dtype("u1"), decode, alpha=int(alpha))]

    def _notes(self) -> list[Chunk]:
        return [chunk for chunk in _chunks(self.path.read_bytes()) if chunk[0] not in PIXELS]

    def rewrite(self, results: Results, target: Path, as_float: bool) -> list[str]:
        notes = self._notes()
        kept = [chunk for chunk in notes if chunk[0] != b"C2PA"]
        _write(only(results), kept, target)
        return [CREDENTIALS] if len(kept) < len(notes) else []

    def metadata(self) -> Metadata:
        notes = dict(self._notes())
        others = [kind.decode("ascii", "replace") for kind in notes if kind not in FLAGS]
        return Metadata(
            exif=notes.get(b"EXIF", b"").removeprefix(b"Exif\0\0"),
            icc=notes.get(b"ICCP", b""),
            xmp=xmp.standalone(notes.get(b"XMP ", b"")),
            others=tuple(f"the {kind} chunk" for kind in others),
        )


def check(stack: Stack, metadata: Metadata) -> None:
    _, height, width, channels = stack.shape
    require(stack.dtype == np.uint8, f"WebP cannot hold {stack.dtype} pixels; use .png or .tif")
    fits = channels - stack.alpha == 3 and stack.alpha <= 1
    require(fits, "WebP holds only RGB and RGBA; use .png or .tif")
    fits = max(height, width) <= LARGEST_SIDE
    require(fits, f"WebP cannot hold a side of over {LARGEST_SIDE:,} pixels; use .png or .tif")


def create(plane: np.ndarray, metadata: Metadata, target: Path) -> list[str]:
    """Write a new file, and name the metadata that it cannot hold."""
    notes = [(b"ICCP", metadata.icc), (b"EXIF", metadata.exif), (b"XMP ", metadata.xmp)]
    _write(plane, [chunk for chunk in notes if chunk[1]], target)
    lost = {
        "the IPTC caption and credits": metadata.iptc,
        "the comment": metadata.comment,
        "the resolution": metadata.dpi,
    }
    return [name for name, value in lost.items() if value]


def _chunks(data: Any) -> Iterator[Chunk]:
    start, end = 12, 8 + int.from_bytes(data[4:8], "little")
    require(end <= len(data), CUT_SHORT)
    while start + 8 <= end:
        kind, size = struct.unpack_from("<4sI", data, start)
        yield kind, data[start + 8 : start + 8 + size]
        start += 8 + size + size % 2


def _write(plane: np.ndarray, notes: list[Chunk], target: Path) -> None:
    encoded = io.BytesIO()
    Image.fromarray(plane).save(encoded, "WEBP", lossless=True, exact=True, method=0)
    chunks = list(_chunks(encoded.getvalue()))
    if notes:
        height, width, channels = plane.shape
        flags = sum({FLAGS.get(kind, 0) for kind, _ in notes}) + (ALPHA if channels == 4 else 0)
        sides = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
        header = b"VP8X", flags.to_bytes(4, "little") + sides
        profile = [chunk for chunk in notes if chunk[0] == b"ICCP"]
        chunks = [header, *profile, *chunks, *(chunk for chunk in notes if chunk not in profile)]
    body = b"".join(
        struct.pack("<4sI", kind, len(data)) + data + bytes(len(data) % 2) for kind, data in chunks
    )
    target.write_bytes(struct.pack("<4sI4s", b"RIFF", len(body) + 4, b"WEBP") + body)
