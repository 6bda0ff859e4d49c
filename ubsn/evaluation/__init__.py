"""How well a model denoises: scores where there are clean images, and a report where not."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from ubsn import checkpoint
from ubsn.data import sources
from ubsn.denoising.arrays import denoise_planes
from ubsn.evaluation import crops
from ubsn.evaluation.report import Report, judge
from ubsn.evaluation.scores import Scores, score, submit

__all__ = ["Report", "Scores", "check", "evaluate", "score", "submit"]


def evaluate(
    data: str | Path,
    model: checkpoint.Model = "default",
    seed: int = 0,
    split: sources.Split = "val",
    every: int = 1,
) -> Scores | Report:
    """Denoise the images as `denoise` would, and say how well that worked.

    With clean images the result is `Scores`, taken on every image. Without any it is a `Report`,
    taken on a sample.

    Args:
        data: A folder holding `noisy/` and `clean/`, SIDD's files, or noisy images alone.
        model: As for `denoise`.
        seed: As for `denoise`. It also chooses a report's sample.
        split: Of SIDD's validation file, `val` takes 160 blocks and `all` takes the 1,280, half
            of which the shipped models saw in training, noisy only.
        every: Use only one file in so many.
    """
    items = sources.items(data, split)
    if any(item.clean for item in items):
        return score(data, model, seed, split, every)
    return check(items[::every], model, seed)


def check(items: Sequence[sources.Item], model: checkpoint.Model, seed: int = 0) -> Report:
    """Report on a model from a few crops of the noisy images, however many there are."""
    sample = crops.sample(items, np.random.default_rng(seed))
    return judge(sample, partial(_denoise, model, seed))


def _denoise(model: checkpoint.Model, seed: int, crop: crops.Crop) -> np.ndarray:
    model = checkpoint.resolve(model, channels=crop.planes.shape[3])
    planes, centre = list(crop.planes), crop.centre
    if not model.neighbours:
        planes, centre = [planes[centre]], 0
    results = denoise_planes(planes, model, seed, ordered=True, dtype=np.float32)
    return next(islice(results, centre, None)).astype(float)
