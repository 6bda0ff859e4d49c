"""What the training loop needs to know about the thing that is being learned."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ubsn.method.loss import Distance
from ubsn.networks.model import Denoiser
from ubsn.training.pool import Pool

type Forward = Callable[..., Tensor]
"""A pass of a network over images, with its options by name."""


def negative_psnr(prediction: Tensor, target: Tensor) -> Tensor:
    """Minus the mean PSNR, up to units. Faint noise then counts as much as strong noise."""
    errors = (prediction - target).square().mean((1, 2, 3))
    return 0.1 * torch.log1p(errors / 1.5e-3).mean()


LOSSES: dict[str, Distance] = {"l1": F.l1_loss, "l2": F.mse_loss, "psnr": negative_psnr}


class Task:
    """A source of losses. Its randomness comes from a key, and from each crop's place in the batch.

    So a resumed run, or one shared among processes, sees exactly the crops of an unbroken one.
    """

    fresh_steps = math.inf
    """Steps before the noise can be memorised. Until then, later weights are better ones."""

    def __init__(self, model: Denoiser, pool: Pool, loss_name: str, distance: Distance) -> None:
        self.model = model
        self.pool = pool
        self.loss_name = loss_name
        self.distance = distance

    def loss(self, network: Forward, key: list[int], places: range, step: int | None) -> Tensor:
        """The loss of the crops at these places in a step's batch, or else of held-out ones."""
        raise NotImplementedError

    def copies_noise(self, model: Denoiser) -> bool:
        return False

    def widen(self, models: Sequence[Denoiser]) -> bool:
        """Give the models a wider blind spot, if that can be done."""
        return False

    def in_layer_units(self, distance: Distance, prediction: Tensor, target: Tensor) -> Tensor:
        to_layers = self.model.range.to_layers
        own_plane = target[:, : prediction.shape[1]]  # without its neighbours in a stack
        return distance(to_layers(prediction), to_layers(own_plane))


def generators(key: list[int], places: range) -> list[np.random.Generator]:
    return [np.random.default_rng([*key, place + 1]) for place in places]
