"""U-BSN's layer table, read off a pass through the model."""

import copy
from functools import partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

import ubsn
from ubsn.networks.blindspot import BlindConv


def convolutions(module: nn.Module) -> dict[str, Any]:
    """By name."""
    layers = module.named_modules()
    return {name: layer for name, layer in layers if isinstance(layer, nn.Conv2d | BlindConv)}


def table(model: Any, side: int = 256) -> pd.DataFrame:
    """A row for each convolution, in the order in which they run on an image of this side."""
    rows = []

    def note(name: str, layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        blind = isinstance(layer, BlindConv)
        size = 3 if blind else layer.kernel_size[0]
        channels = inputs[0].shape[1]
        rows.append(
            {
                "part": name.partition(".")[0],
                "kernel": f"3x3, dilation {layer.dilation}" if blind else f"{size}x{size}",
                "channels": f"{channels} to {output.shape[1]}",
                "side": output.shape[2],
                "parameters": sum(p.numel() for p in layer.parameters()),
                "GMACs": output.numel() * channels * size**2 / 1e9,
            }
        )

    network = copy.deepcopy(model.network).to("meta")  # Shapes alone: nothing is computed.
    for name, layer in convolutions(network).items():
        layer.register_forward_hook(partial(note, name))
    with ubsn.direct():
        network(torch.empty(1, model.channels, side, side, device="meta"))
    return pd.DataFrame(rows)


def decoder_share(rows: pd.DataFrame) -> float:
    """The share of the MACs that the 1x1 layers take."""
    return rows.GMACs[rows.kernel == "1x1"].sum() / rows.GMACs.sum()
