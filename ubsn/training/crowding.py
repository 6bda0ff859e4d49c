"""Keeping PyTorch's threads from spinning while other programs need the processor.

Between operators OpenMP's threads spin, which is quickest on a quiet machine. On a busy one they
spin while the thread that they wait for has no core. The settings for this are read once, when
PyTorch loads, and using fewer threads would change a run's rounding. But GNU OpenMP is documented
to all but stop spinning while it has more threads than there are cores, and idle threads count.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

STARVED = 0.8
"""The training thread gets less than this share of a core on a busy machine."""
PATIENCE = 2
"""So many starved steps in a row are no accident."""


class Crowding:
    """Watches the steps of a run, and parks idle threads once they are starved of the processor."""

    def __init__(self, device: torch.device) -> None:
        self._watching = device.type == "cpu" and torch.get_num_threads() > 1
        self._starved_steps = 0
        self._finished = threading.Event()

    @contextmanager
    def step(self) -> Iterator[None]:
        wall = time.perf_counter()
        used = time.thread_time()
        yield
        starved = time.thread_time() - used < STARVED * (time.perf_counter() - wall)
        self._starved_steps = self._starved_steps + 1 if starved else 0
        if self._watching and self._starved_steps >= PATIENCE:
            self._watching = False
            for _ in range((os.cpu_count() or 1) // (torch.get_num_threads() - 1)):
                threading.Thread(target=self._park, daemon=True).start()

    def close(self) -> None:
        self._finished.set()

    def _park(self) -> None:
        torch.ones(2**20)  # Any parallel operator gives this thread a pool of its own.
        self._finished.wait()
