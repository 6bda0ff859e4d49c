"""Taking stripes out of planes, with a network that is blind to whole rows or whole columns.

Such a network knows nothing of a row's offset, so the row's mean distance from the prediction is
that offset. With the offsets gone, a second pass sees white noise, and can blend pixels back in.
"""

import copy
from dataclasses import replace

import numpy as np

from ubsn.denoising import channels, values
from ubsn.denoising.runner import Runner
from ubsn.networks import design


def removed(
    runner: Runner, planes: list[list[np.ndarray]], rescale: bool
) -> list[list[np.ndarray]]:
    """The `(H, W, C)` planes without their offsets. Their neighbours in a stack keep theirs."""
    blind = copy.copy(runner.model)
    blind.inference = replace(blind.inference, blend=False, wiener=False)
    first = replace(runner, model=blind, strength=1.0, progress=lambda pixels: None)
    dtype = planes[0][0].dtype
    predictions = channels.run(first, planes, np.result_type(dtype, np.float32), rescale)
    along = design.sides(blind.blind_spot).index(0)
    share = min(runner.strength, 1)
    results = []
    for (plane, *neighbours), predicted in zip(planes, predictions, strict=True):
        offsets = (plane - predicted).mean(along, keepdims=True)
        results.append([values.to_type(plane - share * offsets, dtype), *neighbours])
    return results
