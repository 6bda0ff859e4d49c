"""First weights for the peers, so that they get the care that U-BSN gets."""

from typing import Any

import torch
from torch import nn

from ubsn.networks.peers.layers import MaskedConv, Residual
from ubsn.networks.peers.lgbpn import TransformerBlock
from ubsn.networks.peers.puca import PUCA, GatedBlock, PatchLevel


@torch.no_grad()
def keep_signal(network: Any) -> None:
    """PyTorch's default lets the image fade from layer to layer. This keeps its variance, and
    starts each residual block near the identity."""
    rectified = not isinstance(network, PUCA)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu" if rectified else "linear")
            if layer.bias is not None:
                layer.bias.zero_()
        if isinstance(layer, MaskedConv):
            layer.weight.div_(layer.mask.mean().sqrt())
    for block in network.modules():
        if isinstance(block, Residual | PatchLevel):
            block[-1].get_parameter("weight").mul_(0.1)
        if isinstance(block, GatedBlock | TransformerBlock):
            for conv in block.out:
                conv.get_parameter("weight").mul_(0.1)
        if isinstance(block, GatedBlock):
            block.attend[1].get_parameter("bias").fill_(1)
    network.tail[-1].weight.mul_(0.1)
    if rectified:
        network.tail[-3].bias.fill_(0.5)  # so that none of its few units starts dead
