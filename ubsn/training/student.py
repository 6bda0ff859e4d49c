"""The task of distillation: a student predicts what its teacher makes of the noisy images."""

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ubsn.data.patches import Patches
from ubsn.denoising import tiling, values
from ubsn.denoising.arrays import denoise
from ubsn.errors import require
from ubsn.method.loss import Distance
from ubsn.networks.model import Denoiser
from ubsn.training import crops, renoise
from ubsn.training.pool import Pool, Window
from ubsn.training.settings import Settings
from ubsn.training.task import Forward, Task, generators

TILE = 256
MOST_TILES = 768
"""A teacher denoises at most this many tiles for its student."""


class StudentTask(Task):
    def __init__(
        self,
        model: Denoiser,
        pool: Pool,
        settings: Settings,
        loss_name: str,
        distance: Distance,
        teacher: Denoiser,
    ) -> None:
        super().__init__(model, pool, loss_name, distance)
        photographs = all(values.is_photograph(plane.pixels) for plane in pool.window.planes)
        share = settings.simulate
        if share is None:
            share = 0.8 if photographs else 0.0
        require(photographs or not share, "simulated noise is for 8-bit RGB photographs")
        self.pairs = renoise.Lessons(self._taught(pool.window, teacher, settings), share)
        if pool.held:
            self.held_pairs = renoise.Lessons(self._taught(pool.held, teacher, settings), share)

    def loss(self, network: Forward, key: list[int], places: range, step: int | None) -> Tensor:
        pairs = self.pairs if step else self.held_pairs
        drawn = [pairs.draw(rng) for rng in generators(key, places)]
        noisy, target = (
            torch.stack(side).to(self.model.device) for side in zip(*drawn, strict=True)
        )
        prediction = network(noisy, **self.model.passes.training)
        return self.in_layer_units(self.distance, prediction, target)

    def _taught(self, window: Window, teacher: Denoiser, settings: Settings) -> Patches:
        """Tiles that hold the noisy channels followed by the teacher's, in the student's values."""
        side = max(group.side for group in window.groups)
        tiles = [
            (plane, plane.pixels[rows.core, columns.core])
            for plane in window.planes
            for rows, columns in tiling.tiles(
                len(plane.pixels),
                plane.pixels.shape[1],
                tile=max(TILE, 2 * side),
                reach=0,
                multiple=1,
            )
        ]
        count = min(MOST_TILES, settings.batch * (settings.steps or MOST_TILES))
        chosen = np.random.default_rng(settings.seed).permutation(len(tiles))[:count]
        pairs = []
        for index in tqdm(chosen, "teaching", disable=None, leave=False):
            plane, tile = tiles[index]
            noisy = crops.in_model_values(tile, plane, self.model).movedim(0, -1).numpy()
            taught = denoise(noisy, teacher, alpha=0, rescale=not values.is_photograph(tile))
            pairs.append(np.dstack([noisy, taught]))
        return Patches(pairs, side // 2 * 2)
