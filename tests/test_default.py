"""What the default model promises for any image, over images that are generated here."""

import io

import numpy as np
import pytest
import skimage.data
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter

import ubsn
from ubsn.metrics import psnr
from ubsn.networks import build
from ubsn.networks.local import flat_shapes

seeds = st.integers(0, 2**16)


def blobs(rng, side=128):
    """Bright bodies on a black ground, from 0 to 1."""
    field = gaussian_filter(rng.normal(size=(side, side)), 5)
    return np.clip(field / field.std() - 0.5, 0, 1)


def eight_bits(x):
    return np.round(x).clip(0, 255).astype(np.uint8)


def rms(x):
    return np.sqrt(np.mean(np.square(x, dtype=float)))


@given(seeds, st.sampled_from([1, 3]), st.sampled_from([1, 2, 8, 16]), st.sampled_from([1, 4]))
def test_the_correction_is_bounded_by_what_lies_near(seed, channels, block, strength):
    rng = np.random.default_rng(seed)
    blocks = rng.random((64 // block, 64 // block, channels), np.float32) ** rng.uniform(1, 30)
    image = blocks.repeat(block, 0).repeat(block, 1)
    extent = maximum_filter(image, (33, 33, 5)) - minimum_filter(image, (33, 33, 5))
    assert (np.abs(ubsn.denoise(image, strength=strength) - image) <= 1.5 * extent + 1e-4).all()


@pytest.mark.parametrize("name", ["general", "one-pass"])
def test_no_weights_make_garbage_of_flat_blocks(name, rng):
    model = build(name).eval()
    model.range = ubsn.load().range
    x = torch.from_numpy(rng.random((1, 3, 8, 8), np.float32).repeat(8, 2).repeat(8, 3))
    x[..., :16] += 0.01 * torch.randn(1, 3, 64, 16)
    with torch.no_grad():
        model.network.apply(lambda layer: [p.mul_(3) for p in layer.parameters(recurse=False)])
        assert (model(x) - x).abs().max() < 0.4


def test_flat_shapes_are_found_to_the_pixel():
    x = torch.rand(1, 3, 48, 48)
    expected = torch.zeros(1, 1, 48, 48, dtype=torch.bool)
    x[..., 5:13, 7:20] = 0.3
    expected[..., 5:13, 7:20] = True
    x[..., 20:27, 10:40] = 1  # too thin
    x[:, :2, 30:40, 10:40] = 1  # not in every channel
    assert torch.equal(flat_shapes(x, 8), expected)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_graphics_and_coarse_jpegs_come_back_nearly_unchanged(mode, rng):
    page = Image.new("RGB", (256, 192), "white")
    pen = ImageDraw.Draw(page)
    pen.rectangle([0, 0, 255, 30], "navy")
    for line in range(8):
        pen.text((5, 8 + 22 * line), "Sphinx of black quartz, judge", "crimson", font_size=9 + line)
    code = 255 * rng.integers(2, size=(8, 8, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    page.paste(Image.fromarray(code), (184, 40))
    file = io.BytesIO()
    Image.fromarray(skimage.data.coffee()[40:232, 100:356]).save(file, "JPEG", quality=10)
    for picture in (page, Image.open(file)):
        image = np.asarray(picture.convert(mode))
        change = ubsn.denoise(image) - image.astype(float)
        assert rms(change) < 1.8 and np.abs(change).max() < 40


@given(seeds, st.sampled_from([1, 3]), st.sampled_from(["black", "white", "clean", "noisier"]))
def test_a_change_in_one_corner_hardly_moves_distant_results(seed, channels, kind):
    rng = np.random.default_rng(seed)
    clean = 70 + 100 * blobs(rng, 160)[..., None] * rng.uniform(0.5, 1, channels)
    noise = rng.normal(0, 15, clean.shape)
    changed = clean + noise
    other = {"black": 0 * clean, "white": clean + 255, "clean": clean, "noisier": clean + 4 * noise}
    changed[:61, :61] = other[kind][:61, :61]
    moved = ubsn.denoise(eight_bits(changed)) - ubsn.denoise(eight_bits(clean + noise)).astype(int)
    assert max(rms(moved[96:]), rms(moved[:, 96:])) < 0.03 * 15


@pytest.mark.parametrize("channels", [slice(0, 3), slice(1, 2)])
@pytest.mark.parametrize(("width", "value"), [(32, 0), (27, 255)])
def test_noise_is_removed_right_up_to_a_frame(channels, width, value, photo):
    noisy, clean = (image[40:296, 100:356, channels] for image in photo)
    framed = np.pad(noisy, ((width, width), (width, width), (0, 0)), constant_values=value)
    result = ubsn.denoise(framed)
    inside = np.s_[width:-width, width:-width]
    assert psnr(result[inside], clean) > psnr(ubsn.denoise(noisy), clean) - 0.5
    result[inside] = value
    assert (result == value).all()


@given(seeds, st.floats(-12, 12), st.floats(-100, 100))
def test_grey_results_follow_gain_and_offset(seed, exponent, offset):
    rng = np.random.default_rng(seed)
    image = rng.poisson(2 + 20 * blobs(rng, 64)).astype(float)
    gain = 10**exponent
    result = ubsn.denoise((image + offset) * gain) / gain - offset
    assert np.abs(result - ubsn.denoise(image)).max() < 0.01


@given(seeds, st.sampled_from([0.1, 0.5, 3, 50]), st.sampled_from([0, 0.01, 5]), st.booleans())
def test_grey_results_keep_the_light_above_the_background(seed, peak, background, integers):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(background + peak * blobs(rng))
    # Rounding to integers is only held to a share of all the light, the background's included.
    light = counts.mean() - (0 if integers else background)
    image = (100 + counts).astype(np.uint16 if integers else np.float32)
    lost = image.mean(dtype=float) - ubsn.denoise(image).mean(dtype=float)
    rounding = 10 / image.size * integers  # Each row may end with up to one count left over.
    assert abs(lost) <= 0.02 * max(light, 0.02 * background) + rounding


@given(seeds)
def test_grey_stays_grey_in_a_bare_call(seed):
    rng = np.random.default_rng(seed)
    x = torch.from_numpy(blobs(rng, 40) + rng.normal(0, 0.1, (40, 40))).float()[None, None]
    with torch.no_grad():
        model = ubsn.load()
        assert torch.allclose(model(x.expand(1, 3, -1, -1)), model(x), atol=1e-4)


def test_a_coloured_label_leaves_a_grey_image_grey_and_denoised(rng):
    grey = eight_bits(rng.poisson(1 + 10 * blobs(rng, 192)) * 15)
    labelled = np.dstack([grey] * 3)
    labelled[10:16, 10:60] = 255, 200, 0
    result = ubsn.denoise(labelled)[32:].astype(int)
    assert np.ptp(result, axis=2).max() == 0
    assert rms(result[..., 0] - ubsn.denoise(grey)[32:]) < 1


@pytest.mark.parametrize(
    ("dtype", "gains"), [("u1", [12, 12, 0]), ("u1", [12, 8, 5]), ("u2", [900, 3, 40])]
)
def test_separate_stains_are_denoised_as_well_as_alone(dtype, gains, rng):
    stains = np.dstack([rng.poisson(0.5 + 8 * blobs(rng, 192)) * gain for gain in gains])
    image = stains.clip(0, np.iinfo(dtype).max).astype(dtype)
    alone = np.dstack([ubsn.denoise(image[..., index]) for index in range(3)])
    assert np.abs(ubsn.denoise(image) - alone.astype(int)).max() <= 1


@pytest.mark.parametrize(("dtype", "gain"), [("u2", 16), ("f4", 1), ("f4", 1e-6)])
def test_a_photograph_may_come_in_any_units(dtype, gain, photo):
    noisy, clean = (image[:192, 100:292] for image in photo)
    result = eight_bits(ubsn.denoise(noisy.astype(dtype) * gain) / gain)
    assert psnr(result, clean) > psnr(ubsn.denoise(noisy), clean) - 0.5


def test_texture_is_kept_in_a_clean_picture_until_the_strength_is_raised():
    image = skimage.data.camera()
    lawn = np.s_[380:, 20:]
    plain, strong = (
        ubsn.denoise(image, strength=s)[lawn] - image[lawn].astype(int) for s in (1, 2)
    )
    assert rms(plain) < rms(strong) / 2


@pytest.mark.parametrize("channels", [1, 3])
def test_more_strength_removes_more_of_a_coarse_grain(channels, rng):
    clean = 70 + 100 * blobs(rng)[..., None] * np.array([1, 0.8, 0.5])[:channels]
    grain = gaussian_filter(rng.normal(size=(128, 128, 1)), (1.4, 1.4, 0))
    image = eight_bits(clean + 6 * grain / grain.std())
    results = [ubsn.denoise(image, strength=strength) for strength in (0, 0.5, 1, 2, 4)]
    removed = [rms(result - image.astype(int)) for result in results]
    assert removed[0] == 0 and removed == sorted(removed)
    blurs = (gaussian_filter(image / 1, (sigma, sigma, 0)) for sigma in (0.5, 0.7, 1, 1.5))
    assert rms(results[-1] - clean) < 0.9 * min(rms(blur - clean) for blur in blurs)


@pytest.mark.parametrize("channels", [slice(0, 3), 1])
def test_tiles_leave_no_visible_seams(channels, photo):
    image = photo[0][:260, :331, channels] / np.float32(255)
    difference = 255 * (ubsn.denoise(image, tile=128) - ubsn.denoise(image))
    assert rms(difference) < 0.1 and np.abs(difference).max() < 2.5


def test_threads_do_not_change_the_result(photo):
    threads = torch.get_num_threads()
    results = []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            results.append(ubsn.denoise(photo[0] / 255, tile=128))
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(threads)
    assert np.abs(results[0] - results[1]).max() < 1e-5


def test_bfloat16_costs_no_quality(photo, monkeypatch):
    noisy, clean = (image[:96, 100:196] for image in photo)
    scores = []
    for half in (False, True):
        monkeypatch.setattr("ubsn.devices.has_bfloat16", lambda device, half=half: half)
        scores.append([psnr(ubsn.denoise(noisy[..., c]), clean[..., c]) for c in (slice(3), 1)])
    assert scores[0] != scores[1] and scores[0] == pytest.approx(scores[1], abs=0.02)


@pytest.mark.parametrize("channels", [1, 3])
def test_gradients_are_finite_beside_flat_shapes(channels):
    x = torch.rand(1, channels, 64, 64)
    x[..., :40] = 0
    ubsn.load()(x.requires_grad_()).square().sum().backward()
    assert x.grad.isfinite().all() and x.grad.any()
