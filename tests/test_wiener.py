"""The filter that ends the inference of a network with a wide blind spot."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import ubsn
from ubsn.denoising import wiener
from ubsn.networks.base import ONE_PASS


def grain(rng, *shape):
    noise = gaussian_filter(rng.normal(size=shape), 0.7, axes=(-2, -1))
    return torch.from_numpy(noise / noise.std()).float()


def blurred(x, sigma=2.5):
    return torch.from_numpy(gaussian_filter(x.numpy(), sigma, axes=(2, 3)))


@pytest.fixture
def scene():
    """Flat on the left, and on the right a pattern that the blur loses."""
    clean = torch.zeros(1, 1, 160, 320)
    clean[..., 160:] = torch.sin(torch.arange(160) * 1.1)
    return clean


def test_it_restores_lost_detail_and_lets_no_noise_back(scene, rng):
    noisy = scene + 0.3 * grain(rng, *scene.shape)
    guess = blurred(noisy)
    error = wiener.filtered(noisy, guess, colours=False) - scene
    assert (guess - scene)[..., 190:].std() > 0.6 and error[..., 190:].std() < 0.15
    assert error[..., :130].std() < 1.1 * guess[..., :130].std()


def test_a_frame_stays_flat_and_costs_little_inside(scene, rng):
    noisy = scene + 0.3 * grain(rng, *scene.shape)
    framed = torch.nn.functional.pad(noisy, [100] * 4, value=0.2)
    alone, result = (wiener.filtered(x, blurred(x), colours=False) for x in (noisy, framed))
    assert (result[..., :56, :] - 0.2).abs().max() < 1e-4
    inside = result[..., 100:-100, 100:-100]
    assert (inside - scene).std() < 1.15 * (alone - scene).std()


@settings(max_examples=15)
@given(st.integers(20, 150), st.integers(20, 150), st.integers(1, 4), st.booleans())
def test_neither_tiles_nor_other_images_change_the_result(height, width, channels, colours):
    noisy = grain(np.random.default_rng(0), 2, channels, height, width)
    guess = blurred(noisy)
    together = wiener.filtered(noisy, guess, colours)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wiener, "TILE", 40)
        alone = wiener.filtered(noisy[1:], guess[1:], colours)
    assert (alone - together[1:]).abs().max() < 1e-3


@pytest.mark.parametrize("colours", [False, True])
def test_a_perfect_guess_of_a_clean_image_is_kept(colours, rng):
    for clean in (grain(rng, 1, 3, 50, 70), torch.zeros(1, 3, 50, 70)):
        assert (wiener.filtered(clean, clean, colours) - clean).abs().max() < 1e-3


@pytest.mark.parametrize(
    ("spot", "neighbours", "used"), [(1, 0, False), (5, 0, True), ((1, 3), 0, True), (5, 1, False)]
)
def test_it_ends_a_wide_blind_spot_on_single_planes(spot, neighbours, used, scene, rng):
    model = ubsn.UBSN(1, width=4, depth=2, neighbours=neighbours)
    model.inference = ONE_PASS
    model.fit_to(spot)
    image = (0.5 + 0.3 * scene + 0.01 * grain(rng, *scene.shape))[0, 0].numpy()
    # The network is untrained, so only the filter can give the pattern back.
    result = ubsn.denoise(image, model, rescale=False)
    assert model.inference.wiener == used
    assert not used or np.corrcoef(np.diff(result).ravel(), np.diff(image).ravel())[0, 1] > 0.9
