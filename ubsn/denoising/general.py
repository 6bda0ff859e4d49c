"""Running the default model: which network gets which channels, a tile to a thread, restraint."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ubsn import devices
from ubsn.denoising import restraint, values
from ubsn.denoising.restraint import BLOCK
from ubsn.denoising.runner import Runner
from ubsn.denoising.tiling import Span, tiles
from ubsn.denoising.values import Mapping
from ubsn.method.padding import on_whole_cells
from ubsn.networks.base import Range
from ubsn.networks.local import enlarged
from ubsn.pixels import sample

type Tile = tuple[Span, Span]
STANDARDISED = Range(scale=(1.0,), adaptive=True)
MOST_WORKERS = 8
"""Each holds a tile in memory. Further threads help within the tiles."""


class GeneralRunner(Runner):
    def takes_together(self, plane: np.ndarray) -> bool:
        return plane.shape[2] == 3 and is_colour_picture(plane)

    def prepare(self, planes: list[np.ndarray], rescale: bool) -> tuple[np.ndarray, Mapping]:
        """The grey network ignores gain and offset, but float32 would not."""
        known = STANDARDISED if planes[0].shape[2] == 1 else self.model.range
        return planes[0], values.mapping(planes[0], known, rescale)

    def run(self, images: np.ndarray, mapping: Mapping, out: np.ndarray) -> None:
        model = self.model
        count, channels, height, width = images.shape
        half = self._suits_bfloat16(images.dtype)
        network = partial(model, strength=max(1, self.strength))
        blocks = math.ceil(height / BLOCK), math.ceil(width / BLOCK)
        measures = torch.empty(count, restraint.MEASURES, *blocks)

        @torch.no_grad()
        def denoise(tile: Tile) -> int:
            rows, columns = tile
            window = mapping.to_model(images[..., rows.window, columns.window])
            x = torch.from_numpy(window).to(model.device).contiguous()
            with devices.bfloat16(x.device, half):
                y = on_whole_cells(network, x, model.multiple, "reflect")
            x, y = (image[..., rows.inner, columns.inner] for image in (x, y))
            measures[..., _blocks(rows.core), _blocks(columns.core)] = restraint.measure(x, y)
            y = x.lerp(y, self.strength) if self.strength < 1 else y
            out[..., rows.core, columns.core] = mapping.to_file(y.cpu().numpy(), out.dtype)
            return y[:, 0].numel()

        reach = model.network.grey_reach if channels == 1 else model.reach
        pieces = tiles(height, width, self.tile, reach, model.multiple)
        for pixels in _in_threads(denoise, pieces, model.device):
            self.progress(pixels)

        # By a strength of 2, texture goes with the noise.
        gain = restraint.gains(measures).clamp(min=min(self.strength - 1, 1))
        for rows, columns in tiles(height, width, self.tile, BLOCK, BLOCK):
            near = gain[..., _blocks(rows.window), _blocks(columns.window)]
            if near.min() < 1:
                core = np.s_[..., rows.core, columns.core]
                share = enlarged(near, BLOCK)[..., rows.inner, columns.inner].numpy()
                x = mapping.to_model(images[core])
                out[core] = mapping.to_file(
                    x + share * (mapping.to_model(out[core]) - x), out.dtype
                )


def is_colour_picture(plane: np.ndarray) -> bool:
    """Whether `(H, W, 3)` shows one scene in three colours, and not three separate measurements."""
    some = sample(plane).astype(np.float64)
    spreads = some.std((0, 1))
    if spreads.min() == 0:
        return False
    if plane.dtype != np.uint8:
        unequal = spreads.max() > 10 * spreads.min()
        on_a_pedestal = np.abs(some.mean((0, 1))).min() > 100 * spreads.max()
        if unequal or on_a_pedestal:
            return False
    if min(plane.shape[:2]) < 32:
        return True
    # In a photograph the channels share their edges, or else, by demosaicing, their noise.
    x = torch.from_numpy(some / spreads).permute(2, 0, 1)
    coarse = torch.nn.functional.avg_pool2d(x, 4, ceil_mode=True)
    enough = 0.1 if plane.dtype == np.uint8 else 0.3  # Deeper data is more often a measurement.
    return _agreement(coarse) > enough or _agreement(x) > 0.15 or not _has_structure(x, coarse)


def _agreement(x: Tensor) -> float:
    """The mean correlation between the channels' steps from one pixel to the next."""
    steps = torch.cat([x.diff(dim=1).flatten(1), x.diff(dim=2).flatten(1)], dim=1)
    return (steps.corrcoef().nan_to_num().abs().sum().item() - 3) / 6


def _has_structure(x: Tensor, coarse: Tensor) -> bool:
    """Whether the coarse steps are larger than noise alone would make them."""
    return bool(coarse.diff().square().mean() > 4 * x.diff().square().mean() / 16)


def _blocks(pixels: slice) -> slice:
    return slice(pixels.start // BLOCK, math.ceil(pixels.stop / BLOCK))


def _in_threads(
    work: Callable[[Tile], int], pieces: list[Tile], device: torch.device
) -> Iterator[int]:
    """A tile to each thread. Threads that share a tile wait for one another at every layer."""
    threads = torch.get_num_threads()
    workers = min(threads, len(pieces) // 2, MOST_WORKERS)
    if workers < 2 or device.type != "cpu":
        yield from map(work, pieces)
        return
    share = partial(torch.set_num_threads, threads // workers)
    try:
        with ThreadPoolExecutor(workers, initializer=share) as pool:
            yield from pool.map(work, pieces)
    finally:
        torch.set_num_threads(threads)
