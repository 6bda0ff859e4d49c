"""Where the work runs."""

import logging
import platform
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch

from ubsn.errors import describe, reading

log = logging.getLogger(__name__)


def choose(name: str | None = None) -> torch.device:
    """The named device, or else CUDA, MPS or the CPU, whichever is the first that works."""
    if name is not None:
        with reading(f"device {name}"):
            return _tried(name)
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    for name in filter(present.get, present):
        try:
            return _tried(name)
        except RuntimeError as error:
            log.warning(f"passing over {name}, on which this PyTorch cannot run: {describe(error)}")
    return torch.device("cpu")


def _tried(name: str) -> torch.device:
    """A GPU can be there and yet be too old or too new for PyTorch's kernels."""
    x = torch.ones(1, device=name)
    (x + x).item()
    return x.device


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def bfloat16(device: torch.device, enabled: bool) -> AbstractContextManager:
    """Inside it, convolutions run in bfloat16 if that is enabled."""
    return torch.autocast(device.type, torch.bfloat16) if enabled else nullcontext()


def synchronise(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def hardware(device: torch.device | None = None) -> str:
    """A line to print beside a measurement."""
    device = device or choose()
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, PyTorch {torch.__version__}"
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    name = "Apple MPS" if device.type == "mps" else next(names, platform.machine())
    features = torch.backends.cpu.get_cpu_capability()
    if has_bfloat16(device):
        features += " with bfloat16"
    threads = "1 thread" if torch.get_num_threads() == 1 else f"{torch.get_num_threads()} threads"
    return f"{name} ({features}), {threads}, PyTorch {torch.__version__}"
