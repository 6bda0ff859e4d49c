"""The site's ONNX graphs. All are traced from the package, so JavaScript repeats none of them."""

import copy
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from onnxscript import FLOAT, INT64
from onnxscript import opset18 as op
from torch import Tensor, nn
from torch.export import Dim
from torch.overrides import TorchFunctionMode

import ubsn
from ubsn.checkpoint import onnx
from ubsn.denoising import restraint
from ubsn.networks.local import enlarged

PATCH = 32
"""The side of the image in which the reader changes a pixel."""


def default_model(folder: Path) -> None:
    """The network, and the two steps by which `ubsn.denoise` holds back in a clean picture."""
    model = ubsn.load("default")
    onnx.write(model, folder / "default.onnx")
    holding_back(folder)
    geometry = {
        "reach": max(model.reach, model.network.grey_reach),
        "multiple": model.multiple,
        "block": restraint.BLOCK,
        "measures": restraint.MEASURES,
        "fewestRegions": restraint.FEWEST_REGIONS,
    }
    (folder / "default.json").write_text(json.dumps(geometry))


def holding_back(folder: Path) -> None:
    def shares(measures: Tensor) -> Tensor:
        with BrowserOperators():
            return enlarged(restraint.gains(measures), restraint.BLOCK)

    free = {2: Dim.AUTO, 3: Dim.AUTO}
    tile = {name: torch.rand(1, 3, 80, 96) for name in ("noisy", "denoised")}
    _write(Function(restraint.measure), tile, ["measures"], folder / "measure.onnx", free)
    blocks = {"measures": torch.rand(1, restraint.MEASURES, 37, 45)}
    _write(Function(shares), blocks, ["shares"], folder / "shares.onnx", free)


def blind_and_leaky(folder: Path) -> None:
    image = {"noisy": torch.rand(1, 3, PATCH, PATCH)}
    _write(BlindAndLeaky(), image, ["blind", "leaky"], folder / "ubsn.onnx")


class BlindAndLeaky(nn.Module):
    """The shipped U-BSN, and the same weights with the finest dilation one less than the rule's."""

    def __init__(self) -> None:
        super().__init__()
        self.blind: Any = ubsn.load("ubsn")
        shared = {id(parameter): parameter for parameter in self.blind.parameters()}
        self.leaky = copy.deepcopy(self.blind, memo=shared)
        self.leaky.blind[0].dilation -= 1

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        return self.blind(*inputs), self.leaky(*inputs)


class Function(nn.Module):
    """The exporter takes only modules."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


class BrowserOperators(TorchFunctionMode):
    """Stands in for what the browser's runtime lacks: pooling in float64, and `kthvalue`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is Tensor.double:
            return args[0]
        if func is Tensor.clamp:  # The exporter trips over bounds of mixed types.
            args = args[0], *map(float, args[1:])
        if func is Tensor.kthvalue:
            values, k = args
            place = torch.full((1,), k - 1)
            ordered = values.sort(**kwargs)
            picked = (
                part.index_select(kwargs["dim"], place).squeeze(kwargs["dim"]) for part in ordered
            )
            return torch.return_types.kthvalue(tuple(picked))
        return func(*args, **kwargs)


def _round(number: Any, digits: Any = None) -> Any:
    """Python's `round` of a size, for which the exporter has no rule."""
    real: Any = op.Cast(number, to=FLOAT.dtype)
    whole: Any = op.Round(real)
    return op.Cast(whole, to=INT64.dtype)


def _write(
    module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], path: Path, free: Any = None
) -> None:
    onnx.trace(
        module,
        inputs,
        outputs,
        path,
        dynamic_shapes=((free,) * len(inputs),) if free else None,
        custom_translation_table={round: _round},
        optimize=False,  # which would drop the sums with tiny constants that keep out NaN
    )
