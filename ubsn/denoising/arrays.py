"""Denoising an array, or the planes of a stack as they are read."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ubsn import checkpoint, pixels
from ubsn.analysis import noise
from ubsn.denoising import channels, fitting, stripes, values
from ubsn.denoising.general import GeneralRunner
from ubsn.denoising.runner import Runner
from ubsn.errors import require
from ubsn.networks import design
from ubsn.networks.base import ONE_PASS
from ubsn.networks.general import General
from ubsn.networks.stack import neighbours_of

log = logging.getLogger(__name__)
STRONGEST = 10


def denoise(
    array: np.ndarray,
    model: checkpoint.Model = "default",
    seed: int = 0,
    *,
    strength: float = 1.0,
    alpha: int | None = None,
    rescale: bool = True,
    tile: int | None = None,
    progress: Callable[[Any], object] | None = None,
) -> np.ndarray:
    """Denoise an image, and return an array of the same shape and type.

    Args:
        array: `(H, W)`, `(H, W, C)` in RGB order, or a stack `(planes, H, W, C)`. A model that was
            trained on stacks uses neighbouring planes, if they are alike.
        model: A name or path as for `load`, or a module, which runs on the device it is on.
        seed: For the turns and masks of models that use them.
        strength: 0 returns the input, and more than 1 removes noise that the model would leave.
        alpha: How many of the last channels to copy unchanged. By default one, if there are two
            or four and the model was not trained on that many.
        rescale: Whether each plane is mapped to the values that the model knows, and back. Without
            it, the model gets an integer type's range as 0 to 1, and floats as they are.
        tile: The side of the pieces in which a large image is run. It sets the memory needed, and
            leaves no seams.
        progress: Called with the number of pixels in each finished piece.
    """
    array = np.asarray(array)
    planes = pixels.as_planes(array)
    model = checkpoint.resolve(model, channels=planes.shape[3])
    if alpha is None:
        alpha = int(planes.shape[3] in (2, 4) and planes.shape[3] != model.channels)
    results = denoise_planes(
        list(planes),
        model,
        seed,
        strength=strength,
        alpha=alpha,
        ordered=True,
        rescale=rescale,
        tile=tile,
        progress=progress,
    )
    if len(planes) == 1:  # It may be too large to copy.
        return next(results).astype(array.dtype, copy=False).reshape(array.shape)
    stack = np.fromiter(results, np.dtype((array.dtype, planes.shape[1:])), len(planes))
    return stack.reshape(array.shape)


def denoise_planes(
    planes: Sequence[np.ndarray],
    model: checkpoint.Model,
    seed: int = 0,
    *,
    strength: float = 1.0,
    alpha: int = 0,
    ordered: bool = False,
    dtype: np.dtype | type | None = None,
    rescale: bool = True,
    tile: int | None = None,
    progress: Callable[[Any], object] | None = None,
) -> Iterator[np.ndarray]:
    """Denoise `(H, W, C)` planes of one shape, reading only a few of them at a time.

    `ordered` says that they follow one another in time or depth. `dtype` is that of the results,
    which are in the planes' units whatever it is. The other arguments are those of `denoise`.
    """
    require(0 <= strength <= STRONGEST, f"strength must be from 0 to {STRONGEST}")
    require(tile is None or tile >= 1, "tile must be positive")
    model = checkpoint.resolve(model)

    @lru_cache(2 * model.neighbours + 1)
    def read(index: int) -> tuple[np.ndarray, np.ndarray]:
        """The plane, and its colour channels without outliers."""
        plane = pixels.as_planes(planes[index])[0]
        require(0 <= alpha < plane.shape[2], "alpha must leave a channel to denoise")
        return plane, values.without_outliers(plane[..., : plane.shape[2] - alpha])

    count = len(planes)
    each_side = model.neighbours if ordered and count > 1 else 0
    if each_side and not noise.neighbours(planes):
        each_side = 0
    if model.inference.measure:
        model = fitting.fitted(model, [read(index)[1] for index in noise.spread(range(count), 4)])
    as_shipped = isinstance(model.network, General) and model.inference == ONE_PASS
    kind = GeneralRunner if as_shipped else Runner
    runner = kind(model, seed, strength, tile or model.tile, progress or (lambda pixels: None))
    dtype = np.dtype(dtype or read(0)[0].dtype).newbyteorder("=")
    together = channels.together(read(0)[0][..., 0].size)
    warned = False

    for start in range(0, count, together):
        originals = []
        inputs = []
        for index in range(start, min(start + together, count)):
            plane, colour = read(index)
            originals.append(plane)
            inputs.append([colour, *(read(n)[1] for n in neighbours_of(index, count, each_side))])
        if not strength:
            yield from (plane.astype(dtype) for plane in originals)
            continue
        if 0 in design.sides(model.blind_spot):
            prepared = stripes.removed(runner, inputs, rescale)
        else:
            prepared = inputs
        faint = dtype.kind != "f" and any(values.is_faint(group[0]) for group in inputs)
        unrounded = faint or model.inference.keep_mean
        working = np.result_type(dtype, np.float32) if unrounded else dtype
        results = channels.run(runner, prepared, working, rescale)
        for plane, (colour, *_), result in zip(originals, inputs, results, strict=True):
            if model.inference.keep_mean:
                result += colour.mean((0, 1), np.float64) - result.mean((0, 1), np.float64)
            if faint:
                result, spread = values.keeping_light(result, colour)
                if spread and not warned:
                    log.warning("rounding errors are spread to keep faint light; --float is better")
                    warned = True
            elif unrounded:
                result = values.to_type(result, dtype)
            yield _completed(result, plane, colour)


def _completed(result: np.ndarray, plane: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """The result with the plane's outliers and its alpha as they were."""
    count = colour.shape[2]
    if not np.may_share_memory(colour, plane):
        np.copyto(result, plane[..., :count], "unsafe", where=colour != plane[..., :count])
    if count == plane.shape[2]:
        return result
    return np.concatenate([result, plane[..., count:]], axis=2, dtype=result.dtype)
