"""The self-supervised loss: how far a blind network's prediction lies from the noisy image."""

from collections.abc import Callable, Sequence

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from ubsn.method.padding import Network
from ubsn.method.pd import randomized_pd

type Distance = Callable[[Tensor, Tensor], Tensor]
"""Maps a prediction and its target to a scalar."""


def self_supervised_loss(
    network: Network,
    noisy: Tensor,
    rng: np.random.Generator,
    strides: Sequence[int] = (3, 4, 5),
    distance: Distance = F.l1_loss,
    randomize: bool = True,
) -> Tensor:
    """The loss of one training step on a batch `(N, C, H, W)`. The defaults are the paper's.

    The target is the input itself. A J-invariant network cannot copy it, and the noise cannot be
    predicted, so the loss is least for the image without its noise.

    Args:
        network: Must be J-invariant. `ubsn.certify` checks that.
        noisy: The images.
        rng: Draws the stride, and PD's permutations and turns.
        strides: Those of PD, from which one is drawn. A stride of 1 is no PD.
        distance: Called as `distance(prediction, noisy)`.
        randomize: Without it, the PD is plain.
    """
    stride = int(rng.choice(strides))
    if stride == 1:
        prediction = network(noisy)
    else:
        prediction = randomized_pd(network, noisy, stride, rng if randomize else None)
    return distance(prediction, noisy)
