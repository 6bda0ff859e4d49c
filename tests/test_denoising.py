from itertools import product

import numpy as np
import pytest
import torch
from helpers import Identity, lively
from hypothesis import given
from hypothesis import strategies as st

import ubsn
from ubsn.data import samples
from ubsn.denoising import blending
from ubsn.networks import build
from ubsn.networks.base import Inference

SIZES = [(1, 1), (3, 7), (33, 33), (32, 48), (47, 65)]


@pytest.fixture
def small():
    return lively(ubsn.UBSN(width=8, depth=3, extra=(1,)))


@pytest.mark.parametrize("size", SIZES + [size[::-1] for size in SIZES])
def test_any_size_keeps_its_shape(size, small, rng):
    image = rng.integers(256, size=(*size, 3), dtype=np.uint8)
    for model in ("default", small):
        result = ubsn.denoise(image, model)
        assert (result.shape, result.dtype) == (image.shape, image.dtype)


@given(
    st.integers(1, 5), st.integers(1, 3), st.integers(0, 2), st.integers(1, 40), st.integers(1, 40)
)
def test_every_procedure_gives_an_identity_network_its_input(
    stride, passes, refinements, height, width
):
    model = Identity()
    model.inference, model.reach = Inference(stride, passes, refinements), 2
    image = (np.arange(height * width * 3) * 13 + 2**14).astype(np.uint16).reshape(height, width, 3)
    assert np.array_equal(ubsn.denoise(image, model, tile=16), image)


def test_the_papers_inference_is_ten_passes(photo):
    model = Identity()
    model.inference = ubsn.UBSN(width=1).inference
    ubsn.denoise(photo[0][:64, :96], model)
    assert model.seen == 10 * 64 * 96


@pytest.mark.parametrize("width", [32, 40])
def test_a_square_image_s_sub_images_are_turned_and_laid_side_by_side(width, rng):
    model, seen = Identity(), []
    model.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0][0]))
    model.inference = Inference(refinements=0, mosaic=True)
    image = rng.random((32, width, 3), np.float32)
    assert np.allclose(ubsn.denoise(image, model, rescale=False), image, atol=1e-6)
    assert len(seen) == (2 if width == 32 else 8)
    if width == 32:
        for mosaic, row, column in product(seen, (0, 1), (0, 1)):
            quarter = mosaic[0, 16 * row :, 16 * column :][:16, :16]
            turns = [np.rot90(image[row::2, column::2, 0], k) for k in range(4)]
            assert any(np.allclose(quarter, turned, atol=1e-6) for turned in turns)
        assert not torch.equal(*seen)


@pytest.mark.parametrize(
    "plan", [None, Inference(), Inference(3, 1, 1), Inference(1, 4, 0, smooth=True)]
)
def test_tiles_leave_no_seams(plan, small, photo):
    model, image = small if plan else build("one-pass"), photo[0][:200, :267] / np.float32(255)
    model.inference = plan or model.inference
    whole = ubsn.denoise(image, model, 3)
    for tile in (48, 100):
        assert np.abs(ubsn.denoise(image, model, 3, tile=tile) - whole).max() < 1e-4
    model.tile = 64
    assert np.abs(ubsn.denoise(image, model, 3, tile=512) - whole).max() < 1e-4


def test_the_papers_inference_is_the_same_on_the_direct_path(photo):
    model, image = ubsn.load("ubsn"), photo[0][:72, :80] / np.float32(255)
    fast = ubsn.denoise(image, model)
    with ubsn.direct():
        assert np.abs(ubsn.denoise(image, model) - fast).max() < 1e-4


