"""The paper's method around its network: randomized PD, the loss and R3.

These are plain functions of tensors. They take any network, and need nothing else of this package.
"""

from ubsn.method.loss import self_supervised_loss
from ubsn.method.pd import randomized_pd
from ubsn.method.r3 import r3

__all__ = ["r3", "randomized_pd", "self_supervised_loss"]
