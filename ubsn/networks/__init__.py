"""Networks, which map tensors to tensors, and the model that goes around each."""

from typing import Any

from ubsn.errors import require
from ubsn.networks import fast
from ubsn.networks.base import Inference, Range
from ubsn.networks.general import General
from ubsn.networks.model import UBSN, Denoiser, check_sizes
from ubsn.networks.onepass import OnePass
from ubsn.networks.peers import PEERS

ONE_PASS_NETWORKS: dict[str, Any] = {"one-pass": OnePass}
NETWORKS = ("ubsn", *PEERS, *ONE_PASS_NETWORKS)


def build(name: str, channels: int = 3, **options: Any) -> Denoiser:
    """An untrained model, by its network's name."""
    if name == "general":  # It has a recipe of its own, so it is no choice for training.
        check_sizes(channels, options.get("width", 1))
        model = Denoiser(General(channels, **options), channels, name)
        model.range = Range(scale=(1.0,))
        model.options |= options
        return model
    require(name in NETWORKS, f"unknown network {name!r}; choose from {', '.join(NETWORKS)}")
    if name == "ubsn":
        return UBSN(channels, **options)
    check_sizes(channels, options.get("width", 1))
    if name in PEERS:
        layers, passes = PEERS[name]
        model = Denoiser(fast.accelerate(layers(channels, **options)), channels, name)
        model.inference = Inference(stride=1, passes=1)  # Their PD is inside their passes.
        model.passes = passes
    else:
        model = Denoiser(ONE_PASS_NETWORKS[name](channels, **options), channels, name)
    model.options |= options
    return model
