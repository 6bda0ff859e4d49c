import numpy as np
import torch
from PIL import Image

from ubsn.networks.model import Denoiser

TINY = {"width": 20, "crop": 24, "batch": 4}


def save(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, **options)
    return path


def opened(path):
    return np.asarray(Image.open(path))


def lively(model):
    """With its default weights a U-BSN is almost constant, and would pass any comparison."""
    for parameter in model.parameters():
        if parameter.ndim > 1:
            torch.nn.init.kaiming_normal_(parameter)
    return model


def relative_error(value, truth):
    return ((value - truth).abs().max() / truth.abs().max()).item()


def same_weights(a, b):
    return all(map(torch.equal, a.state_dict().values(), b.state_dict().values()))


class Identity(Denoiser):
    def __init__(self, channels=3):
        super().__init__(torch.nn.Identity(), channels)
        self.multiple = 1
        self.seen = 0

    def forward(self, x):
        self.seen += x[:, 0].numel()
        return x.clone()