def test_the_seed_decides(small, photo):
    state = torch.get_rng_state()
    first, again, other = (ubsn.denoise(photo[0][:40, :40], small, seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_types_and_strides_do_not_matter(photo, monkeypatch):
    monkeypatch.setattr("ubsn.devices.has_bfloat16", lambda device: False)  # It is for 8 bits only.
    image = photo[0][:64, :64]
    expected = ubsn.denoise(image)
    for other, scale in ((image / 255, 255), ((image * np.uint16(257)).astype(">u2"), 1 / 257)):
        result = ubsn.denoise(other)
        assert result.dtype == other.dtype
        assert np.abs((result * scale).clip(0, 255) - expected).max() < 0.51
    assert np.array_equal(ubsn.denoise(image[::-1].copy()[::-1]), expected)


def test_channels_keep_their_order_and_alpha_is_copied(photo, rng):
    image = photo[0][:40, :40]
    alpha = rng.integers(256, size=(40, 40), dtype=np.uint8)
    for colour in (image, image[..., 0]):
        expected = np.dstack([ubsn.denoise(colour), alpha])
        assert np.array_equal(ubsn.denoise(np.dstack([colour, alpha])), expected)
    five = np.dstack([image, image[..., :2] // 2])
    assert np.array_equal(ubsn.denoise(five)[..., 4], ubsn.denoise(five[..., 4]))


@pytest.mark.parametrize("model", ["default", "ubsn"])
@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(90, 250, "u2"), (100, 4095, "u2"), (100, 4095, "f4"), (-1000, 900, "i2"), (-30, -5, "f4")],
)
def test_foreign_values_keep_their_scale(model, low, high, dtype):
    ramp = np.linspace(low, high, 96)[None].repeat(48, 0).astype(dtype)
    result = ubsn.denoise(ramp, model)
    assert np.abs(result.astype(float) - ramp).mean() < 0.02 * (high - low)
    assert len(np.unique(result)) > 48


def test_blending_restores_detail_but_no_noise_and_leaves_no_seams(rng):
    class Blind(Identity):
        def __init__(self, channels):
            super().__init__(channels)
            self.inference, self.reach = Inference(1, 1, 0, blend=True), 0

        def forward(self, x):
            return torch.full_like(x, 0.5)

    clean = np.full((160, 320), 0.5, np.float32)
    clean[:, 160:] += 0.2 * np.sin(np.arange(160) / 2)
    noisy = clean + rng.normal(0, 0.03, clean.shape).astype(np.float32)
    result = ubsn.denoise(noisy, Blind(1))
    assert (result - clean)[:, :130].std() < 0.003 and (result - clean)[:, 190:].std() < 0.031
    assert np.abs(ubsn.denoise(noisy, Blind(1), tile=48) - result).max() < 1e-4


@pytest.mark.parametrize("value", [0, 0.5, 1e6])
def test_constant_images_and_empty_channels_stay_finite(value):
    image = np.full((20, 20, 3), value, np.float32) * np.float32([1, 0, 1])
    assert np.abs(ubsn.denoise(image) - image).max() <= 1e-3 * max(1, value)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[0.5, np.nan]]), "NaN"),
        (np.zeros((4, 4), bool), "bool"),
        (np.zeros((4, 4), np.int64), "white level"),
        (np.zeros((3, 64, 64)), "channels"),
        (np.zeros((0, 4)), "no image"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "limit"),
    ],
)
def test_bad_arrays_are_refused(array, cause):
    with pytest.raises(ubsn.InputError, match=cause):
        ubsn.denoise(array)


@pytest.mark.parametrize("peak", [40, 40_000])
def test_the_noise_curve_is_not_misled_by_edges_or_saturation(peak, rng):
    light = (samples.micrograph()[1] - 300) / 1800 * peak
    counts = rng.poisson(light).clip(0, 0.6 * peak)
    levels = np.array([0.05, 0.2, 0.35]) * peak
    assert np.interp(levels, *blending.noise_curve(counts)) == pytest.approx(levels, rel=0.3)


def test_the_default_models_inference_may_be_replaced(photo):
    model, image = ubsn.load("default"), photo[0][100:164, 100:164]
    assert model.inference == Inference(1, 1, 0)
    usual = ubsn.denoise(image, model).astype(int)
    model.inference = Inference(1, 1, 0, smooth=8)
    assert (
        np.diff(ubsn.denoise(image, model).astype(int), axis=0).std()
        < 0.9 * np.diff(usual, axis=0).std()
    )
