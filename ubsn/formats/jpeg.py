"""JPEG. Every segment that stays true is carried over, and so is whatever follows the image."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np

from ubsn.errors import InputError, require
from ubsn.formats import ifd, xmp
from ubsn.formats.picture import CREDENTIALS, Metadata, Picture, Results, mapped, only
from ubsn.formats.stack import Stack, in_file

QUALITY = 97
LARGEST_SIDE = 65_500
LARGEST_SEGMENT = 65_533
APP0, APP1, APP2, APP11, APP13, APP14, COMMENT, END = 0xE0, 0xE1, 0xE2, 0xEB, 0xED, 0xEE, 0xFE, 0xD9
FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
NOTES = {*range(0xE0, 0xF0), COMMENT}
MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")

# A kind of segment is its marker and the start of its body.
JFIF = APP0, b"JFIF\0"
EXIF = APP1, b"Exif\0\0"
XMP = APP1, b"http://ns.adobe.com/xap/1.0/\0"
MORE_XMP = APP1, b"http://ns.adobe.com/xmp/extension/\0"
ICC = APP2, b"ICC_PROFILE\0"
INDEX = APP2, b"MPF\0"
BOXES = APP11, b"JP"
PHOTOSHOP = APP13, b"Photoshop 3.0\0"
ADOBE = APP14, b"Adobe"
TEXT = COMMENT, b""
IPTC = b"8BIM\x04\x04"


class Segment(NamedTuple):
    marker: int
    body: bytes
    start: int = 0
    """Where the body begins in its file."""

    def is_a(self, kind: tuple[int, bytes]) -> bool:
        return self.marker == kind[0] and self.body.startswith(kind[1])

    def packed(self) -> bytes:
        return struct.pack(">BBH", 0xFF, self.marker, len(self.body) + 2) + self.body


class Jpeg(Picture):
    def __init__(self, path: Path) -> None:
        self.path = path
        with mapped(path) as data:
            frame = next((s.body for s in _segments(data) if s.marker in FRAMES), b"")
        require(len(frame) >= 6, "the file holds no image")
        bits, height, width, channels = struct.unpack_from(">BHHB", frame)
        require(channels in (1, 3), "CMYK is not supported; convert it to RGB")
        require(bits == 8, f"JPEG of {bits} bits is not supported; convert it to TIFF")
        self.stacks = [in_file(path, (1, height, width, channels), np.dtype("u1"), self._decode)]

    def _decode(self, _: int) -> np.ndarray:
        data = self.path.read_bytes()
        *_others, end = _segments(data)  # The decoder would fill a cut file with grey.
        return imagecodecs.jpeg8_decode(data[: end.start])

    def _parts(self) -> tuple[list[Segment], int, bytes]:
        """The segments of metadata, the length of the main image, and what follows it."""
        data = self.path.read_bytes()
        *segments, end = _segments(data)
        return [s for s in segments if s.marker in NOTES], end.start, data[end.start :]

    def rewrite(self, results: Results, target: Path, as_float: bool) -> list[str]:
        plane = only(results)
        old, length, trailer = self._parts()
        signed = any(s.is_a(BOXES) and b"c2pa" in s.body for s in old)
        kept = [s for s in old if not (signed and s.is_a(BOXES))]
        kept = [_with_transform(s, plane.shape[2]) if s.is_a(ADOBE) else s for s in kept]
        scans = _encode(plane)
        ends = 2 + np.cumsum([0, *(len(s.body) + 4 for s in kept)])
        new_length = int(ends[-1]) + len(scans)
        for number, segment in enumerate(kept):
            if segment.is_a(INDEX):
                moved = int(ends[number]) + 4 - segment.start
                kept[number] = _reindexed(segment, new_length, new_length - length - moved)
        _write(target, kept, scans, trailer)
        return [CREDENTIALS] if signed else []

    def metadata(self) -> Metadata:
        segments, _, trailer = self._parts()

        def bodies(kind: tuple[int, bytes]) -> list[bytes]:
            return [s.body[len(kind[1]) :] for s in segments if s.is_a(kind)]

        others = []
        if trailer.strip(b"\0\xff"):
            others.append("the gain map, clip or preview that follows the image")
        known = JFIF, EXIF, XMP, MORE_XMP, ICC, INDEX, PHOTOSHOP, ADOBE, TEXT
        unknown = {s.marker for s in segments if not any(map(s.is_a, known))}
        others += [f"the APP{marker - APP0} segment" for marker in sorted(unknown)]
        resources = b"".join(bodies(PHOTOSHOP))
        if resources.count(b"8BIM") > resources.count(IPTC):
            others.append("Photoshop's settings")
        # Each part of extended XMP starts with a digest, the whole length and its own offset.
        extension = b"".join(part[40:] for part in sorted(bodies(MORE_XMP)))
        return Metadata(
            exif=b"".join(bodies(EXIF)),
            icc=b"".join(part[2:] for part in sorted(bodies(ICC))),
            xmp=xmp.standalone(b"".join(bodies(XMP)[:1]), extension),
            iptc=_iptc(resources),
            comment=b"\n".join(text.rstrip(b"\0") for text in bodies(TEXT)),
            dpi=_dpi(b"".join(bodies(JFIF))),
            others=tuple(others),
        )


def check(stack: Stack, metadata: Metadata) -> None:
    _, height, width, channels = stack.shape
    require(stack.dtype == np.uint8, f"JPEG cannot hold {stack.dtype} pixels; use .png or .tif")
    require(not stack.alpha, "JPEG cannot hold transparency; use .png or .tif")
    require(channels in (1, 3), f"JPEG cannot hold {channels} channels; use .tif")
    fits = max(height, width) <= LARGEST_SIDE
    require(fits, f"JPEG cannot hold a side of over {LARGEST_SIDE:,} pixels; use .png or .tif")
    for name, (_, start), value in (("EXIF", EXIF, metadata.exif), ("XMP", XMP, metadata.xmp)):
        fits = len(start + value) <= LARGEST_SEGMENT
        require(fits, f"JPEG cannot hold {name} of over 64 KB; use .png or .tif")


def create(plane: np.ndarray, metadata: Metadata, target: Path) -> list[str]:
    """Write a new file, and name the metadata that it cannot hold."""
    lost = []
    density = (0, 1, 1)
    if metadata.dpi and min(metadata.dpi) >= 1 and max(metadata.dpi) < 2**16 - 1:
        density = (1, round(metadata.dpi[0]), round(metadata.dpi[1]))
    elif metadata.dpi:
        lost.append("the resolution")
    bodies = [(JFIF, struct.pack(">HBHHH", 0x0102, *density, 0))]
    bodies += [(EXIF, metadata.exif), (XMP, metadata.xmp)]
    profile = _pieces(metadata.icc)
    bodies += [(ICC, bytes([n, len(profile)]) + part) for n, part in enumerate(profile, 1)]
    if record := metadata.iptc:
        resource = IPTC + struct.pack(">HI", 0, len(record)) + record + bytes(len(record) % 2)
        bodies += [(PHOTOSHOP, part) for part in _pieces(resource)]
    bodies += [(TEXT, part) for part in _pieces(metadata.comment)]
    segments = [Segment(marker, start + body) for (marker, start), body in bodies if body]
    _write(target, segments, _encode(plane))
    return lost


def _segments(data: Any) -> Iterator[Segment]:
    """Those of the main image. The last is its end marker."""
    position = 2
    while found := MARKER.search(data, position):
        marker, position = found[0][1], found.end()
        if marker == END:
            yield Segment(END, b"", position)
            return
        length = int.from_bytes(data[position : position + 2])
        yield Segment(marker, data[position + 2 : position + length], position + 2)
        position += length
    raise InputError(ifd.CUT_SHORT)


def _encode(plane: np.ndarray) -> bytes:
    """The file from its tables on, without the metadata that the encoder puts first."""
    data = imagecodecs.jpeg8_encode(np.ascontiguousarray(plane), QUALITY, subsampling="444")
    first = next(segment for segment in _segments(data) if segment.marker not in NOTES)
    return bytes(data[first.start - 4 :])


def _write(target: Path, segments: list[Segment], *rest: bytes) -> None:
    with target.open("wb") as stream:
        stream.writelines([b"\xff\xd8", *(segment.packed() for segment in segments), *rest])


def _with_transform(adobe: Segment, channels: int) -> Segment:
    """Adobe's segment says whether colour is stored as YCbCr, which it now is."""
    return adobe._replace(body=adobe.body[:11] + bytes([channels == 3]))


