"""The self-supervised task: a blind-spot network predicts the noisy images from themselves."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ubsn.analysis import noise
from ubsn.denoising import values
from ubsn.method.loss import Distance, self_supervised_loss
from ubsn.networks import design
from ubsn.networks.base import Passes
from ubsn.networks.model import UBSN, Denoiser
from ubsn.training import crops
from ubsn.training.pool import Pool, Window
from ubsn.training.settings import Settings
from ubsn.training.task import Forward, Task, generators

FRESH_EPOCHS = 30
COPYING = 0.75
"""A prediction nearer to its input than this share of the noise must have seen that noise."""
WIDEST_SPOT = 21


def shuffling(settings: Settings, passes: Passes) -> tuple[tuple[int, ...], dict[str, Any]]:
    """The strides of the PD that is done around the network, and the options of its pass.

    A peer has a plain PD of its own. If that wraps its whole pass, a crop can be one sub-image.
    """
    if "pd" in passes.training and not settings.mosaic:
        return (passes.training["pd"].stride,), {}
    return (1,) if passes.training else settings.strides, passes.training


class BlindTask(Task):
    def __init__(
        self, model: Denoiser, pool: Pool, settings: Settings, loss_name: str, distance: Distance
    ) -> None:
        super().__init__(model, pool, loss_name, distance)
        self.settings = settings
        self.strides, self.options = shuffling(settings, model.passes)
        self.randomize = settings.randomize and not model.passes.training
        self.values_per_step = settings.batch * settings.crop**2 * model.channels
        self.fresh_steps = FRESH_EPOCHS * pool.values / self.values_per_step

    def loss(self, network: Forward, key: list[int], places: range, step: int | None) -> Tensor:
        window = self.pool.after(step * self.values_per_step) if step else self.pool.held
        assert window is not None
        return self._loss(network, window, key, places, self.distance)

    def _loss(
        self, network: Forward, window: Window, key: list[int], places: range, distance: Distance
    ) -> Tensor:
        model = self.model
        settings = self.settings
        rng = np.random.default_rng(key)
        group = window.draw(rng)
        options = self.options
        may_turn = model.may_turn
        if isinstance(model, UBSN) and model.inference.measure:
            spot = design.covering(model.blind_spot, group.spot)
            options = {"blind_spots": [spot] * len(model.levels)}
            may_turn = isinstance(spot, int)

        # PD is done either here, for one sub-image of each crop, or in the loss, for a mosaic.
        stride = 1 if settings.mosaic else min(int(rng.choice(self.strides)), group.side)
        side = min(settings.crop, group.side // stride)
        batch = []
        for own in generators(key, places):
            x = crops.cut(group.draw(own), model, side, own, may_turn, stride, self.randomize)
            recolour = settings.recolour == 1 or own.random() < settings.recolour
            batch.append(crops.recoloured(x, own) if recolour else x)
        return self_supervised_loss(
            partial(network, **options),
            torch.stack(batch).to(model.device),
            rng,
            strides=self.strides if settings.mosaic else (1,),
            distance=partial(self.in_layer_units, distance),
            randomize=settings.randomize,
        )

    def copies_noise(self, model: Denoiser) -> bool:
        assert self.pool.held is not None
        squared = self._loss(model, self.pool.held, [0], range(16), F.mse_loss)
        return squared.sqrt().item() < COPYING * self._held_noise

    @cached_property
    def _held_noise(self) -> float:
        """The least noise that there is to copy in any held-out plane, in the layers' units."""
        assert self.pool.held is not None
        levels = []
        for plane in noise.spread(self.pool.held.planes, 8):
            mapping = values.mapping(plane.whole, self.model.range)
            found = noise.estimate([plane.whole])
            if isinstance(self.model, UBSN) and found.shape == (1, 1):
                continue  # A network that is blind by design cannot copy white noise.
            # The strip may be darker, and so quieter, than the places where the noise was read.
            strip = plane.pixels.astype(float)
            at_most = np.sqrt(np.square(strip[:, 4:] - strip[:, :-4]).mean() / 2)
            gain = np.min(mapping.gain.ravel() * self.model.range.scale)
            levels.append(min(found.level * found.scale, at_most) * gain)
        return min(filter(None, levels), default=0.0)

    def widen(self, models: Sequence[Denoiser]) -> bool:
        if not isinstance(self.model, UBSN):
            return False
        sides = design.sides(self.model.blind_spot)
        wider = design.covering(self.model.blind_spot, max(sides) + 4)
        if max(sides) >= WIDEST_SPOT:
            return False
        for model in models:
            assert isinstance(model, UBSN)
            model.fit_to(wider)
        return True
