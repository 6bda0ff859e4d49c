"""JPEG, PNG and WebP keep what stays true, and name what they cannot keep."""

import io
import struct
import subprocess
import sys
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from helpers import opened, save
from PIL import Image, IptcImagePlugin
from rewriting import changed, rewritten

from ubsn import InputError, formats

RDF = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"'
CAPTION = b"\x1c\x02\x78\x00\x05a cat"
CLIP = b"\0\0\0\x18ftypmp42 and the rest of a clip"


def packet(description):
    return f'<x:xmpmeta xmlns:x="x"><rdf:RDF {RDF}>{description}</rdf:RDF></x:xmpmeta>'.encode()


XMP = packet('<rdf:Description xmlns:dc="dc" dc:title="A title"/>')


@pytest.fixture
def image(photo):
    return photo[0][100:147, 200:265]


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def chunk(kind, body):
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def insert(path, place, *parts):
    data = path.read_bytes()
    path.write_bytes(data[:place] + b"".join(parts) + data[place:])
    return path


def captioned(path, image):
    resource = b"Photoshop 3.0\0" + b"8BIM\4\4\0\0" + len(CAPTION).to_bytes(4) + CAPTION
    return insert(save(path, image, comment="A comment"), 20, segment(0xED, resource))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"keep_rgb": True}])
def test_a_jpeg_keeps_segments_that_nobody_knows(options, image, tmp_path):
    extra = segment(0xE5, b"a maker's \xff\xd9 notes") + segment(0xFE, b"A comment")
    source = insert(save(tmp_path / "a.jpg", image, **options), 2, extra)
    target, lost = rewritten(source)
    assert extra in target.read_bytes() and not lost
    assert np.abs(opened(target) - changed(opened(source)).astype(int)).mean() < 1.5


def test_captions_and_comments_go_wherever_there_is_room(image, tmp_path):
    source = captioned(tmp_path / "a.jpg", image)
    tiff, lost = rewritten(source, "b.tif")
    assert not lost and tifffile.tiffcomment(tiff) == "A comment"
    for jpeg in (rewritten(source)[0], rewritten(tiff, "c.jpg")[0]):
        assert IptcImagePlugin.getiptcinfo(Image.open(jpeg)) == {(2, 120): b"a cat"}
    png, lost = rewritten(source, "d.png")
    assert Image.open(png).info["Comment"] == "A comment" and "IPTC" in lost[0]
    assert Image.open(rewritten(png, "e.jpg")[0]).info["comment"] == b"A comment"


@pytest.fixture
def phone(image, tmp_path):
    """A JPEG that is followed by a gain map and a clip, and announces both."""
    announcement = packet(
        '<rdf:Description xmlns:hdrgm="h" xmlns:GCamera="g" xmlns:Container="c" xmlns:dc="dc" '
        'hdrgm:Gamma="1.0" GCamera:MotionPhoto="1" dc:title="A title">'
        '<Container:Directory><Container:Item Semantic="GainMap"/></Container:Directory>'
        "</rdf:Description>"
    )
    stream, gain = io.BytesIO(), Image.fromarray(image[::4, ::4, 0])
    Image.fromarray(image).save(
        stream, "MPO", save_all=True, append_images=[gain], xmp=announcement
    )
    (tmp_path / "a.jpg").write_bytes(stream.getvalue() + CLIP)
    return tmp_path / "a.jpg"


def test_a_gain_map_and_a_clip_stay_where_their_index_says(phone):
    target, lost = rewritten(phone)
    assert not lost and target.read_bytes().endswith(CLIP)
    with Image.open(phone) as before, Image.open(target) as after:
        assert after.info["xmp"] == before.info["xmp"]
        before.seek(1)
        after.seek(1)
        assert np.array_equal(after, before)


@pytest.mark.parametrize("name", ["b.png", "b.tif", "b.webp"])
def test_a_gain_map_that_goes_is_named_and_no_longer_announced(name, phone):
    target, lost = rewritten(phone, name)
    description = ElementTree.fromstring(Image.open(target).info["xmp"])[0][0]
    assert "gain map" in lost[0] and description.attrib == {"{dc}title": "A title"}
    assert len(description) == 0


@pytest.mark.parametrize("source", ["a.jpg", "a.webp"])
@pytest.mark.parametrize("middle", ["b.jpg", "b.png", "b.webp", "b.tif"])
def test_xmp_passes_through_every_format(source, middle, image, tmp_path):
    between, _ = rewritten(save(tmp_path / source, image, xmp=XMP), middle)
    for path in (between, rewritten(between, "c.jpg")[0]):
        assert Image.open(path).info["xmp"] == XMP


