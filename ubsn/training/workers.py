"""The processes of a run: one, or those that `torchrun` started."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import distributed, nn

from ubsn import devices


@dataclass
class Workers:
    device: torch.device
    rank: int = 0
    size: int = 1
    interrupted: threading.Event = field(default_factory=threading.Event)

    def share(self, model: nn.Module) -> nn.Module:
        """The model, with gradients averaged over the workers."""
        return model if self.size == 1 else nn.parallel.DistributedDataParallel(model)

    def mean(self, *values: float) -> list[float]:
        """Over the workers, so that they all take the same decisions."""
        if self.size == 1:
            return list(values)
        total = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(total)
        return (total / self.size).tolist()


@contextmanager
def joined(name: str | None) -> Iterator[Workers]:
    """Join the other workers. Meanwhile Ctrl-C and SIGTERM only set `interrupted`."""
    device = devices.choose(name)
    size = int(os.environ.get("WORLD_SIZE", "1"))
    if size > 1:
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            torch.cuda.set_device(device)
        else:
            device = torch.device("cpu")  # MPS has no collectives.
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    workers = Workers(device, distributed.get_rank() if size > 1 else 0, size)
    main = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if main else ()
    before = {
        number: signal.signal(number, lambda *_: workers.interrupted.set()) for number in signals
    }
    try:
        yield workers
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if size > 1:
            distributed.destroy_process_group()
