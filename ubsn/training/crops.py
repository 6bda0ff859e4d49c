"""One training crop, with its augmentation, as a tensor in the model's values."""

import numpy as np
import torch
from torch import Tensor

from ubsn.data import patches
from ubsn.denoising import values
from ubsn.networks.model import Denoiser
from ubsn.training.pool import Plane

type Rng = np.random.Generator
ALONE = 0.08
"""The share of a stack's crops that come without neighbours, so that single planes work too."""
FLASH = 0.25
"""The share in which one plane gets a flash."""


def cut(
    plane: Plane,
    model: Denoiser,
    side: int,
    rng: Rng,
    may_turn: bool,
    stride: int,
    randomize: bool,
) -> Tensor:
    """`(C, side, side)`, followed by the channels of as many neighbours as the model takes.

    With a stride, that is a sub-image of a larger square.
    """
    place = patches.square(plane.pixels, side * stride, rng)
    alone = not plane.neighbours or rng.random() < ALONE
    image = plane.pixels[place]
    if not alone:
        image = np.concatenate([image, *(other[place] for other in plane.neighbours)], axis=2)
    if stride > 1:
        image = _sub_image(image, stride, rng, randomize)
    x = in_model_values(patches.oriented(image, rng, may_turn), plane, model)
    if not alone:
        return _with_flash(x, model, rng) if rng.random() < FLASH else x
    if model.neighbours:
        absent = model.range.from_layers(torch.zeros_like(x)[None])[0]
        return torch.cat([x, *[absent] * 2 * model.neighbours])
    return x


def in_model_values(image: np.ndarray, plane: Plane, model: Denoiser) -> Tensor:
    """A part `(H, W, C)` of the plane as `(C, H, W)`, mapped as `ubsn.denoise` would map it."""
    if plane.mapping is None:
        plane.mapping = values.mapping(plane.whole, model.range)
    return torch.from_numpy(plane.mapping.to_model(np.moveaxis(image, 2, 0)[None])[0])


def recoloured(x: Tensor, rng: Rng) -> Tensor:
    """Other colours and, half the time, another contrast, mostly a lower one.

    R3 gives the network nearly clean images. One that has met only strong noise shifts their
    colours, and faded crops teach it not to.
    """
    if rng.random() < 0.5:
        x = x[rng.permutation(len(x)).tolist()]
    x = x * x.new_tensor(np.exp(rng.normal(0, 0.2, (len(x), 1, 1))))
    if rng.random() < 0.5:
        x = x.mean((1, 2), keepdim=True).lerp(x, np.exp(rng.uniform(-1.5, 0.3)))
    return x


def _sub_image(image: np.ndarray, stride: int, rng: Rng, randomize: bool) -> np.ndarray:
    """One of the sub-images of PD: a pixel from each cell, drawn cell by cell if `randomize`."""
    corners = stride * np.arange(len(image) // stride)
    shape = (len(corners), len(corners)) if randomize else (1, 1)
    rows = corners[:, None] + rng.integers(stride, size=shape)
    columns = corners + rng.integers(stride, size=shape)
    # as image[rows, columns], which is several times slower
    return image.reshape(-1, image.shape[2]).take(rows * image.shape[1] + columns, axis=0)


def _with_flash(x: Tensor, model: Denoiser, rng: Rng) -> Tensor:
    """A bright blob in one plane only. Rare events must be known to stay in their own plane."""
    offsets = np.indices(x.shape[1:]) - rng.uniform(0, x.shape[1], (2, 1, 1))
    radius = 1.5 * 8 ** rng.random()
    blob = rng.uniform(0.5, 5) * np.exp(-(offsets**2).sum(0) / (2 * radius**2))
    planes = x.unflatten(0, (-1, model.channels))  # (planes, C, H, W)
    lit = 0 if rng.random() < 0.6 else rng.integers(1, len(planes))
    planes[lit] += x.new_tensor(blob / np.reshape(model.range.scale, (-1, 1, 1)))
    return x
