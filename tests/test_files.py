"""`ubsn denoise` on files as users save them."""

import re
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import opened, save
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

import ubsn
from ubsn.metrics import psnr

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture
def image(photo):
    return photo[0][100:147, 200:265]


@pytest.fixture
def denoised(run):
    def call(source, suffix=None):
        target = source.with_name("out" + (suffix or source.suffix))
        status, _, messages = run("denoise", source, "-o", target)
        assert status == 0, messages
        return target

    return call


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P"])
@pytest.mark.parametrize("name", ["a.png", "a.TIF"])
def test_files_give_what_arrays_do(mode, name, image, tmp_path, denoised):
    source = Image.fromarray(np.dstack([image, image[::-1, :, 0]])[..., : 3 + ("A" in mode)])
    source.convert(mode).save(tmp_path / name)
    expected = np.asarray(source.convert(mode).convert("RGB" if mode == "P" else mode))
    assert np.array_equal(opened(denoised(tmp_path / name)), ubsn.denoise(expected))


def test_webp_is_written_without_loss(image, tmp_path, denoised):
    rgba = np.dstack([image, image[..., 0] // 2 * (image[..., 1] > 100)])
    source = save(tmp_path / "a.webp", rgba, lossless=True, exact=True)
    assert np.array_equal(opened(denoised(source)), ubsn.denoise(rgba))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bit_png(channels, image, tmp_path, denoised):
    deep = (np.dstack([image, image])[..., :channels] * np.uint16(16) + 7).squeeze()
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep.copy()))
    result = imagecodecs.png_decode(denoised(tmp_path / "a.png").read_bytes())
    assert result.dtype == np.uint16 and np.array_equal(result, ubsn.denoise(deep))


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "lzw"}, {"byteorder": ">"}, {"tile": (16, 16)}, {"bigtiff": True}],
)
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_deep_tiff(options, dtype, image, tmp_path, denoised):
    deep = image.astype(dtype) * 16
    tifffile.imwrite(tmp_path / "a.tiff", deep, photometric="rgb", **options)
    result = tifffile.imread(denoised(tmp_path / "a.tiff"))
    assert result.dtype == dtype and np.array_equal(result, ubsn.denoise(deep))


