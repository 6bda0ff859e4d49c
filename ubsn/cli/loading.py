"""The models and networks that a command line names."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from pkgutil import resolve_name

from torch import nn

from ubsn import checkpoint, devices
from ubsn.errors import reading, require
from ubsn.networks import NETWORKS, build
from ubsn.networks.model import Denoiser


def model(options: Namespace) -> Denoiser:
    """What `--model`, `--network` and `--device` ask for."""
    loaded = checkpoint.load(options.model, own_network(options.network))
    return checkpoint.place(loaded, devices.choose(getattr(options, "device", "cpu")))


def target(name: str, options: Namespace) -> nn.Module:
    """A network by its name, a user's by its code, or a stored model."""
    if name in NETWORKS:
        return build(name)
    if ":" in name and not Path(name).exists():
        return _from_code(name)
    return checkpoint.load(name, own_network(options.network))


def own_network(name: str | None) -> nn.Module | None:
    return _from_code(name) if name else None


def _from_code(name: str) -> nn.Module:
    """`package.module:factory`, where the factory is a module or makes one."""
    sys.path.insert(0, "")
    with reading(name), redirect_stdout(sys.stderr):  # The user's code may print.
        found = resolve_name(name)
        module = found if isinstance(found, nn.Module) else found()
        require(isinstance(module, nn.Module), "did not give a torch.nn.Module")
    return module
