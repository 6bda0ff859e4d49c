"""The one training loop, for every network and for teachers and students alike."""

import copy
import logging
import math
import os
import shutil
import time
from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ubsn import checkpoint, devices
from ubsn.errors import InputError, require
from ubsn.networks import fast
from ubsn.networks.model import Denoiser
from ubsn.training.crowding import Crowding
from ubsn.training.optimisers import Optimiser
from ubsn.training.run import Run
from ubsn.training.task import Task
from ubsn.training.workers import Workers

log = logging.getLogger(__name__)
type Observer = Callable[[Denoiser], dict[str, float] | None]
REPORTS = 20
FIRST_LOOK = 64
SAVE_SECONDS = 60
HELD_BATCHES, HELD_BATCH = 6, 8
BAR = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


class Trainer:
    """Trains the task's model. If data is held out, it also has two copies of that model.

    `average` follows the live weights, and `kept`, which is the result, is the best average so far.
    """

    def __init__(self, task: Task, run: Run, workers: Workers) -> None:
        self.task = task
        self.run = run
        self.workers = workers
        self.settings = run.settings
        batch = self.settings.batch
        require(
            batch % workers.size == 0, f"{workers.size} processes cannot share a batch of {batch}"
        )
        self.live = checkpoint.place(task.model, workers.device).train()
        self.half = self.settings.precision == "auto" and fast.bfloat16_works(
            self.live, workers.device
        )
        self.watched = task.pool.held is not None
        self.average = copy.deepcopy(self.live).eval() if self.watched else self.live
        self.kept = copy.deepcopy(self.live).eval() if self.watched else self.live
        dtype = torch.bfloat16 if self.half else torch.float32
        self.optimiser = Optimiser(self.live, self.settings, dtype)
        self.rate = 0.0
        if run.tensors:
            stored = checkpoint.subset(run.tensors, "model.")
            for name, model in self._models().items():
                checkpoint.fill(model, checkpoint.subset(run.tensors, f"{name}.") or stored)
            self.optimiser.restore(checkpoint.subset(run.tensors, "optimiser."))
        self.shared = workers.share(self.live)
        self.compiling = workers.device.type == "cuda" and _can_compile()
        if self.compiling:
            self.shared.compile(dynamic=False)

    def fit(self, observe: Observer | None = None) -> None:
        """Train to the end. On Ctrl-C, save and raise `KeyboardInterrupt`."""
        run = self.run
        state = run.state
        losses = []
        saved = state.seconds
        quiet = True if self.workers.rank else None
        bar = tqdm(total=1.0, initial=run.progress, bar_format=BAR, disable=quiet)
        with bar, closing(Crowding(self.workers.device)) as crowding:
            while not run.finished:
                start = time.perf_counter()
                before = run.progress
                with crowding.step():
                    losses.append(self.update())
                took = 0 if self.compiling else time.perf_counter() - start
                self.compiling = False
                took, interrupted = self.workers.mean(took, self.workers.interrupted.is_set())
                state.seconds += took
                due = int(run.progress * REPORTS) > int(before * REPORTS)
                if not due and self._may_be_memorising():
                    self._watch()
                if due or interrupted or state.seconds > saved + SAVE_SECONDS:
                    (loss,) = self.workers.mean(torch.stack(losses).mean().item())
                    self._check(loss)
                    if due:
                        self._report(loss, observe)
                        _show(bar, run)
                        losses = []
                    self._save()
                    saved = state.seconds
                bar.update(min(run.progress, 1) - bar.n)
                if interrupted:
                    raise KeyboardInterrupt

    def update(self) -> Tensor:
        """One step. The loss stays on the device, so that a GPU is not waited for."""
        progress = self.run.progress
        self.run.state.step += 1
        step = self.run.state.step
        places = range(self.workers.rank, self.settings.batch, self.workers.size)
        loss = self.task.loss(self._network, [self.settings.seed, step], places, step)
        require(isinstance(loss, Tensor) and loss.numel() == 1, "a loss must return one number")
        loss.backward()
        self.rate = self.optimiser.step(step, progress)
        if self.watched:
            self._follow(share=max(0.002, min(1, 20 / step)))
        return loss.detach()

    def _network(self, x: Tensor, **options: Any) -> Tensor:
        """Only the layers run in bfloat16, and not what makes their crops or their loss."""
        with devices.bfloat16(self.workers.device, self.half):
            return self.shared(x, **options)

    @torch.no_grad()
    def _follow(self, share: float) -> None:
        for mean, weight in zip(self.average.parameters(), self.live.parameters(), strict=True):
            mean.lerp_(weight, share)
        for buffer, current in zip(self.average.buffers(), self.live.buffers(), strict=True):
            buffer.copy_(current)

    def _check(self, loss: float) -> None:
        if not (math.isfinite(loss) and all(p.isfinite().all() for p in self.live.parameters())):
            kept = "the last good checkpoint is kept" if self.run.path.exists() else "none is saved"
            raise InputError(f"the weights diverged by step {self.run.state.step}; {kept}")

    @torch.no_grad()
    def _report(self, loss: float, observe: Observer | None) -> None:
        state = self.run.state
        row = {
            "step": state.step,
            "seconds": round(state.seconds, 2),
            "loss": loss,
            "rate": self.rate,
        }
        if self.watched:
            row["held_out"] = self._watch()
        if observe:
            training = self.kept.training
            observed = observe(self.kept.eval()) or {}
            self.kept.train(training)
            row |= {name: float(value) for name, value in observed.items()}
        state.history.append(row)

    def _may_be_memorising(self) -> bool:
        """Little data is learned by heart before the first report, so look at each doubling."""
        state = self.run.state
        soon = state.step >= max(FIRST_LOOK, self.task.fresh_steps / 2)
        return self.watched and not state.history and soon and state.step.bit_count() == 1

    @torch.no_grad()
    def _watch(self) -> float:
        """Judge the average by the held-out data, and return its loss there."""
        keys = [[self.settings.seed, 0, index] for index in range(HELD_BATCHES)]
        held = [self.task.loss(self.average, key, range(HELD_BATCH), None) for key in keys]
        loss = torch.stack(held).mean().item()
        if self.task.copies_noise(self.average):
            self._stop_copying()
        else:
            self._select(loss)
        return loss

    def _stop_copying(self) -> None:
        state = self.run.state
        if self.task.widen(list(self._models().values())):
            state.best = None  # Losses with the narrower blind spot say nothing any more.
            spot = self.live.options["blind_spot"]
            log.warning(f"the network began to copy the noise; its blind spot is now {spot}")
        else:
            state.stopped = "the network began to copy the noise; it needs a wider blind spot"
            log.warning(f"stopped early: {state.stopped}")

    def _select(self, loss: float) -> None:
        state = self.run.state
        best = math.inf if state.best is None or state.step < self.task.fresh_steps else state.best
        # Held-out losses are noisy, so later weights get the benefit of the doubt.
        if loss <= best + 0.0005 * abs(best):
            state.best = min(loss, best)
            self.kept.load_state_dict(self.average.state_dict())

    def _models(self) -> dict[str, Denoiser]:
        others = {"average": self.average, "live": self.live} if self.watched else {}
        return {"model": self.kept} | others

    def _save(self) -> None:
        if self.run.state.best is None and self.watched:
            self.kept.load_state_dict(self.average.state_dict())
        if self.workers.rank == 0:
            groups = {name: model.network.state_dict() for name, model in self._models().items()}
            groups["optimiser"] = self.optimiser.tensors()
            hardware = {"hardware": devices.hardware(self.workers.device)}
            self.run.save(groups, checkpoint.describe(self.live) | hardware)


def _can_compile() -> bool:
    """`torch.compile` needs Triton, and Triton needs a C compiler."""
    compilers = os.environ.get("CC", "gcc"), "clang"
    if find_spec("triton") and any(map(shutil.which, compilers)):
        return True
    log.info("not compiling the network, for want of Triton or a C compiler")
    return False


def _show(bar: tqdm, run: Run) -> None:
    """A report goes beside the bar or, where there is no terminal for one, on a line of its own."""
    row = run.state.history[-1]
    if bar.disable:
        values = ", ".join(f"{name} {value:.5g}" for name, value in row.items())
        log.info(f"{min(run.progress, 1):4.0%}: {values}")
    else:
        bar.set_postfix(row, refresh=False)
