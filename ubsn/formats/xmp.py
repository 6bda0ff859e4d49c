"""Mending an XMP packet that moves to another format, so that it announces nothing false."""

import re

ATTACHMENTS = (
    rb"(?:hdrgm|HDRGainMap|apdi|G?Container):\w+"
    rb"|G?Camera:(?:MotionPhoto|MicroVideo)\w*"
    rb"|xmpNote:HasExtendedXMP"
)
"""The properties that describe what follows the main image in a JPEG."""


def standalone(packet: bytes, extension: bytes = b"") -> bytes:
    """With the part that did not fit in a JPEG's segment, and no word of gain maps or clips."""
    if more := re.search(rb"<rdf:RDF\b([^>]*)>(.*)</rdf:RDF>", extension, re.DOTALL):
        packet = _with_namespaces(packet, more[1])
        packet = packet.replace(b"</rdf:RDF>", more[2] + b"</rdf:RDF>", 1)
    element = rb"<(%b)\b[^>]*?(?:/>|>.*?</\1>)" % ATTACHMENTS
    attribute = rb"""\s(?:%b)\s*=\s*(?:"[^"]*"|'[^']*')""" % ATTACHMENTS
    return re.sub(attribute, b"", re.sub(element, b"", packet, flags=re.DOTALL))


def _with_namespaces(packet: bytes, attributes: bytes) -> bytes:
    root = re.search(rb"<rdf:RDF\b[^>]*", packet)
    if root is None:
        return packet
    declarations = re.finditer(rb"""\s(xmlns:\w+=)["'][^"']*["']""", attributes)
    new = b"".join(found[0] for found in declarations if found[1] not in root[0])
    return packet[: root.end()] + new + packet[root.end() :]
