"""A TIFF keeps all but its pixels, and its planes are found where readers will look for them."""

import json
import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rewriting import changed, rewritten

from ubsn import InputError, formats
from ubsn.formats.tiff import fresh

GREEN = np.outer([0, 1, 0], np.arange(65536)).astype(np.uint16)


@pytest.fixture
def movie(rng):
    return rng.integers(4096, size=(6, 40, 52)).astype(np.uint16)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.tif"


def tags_of(path, without=()):
    with tifffile.TiffFile(path) as file:
        return [
            [(t.code, repr(t.value)) for t in page.aspage().tags if t.code not in without]
            for page in file.pages
        ]


@given(
    dtype=st.sampled_from(["u1", "u2", "i2", "f2", "f4", "f8"]),
    compression=st.sampled_from([None, "lzw", "zlib", "packbits", "zstd"]),
    cut=st.sampled_from([{}, {"tile": (16, 32)}, {"rowsperstrip": 7}]),
    colour=st.sampled_from([None, "contig", "separate"]),
    byteorder=st.sampled_from("<>"),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
@pytest.mark.parametrize("as_float", [False, True])
def test_every_layout_gets_its_new_pixels(
    tmp_path_factory, as_float, dtype, compression, cut, colour, byteorder, flags
):
    bigtiff, predictor, shaped = flags
    shape = {None: (2, 21, 37), "contig": (2, 21, 37, 3), "separate": (2, 3, 21, 37)}[colour]
    data = np.random.default_rng(0).integers(200, size=shape).astype(dtype)
    path = tmp_path_factory.mktemp("layout") / "in.tif"
    tifffile.imwrite(
        path,
        data,
        photometric="rgb" if colour else "minisblack",
        planarconfig=colour,
        compression=compression,
        predictor=predictor and compression in ("lzw", "zlib"),
        byteorder=byteorder,
        bigtiff=bigtiff,
        metadata={} if shaped else None,
        **cut,
    )
    target, lost = rewritten(path, as_float=as_float)
    result = tifffile.imread(target)
    assert result.dtype == ("f4" if as_float else dtype) and not lost
    assert np.array_equal(result, changed(data))
    if not as_float:
        places = 273, 279, 324, 325
        assert tags_of(target, places) == tags_of(path, places)


def test_a_plain_file_differs_only_in_its_pixels(movie, path):
    tifffile.imwrite(path, movie, imagej=True, metadata={"axes": "TYX", "finterval": 0.5})
    expected = path.read_bytes().replace(movie.tobytes(), changed(movie).tobytes())
    assert rewritten(path)[0].read_bytes() == expected


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("as_float", [False, True])
def test_each_page_keeps_its_own_tags(compression, as_float, movie, path):
    with tifffile.TiffWriter(path) as file:
        for n, frame in enumerate(movie):
            stamp = 51123, "s", 0, json.dumps({"ElapsedTime-ms": 33 * n}), True
            options = {"description": f"frame {n}", "extratags": [stamp], "metadata": None}
            file.write(frame, compression=compression, **options)
    with tifffile.TiffFile(rewritten(path, as_float=as_float)[0]) as file:
        for n, page in enumerate(file.pages):
            assert page.description == f"frame {n}"
            assert page.tags[51123].value == {"ElapsedTime-ms": 33 * n}
        assert np.array_equal(file.asarray(), changed(movie))


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_block_that_a_private_tag_points_to_survives(compression, movie, path):
    flat = np.zeros_like(movie)  # Its compressed strips are too small for the new ones.
    tifffile.imwrite(path, flat, compression=compression, extratags=[(65001, "I", 1, 0, True)])
    place = path.stat().st_size
    path.write_bytes(path.read_bytes() + b"pixel size 0.1")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[65001].overwrite(place)
    target, _ = rewritten(path, change=lambda plane: movie[0, ..., None])
    with tifffile.TiffFile(target) as file:
        assert target.read_bytes()[file.pages.first.tags[65001].value :].startswith(b"pixel size")
        assert (file.asarray() == movie[0]).all()


def test_tags_about_the_old_values_become_true_of_the_new(movie, path):
    plane = movie[0].clip(10, 4000)
    items = '<Item name="UNIT">m</Item><Item name="STATISTICS_MEAN" sample="0">2000</Item>'
    stated = {280: 8, 281: 4095, 340: 10, 341: 4000}  # two bounds, and the two extremes
    extra = [(code, "H", 1, value, True) for code, value in stated.items()]
    tifffile.imwrite(path, plane, extratags=[*extra, (42112, "s", 0, items, True)])
    found = dict(tags_of(rewritten(path)[0])[0])
    assert [found[code] for code in stated] == ["6", "4095", "6", "2001"]
    assert "UNIT" in found[42112] and "STATISTICS" not in found[42112]


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_tiles_that_share_their_bytes_or_are_left_out(compression, movie, path):
    tifffile.imwrite(path, movie[0, :32, :32], tile=(16, 16), compression=compression)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in (file.pages.first.tags[code] for code in (324, 325)):
            tag.overwrite((tag.value[0], tag.value[0], 0, tag.value[3]))
    target, _ = rewritten(path, change=lambda plane: movie[1, :32, :32, None])
    assert np.array_equal(tifffile.imread(target), movie[1, :32, :32])


@pytest.mark.parametrize("as_float", [False, True])
def test_scanimages_interleaved_channels_stay_apart(as_float, movie, path):
    header = b"SI.hChannels.channelSave = [1;2]\nSI.hStackManager.framesPerSlice = 100\n\0"
    with tifffile.TiffWriter(path, bigtiff=True, byteorder="<") as file:
        file.filehandle.write(struct.pack("<4I", 117637889, 4, len(header), 0) + header)
        for frame in movie[:5]:  # The recording was stopped early, between two channels.
            file.write(frame, software="SI.LINE_FORMAT_VERSION = 1", metadata=None)
    first, second = formats.stacks(rewritten(path, as_float=as_float)[0])
    assert np.array_equal(list(first), changed(movie[0:5:2, ..., None]))
    assert np.array_equal(list(second), changed(movie[1:5:2, ..., None]))


def write_ome(path, planes, order, files):
    """`order` has the channel and the slice of each page, and `files` the file that it is in."""
    data = "".join(
        f'<TiffData FirstC="{c}" FirstZ="{z}" IFD="{page}" PlaneCount="1">'
        f'<UUID FileName="{name}">urn:uuid:{name}</UUID></TiffData>'
        for page, ((c, z), name) in enumerate(zip(order, files, strict=True))
    )
    xml = (
        '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image ID="Image:0">'
        '<Pixels DimensionOrder="XYZCT" Type="uint16" SizeX="52" SizeY="40" SizeZ="3" SizeC="2" '
        f'SizeT="1" PhysicalSizeX="0.25">{data}</Pixels></Image></OME>'
    )
    with tifffile.TiffWriter(path, ome=False) as file:
        for page, plane in enumerate(planes):
            file.write(plane, description=None if page else xml, metadata=None)


@pytest.mark.parametrize("as_float", [False, True])
@pytest.mark.parametrize("own_name", ["in.tif", "before-it-was-renamed.tif"])
def test_ome_planes_stay_in_place_and_name_no_old_file(own_name, as_float, movie, path):
    write_ome(path, movie, [(c, z) for z in range(3) for c in range(2)], [own_name] * 6)
    channels = movie.reshape(3, 2, 40, 52).swapaxes(0, 1)
    assert np.array_equal([list(s) for s in formats.stacks(path)], channels[..., None])
    target, _ = rewritten(path, as_float=as_float)
    assert own_name.encode() not in target.read_bytes()
    with tifffile.TiffFile(target) as file:
        assert np.array_equal(file.asarray(), changed(channels))
        assert 'PhysicalSizeX="0.25"' in file.ome_metadata
        assert ('Type="float"' in file.ome_metadata) == as_float


def test_every_file_of_an_ome_set_is_refused(movie, tmp_path):
    names = ["a.tif"] * 3 + ["b.tif"] * 3
    for name in set(names):
        write_ome(tmp_path / name, movie, [(c, z) for c in range(2) for z in range(3)], names)
    for name in set(names):
        with pytest.raises(InputError, match="several files"):
            formats.picture(tmp_path / name)


@pytest.mark.parametrize("kind", ["imagej", "ome", "shaped"])
@pytest.mark.parametrize(("axes", "along"), [("TZCYX", 0), ("ZCYX", 0), ("CYX", None)])
def test_stacks_run_along_time_or_else_depth(kind, axes, along, rng, path):
    data = rng.integers(4096, size=(5, 3, 2, 8, 9)[-len(axes) :]).astype(np.uint16)
    tifffile.imwrite(path, data, photometric="minisblack", metadata={"axes": axes}, **{kind: True})
    lines = data[:, None] if along is None else np.moveaxis(data, along, -3)
    expected = lines.reshape(-1, *lines.shape[-3:], 1)
    stacks = formats.stacks(path)
    assert np.array_equal([list(stack) for stack in stacks], expected)
    assert {(s.shape, s.ordered) for s in stacks} == {(expected.shape[1:], along is not None)}


def test_frames_appended_one_by_one_are_one_stack_for_any_thread(movie, path):
    for frame in movie:
        tifffile.imwrite(path, frame, append=True, compression="zlib")
    (stack,) = formats.stacks(path)
    with ThreadPoolExecutor(4) as threads:
        planes = list(threads.map(stack.__getitem__, list(range(6)) * 20))
    assert stack.ordered and np.array_equal(planes, np.tile(movie[..., None], (20, 1, 1, 1)))


def test_one_odd_page_among_many_is_its_own_stack(movie, path):
    pages = [*movie[:3], movie[3, :10], *movie]
    with tifffile.TiffWriter(path) as file:
        for page in pages:
            file.write(page, metadata=None)
    assert [len(stack) for stack in formats.stacks(path)] == [9, 1]
    for as_float in (False, True):
        with tifffile.TiffFile(rewritten(path, as_float=as_float)[0]) as file:
            for page, original in zip(file.pages, pages, strict=True):
                assert np.array_equal(page.asarray(), changed(original))


def test_four_frames_that_tifffile_labelled_rgba_are_all_signal(movie, path):
    tifffile.imwrite(path, movie[:4], photometric="rgb", planarconfig="separate")
    assert formats.stacks(path)[0].shape == (1, 40, 52, 4)


@pytest.mark.parametrize("kind", ["imagej", "shaped"])
@pytest.mark.parametrize("as_float", [False, True])
def test_stacks_with_one_directory(kind, as_float, movie, path):
    tifffile.imwrite(path, movie, truncate=True, **{kind: True})
    assert np.array_equal(tifffile.imread(rewritten(path, as_float=as_float)[0]), changed(movie))


@pytest.mark.parametrize("imagej", [False, True])
def test_floats_past_four_gigabytes_take_a_form_that_readers_know(imagej, movie, path, monkeypatch):
    monkeypatch.setattr(fresh, "CLASSIC", movie.nbytes)
    tifffile.imwrite(path, movie, imagej=imagej)
    with tifffile.TiffFile(rewritten(path, as_float=True)[0]) as file:
        assert (file.is_bigtiff, len(file.pages)) == ((False, 1) if imagej else (True, 6))
        assert np.array_equal(file.asarray(), changed(movie))


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_display_table_stays_a_table(dtype, movie, path):
    data, table = movie[0].astype(dtype), GREEN[:, :: 257 if dtype == "u1" else 1]
    tifffile.imwrite(path, data, photometric="palette", colormap=table, metadata=None)
    with tifffile.TiffFile(rewritten(path)[0]) as file:
        assert np.array_equal(file.asarray(), changed(data))
        assert np.array_equal(file.pages.first.colormap, table)
    assert rewritten(path, as_float=True)[1] == ["the colour table"]


def test_pages_with_palettes_of_their_own_become_rgb(photo, path):
    pages = [Image.fromarray(photo[0][n : n + 40, :52]).quantize(200) for n in (0, 150)]
    pages[0].save(path, save_all=True, append_images=pages[1:])
    expected = np.array([page.convert("RGB") for page in pages])
    assert np.array_equal(tifffile.imread(rewritten(path)[0]), changed(expected))


@pytest.mark.parametrize("ome", [False, True])
def test_a_pyramid_shows_the_new_pixels(ome, movie, path):
    options = {"tile": (16, 16), "compression": "zlib", "photometric": "minisblack"}
    with tifffile.TiffWriter(path, ome=ome) as file:
        file.write(movie, subifds=1, **options)
        file.write(movie[:, ::2, ::2], subfiletype=1, **options)
    target, lost = rewritten(path)
    means = changed(movie).reshape(6, 20, 2, 26, 2).mean((2, 4))
    assert not lost and np.abs(tifffile.imread(target, level=1) - means).max() <= 0.5
    assert rewritten(path, as_float=True)[1] == ["the pyramid"]


def test_jpeg_compression_gives_way_to_one_without_loss(photo, path):
    tifffile.imwrite(path, photo[0][:50, :70], compression="jpeg", tile=(32, 32))
    target, _ = rewritten(path)
    assert np.array_equal(np.asarray(Image.open(target)), changed(tifffile.imread(path)))


def test_photoshops_layers_do_not_hide_the_result(movie, path):
    tifffile.imwrite(path, movie[0], extratags=[(37724, 7, 12, b"noisy layers", True)])
    target, lost = rewritten(path)
    assert lost == ["Photoshop's layers"] and 37724 not in dict(tags_of(target)[0])


@pytest.mark.parametrize("bits", [4, 12])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_packed_and_inverted_values_keep_their_look(bits, photometric, movie, path):
    top, white = 2**bits - 1, 255 if bits < 8 else 65535
    values = (movie[0, :, :51] & top).astype(np.min_scalar_type(top))
    tifffile.imwrite(path, values, photometric=photometric, bitspersample=bits)
    assert np.array_equal(tifffile.imread(rewritten(path)[0]), changed(values))
    look = changed(values) / top if photometric == "minisblack" else 1 - changed(values) / top
    assert np.abs(np.asarray(Image.open(rewritten(path, "a.png")[0])) - look * white).max() < 0.6


def test_premultiplied_colour_keeps_its_look_as_png(path):
    tifffile.imwrite(path, np.full((4, 4, 4), (20, 40, 51, 51), "u1"), extrasamples=["assocalpha"])
    target, _ = rewritten(path, "a.png", change=lambda plane: plane)
    assert Image.open(target).getpixel((0, 0)) == (100, 200, 255, 51)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (np.zeros((8, 8), bool), {}, "1-bit"),
        (np.zeros((8, 8), "c8"), {}, "complex"),
        (np.zeros((8, 8, 3), "u1"), {"photometric": "cielab"}, "CIELAB"),
        (np.zeros((8, 8, 4), "u1"), {"photometric": "separated"}, "CMYK"),
        (np.zeros((5, 16, 16), "u1"), {"volumetric": True}, "volumetric"),
    ],
)
def test_what_cannot_keep_its_look_is_refused_by_name(data, options, cause, path):
    tifffile.imwrite(path, data, **options)
    with pytest.raises(InputError, match=cause):
        formats.picture(path)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"compression": "zlib"}, {}])
