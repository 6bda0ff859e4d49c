"""The paper's efficiency measures (from its supplement): parameters, MACs, time and memory."""

import copy
import statistics
import time
import warnings
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode
from tqdm import trange

from ubsn import checkpoint, devices
from ubsn.denoising import procedure
from ubsn.networks import NETWORKS, blindspot, build, fast
from ubsn.networks.model import OWN, Denoiser, as_model
from ubsn.networks.peers.layers import MaskedConv

SIDE = 256
COLUMNS = {
    # key: title, format, unit
    "parameters": ("parameters", "{:,.0f}", 1),
    "macs": ("GMACs", "{:.1f}", 1e9),
    "thop_macs": ("thop GMACs", "{:.1f}", 1e9),
    "inference_macs": ("inference GMACs", "{:,.1f}", 1e9),
    "seconds_per_update": ("s per update", "{:.3g}", 1),
    "seconds_spread": ("its deviation", "{:.2g}", 1),
    "memory_bytes": ("memory (MB)", "{:,.0f}", 1e6),
}


def profile(
    module: checkpoint.Model, steps: int = 2, device: str | None = None, side: int = SIDE
) -> dict[str, Any]:
    """One row of the efficiency table, with the network run as stock PyTorch and left as it was.

    Args:
        module: Any module that maps RGB images to RGB images, a model, the name of a network, or a
            stored model.
        steps: How many updates to time. The paper takes 1,000, and 0 gives the counts alone.
        device: By default CUDA, MPS or the CPU.
        side: Of the one square image. The paper takes 256.
    """
    with fast.direct(), torch.random.fork_rng(devices=[]):
        if isinstance(module, nn.Module):
            model = as_model(module)
        else:
            model = build(str(module)) if module in NETWORKS else checkpoint.load(module)
        name = type(model.network).__name__ if model.name == OWN else model.name
        row = {"network": name if isinstance(module, nn.Module) else str(module)}
        row |= counts(model, side)
        return row | training_cost(model, steps, devices.choose(device), side) if steps else row


def training_cost(model: Denoiser, steps: int, device: torch.device, side: int) -> dict[str, Any]:
    """The timing protocol: updates by Adam on the L1 loss of one image, with memory watched.

    Memory is watched in a first, untimed update, so that the watching costs no time.
    """

    def update() -> float:
        start = time.perf_counter()
        optimiser.zero_grad()
        (model(x) - x).abs().mean().backward()
        optimiser.step()
        devices.synchronise(device)
        return time.perf_counter() - start

    cuda = device.type == "cuda"
    watch = PeakMemory()
    if cuda:
        torch.cuda.reset_peak_memory_stats(device)
    with nullcontext() if cuda else watch:
        model = copy.deepcopy(model).to(device).train()
        x = torch.rand(1, model.channels, side, side, device=device)
        optimiser = torch.optim.Adam(model.parameters(), lr=1e-4)
        for parameter in model.parameters():
            parameter.grad = torch.zeros_like(parameter)
        optimiser.step()  # so that Adam's moments exist, as they do in every later update
        update()
    seconds = [update() for _ in trange(steps, desc=model.name, disable=None, leave=False)]
    return {
        "seconds_per_update": statistics.fmean(seconds),
        "seconds_spread": statistics.pstdev(seconds),
        "memory_bytes": torch.cuda.max_memory_allocated(device) if cuda else watch.peak,
        "steps": steps,
        "hardware": devices.hardware(device),
    }


@torch.no_grad()
def counts(model: Denoiser, side: int) -> dict[str, Any]:
    """Ours are counted on tensors that have shapes but no values. A user's may need the values."""
    device = "cpu" if model.name == OWN else "meta"
    model = copy.deepcopy(model).to(device)
    x = torch.zeros(1, model.channels, side, side, device=device)
    first = partial(model, **model.passes.first)
    refining = partial(model, **model.passes.refining)
    thop_macs, thop_parameters = _thop(model, x, {})
    blind_layers = blindspot.BlindConv, fast.BlindConv, MaskedConv
    all_macs, all_parameters = _thop(model, x, dict.fromkeys(blind_layers, _count_taps))
    return {
        "parameters": sum(p.numel() for p in model.parameters() if p.requires_grad),
        "macs": _macs(lambda: model(x)),
        "inference_macs": _macs(lambda: procedure.infer(first, refining, x, model.inference, 0)),
        "thop_parameters": thop_parameters,
        "thop_macs": thop_macs,
        "thop_parameters_with_blind": all_parameters,
        "thop_macs_with_blind": all_macs,
    }


def readable(row: dict[str, Any]) -> dict[str, str]:
    """A row's main columns, as titles and text."""
    cells = {"network": row["network"]}
    for key, (title, form, unit) in COLUMNS.items():
        if key in row:
            cells[title] = form.format(row[key] / unit)
    return cells


def _macs(run: Callable[[], object]) -> int:
    with FlopCounterMode(display=False) as counter:
        run()
    return counter.get_total_flops() // 2


def _thop(model: nn.Module, x: Tensor, rules: dict[Any, Any]) -> list[int]:
    """MACs and parameters. It leaves entries in the module, so it gets a copy."""
    with warnings.catch_warnings(action="ignore"):
        import thop

        return [int(n) for n in thop.profile(copy.deepcopy(model), (x,), rules, verbose=False)]


def _count_taps(layer: Any, inputs: object, output: Tensor) -> None:
    taps = layer.weight[0, 0].numel() if isinstance(layer, MaskedConv) else 9
    layer.total_ops += output.numel() * layer.weight.shape[1] * taps


class PeakMemory(TorchDispatchMode):
    """The most bytes held at once by tensors made meanwhile, as CUDA's allocator would report."""

    def __init__(self) -> None:
        super().__init__()
        self.peak = 0
        self._live: dict[int, int] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for storage in (x.untyped_storage() for x in tree_leaves(result) if isinstance(x, Tensor)):
            if id(storage) not in self._live:
                self._live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self._live.pop, id(storage))
        self.peak = max(self.peak, sum(self._live.values()))
        return result
