"""Models on disk: safetensors files whose JSON header says how to rebuild and apply them."""

import hashlib
import json
import logging
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from ubsn import devices
from ubsn.checkpoint import authors, format1
from ubsn.errors import reading, require
from ubsn.files import atomic
from ubsn.networks import build
from ubsn.networks.base import Inference, Range
from ubsn.networks.model import OWN, UBSN, Denoiser, as_model

log = logging.getLogger(__name__)
type Model = str | Path | nn.Module
"""Whatever stands for a model: a shipped one's name, a path, or a module."""
FORMAT = 2
NAME = "checkpoint.safetensors"
"""The checkpoint in a run folder."""
WEIGHTS = Path(__file__).parents[1] / "weights"
SHIPPED = ("default", "ubsn")


def load(model: str | Path = "default", module: nn.Module | None = None) -> Denoiser:
    """A shipped model by name, a run folder, a checkpoint, or the authors' `.pth` file.

    Calling the result is one bare, differentiable pass. No code in the file is ever run, so for a
    network of your own, pass one as `module`. The stored weights go into it.
    """
    path = locate(model)
    with reading(path), torch.random.fork_rng(devices=[]):
        if path.suffix.lower() in (".pth", ".pt"):
            loaded: Denoiser = UBSN() if module is None else as_model(module)
            weights = dict(zip(loaded.network.state_dict(), authors.weights(path), strict=True))
            loaded.range = Range()
            loaded.inference = Inference(mosaic=True)
        else:
            weights, header = read(path, "model.")
            loaded = rebuild(header, module)
        fill(loaded, weights)
    return loaded.eval()


def save(model: nn.Module, path: str | Path, half: bool = False, **notes: Any) -> None:
    """Write a model alone, for `load`. `half` stores float16; notes go into the header."""
    model = as_model(model)
    tensors = {
        f"model.{name}": tensor.half() if half and tensor.is_floating_point() else tensor
        for name, tensor in model.network.state_dict().items()
    }
    write(Path(path), tensors, describe(model) | notes)


def resolve(model: Model, device: str | None = None, channels: int = 3) -> Denoiser:
    """A model that is ready to run, and not to be changed, since stored ones are cached.

    Without a device, a module stays where it is, and a stored model goes to the best one.
    """
    if isinstance(model, nn.Module):
        wrapped = as_model(model, channels)
        return place(wrapped, devices.choose(device)) if device else wrapped
    path = locate(model)
    return _cached(path.resolve(), path.stat().st_mtime_ns, device)


@lru_cache(maxsize=2)
def _cached(path: Path, modified: int, device: str | None) -> Denoiser:
    return place(load(path), devices.choose(device))


def place(model: Denoiser, device: torch.device) -> Denoiser:
    """Move a model. Our networks' kernels get the order that convolutions would copy them to."""
    for parameter in model.to(device).parameters():
        if parameter.ndim == 4 and model.name != OWN:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    return model


def locate(model: str | Path) -> Path:
    if model in SHIPPED:
        if (Path(model) / NAME).exists():
            log.warning(f"using the shipped {model}; for the run folder here, write ./{model}")
        return WEIGHTS / f"{model}.safetensors"
    path = Path(model) / NAME if Path(model).is_dir() else Path(model)
    require(path.is_file(), f"{path}: no such model; the shipped ones are {' and '.join(SHIPPED)}")
    return path


def describe(model: Denoiser) -> dict[str, Any]:
    """All that it takes to rebuild a model, but for its weights."""
    return {
        "network": model.name,
        "options": model.options,
        "range": asdict(model.range),
        "inference": asdict(model.inference),
    }


def rebuild(header: dict[str, Any], module: nn.Module | None = None) -> Denoiser:
    """The inverse of `describe`."""
    if module is None:
        require(
            header["network"] != OWN,
            "this is a network of a user's own, and a file holds no code; "
            "give --network package.module:factory, or module= in Python",
        )
        model = build(header["network"], **header["options"])
    else:
        model = as_model(module, header["options"]["channels"])
        if isinstance(model, UBSN) and "blind_spot" in header["options"]:
            model.set_blind_spot(header["options"]["blind_spot"])
    model.range = Range(**header["range"])
    model.inference = Inference(**header["inference"])
    return model


def fill(model: Denoiser, weights: dict[str, Tensor]) -> None:
    stored = {name: tensor.shape for name, tensor in weights.items()}
    wanted = {name: tensor.shape for name, tensor in model.network.state_dict().items()}
    require(stored == wanted, "the weights do not fit the network")
    model.network.load_state_dict(weights)
    require(all(p.isfinite().all() for p in model.parameters()), "some weights are not finite")


def weights_digest(model: nn.Module) -> str:
    weights = b"".join(p.detach().cpu().numpy().tobytes() for p in model.parameters())
    return hashlib.sha256(weights).hexdigest()


def fingerprint(model: Model) -> str:
    """A hash that differs between any two models that could give different results."""
    model = resolve(model)
    return hashlib.sha256(f"{describe(model)}{weights_digest(model)}".encode()).hexdigest()


def write(path: Path, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
    # Copies, because safetensors refuses the shared memory of weights that are tied.
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    data = safetensors.torch.save(plain, {"ubsn": json.dumps({"format": FORMAT} | header)})
    with atomic(path) as draft:
        draft.write_bytes(data)


def read(path: Path, prefix: str = "") -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors whose names have the prefix, without it, and the header."""
    with reading(f"{path}: damaged, or no checkpoint"), safetensors.safe_open(path, "pt") as file:
        header = json.loads((file.metadata() or {})["ubsn"])
        # Copies, because Windows cannot replace a file that is still mapped.
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        version = header.get("format")
        if version == 1:
            tensors, header = format1.upgrade(tensors, header)
    require(version in (1, FORMAT), f"{path}: checkpoint format {version} needs a newer ubsn")
    return subset(tensors, prefix), header


def subset(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
