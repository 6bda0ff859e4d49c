"""The OME-XML of a microscope's TIFF, which names the file and the type of its pixels."""

import re
import uuid
from xml.etree import ElementTree

from ubsn.errors import require

SEVERAL_FILES = "OME sets that span several files are not supported; save the set as one file"


def describes(description: bytes) -> bool:
    return description.rstrip(b"\0 \t\r\n").endswith(b"OME>")


def check(xml: bytes, pages: int) -> None:
    """Refuse a file that does not itself hold all the planes that it declares."""
    try:
        root = ElementTree.fromstring(xml.rstrip(b"\0").decode(errors="replace"))
    except ElementTree.ParseError:
        return  # Readers then take the file for a plain TIFF.
    own = root.get("UUID")
    runs = root.findall(".//{*}TiffData")
    files = {run.findtext("{*}UUID", own) for run in runs}  # Planes that name no file are here.
    names = {element.get("FileName") for element in root.iterfind(".//{*}TiffData/{*}UUID")}
    alone = len(files) <= 1 and len(names - {None}) <= 1
    require(alone and (own is None or files <= {own}), SEVERAL_FILES)
    require(root.find("{*}BinaryOnly") is None, SEVERAL_FILES)
    counts = [int(data.get("PlaneCount", 1)) for data in runs]
    for image in root.iterfind(".//{*}Pixels[{*}TiffData]"):
        counts.append(int(image.get("SizeZ", 1)) * int(image.get("SizeT", 1)))
        counts.append(int(image.get("SizeC", 1)) // 16)
    require(
        max(counts, default=0) <= pages, "some of the planes that the file declares are missing"
    )


def without_file_names(xml: bytes) -> bytes:
    """Planes that name no file are in the file at hand, whatever it comes to be called."""
    return _without(xml, b"UUID")


def mended(xml: bytes, as_float: bool = False) -> bytes:
    """The XML for new pixels: it has its own identity, and nothing leads to the old ones."""

    def renew(old: re.Match[bytes]) -> bytes:
        return old[1] + uuid.uuid5(uuid.NAMESPACE_URL, old[2].decode()).urn.encode()

    xml = _without(without_file_names(xml.rstrip(b"\0")), b"HashSHA1")
    xml = re.sub(rb"""(\sUUID=["'])(urn:uuid:[-\w]+)""", renew, xml, count=1)
    if as_float:
        pixel_type = rb"""(<(?:\w+:)?Pixels\b[^>]*?\s(?:Pixel)?Type=["'])\w+"""
        xml = re.sub(pixel_type, rb"\1float", xml)
        xml = re.sub(rb"""\sSignificantBits=["']\d+["']""", b"", xml)
    return xml


def _without(xml: bytes, element: bytes) -> bytes:
    return re.sub(rb"<((?:\w+:)?%b)\b[^>]*?(?:/>|>[^<]*</\1>)" % element, b"", xml)
