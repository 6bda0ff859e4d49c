"""U-BSN: a blind-spot U-Net that learns to denoise from noisy images alone."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, because PyTorch takes a second to load and `ubsn --help` should not.
_HOMES = {
    "InputError": "errors",
    "UBSN": "networks.model",
    "certify": "analysis.certificate",
    "denoise": "denoising.arrays",
    "direct": "networks.fast",
    "distill": "training.jobs",
    "erf": "analysis.receptive",
    "evaluate": "evaluation",
    "load": "checkpoint",
    "profile": "analysis.efficiency",
    "safe_dilations": "networks.design",
    "save": "checkpoint",
    "train": "training.jobs",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ubsn' has no attribute {name!r}")
    return getattr(import_module(f"ubsn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
