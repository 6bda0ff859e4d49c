"""Small measurements that chapters and studies share."""

import copy
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

import ubsn
from ubsn.book.data import Pairs
from ubsn.metrics import psnr


def noisy_score(pairs: Pairs) -> float:
    """The score of the pairs as they are. The 16-bit samples fill 12 bits, which is their peak."""
    scores = []
    for image, clean in pairs:
        peak = 4095 if clean.dtype == np.uint16 else 255
        scores.append(psnr(image / peak, clean / peak))
    return float(np.mean(scores))


def score(model: Any, pairs: Pairs, **inference: Any) -> float:
    """The score after `ubsn.denoise`, with any of the model's inference settings changed."""
    if inference:
        model = copy.deepcopy(model)
        model.inference = replace(model.inference, **inference)
    return noisy_score([(ubsn.denoise(noisy, model), clean) for noisy, clean in pairs])


def best_blur(pairs: Pairs) -> float:
    """The score of the Gaussian blur whose width does best on these very pairs."""

    def blurred(sigma: float) -> Pairs:
        return [(gaussian_filter(n.astype(float), sigma, axes=(0, 1)), c) for n, c in pairs]

    return max(noisy_score(blurred(sigma)) for sigma in np.geomspace(0.5, 4, 13))


def log_of(run: Path) -> list[dict[str, float]]:
    """The reports of a training run."""
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def share_within(field: Tensor, distance: float) -> float:
    """The share of an ERF's magnitude that lies no farther than this from its centre."""
    rows, columns = (torch.arange(side) - side // 2 for side in field.shape)
    near = rows[:, None] ** 2 + columns**2 <= distance**2
    return (field[near].abs().sum() / field.abs().sum()).item()
