"""A model's inference procedure: a first estimate through PD, then R3."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ubsn.method.padding import Network, pad
from ubsn.method.pd import on_sub_images, side_by_side
from ubsn.method.r3 import r3
from ubsn.networks.base import Inference


def infer(
    first: Network,
    refining: Network,
    noisy: Tensor,
    plan: Inference,
    seed: int,
    may_turn: bool = True,
) -> Tensor:
    """Denoise `(N, C, H, W)`, with one network for the first estimate and one for R3.

    Where rows and columns must not change places, flips stand in for the quarter turns.
    """
    rng = np.random.default_rng(seed)
    count = plan.stride**2
    turns = np.zeros((count, 4), int)
    if plan.passes > 1:  # Each sub-image goes through the four turns in an order of its own.
        turns = rng.permuted(np.tile(np.arange(4), (count, 1)), axis=1)

    run = partial(_apart, first)
    if plan.mosaic and noisy.shape[2] == noisy.shape[3]:
        run = partial(_together, side_by_side(first, plan.stride))
    estimate: Tensor | int = 0
    for index in range(plan.passes):
        network = partial(_turned, run, turns=turns[:, index % 4].tolist(), may_turn=may_turn)
        estimate = estimate + on_sub_images(network, noisy, plan.stride)
    assert isinstance(estimate, Tensor)
    estimate /= plan.passes

    for _ in range(plan.smooth):
        bordered = pad(estimate, 1, 1, 1, 1, "reflect")
        estimate = F.avg_pool2d(F.avg_pool2d(bordered, 2, stride=1), 2, stride=1)
    if plan.refinements:
        planes = noisy[:, : estimate.shape[1]]  # without their neighbours in a stack
        estimate = r3(refining, planes, estimate, rng, plan.refinements, plan.replace)
    return estimate


def _turned(
    run: Callable[[list[Tensor]], list[Tensor]], parts: Tensor, turns: list[int], may_turn: bool
) -> Tensor:
    """Run each image's k-th sub-image after `turns[k]` quarter turns, and turn it back."""

    def turn(part: Tensor, k: int) -> Tensor:
        return part.rot90(k, (2, 3)) if may_turn else part.flip([(), (2,), (2, 3), (3,)][abs(k)])

    if turns == [0]:
        return run([parts])[0]
    by_place = parts.unflatten(0, (-1, len(turns))).unbind(1)
    results = run([turn(part, k) for part, k in zip(by_place, turns, strict=True)])
    return _batch([turn(result, -k) for result, k in zip(results, turns, strict=True)])


def _apart(network: Network, parts: list[Tensor]) -> list[Tensor]:
    return [network(part) for part in parts]


def _together(network: Network, parts: list[Tensor]) -> list[Tensor]:
    return list(network(_batch(parts)).unflatten(0, (-1, len(parts))).unbind(1))


def _batch(parts: list[Tensor]) -> Tensor:
    """With each image's sub-images together."""
    return torch.stack(parts, dim=1).flatten(0, 1)
