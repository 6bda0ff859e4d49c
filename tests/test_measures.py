"""Scores, noise estimates, receptive fields and costs."""

import numpy as np
import pytest
import torch
from helpers import Identity, lively, opened, save
from scipy.ndimage import uniform_filter
from skimage.metrics import structural_similarity

import ubsn
from ubsn import metrics
from ubsn.analysis import efficiency, noise, plots, receptive


def test_psnr_is_averaged_over_images_not_pooled(tmp_path):
    for error in (1, 10):
        save(tmp_path / "clean" / f"{error}.png", np.full((8, 8, 3), 100, np.uint8))
        save(tmp_path / "noisy" / f"{error}.png", np.full((8, 8, 3), 100 + error, np.uint8))
    assert ubsn.evaluate(tmp_path, Identity()).psnr == pytest.approx(38.13, abs=0.005)


@pytest.mark.parametrize("metric", [metrics.psnr, metrics.ssim])
def test_scores_ignore_the_type(metric, photo):
    expected = metric(*photo)
    assert metric(*(x / 255 for x in photo)) == pytest.approx(expected)
    assert metric(*(x * np.uint16(257) for x in photo)) == pytest.approx(expected)


def test_reported_scores_are_those_of_saved_files(pairs, tmp_path, run):
    run("denoise", pairs / "noisy", "-o", tmp_path)
    files = [(opened(path), opened(pairs / "clean" / path.name)) for path in tmp_path.iterdir()]
    scores = ubsn.evaluate(pairs)
    assert scores == ubsn.evaluate(pairs) and scores.count == 4
    assert scores.psnr == pytest.approx(np.mean([metrics.psnr(*pair) for pair in files]))
    assert scores.ssim == pytest.approx(
        np.mean([structural_similarity(*pair, channel_axis=2) for pair in files])
    )


@pytest.mark.parametrize(("box", "stride"), [((1, 1), 1), ((3, 3), 3), ((1, 3), 3), ((2, 1), 2)])
def test_noise_is_measured_through_a_scene(box, stride, photo, rng):
    added = uniform_filter(rng.normal(size=photo[1].shape), (*box, 1))
    found = noise.estimate([photo[1] / 255 + 0.08 * added / added.std()])
    assert found.level == pytest.approx(0.08, rel=0.1) and found.stride == stride
    assert (found.along_y[0], found.along_x[0]) == pytest.approx([1 - 1 / n for n in box], abs=0.07)


def test_a_constant_image_has_no_noise():
    found = noise.estimate([np.full((32, 32, 1), 7, np.uint8)])
    assert (found.level, found.stride) == (0, 1)


def test_the_simulated_camera_is_correlated_like_sidd(shared, photo):
    real = noise.estimate(
        opened(path) for path in sorted((shared / "sidd/train/noisy").iterdir())[::16]
    )
    assert noise.estimate([photo[0]]).along_x[:2] == pytest.approx(real.along_x[:2], abs=0.1)
    assert real.stride == 3


def test_the_erf_of_a_convolution_is_its_kernel():
    layer = torch.nn.Conv2d(3, 3, 3, padding=1)
    expected = torch.zeros(8, 9)
    expected[3:6, 3:6] = layer.weight.detach().sum((0, 1))
    torch.testing.assert_close(ubsn.erf(layer, torch.rand(5, 3, 8, 9)), expected)
    torch.testing.assert_close(ubsn.erf(layer, torch.rand(5, 3, 8, 9), True), expected.abs())


def test_the_erf_of_ubsn_is_blind_and_the_sum_of_its_levels():
    model, images = lively(ubsn.UBSN(width=8)), torch.rand(3, 3, 131, 150)
    field = ubsn.erf(model, images)
    assert field[65, 75] == 0 and field.any()
    torch.testing.assert_close(ubsn.erf(torch.nn.Sequential(model), images), field)
    torch.testing.assert_close(receptive.erf_by_level(model, images).sum(0), field)


def test_erf_colours_are_clipped_on_the_window_that_is_shown():
    field = torch.randn(64, 64)
    low, high = np.percentile(field[28:37, 28:37].abs(), [1, 99])
    figure = plots.erf_maps({"$x": field.abs(), "signed": field}, radius=4)
    magnitude, signed = (axes.images[0].get_clim() for axes in figure.axes[:2])
    assert magnitude == pytest.approx((low, high)) and signed[0] == -signed[1]


def test_peak_memory_counts_what_is_alive_at_once():
    with efficiency.PeakMemory() as watch:
        kept = torch.zeros(1000)
        for _ in range(3):
            torch.zeros(500).view(2, -1)
    assert watch.peak == kept.nbytes + 2000