@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_cut_stack_is_refused(options, share, movie, path):
    tifffile.imwrite(path, movie, **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="cut short"):
        formats.picture(path)


@pytest.mark.parametrize("claim", ["frames", "SizeT", "width"])
def test_absurd_sizes_are_refused_before_anything_is_allocated(claim, movie, path):
    dialect = {"frames": {"imagej": True}, "SizeT": {"ome": True}, "width": {"compression": "zlib"}}
    tifffile.imwrite(path, movie, metadata={"axes": "TYX"}, **dialect[claim])
    with tifffile.TiffFile(path, mode="r+") as file:
        tags = file.pages.first.tags
        if claim == "width":
            tags[256].overwrite(struct.pack("<I", 2**31), dtype=4)
        else:
            text = tags[270].value.replace("=6", "=900000000")
            tags[270].overwrite(text.replace('SizeT="6"', 'SizeT="900000000"'))
    with pytest.raises(InputError, match=r"missing|limit|cut short"):
        formats.picture(path)


def test_a_long_movie_is_listed_and_read_in_little_memory(path):
    tifffile.imwrite(path, shape=(4200, 512, 512), dtype="u2", imagej=True)  # 2.2 GB, but sparse
    tracemalloc.start()
    (stack,) = formats.stacks(path)
    last = stack[-1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    path.unlink()
    assert (len(stack), last.shape) == (4200, (512, 512, 1)) and peak < 20e6
