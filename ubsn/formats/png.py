"""PNG. Every chunk that stays true is carried over. libpng codes the pixels, at 8 or 16 bits."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from ubsn.errors import require
from ubsn.formats import tables, xmp
from ubsn.formats.ifd import CUT_SHORT
from ubsn.formats.picture import ANIMATION, CREDENTIALS, Metadata, Picture, Results, mapped, only
from ubsn.formats.stack import Stack, in_file

type Chunk = tuple[bytes, bytes]
"""A kind and a body."""

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, PALETTE = 0, 3
CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
"""For each colour type."""
XMP = b"XML:com.adobe.xmp"
INCH = 0.0254
LARGEST_TEXT = 2**26
TEXTS = {b"tEXt", b"zTXt", b"iTXt"}
COLOUR = {b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI"}
# A capital last letter bars a chunk from files with new pixels, unless it is known to stay true.
STILL_TRUE = COLOUR | {b"iCCP", b"tIME", b"sPLT", b"sCAL", b"pCAL", b"sTER"}
TRUE_OF_ONE_TYPE = {b"PLTE", b"sBIT", b"bKGD"}
OF_THE_OLD_PIXELS = {b"IHDR", b"IDAT", b"IEND", b"tRNS", b"hIST", b"iDOT"}


class Png(Picture):
    def __init__(self, path: Path) -> None:
        self.path = path
        with mapped(path) as data:
            head = dict(takewhile(lambda chunk: chunk[0] != b"IDAT", _chunks(data, pixels=False)))
        require(b"IHDR" in head and b"CgBI" not in head, "not a standard PNG")
        require(b"acTL" not in head, ANIMATION)
        width, height, bits, colour = struct.unpack_from(">IIBB", head[b"IHDR"])
        require(colour in CHANNELS, "not a standard PNG")
        channels = CHANNELS[colour] + (b"tRNS" in head and colour in (0, 2, 3))
        self._table = None
        if colour == PALETTE and channels == 3 and bits == 8:
            table = np.frombuffer(head.get(b"PLTE", b""), np.uint8).reshape(-1, 3)
            if tables.is_gradient(table):
                self._table, channels = table, 1
        shape = 1, height, width, channels
        dtype = np.dtype(np.uint16 if bits == 16 else np.uint8)
        self.stacks = [in_file(path, shape, dtype, self._decode, alpha=int(channels in (2, 4)))]

    def _decode(self, _: int) -> np.ndarray:
        data = self.path.read_bytes()
        _end(data)
        if self._table is not None:  # Relabelled as grey, it decodes to its indices.
            (_kind, header), *rest = _chunks(data)
            pixels = [chunk for chunk in rest if chunk[0] in (b"IDAT", b"IEND")]
            data = SIGNATURE + _packed([(b"IHDR", _retyped(header, GREY)), *pixels])
        return imagecodecs.png_decode(data)

    def rewrite(self, results: Results, target: Path, as_float: bool) -> list[str]:
        header, pixels = _encode(only(results), self._table)
        data = self.path.read_bytes()
        chunks = list(_chunks(data, pixels=False))
        same_type = chunks[0][1][8:10] == header[8:10]
        allowed = STILL_TRUE | TRUE_OF_ONE_TYPE if same_type else STILL_TRUE
        before: list[Chunk] = []
        after: list[Chunk] = []
        side, lost = before, []
        for kind, body in chunks:
            if kind == b"IDAT":
                side = after
            elif kind in allowed or kind[3:].islower():
                side.append((kind, body))
            elif kind not in OF_THE_OLD_PIXELS | {b"PLTE"}:
                lost.append(CREDENTIALS if kind == b"caBX" else _name(kind))
        _write(target, [(b"IHDR", header), *before], pixels, after, data[_end(data) :])
        return lost

    def metadata(self) -> Metadata:
        with mapped(self.path) as data:
            chunks = list(_chunks(data, pixels=False))
        bodies = dict(chunks)
        texts = dict(_text(kind, body) for kind, body in chunks if kind in TEXTS)
        x, y, unit = struct.unpack(">IIB", bodies.get(b"pHYs", bytes(9)))
        known = OF_THE_OLD_PIXELS | TEXTS | {b"PLTE", b"eXIf", b"iCCP", b"pHYs"}
        others = [_name(kind) for kind in bodies if kind not in known]
        others += [
            f"the text {key.decode('latin-1')!r}" for key in texts.keys() - {XMP, b"Comment"}
        ]
        return Metadata(
            exif=bodies.get(b"eXIf", b"").removeprefix(b"Exif\0\0"),
            icc=_inflated(bodies.get(b"iCCP", b"").partition(b"\0")[2][1:]),
            xmp=xmp.standalone(texts.get(XMP, b"")),
            comment=texts.get(b"Comment", b""),
            dpi=(x * INCH, y * INCH) if unit and x and y else None,
            table=self._table,
            others=tuple(sorted(others)),
        )


def check(stack: Stack, metadata: Metadata) -> None:
    colours = stack.shape[3] - stack.alpha
    require(stack.dtype.name in ("uint8", "uint16"), f"PNG cannot hold {stack.dtype}; use .tif")
    fits = colours in (1, 3) and stack.alpha <= 1
    require(fits, f"PNG cannot hold these {stack.shape[3]} channels; use .tif")


def create(plane: np.ndarray, metadata: Metadata, target: Path) -> list[str]:
    """Write a new file, and name the metadata that it cannot hold."""
    header, pixels = _encode(plane, metadata.table)
    chunks = [(b"IHDR", header)]
    if metadata.icc:
        chunks.append((b"iCCP", b"ICC Profile\0\0" + zlib.compress(metadata.icc)))
    if metadata.table is not None:
        chunks.append((b"PLTE", metadata.table.tobytes()))
    if metadata.exif:
        chunks.append((b"eXIf", metadata.exif))
    if metadata.dpi:
        per_metre = (min(round(dpi / INCH), 2**31 - 1) for dpi in metadata.dpi)
        chunks.append((b"pHYs", struct.pack(">IIB", *per_metre, 1)))
    if metadata.xmp:
        chunks.append((b"iTXt", XMP + bytes(5) + metadata.xmp))
    if metadata.comment:
        chunks.append((b"iTXt", b"Comment" + bytes(5) + _as_utf8(metadata.comment)))
    _write(target, chunks, pixels, [])
    return ["the IPTC caption and credits"] if metadata.iptc else []


def _chunks(data: Any, pixels: bool = True) -> Iterator[Chunk]:
    """Without `pixels`, the bodies of IDAT are left empty."""
    start, kind = len(SIGNATURE), b""
    while kind != b"IEND":
        require(start + 8 <= len(data), CUT_SHORT)
        size, kind = struct.unpack(">I4s", data[start : start + 8])
        wanted = pixels or kind != b"IDAT"
        yield kind, data[start + 8 : start + 8 + size] if wanted else b""
        start += size + 12


def _end(data: bytes) -> int:
    """Where the last chunk stops."""
    start, kind = len(SIGNATURE), b""
    while kind != b"IEND":
        require(start + 12 <= len(data), CUT_SHORT)
        size, kind = struct.unpack_from(">I4s", data, start)
        start += size + 12
    return start


def _encode(plane: np.ndarray, table: np.ndarray | None) -> tuple[bytes, memoryview]:
    """The body of IHDR, and the packed chunks of pixels."""
    if table is not None:
        plane = np.minimum(plane, len(table) - 1)
    array = np.ascontiguousarray(plane[..., 0] if plane.shape[2] == 1 else plane, plane.dtype.name)
    data = imagecodecs.png_encode(array, level=2)
    header = bytes(data[16:29])
    pixels = memoryview(data)[33:-12]
    return header if table is None else _retyped(header, PALETTE), pixels


def _retyped(header: bytes, colour: int) -> bytes:
    return header[:9] + bytes([colour]) + header[10:]


def _packed(chunks: Iterable[Chunk]) -> bytes:
    return b"".join(
        len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)
        for kind, body in chunks
    )


def _write(
    target: Path, before: list[Chunk], pixels: memoryview, after: list[Chunk], trailer: bytes = b""
) -> None:
    ending = _packed([*after, (b"IEND", b"")])
    with target.open("wb") as stream:
        stream.writelines([SIGNATURE, _packed(before), pixels, ending, trailer])


def _text(kind: bytes, body: bytes) -> tuple[bytes, bytes]:
    """The keyword, and the text in UTF-8."""
    key, _, rest = body.partition(b"\0")
    if kind == b"iTXt":
        text = rest[2:].split(b"\0", 2)[-1]  # after the language and the translated keyword
        return key, _inflated(text) if rest.startswith(b"\1") else text
    return key, _as_utf8(_inflated(rest[1:]) if kind == b"zTXt" else rest)


def _as_utf8(text: bytes) -> bytes:
    try:
        return text.decode().encode()
    except UnicodeDecodeError:
        return text.decode("latin-1").encode()


def _inflated(data: bytes) -> bytes:
    inflated = zlib.decompressobj().decompress(data, LARGEST_TEXT)
    require(len(inflated) < LARGEST_TEXT, "its metadata is past the limit of 64 MB")
    return inflated


def _name(kind: bytes) -> str:
    return f"the {kind.decode('ascii', 'replace')} chunk"
