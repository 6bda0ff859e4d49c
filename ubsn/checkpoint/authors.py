"""The checkpoint that the U-BSN authors released."""

import pickle
from pathlib import Path

import torch
from torch import Tensor

from ubsn.errors import InputError, require

# The authors' names for the layers of `UBSN()`, in the order in which both store them.
LAYERS = [
    f"bsn.{group}.{index}"
    for group, indices in {
        "notblind_layers": (0, 2, 5, 8, 11),
        "deeper_layers": range(0, 16, 2),
        "blind_conv3x3_layers": (0, 2, 4, 6),
        "up_layers": (1, 4, 7),
        "out_convs": (0, 2, 4, 6),
    }.items()
    for index in indices
]


def weights(path: Path) -> list[Tensor]:
    """Each layer's weight and bias, in the order of `UBSN().parameters()`."""
    try:
        stored = torch.load(path, "cpu", weights_only=True)["model_weight"]["denoiser"]
        tensors = [stored[f"{name}.{kind}"] for name in LAYERS for kind in ("weight", "bias")]
    except (pickle.UnpicklingError, EOFError, KeyError, RuntimeError, TypeError):
        raise InputError("damaged, or not plain tensors in the U-BSN authors' layout") from None
    leaks = any(tensor.any() for name, tensor in stored.items() if name.endswith("._spot"))
    require(not leaks, "a centre tap (_spot) is not zero, so the network is not blind")
    return tensors
