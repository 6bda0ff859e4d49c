"""The model that a new run starts from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from ubsn import pixels
from ubsn.analysis import noise
from ubsn.denoising import values
from ubsn.networks import build
from ubsn.networks.base import Range
from ubsn.networks.blindspot import BlindConv
from ubsn.networks.model import UBSN, Denoiser
from ubsn.training.settings import Settings


def model(
    settings: Settings, planes: Sequence[np.ndarray], module: nn.Module | None, **options: Any
) -> Denoiser:
    """The module, or an untrained network for these planes. A loaded model keeps its own range."""
    if isinstance(module, Denoiser):
        return module
    channels = planes[0].shape[2]
    made = _untrained(settings, channels, options) if module is None else Denoiser(module, channels)
    made.range = _value_range(planes) if settings.centre else Range()
    return made


def _untrained(settings: Settings, channels: int, ubsn_options: dict[str, Any]) -> Denoiser:
    sizes = {name: getattr(settings, name) for name in ("width", "depth", "extra")}
    options = {name: size for name, size in sizes.items() if size is not None}
    if settings.network == "ubsn":
        options |= ubsn_options
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        made = build(settings.network, channels, **options)
        if settings.centre and isinstance(made, UBSN):
            near_identity(made)
    return made


def _value_range(planes: Sequence[np.ndarray]) -> Range:
    """Each channel gets a mean of 0 and a spread of 1.

    In 8-bit RGB a level means the same in every image, so all share that scaling. Any other plane
    has its own gain and offset, and is scaled on its own.
    """
    photographs = all(map(values.is_photograph, planes))
    found = [
        np.divide(values.statistics(p), pixels.full_scale(p.dtype)) for p in noise.spread(planes)
    ]
    means, spreads = np.stack(found, axis=1)  # (planes, C) each
    if photographs:
        spread = np.sqrt(np.mean(spreads**2, 0) + means.var(0))
        offset = means.mean(0)
    else:  # These are of one real plane, so that float32 can hold its values in them.
        typical = np.argsort(spreads.sum(1))[len(spreads) // 2]
        spread = spreads[typical]
        offset = means[typical]
    scale = 1 / np.where(spread > 1e-5 * np.abs(offset), spread, np.maximum(1, np.abs(offset)))
    return Range(tuple(offset), tuple(scale), adaptive=not photographs)


@torch.no_grad()
def near_identity(model: UBSN) -> None:
    """PyTorch's default leaves this network almost constant. This passes the image through."""
    branches = [model.network.trunk] + ([model.network.neighbours] if model.neighbours else [])
    on_images = [next(branch.parameters()) for branch in branches]
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | BlindConv):
            nn.init.kaiming_normal_(layer.weight)
            layer.get_parameter("bias").zero_()
            outputs, inputs, *kernel = layer.weight.shape
            if kernel == [3, 3] and not any(layer.weight is first for first in on_images):
                layer.weight.mul_(0.2)[:, :, 1, 1] += torch.eye(outputs, inputs)
    *_, (hidden, _), last = model.network.head
    hidden.bias.fill_(0.5)  # so that none of its few units starts dead
    last.weight.mul_(0.1)