def test_planar_and_five_channel_tiffs(image, tmp_path, denoised):
    tifffile.imwrite(
        tmp_path / "a.tif", image.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    )
    assert np.array_equal(
        tifffile.imread(denoised(tmp_path / "a.tif")).transpose(1, 2, 0), ubsn.denoise(image)
    )
    five = np.dstack([image, image[..., :2] // 2])
    for options in ({}, {"photometric": "minisblack", "planarconfig": "contig"}):
        tifffile.imwrite(tmp_path / "b.tif", five, **options)
        assert np.array_equal(
            tifffile.imread(denoised(tmp_path / "b.tif", f"{len(options)}.tif")), ubsn.denoise(five)
        )


@pytest.mark.parametrize("kind", ["imagej", "ome", "shaped"])
@pytest.mark.parametrize(("axes", "lead"), [("ZYX", (3,)), ("TZCYX", (2, 3, 4))])
def test_stacks_keep_axes_and_calibration(kind, axes, lead, rng, tmp_path, denoised):
    stack = rng.poisson(900, (*lead, 24, 33)).astype(np.uint16)
    metadata = {
        "axes": axes,
        "spacing": 0.7,
        "unit": "um",
        "PhysicalSizeX": 0.25,
        "Info": "µ-scope",
    }
    options = {kind: True, "photometric": "minisblack", "resolution": (4, 4), "metadata": metadata}
    tifffile.imwrite(tmp_path / "a.tif", stack, **options)
    with (
        tifffile.TiffFile(tmp_path / "a.tif") as a,
        tifffile.TiffFile(denoised(tmp_path / "a.tif")) as b,
    ):
        assert (b.series[0].axes, b.series[0].kind) == (axes, kind)
        assert b.pages[0].resolution == (4, 4)
        before, after = (re.sub('UUID="[^"]*"', "", f.pages[0].description) for f in (a, b))
        assert (after, b.imagej_metadata) == (before, a.imagej_metadata)
        movies = np.moveaxis(stack.reshape(lead[0], -1, 24, 33, 1), 1, 0)
        expected = np.stack([ubsn.denoise(movie) for movie in movies], axis=1)
        assert np.array_equal(b.asarray(), expected.reshape(stack.shape))


def test_every_series_and_page_is_kept(image, tmp_path, denoised):
    pages = [image[..., 0], image[:20], image[..., 1]]
    first, *rest = map(Image.fromarray, pages)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    with tifffile.TiffFile(denoised(tmp_path / "a.tif")) as file:
        greys = ubsn.denoise(np.stack(pages[::2])[..., None])[..., 0]
        expected = greys[0], ubsn.denoise(pages[1]), greys[1]
        assert all(map(np.array_equal, (page.asarray() for page in file.pages), expected))
        assert len(file.pages) == 3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_jpegs_show_the_same_way_up(orientation, image, tmp_path, denoised):
    exif = Image.Exif()
    exif[274] = orientation
    source = save(tmp_path / "a.JPG", image, exif=exif, quality=95)
    before, after = (
        np.asarray(ImageOps.exif_transpose(Image.open(p))) for p in (source, denoised(source))
    )
    assert psnr(after, before) > 20


@pytest.mark.parametrize("source", ["a.jpg", "a.png", "a.webp", "a.tif"])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_exif_and_icc_survive(source, suffix, image, tmp_path, denoised):
    exif = Image.Exif()
    exif.update({271: "Maker", 274: 3, 34665: {34855: 3200}, 34853: {1: "N"}})
    save(tmp_path / source, image, exif=exif.tobytes(), icc_profile=ICC)
    with Image.open(denoised(tmp_path / source, suffix)) as result:
        found = result.getexif()
        assert result.info["icc_profile"] == ICC and (found[271], found[274]) == ("Maker", 3)
        assert (found.get_ifd(34665)[34855], found.get_ifd(34853)[1]) == (3200, "N")


def test_png_text_and_resolution_survive(image, tmp_path, denoised):
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "Me")
    info = Image.open(denoised(save(tmp_path / "a.png", image, pnginfo=text, dpi=(254, 254)))).info
    assert (info["Author"], info["dpi"]) == ("Me", (254, 254))


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 50_000, 50_000, 8, 0, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n\0\0\0\r"
        + header
        + struct.pack(">I", zlib.crc32(header))
        + b"\0\0\0\0IDAT"
    )


