"""Running a model on images of one size, however large, in tiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ubsn import devices
from ubsn.denoising import blending, procedure, values, wiener
from ubsn.denoising.tiling import tiled
from ubsn.denoising.values import Mapping
from ubsn.method.padding import on_whole_cells
from ubsn.networks import fast
from ubsn.networks.model import OWN, Denoiser


@dataclass(frozen=True)
class Runner:
    model: Denoiser
    seed: int
    strength: float
    tile: int
    progress: Callable[[float], object]
    """Called with the number of pixels in each finished piece."""

    def takes_together(self, plane: np.ndarray) -> bool:
        """Whether the channels of `(H, W, C)` go through the model as one image."""
        return plane.shape[2] == self.model.channels

    def prepare(self, planes: list[np.ndarray], rescale: bool) -> tuple[np.ndarray, Mapping]:
        """A plane and its neighbours as one `(H, W, C)` input, and the mapping of its values.

        A model that was not made for grey gets it in all its channels.
        """
        planes = [np.broadcast_to(p, (*p.shape[:2], self.model.channels)) for p in planes]
        image = np.concatenate(planes, axis=2) if len(planes) > 1 else planes[0]
        return image, values.mapping(planes[0], self.model.range, rescale)

    @torch.no_grad()
    def run(self, images: np.ndarray, mapping: Mapping, out: np.ndarray) -> None:
        """Denoise `(N, C, H, W)` into `out`. Further channels are the neighbours in a stack."""
        model = self.model
        plan = model.inference
        channels = mapping.gain.shape[1]
        half = self._suits_bfloat16(images.dtype)
        curves = []
        if plan.blend and min(images.shape[2:]) >= blending.PATCH:
            planes = mapping.to_model(images[:, :channels])
            curves = [blending.noise_curve(channel) for plane in planes for channel in plane]

        def denoised(window: np.ndarray) -> np.ndarray:
            x = torch.from_numpy(mapping.to_model(window)).to(model.device)
            y = x[:, :channels]
            for done in range(self._rounds):
                x = torch.cat([y, x[:, channels:]], dim=1) if done else x
                result = self._infer(x, channels, half)
                result = blending.blend(y, result, curves) if curves else result
                result = self._filtered(y, result) if plan.wiener else result
                share = min(1, self.strength - done)
                y = result if share == 1 else y.lerp(result, share)
            return mapping.to_file(y.cpu().numpy(), out.dtype, grey=out.shape[1] < channels)

        if self._tiles_each_pass:
            out[:] = denoised(images)
        else:
            reach = (model.reach + plan.smooth + blending.RADIUS * bool(curves)) * self._rounds
            tiled(denoised, images, out, self.tile, reach, model.multiple, self.progress)

    @property
    def _tiles_each_pass(self) -> bool:
        """Tiles around PD and R3 would be mostly halo, and the filter reads the whole image."""
        plan = self.model.inference
        return plan.stride > 1 or plan.refinements > 0 or plan.wiener

    @property
    def _rounds(self) -> int:
        """Each unit of strength is a round, and a fraction is part of one."""
        return math.ceil(self.strength)

    def _suits_bfloat16(self, dtype: np.dtype) -> bool:
        """It cannot hold the levels of deeper data, and we know nothing of a user's network."""
        suits = dtype == np.uint8 and self.model.name != OWN and not fast.is_direct()
        return suits and fast.bfloat16_works(self.model, self.model.device)

    def _filtered(self, noisy: Tensor, predicted: Tensor) -> Tensor:
        units = self.model.range
        both = units.to_layers(noisy), units.to_layers(predicted)
        return units.from_layers(wiener.filtered(*both, colours=not units.adaptive))

    def _infer(self, x: Tensor, channels: int, half: bool) -> Tensor:
        model = self.model
        plan = model.inference
        infer = partial(
            procedure.infer,
            partial(self._pass, model.passes.first, channels, half),
            partial(self._pass, model.passes.refining, channels, half),
            plan=plan,
            seed=self.seed,
            may_turn=model.may_turn,
        )
        # A mirrored edge would leak in training, but here it beats a dark one.
        return on_whole_cells(infer, x, plan.stride * model.multiple, "reflect")

    def _pass(self, options: dict[str, Any], channels: int, half: bool, x: Tensor) -> Tensor:
        model = self.model
        network = partial(model, **options)
        passes = (model.inference.passes + model.inference.refinements) * self._rounds

        def advance(pixels: int) -> None:
            self.progress(pixels / passes)

        with devices.bfloat16(x.device, half):
            if not self._tiles_each_pass:
                return network(x)
            out = torch.empty_like(x[:, :channels])
            return tiled(network, x, out, self.tile, model.reach, model.multiple, advance)
