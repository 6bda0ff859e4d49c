"""Reading checkpoints and run folders of format 1."""

import re
from typing import Any

from torch import Tensor

from ubsn.networks.model import OWN

# Patterns for a layer's name in format 1, each with its name now. The first that matches applies.
RENAMED = {
    "ubsn": [
        (r"trunk\.([01])", r"trunk.0.\1.0"),
        *((rf"trunk\.{level + 1}", f"trunk.{level}.1.0") for level in range(1, 8)),
        (r"(extra\.\d+\.\d+|head\.[012])", r"\1.0"),
        (r"(decoder\.\d+)", r"\1.conv"),
    ],
    "Wrapped": [(r"module(\..*)?", r"\1")],
}


def upgrade(
    tensors: dict[str, Tensor], header: dict[str, Any]
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The same contents as today's format holds them."""
    patterns = RENAMED.get(header["network"], [])
    tensors = {_renamed(name, patterns): tensor for name, tensor in tensors.items()}
    if header["network"] == "Wrapped":
        header["network"] = OWN
    if "state" in header:
        settings = header["settings"]
        header["origin"] = {"first image": settings.pop("data")}
        if "teacher" in settings:
            header["origin"]["teacher"] = settings.pop("teacher")
        elif header["network"] == "ubsn":  # The noise chose the loss, and with it the blending.
            header["state"]["loss"] = "l2" if header["inference"]["blend"] else "l1"
        if settings["network"] == "ubsn":
            settings["neighbours"] = 0
    return tensors, header


def _renamed(name: str, patterns: list[tuple[str, str]]) -> str:
    """A tensor is named for its group, such as `model`, its layer, and its part of that layer."""
    group, *layer, part = name.split(".")
    for pattern, replacement in patterns:
        if match := re.fullmatch(pattern, ".".join(layer)):
            return ".".join(filter(None, [group, match.expand(replacement).strip("."), part]))
    return name
