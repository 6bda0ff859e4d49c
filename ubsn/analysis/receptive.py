"""The effective receptive field (ERF) of the supplement: what a trained network looks at."""

import copy

import torch
from torch import Tensor, nn

from ubsn.errors import require
from ubsn.networks.fast import direct
from ubsn.networks.model import UBSN

BATCH_PIXELS = 2**17


def erf(module: nn.Module, images: Tensor, magnitude: bool = False) -> Tensor:
    """The derivative of the central output pixel by every input pixel, as an `(H, W)` map.

    Output channels and input channels are summed, and the images `(N, C, H, W)` averaged. The mean
    keeps its sign unless `magnitude` is set. The pass is bare, in evaluation mode.
    """
    require(images.ndim == 4 and len(images), "images must be a tensor of shape (N, C, H, W)")
    module = copy.deepcopy(module).eval().requires_grad_(False)
    like = next(module.parameters(), images)
    height, width = images.shape[2:]
    rows, columns = _within_reach(module, height), _within_reach(module, width)
    centre = height // 2 - rows.start, width // 2 - columns.start
    crops = images[..., rows, columns]
    total = torch.zeros(height, width, dtype=like.dtype)
    with direct(), torch.enable_grad():
        for batch in crops.split(max(1, BATCH_PIXELS // crops[0, 0].numel())):
            x = batch.detach().to(like).requires_grad_()
            output = module(x)[..., centre[0], centre[1]].sum()
            gradient = torch.autograd.grad(output, x)[0].sum(1)  # (N, H, W)
            total[rows, columns] += (gradient.abs() if magnitude else gradient).sum(0).cpu()
    return total / len(images)


def _within_reach(module: nn.Module, size: int) -> slice:
    """The whole cells around the centre that a U-BSN can see. Beyond them its ERF is zero."""
    if not isinstance(module, UBSN):
        return slice(0, size)
    first = (size // 2 - module.reach) // module.multiple
    last = (size // 2 + module.reach) // module.multiple
    return slice(max(0, first * module.multiple), (last + 1) * module.multiple)


def erf_by_level(model: UBSN, images: Tensor, magnitude: bool = False) -> Tensor:
    """`(depth, H, W)`: the parts of the ERF that pass through each level, and sum to it."""
    parts = []
    for level in range(len(model.blind)):
        probe = copy.deepcopy(model)
        for index, blind in enumerate(probe.blind):
            if index != level:
                blind.register_forward_hook(lambda module, inputs, output: output.detach())
        parts.append(erf(probe, images, magnitude))
    return torch.stack(parts)