def _reindexed(index: Segment, length: int, shift: int) -> Segment:
    """The index of further images (CIPA DC-007), for a main image of a new length."""
    images, start = 0xB002, len(INDEX[1])
    body = bytearray(index.body)
    with suppress(InputError, StopIteration):  # An index that cannot be read led nowhere before.
        directories = ifd.Directories(io.BytesIO(index.body[start:]))
        layout = directories.order + "II"
        for entry in directories.read(next(directories.chain()), {images}):
            for row in range(len(entry.value) // 16):
                place = start + entry.offset + 16 * row + 4
                size, offset = struct.unpack_from(layout, body, place)
                if row == 0:
                    struct.pack_into(layout, body, place, length, 0)
                elif offset:
                    struct.pack_into(layout, body, place, size, (offset + shift) % 2**32)
    return index._replace(body=bytes(body))


def _iptc(resources: bytes) -> bytes:
    """Photoshop's resource is a code, a name of even length, a size, and then the record."""
    _, found, rest = resources.partition(IPTC)
    if not (found and rest):
        return b""
    start = (rest[0] + 2) // 2 * 2 + 4
    return rest[start : start + int.from_bytes(rest[start - 4 : start])]


def _dpi(jfif: bytes) -> tuple[float, float] | None:
    unit, x, y = struct.unpack_from(">2xBHH", jfif.ljust(7, b"\0"))
    scale = {1: 1.0, 2: 2.54}.get(unit)
    return (x * scale, y * scale) if scale and x and y else None


def _pieces(data: bytes, size: int = 65_000) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]
