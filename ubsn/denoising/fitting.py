"""The blind spot that a U-BSN should have for some noise."""

import copy

import numpy as np

from ubsn.analysis import noise
from ubsn.errors import InputError
from ubsn.networks import design
from ubsn.networks.model import UBSN, Denoiser


def spot_for(found: noise.Noise) -> design.Spot:
    """Noise that is correlated both ways gets a square, so that crops and passes may turn."""
    height, width = found.shape
    if min(height, width) <= 1:
        return 1 if height == width else (height, width)
    # Interpolated noise can be predicted from one ring farther out than it is correlated.
    return min(height, width) + 2


def fitted(model: Denoiser, planes: list[np.ndarray]) -> UBSN:
    """A copy of the model for the noise of these planes. Its own blind spot is the least."""
    if not isinstance(model, UBSN):
        raise InputError("only a U-BSN can take its blind spot from each image")
    twin = copy.deepcopy(model)
    twin.fit_to(design.covering(model.blind_spot, spot_for(noise.estimate(planes))))
    return twin
