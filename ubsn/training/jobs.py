"""Training a blind-spot network, and distilling one: from the data and settings to a model."""

import logging
from pathlib import Path
from typing import Any

from torch import nn

from ubsn import checkpoint
from ubsn.data import sources
from ubsn.errors import require
from ubsn.method.loss import Distance
from ubsn.networks import ONE_PASS_NETWORKS, design
from ubsn.networks.base import Passes
from ubsn.networks.model import OWN, UBSN, Denoiser
from ubsn.networks.peers import PEERS
from ubsn.training import start, workers
from ubsn.training.blind import BlindTask, shuffling
from ubsn.training.loop import Observer, Trainer
from ubsn.training.pool import Pool
from ubsn.training.run import Run, reserved
from ubsn.training.settings import DISTIL, Settings, configure
from ubsn.training.student import StudentTask
from ubsn.training.survey import Data
from ubsn.training.task import LOSSES, Task

log = logging.getLogger(__name__)


def train(
    data: str | Path,
    run: str | Path,
    preset: str = "default",
    *,
    module: nn.Module | None = None,
    device: str | None = None,
    observe: Observer | None = None,
    **changes: Any,
) -> Denoiser:
    """Learn to denoise from noisy images alone, and return the model. A second call resumes.

    Args:
        data: A folder of images, one holding `noisy/`, a single image or stack, or SIDD's files.
        run: The folder for the checkpoint and `metrics.jsonl`.
        preset: `default`, `pd` (randomized PD with our optimiser and batches) or `paper`.
        module: A network of your own, or a loaded one, to train on. `certify` it first. The result
            carries the preset's inference.
        device: By default CUDA, MPS or the CPU.
        observe: Called with the model at each report. The numbers that it returns by name are
            added to the log.
        changes: Any fields of `Settings`, such as `minutes=10` or `width=64`. `loss` may also be a
            function that returns a scalar for the prediction and the target, in the layers' units.
    """
    return _work(data, Path(run), preset, changes, None, module, device, observe)


def distill(
    data: str | Path,
    model: checkpoint.Model,
    run: str | Path,
    *,
    module: nn.Module | None = None,
    device: str | None = None,
    observe: Observer | None = None,
    **changes: Any,
) -> Denoiser:
    """Train a fast one-pass denoiser on what the teacher `model` makes of the noisy `data`.

    The other arguments are those of `train`. The settings that differ from the defaults are
    `network="one-pass"` at its own width of 32, `crop=64`, `rate=0.007` and `loss="psnr"`.
    """
    teacher = checkpoint.resolve(model, device)
    return _work(data, Path(run), DISTIL, changes, teacher, module, device, observe)


def _work(
    place: str | Path,
    folder: Path,
    preset: str | Settings,
    changes: dict[str, Any],
    teacher: Denoiser | None,
    module: nn.Module | None,
    device: str | None,
    observe: Observer | None,
) -> Denoiser:
    losses = dict(LOSSES)
    if callable(changes.get("loss")):
        losses["own"] = changes["loss"]
        changes = changes | {"loss": "own"}
    asked = configure(preset, **changes)
    if teacher is None:
        one_pass = asked.network in ONE_PASS_NETWORKS
        require(not one_pass, f"{asked.network} has no blind spot; distill it instead")
        require(asked.simulate is None, "simulate is a setting of distill only")
    data = Data(sources.items(place, "train"))
    digest = None if teacher is None else checkpoint.weights_digest(teacher)

    with reserved(folder):
        run = Run(folder, asked, set(changes), data, digest)
        if run.finished:
            log.info(f"{folder}: the run is finished, after {run.state.step} steps")
            return checkpoint.load(folder, module)
        require(run.settings.loss in (None, *losses), "loss=own needs a function, given in Python")
        stored = None
        if run.tensors:
            log.info(f"{folder}: resuming from step {run.state.step}")
            stored = checkpoint.load(folder, module)
        if teacher is None:
            task: Task = _blind_task(data, run, stored, module, losses)
        else:
            task = _student_task(data, run, stored, module, losses, teacher)
        with workers.joined(device) as team:
            trainer = Trainer(task, run, team)
            log.info(_summary(trainer))
            trainer.fit(observe)
    name = f"./{folder}" if str(folder) in checkpoint.SHIPPED else folder
    log.info(f"{folder}: trained for {run.state.step} steps; use it with --model {name}")
    return trainer.kept.eval()


def _blind_task(
    data: Data,
    run: Run,
    stored: Denoiser | None,
    module: nn.Module | None,
    losses: dict[str, Distance],
) -> BlindTask:
    settings = run.settings
    kinds = data.measure()
    neighbours = _neighbours(data, settings, stored or module)
    passes = PEERS[settings.network][1] if settings.network in PEERS else Passes()
    strides, _ = shuffling(settings, passes)
    span = settings.crop * (1 if settings.mosaic else max(strides))
    pool = Pool(data, span, settings.seed, settings.hold_out, neighbours)
    model = stored
    if model is None:
        planes = [plane.whole for plane in pool.window.planes]
        spots = {source.spot for source in data.sources}
        model, run.state.loss = start.blind(settings, planes, module, spots, neighbours)
    log.info("found " + " and ".join(dict.fromkeys(found.kind for found in kinds)))
    name = settings.loss or run.state.loss or "l1"
    return BlindTask(model, pool, settings, name, losses[name])


def _neighbours(data: Data, settings: Settings, given: nn.Module | None) -> int:
    """How many planes on each side the model is to use. Stacks that they cannot help get none."""
    wanted = getattr(given, "neighbours", 0) if isinstance(given, Denoiser) else settings.neighbours
    own = given is not None and not isinstance(given, Denoiser)
    if own or wanted == 0 or settings.network != "ubsn" or settings.strides != (1,):
        return 0
    found = data.compare_planes()
    return wanted or found


def _student_task(
    data: Data,
    run: Run,
    stored: Denoiser | None,
    module: nn.Module | None,
    losses: dict[str, Distance],
    teacher: Denoiser,
) -> StudentTask:
    settings = run.settings
    pool = Pool(data, settings.crop, settings.seed, settings.hold_out, neighbours=0)
    student = stored or start.student(settings, [p.whole for p in pool.window.planes], module)
    name = settings.loss or "psnr"
    return StudentTask(student, pool, settings, name, losses[name], teacher)


def _summary(trainer: Trainer) -> str:
    """What the run chose, in one line."""
    model = trainer.live
    settings = trainer.settings
    parts = ["your network" if model.name == OWN else model.name]
    if model.passes.training:
        parts.append("its own PD")
    elif settings.strides != (1,):
        kind = "randomized" if settings.randomize else "plain"
        parts.append(f"{kind} PD at strides {list(settings.strides)}")
    if model.inference.measure:
        parts.append("a blind spot for each kind of noise")
    elif isinstance(model, UBSN):
        height, width = (side or "all" for side in design.sides(model.blind_spot))
        parts.append(f"a blind spot of {height} x {width}")
    if model.neighbours:
        parts.append(f"{model.neighbours} neighbouring plane(s) on each side")
    parts.append(f"the {trainer.task.loss_name} loss")
    parts.append("bfloat16" if trainer.half else "float32")
    return f"training {', '.join(parts)}, on {trainer.workers.device}"
