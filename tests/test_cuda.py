"""A GPU must give what the processor gives."""

import numpy as np
import pytest
import torch

import ubsn
from ubsn.metrics import psnr

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device"),
]


@pytest.mark.parametrize("preset", ["default", "pd"])
def test_cuda_learns_and_agrees_with_the_cpu(preset, pairs, tmp_path, photo):
    model = ubsn.train(pairs, tmp_path, preset, steps=300, device="cuda")
    scores, image = ubsn.evaluate(pairs, model), photo[0] / np.float32(255)
    assert scores.psnr > scores.noisy_psnr + 2
    on_cpu = ubsn.denoise(image, ubsn.load(tmp_path))
    assert np.abs(ubsn.denoise(image, model) - on_cpu).max() < 1e-2


def test_cuda_distils(pairs, tmp_path):
    scores = ubsn.evaluate(pairs, ubsn.distill(pairs, "ubsn", tmp_path, steps=300, device="cuda"))
    assert scores.psnr > scores.noisy_psnr + 2


@pytest.mark.parametrize(
    ("model", "kind"),
    [("default", "colour"), ("default", "grey"), ("default", "stack"), ("ubsn", "colour")],
)
def test_the_shipped_models_agree_with_the_cpu(model, kind, photo):
    noisy = photo[0]
    stack = np.moveaxis(noisy, 2, 0)[..., None] * np.uint16(257)
    image = {"colour": noisy, "grey": noisy[..., 1], "stack": stack}[kind]
    on_cpu = ubsn.denoise(image, ubsn.load(model))  # A module stays where it is.
    assert psnr(ubsn.denoise(image, model), on_cpu) > 48
