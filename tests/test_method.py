"""Randomized PD, the loss and R3, on their own."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ubsn
from ubsn.method import pd, r3, randomized_pd, self_supervised_loss
from ubsn.method.padding import pad
from ubsn.metrics import psnr
from ubsn.training.start import near_identity

sides, strides = st.integers(1, 23), st.integers(1, 5)


def ramp(*shape):
    return torch.arange(np.prod(shape)).float().view(shape)


@given(sides, sides, strides, st.booleans())
def test_every_shuffle_is_undone(height, width, stride, randomize):
    x, rng = ramp(2, 3, height, width), np.random.default_rng(0) if randomize else None
    assert torch.equal(randomized_pd(torch.clone, x, stride, rng), x)
    assert torch.equal(pd.on_sub_images(torch.clone, x, stride), x)


def test_plain_pd_lays_strided_copies_side_by_side():
    image, mosaic = ramp(6, 9), pd.mosaic_order(6, 9, 3).view(6, 9)
    assert torch.equal(mosaic[2:4, 6:9].float(), image[1::3, 2::3])


def test_randomized_pd_takes_one_random_pixel_of_each_cell(rng):
    order = pd.mosaic_order(24, 24, 3, rng).view(1, 1, 24, 24)
    grid, turns = torch.arange(64).view(8, 8), set()
    for part in pd.from_mosaic(order, 3)[:, 0]:
        rows, columns = part // 24, part % 24
        cells = rows // 3 * 8 + columns // 3
        (turn,) = [k for k in range(4) if torch.equal(cells, grid.rot90(k))]
        turns.add(turn)
        assert len((rows % 3 * 3 + columns % 3).unique()) > 5
    assert len(turns) > 1


@given(sides, st.integers(0, 40))
def test_a_reflected_border_may_be_any_width(side, border):
    x = ramp(1, 1, side, 5)
    expected = np.pad(x[0, 0].numpy(), border, "reflect")
    assert np.array_equal(pad(x, *[border] * 4, "reflect")[0, 0], expected)


def test_the_loss_is_l1_through_randomized_pd_at_the_papers_strides(rng):
    x, seen = ramp(1, 1, 60, 60), []

    def network(mosaic):
        seen.append(mosaic[0, 0].long())
        return mosaic - 2

    assert {self_supervised_loss(network, x, rng).item() for _ in range(20)} == {2}
    found = set()
    for mosaic in seen:
        # Only at the true stride does the first sub-image hold one pixel of every cell.
        for f in (2, 3, 4, 5, 6):
            part = mosaic[: 60 // f, : 60 // f]
            if len((part // 60 // f * 60 + part % 60 // f).unique()) == part.numel():
                found.add(f)
                assert len((part % f).unique()) == f
    assert found == {3, 4, 5}


def test_r3_averages_passes_that_put_back_a_share_of_each_channel(rng):
    noisy, seen = torch.ones(1, 3, 128, 128), []
    result = r3(lambda x: seen.append(x) or x, noisy, torch.zeros_like(noisy), rng)
    assert len(seen) == 8 and torch.equal(result, torch.stack(seen).mean(0))
    assert [x.mean() for x in seen] == pytest.approx([0.16] * 8, abs=0.01)
    assert seen[0].prod(1).mean() < 0.01 and (seen[0] * seen[1]).mean() < 0.04


def test_the_pieces_work_in_a_loop_of_ones_own(photo, rng):
    noisy = torch.tensor(photo[0][100:220, 100:220] / 255).float().permute(2, 0, 1)[None]
    model = ubsn.UBSN(width=16, depth=1, extra=())
    model.range = type(model.range)(0.4, 5)
    near_identity(model)
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(150):
        optimiser.zero_grad()
        self_supervised_loss(model, noisy, rng).backward()
        optimiser.step()
    before, clean = (image[100:220, 100:220] for image in photo)
    assert psnr(ubsn.denoise(before, model), clean) > psnr(before, clean) + 2
