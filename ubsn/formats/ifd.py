"""Image file directories, the lists of tags of which TIFF and EXIF are made.

Values stay the bytes that they are, so a tag that nobody here understands is carried unchanged.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO, Literal

from ubsn.errors import require

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, IFD, LONG8, IFD8 = 1, 2, 3, 4, 5, 7, 13, 16, 18
SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4}
SIZES |= {16: 8, 17: 8, 18: 8}
"""The bytes in one value of each type."""
EXIF, GPS, INTEROPERABILITY = 34665, 34853, 40965
CUT_SHORT = "the file is cut short"


@dataclass(frozen=True)
class Entry:
    code: int
    type: int
    count: int
    value: bytes
    offset: int = 0
    """Where a value that is too long for its entry already lies in the file."""
    children: tuple["Entry", ...] | None = None
    """The directory to which the entry points, when that moves with it."""


def text(code: int, value: bytes) -> Entry:
    return Entry(code, ASCII, len(value) + 1, value + b"\0")


class Directories:
    """The directories in a stream that starts with a TIFF header."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream
        self.size = stream.seek(0, 2)
        header = self._bytes(0, 4)
        require(header[:2] in (b"II", b"MM"), "not a TIFF header")
        self.order: Literal["<", ">"] = "<" if header[:2] == b"II" else ">"
        self.big = b"+" in header[2:]
        self.pointer = struct.Struct(self.order + ("Q" if self.big else "I"))
        self._count = struct.Struct(self.order + ("Q" if self.big else "H"))
        self._entry = struct.Struct(self.order + ("HHQ8s" if self.big else "HHI4s"))

    @classmethod
    def start(cls, stream: BinaryIO, order: str, big: bool = False) -> "Directories":
        """Write the header of a file that has no directory yet."""
        stream.write(b"II" if order == "<" else b"MM")
        if big:
            stream.write(struct.pack(order + "HHHQ", 43, 8, 0, 0))
        else:
            stream.write(struct.pack(order + "HI", 42, 0))
        return cls(stream)

    @property
    def first_link(self) -> int:
        """Where the header points to the first directory."""
        return self.pointer.size

    def chain(self) -> Iterator[int]:
        """The offset of each page's directory."""
        seen, link = set(), self.first_link
        while (offset := self._follow(link)) and offset not in seen:
            seen.add(offset)
            yield offset
            link = self.link_after(offset)

    def link_after(self, offset: int) -> int:
        """Where the directory at this offset points to the next."""
        (count,) = self._count.unpack(self._bytes(offset, self._count.size))
        return offset + self._count.size + count * self._entry.size

    def read(self, offset: int, only: set[int] | None = None) -> list[Entry]:
        """Entries of an unknown type, or whose value lies outside the file, hold nothing."""
        start = offset + self._count.size
        table = self._bytes(start, self.link_after(offset) - start)
        entries = []
        for code, kind, count, field in self._entry.iter_unpack(table):
            if kind not in SIZES or (only and code not in only):
                continue
            size = count * SIZES[kind]
            (place,) = self.pointer.unpack(field)
            if size <= len(field):
                entries.append(Entry(code, kind, count, field[:size]))
            elif place + size <= self.size:
                entries.append(Entry(code, kind, count, self._bytes(place, size), place))
        return entries

    def detach(self, entries: Sequence[Entry], depth: int = 2) -> list[Entry]:
        """The entries with the directories that they point to, ready for another file."""
        moved = []
        for entry in entries:
            if entry.code not in (EXIF, GPS, INTEROPERABILITY) and entry.type not in (IFD, IFD8):
                moved.append(replace(entry, offset=0))
            elif depth and entry.count == 1 and 0 < self.number(entry) < self.size:
                children = self.detach(self.read(self.number(entry)), depth - 1)
                moved.append(replace(entry, children=tuple(children)))
        return moved

    def number(self, entry: Entry) -> int:
        """The first value of an entry of integers."""
        first = entry.value[: SIZES[entry.type]]
        return int.from_bytes(first, "little" if self.order == "<" else "big")

    def numbers(self, code: int, kind: int, values: Sequence[int]) -> Entry:
        """A new entry. A rational is given as two values."""
        letter = {SHORT: "H", LONG: "I", RATIONAL: "I", LONG8: "Q"}[kind]
        value = struct.pack(f"{self.order}{len(values)}{letter}", *values)
        return Entry(code, kind, len(value) // SIZES[kind], value)

    def offsets(self, code: int, values: Sequence[int]) -> Entry:
        return self.numbers(code, LONG8 if self.big else LONG, values)

    def append(self, data: bytes) -> int:
        """Write at the end, on a word boundary, and return where."""
        self.stream.write(bytes(self.stream.seek(0, 2) % 2))
        offset = self.stream.tell()
        require(self.big or offset + len(data) < 2**32, "the result would pass a TIFF's 4 GB")
        self.stream.write(data)
        self.size = self.stream.tell()
        return offset

    def put(self, offset: int, data: bytes) -> None:
        self.stream.seek(offset)
        self.stream.write(data)

    def revised(self, old: Entry, new: Entry) -> Entry:
        """The new entry, with its value in the room of the old one if it fits there."""
        if old.offset:
            self.put(old.offset, bytes(len(old.value)))
        if old.offset and len(new.value) <= len(old.value):
            self.put(old.offset, new.value)
            return replace(new, offset=old.offset)
        return new

    def add(self, entries: Sequence[Entry]) -> int:
        """Append a directory that nothing points to yet, and return its offset."""
        return self.append(self._table(entries) + self.pointer.pack(0))

    def overwrite(self, offset: int, entries: Sequence[Entry]) -> None:
        """Replace a directory by one of no more entries, keeping its place in the chain."""
        following = self._follow(self.link_after(offset))
        self.put(offset, self._table(entries) + self.pointer.pack(following))

    def point(self, link: int, offset: int) -> None:
        self.put(link, self.pointer.pack(offset))

    def _table(self, entries: Sequence[Entry]) -> bytes:
        """The packed entries. Their new long values and their children are appended first."""
        rows = [self._count.pack(len(entries))]
        for entry in sorted(entries, key=lambda entry: entry.code):
            if entry.children is not None:
                entry = self.offsets(entry.code, [self.add(entry.children)])
            field = entry.value
            if len(field) > self.pointer.size:
                field = self.pointer.pack(entry.offset or self.append(entry.value))
            rows.append(self._entry.pack(entry.code, entry.type, entry.count, field))
        return b"".join(rows)

    def _follow(self, link: int) -> int:
        return self.pointer.unpack(self._bytes(link, self.pointer.size))[0]

    def _bytes(self, offset: int, size: int) -> bytes:
        require(offset + size <= self.size, CUT_SHORT)
        self.stream.seek(offset)
        return self.stream.read(size)
