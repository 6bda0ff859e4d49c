"""Random-replacing refinement (R3), from Lee, Son and Lee (CVPR 2022)."""

import numpy as np
import torch
from torch import Tensor

from ubsn.method.padding import Network


def r3(
    network: Network,
    noisy: Tensor,
    estimate: Tensor,
    rng: np.random.Generator,
    passes: int = 8,
    replace: float = 0.16,
) -> Tensor:
    """Remove the checkerboard that PD leaves in an estimate. The defaults are the paper's.

    In each pass a random share `replace` of the estimate's values is swapped for the noisy ones.
    These lie far enough apart for their noise to be independent, so the network runs without PD.
    The result is the mean of the passes. Both images are `(N, C, H, W)`, and the N share a mask.
    """
    total = torch.zeros_like(estimate)
    for _ in range(passes):
        chance = torch.from_numpy(rng.random(noisy.shape[1:], np.float32))  # (C, H, W)
        mixed = torch.where(chance.to(noisy.device) < replace, noisy, estimate)
        total += network(mixed)
    return total / passes
