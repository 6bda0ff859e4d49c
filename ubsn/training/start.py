"""The model that a new run starts from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from ubsn import pixels
from ubsn.analysis import noise
from ubsn.denoising import values
from ubsn.networks import build, design
from ubsn.networks.base import ONE_PASS, Inference, Range
from ubsn.networks.blindspot import BlindConv
from ubsn.networks.design import Spot
from ubsn.networks.model import UBSN, Denoiser
from ubsn.networks.peers import PEERS
from ubsn.networks.peers.start import keep_signal
from ubsn.training.settings import Settings

FOUR_TURNS = Inference(stride=1, passes=4, refinements=0)
AROUND = 0, 1, 2, 3, 5, 6, 7, 8
"""The places of a 3x3 kernel but its centre, in row-major order."""


def blind(
    settings: Settings,
    planes: Sequence[np.ndarray],
    module: nn.Module | None,
    spots: set[Spot],
    neighbours: int,
) -> tuple[Denoiser, str]:
    """A blind-spot model and the name of its loss, for data whose noise asks for these spots."""
    white = all(max(design.sides(spot)) == 1 for spot in spots)  # but for any stripes
    shuffled = settings.strides != (1,)
    colour = all(map(values.is_photograph, planes)) and not values.is_grey(planes[0])
    camera = colour and not white
    # A camera's noise is skewed in sRGB, where L1's median does better than L2's mean.
    loss = settings.loss or ("l1" if camera else "l2")
    mixed = len(spots) > 1 and not (shuffled or settings.blind_spot)
    spot = settings.blind_spot or (1 if shuffled or mixed else next(iter(spots)))
    depth = 2 if camera else 3
    model = _model(settings, planes, module, depth=depth, blind_spot=spot, neighbours=neighbours)

    if model.passes.training:  # The peers keep their own PD and inference.
        return model, loss
    ten_passes = Inference(mosaic=settings.mosaic)
    model.inference = ten_passes if shuffled else replace(FOUR_TURNS, keep_mean=loss == "l2")
    if isinstance(model, UBSN) and not shuffled:
        model.fit_to(model.blind_spot)
        blend = model.inference.blend and white
        model.inference = replace(model.inference, blend=blend, measure=mixed)
    return model, loss


def student(settings: Settings, planes: Sequence[np.ndarray], module: nn.Module | None) -> Denoiser:
    model = _model(settings, planes, module, depth=2, blind_spot=settings.blind_spot or 1)
    if not model.passes.training:
        model.inference = ONE_PASS
    return model


def _model(
    settings: Settings, planes: Sequence[np.ndarray], module: nn.Module | None, **for_ubsn: Any
) -> Denoiser:
    """The module, or an untrained network for these planes. A loaded model keeps its own range."""
    if isinstance(module, Denoiser):
        return module
    channels = planes[0].shape[2]
    if module is None:
        model = _untrained(settings, channels, for_ubsn if settings.network == "ubsn" else {})
    else:
        model = Denoiser(module, channels)
    model.range = _value_range(planes) if settings.centre else Range()
    return model


def _untrained(settings: Settings, channels: int, chosen: dict[str, Any]) -> Denoiser:
    """The settings overrule what was `chosen` from the data."""
    sizes = {name: getattr(settings, name) for name in ("width", "depth", "extra")}
    options = chosen | {name: size for name, size in sizes.items() if size != "auto"}
    options = {name: value for name, value in options.items() if value is not None}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        model = build(settings.network, channels, **options)
        if settings.centre and isinstance(model, UBSN):
            near_identity(model)
        elif settings.centre and model.name in PEERS:
            keep_signal(model.network)
    return model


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
    """PyTorch's default leaves this network almost constant. This passes the image through.

    The extra layers push the blind-spot taps outwards, away from the pixels that matter most. So
    they start as shifts, an eighth of the channels in each direction, which bring those back.
    """
    branches = [model.network.trunk] + ([model.network.neighbours] if model.neighbours else [])
    on_images = [next(branch.parameters()) for branch in branches]
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | BlindConv):
            nn.init.kaiming_normal_(layer.weight)
            layer.get_parameter("bias").zero_()
            outputs, inputs, *kernel = layer.weight.shape
            if kernel == [3, 3] and not any(layer.weight is first for first in on_images):
                layer.weight.mul_(0.2)[:, :, 1, 1] += torch.eye(outputs, inputs)
    for branch in model.network.extra:
        for conv, _ in branch:
            for channel, kernel in enumerate(conv.weight):
                row, column = divmod(AROUND[channel % 8], 3)
                kernel[channel, 1, 1] -= 1
                kernel[channel, row, column] += 1
    *_, (hidden, _), last = model.network.head
    hidden.bias.fill_(0.5)  # so that none of its few units starts dead
    last.weight.mul_(0.1)