def test_bad_files_are_named_and_the_rest_go_on(image, tmp_path, run):
    folder = tmp_path / "in"
    save(folder / "deep" / "good.PNG", image)
    for name in ("cut.png", "cut.jpg", "cut.tif", "cut.webp"):
        data = save(folder / name, image).read_bytes()
        (folder / name).write_bytes(data[: len(data) * 2 // 3])
    tifffile.imwrite(folder / "stack.tif", np.stack([image[..., 0]] * 6), imagej=True)
    (folder / "stack.tif").write_bytes((folder / "stack.tif").read_bytes()[:9000])
    Image.fromarray(image).convert("CMYK").save(folder / "cmyk.jpg")
    tifffile.imwrite(folder / "nan.tif", np.float32([[1, np.nan]]))
    (folder / "huge.png").write_bytes(huge_png())
    for name in ("empty.png", "notes.txt", "._good.png", "Thumbs.db"):
        (folder / name).touch()
    status, _, messages = run("denoise", folder, tmp_path / "absent.png", "-o", tmp_path / "out")
    causes = {"cmyk.jpg": "CMYK", "nan.tif": "NaN", "huge.png": "limit", "absent.png": "No such"}
    causes |= dict.fromkeys(
        ["cut.png", "cut.jpg", "cut.tif", "cut.webp", "stack.tif", "empty.png"], ""
    )
    assert status == 1 and f"1 denoised, 0 done already, {len(causes)} failed" in messages
    for name, cause in causes.items():
        assert any(name in line and cause in line for line in messages.splitlines()), name
    assert [p.name for p in (tmp_path / "out").rglob("[!.]*.*")] == ["good.PNG"]


def test_inputs_are_never_overwritten(image, tmp_path, run):
    source = save(tmp_path / "in" / "a.png", image)
    (tmp_path / "link").symlink_to(source.parent)
    for arguments in ((source, "-o", source), (source.parent, "-o", tmp_path / "link")):
        status, _, messages = run("denoise", *arguments, "--overwrite")
        assert status and "never overwritten" in messages
    assert np.array_equal(opened(source), image)


def test_outputs_are_replaced_only_on_request(image, tmp_path, run):
    source, target = save(tmp_path / "a.png", image), save(tmp_path / "b.png", image // 2)
    assert run("denoise", source, "-o", target)[0] and np.array_equal(opened(target), image // 2)
    assert not run("denoise", source, "-o", target, "--overwrite")[0]
    assert np.array_equal(opened(target), ubsn.denoise(image))


def test_two_inputs_never_share_an_output(image, tmp_path, run):
    first, second = (
        save(tmp_path / "x" / "a.png", image),
        save(tmp_path / "y" / "a.png", image // 2),
    )
    status, _, messages = run("denoise", first, second, "-o", tmp_path / "out", "--overwrite")
    assert status == 1 and str(second) in messages
    assert np.array_equal(opened(tmp_path / "out" / "a.png"), ubsn.denoise(image))


def test_results_inside_the_input_folder_are_not_denoised_again(image, tmp_path, run):
    save(tmp_path / "a.png", image)
    for _ in range(2):
        assert not run("denoise", tmp_path, "-o", tmp_path / "out", "--overwrite")[0]
    assert len(list(tmp_path.rglob("*.png"))) == 2


def test_a_format_that_would_lose_depth_is_refused(image, tmp_path, run):
    source = save(tmp_path / "a.png", image[..., 0] * np.uint16(200))
    status, _, messages = run("denoise", source, "-o", tmp_path / "b.jpg")
    assert status and "uint16" in messages and not (tmp_path / "b.jpg").exists()


def test_the_comparison_shows_before_after_and_residual(image, tmp_path, run):
    run("denoise", save(tmp_path / "a.png", image), "-o", tmp_path / "b.png", "--compare")
    before, after, residual = np.hsplit(opened(tmp_path / "b.png.compare.png"), 3)
    assert np.array_equal(before, image) and np.array_equal(after, opened(tmp_path / "b.png"))
    assert np.corrcoef(residual.ravel(), (before - after.astype(float)).ravel())[0, 1] > 0.98


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_floats_are_the_unrounded_result_in_the_inputs_units(name, image, tmp_path, run):
    source = save(tmp_path / name, image, icc_profile=ICC)
    assert run("denoise", source, "-o", tmp_path / "out", "--float")[0] == 0
    with tifffile.TiffFile(tmp_path / "out" / "a.tif") as file:
        result, profile = file.asarray(), file.pages[0].iccprofile
    assert result.dtype == np.float32 and profile == ICC and (result % 1).any()
    assert np.abs(result.clip(0, 255) - ubsn.denoise(image)).max() < 0.501
    status, _, messages = run("denoise", source, "-o", tmp_path / "b.png", "--float")
    assert status and ".tif" in messages


def test_strength_is_passed_on(image, tmp_path, run):
    source = save(tmp_path / "a.png", image)
    assert run("denoise", source, "-o", tmp_path / "b.png", "--strength", 0.5)[0] == 0
    assert np.array_equal(opened(tmp_path / "b.png"), ubsn.denoise(image, strength=0.5))