def test_extended_xmp_is_kept_or_joined(image, tmp_path):
    digest = "0" * 32
    main = packet(f'<rdf:Description xmlns:xmpNote="n" xmpNote:HasExtendedXMP="{digest}"/>')
    more = packet(f'<rdf:Description xmlns:d="d" d:Depth="{"x" * 70_000}"/>')
    start = b"http://ns.adobe.com/xmp/extension/\0" + digest.encode() + len(more).to_bytes(4)
    parts = [segment(0xE1, start + n.to_bytes(4) + more[n : n + 60_000]) for n in (60_000, 0)]
    source = insert(save(tmp_path / "a.jpg", image, xmp=main), 20, *parts)
    assert b"".join(parts) in rewritten(source)[0].read_bytes()
    png, _ = rewritten(source, "b.png")
    descriptions = ElementTree.fromstring(Image.open(png).info["xmp"])[0]
    assert [d.attrib for d in descriptions] == [{}, {"{d}Depth": "x" * 70_000}]
    with pytest.raises(InputError, match="XMP of over 64 KB"):
        rewritten(png, "c.jpg")


def test_a_signature_of_the_old_pixels_goes(image, tmp_path):
    jpeg = insert(save(tmp_path / "a.jpg", image), 20, segment(0xEB, b"JP\0\1 jumb c2pa"))
    png = insert(save(tmp_path / "a.png", image), 33, chunk(b"caBX", b"jumb c2pa"))
    for source in (jpeg, png):
        target, lost = rewritten(source)
        assert b"c2pa" not in target.read_bytes() and "credentials" in lost[0]


def test_a_png_keeps_its_chunks_in_their_order(image, tmp_path):
    before = chunk(b"sBIT", b"\5\6\5") + chunk(b"mDCV", bytes(24)) + chunk(b"cLLI", bytes(8))
    after = chunk(b"prVt", b"private") + chunk(b"tEXt", b"Author\0Me")
    source = insert(insert(save(tmp_path / "a.png", image), 33, before), -12, after)
    target, lost = rewritten(source)
    data = target.read_bytes()
    assert data[33:].startswith(before) and data[:-12].endswith(after) and not lost
    assert np.array_equal(opened(target), changed(image))
    assert {"the mDCV chunk", "the text 'Author'"} < set(rewritten(source, "b.jpg")[1])


def test_a_png_with_a_display_table_stays_one_channel(image, tmp_path):
    green = np.outer(np.arange(256), [0, 1, 0]).astype(np.uint8)
    tinted = Image.fromarray(image[..., 0])
    tinted.putpalette(green.tobytes())
    tinted.save(tmp_path / "a.png")
    for name in ("b.png", "b.tif", "b.webp"):
        result = Image.open(rewritten(tmp_path / "a.png", name)[0])
        assert result.mode == ("RGB" if name == "b.webp" else "P")
        assert np.array_equal(result.convert("RGB"), green[changed(image[..., 0])])


@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_a_transparent_colour_becomes_alpha(mode, image, tmp_path):
    source = Image.fromarray(image).convert(mode)
    source.save(tmp_path / "a.png", transparency=source.getpixel((0, 0)))
    target, _ = rewritten(tmp_path / "a.png", change=lambda plane: plane)
    before, after = (Image.open(path).convert("RGBA") for path in (tmp_path / "a.png", target))
    assert after.getpixel((0, 0))[3] == 0 and np.array_equal(after, before)


def test_what_a_format_cannot_hold_is_refused_before_the_work(tmp_path):
    exif = Image.Exif()
    exif[270] = "x" * 70_000
    source = save(tmp_path / "a.png", np.zeros((2, 16_384, 3), np.uint8), exif=exif)
    for name, cause in (("b.webp", "16,383"), ("b.jpg", "EXIF of over 64 KB")):
        with pytest.raises(InputError, match=cause):
            formats.check(formats.picture(source), tmp_path / name)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF"])
def test_a_file_is_read_as_what_it_is(kind, image, tmp_path):
    save(tmp_path / "a.jpg", image, format=kind, lossless=True)
    assert np.array_equal(formats.stacks(tmp_path / "a.jpg")[0][0], image)


def test_pillows_guard_is_left_alone(image, tmp_path):
    script = (
        "import pathlib, sys; from PIL import Image; before = Image.MAX_IMAGE_PIXELS\n"
        "from ubsn import formats; formats.stacks(pathlib.Path(sys.argv[1]))[0][0]\n"
        "assert Image.MAX_IMAGE_PIXELS == before and 'tifffile' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, save(tmp_path / "a.jpg", image)], check=True)
