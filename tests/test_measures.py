"""Receptive fields and costs."""

import numpy as np
import pytest
import torch
from helpers import lively

import ubsn
from ubsn.analysis import efficiency, plots, receptive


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
