"""From a one-pass student to the default model: both networks start from it, and are tuned."""

import copy
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from tqdm import tqdm

import ubsn
from research.default.examples import Drawings, Examples
from ubsn import checkpoint, devices
from ubsn.data import sources
from ubsn.data.patches import Patches
from ubsn.networks import build
from ubsn.networks.model import Denoiser
from ubsn.training.optimisers import Optimiser
from ubsn.training.renoise import Lessons
from ubsn.training.settings import Settings

BATCHES = {96: 6, 64: 12}
"""Steps alternate between these sides and numbers of crops."""
FLOORS = {"colour": 6e-5, "grey": 1.5e-4}
"""The loss is the PSNR, except that a mean squared error under this counts for little."""
SAVE_STEPS = 100


@dataclass(frozen=True)
class Stage:
    network: str
    """`colour` or `grey`."""
    steps: int
    rate: float
    last_rate: float
    """The rate falls to this in a straight line."""
    seed: int
    shares: dict[str, int]


def from_student(student: Denoiser) -> Denoiser:
    """The grey network begins as the student with its three colours tied together."""
    model = build("general", width=student.network.widths[0])
    colour = student.network.state_dict()
    grey = dict(colour)
    grey["head.weight"] = colour["head.weight"][:, :12].unflatten(1, (3, 4)).sum(1)
    for name in ("tail.weight", "tail.bias"):
        grey[name] = colour[name].unflatten(0, (3, 4)).mean(0)
    for network, weights in ((model.network.colour, colour), (model.network.grey, grey)):
        added = network.head.in_channels - weights["head.weight"].shape[1]
        head = F.pad(weights["head.weight"], (0, 0, 0, 0, 0, added))
        network.load_state_dict(network.state_dict() | weights | {"head.weight": head})
    return model


def taught(data: str | Path, student: Denoiser) -> list[np.ndarray]:
    """Each noisy training block, with the student's result as three more channels."""
    blocks = [plane for item in sources.items(data, "train") for plane in item.noisy()]
    noisy = (block / np.float32(255) for block in tqdm(blocks, "teaching", disable=None))
    return [np.dstack([x, ubsn.denoise(x, student, rescale=False)]) for x in noisy]


def lessons_by_side(pairs: list[np.ndarray]) -> dict[int, Lessons]:
    """They share the shrunk scenes, which are large."""
    largest = Lessons(Patches(pairs, max(BATCHES)), simulate=1)
    lessons = {side: copy.copy(largest) for side in BATCHES}
    for side, lesson in lessons.items():
        lesson.side = side
        lesson.patches = Patches(pairs, side)
    return lessons


def tune(
    model: Denoiser, stage: Stage, drawings: Drawings, lessons: dict[int, Lessons], path: Path
) -> dict[str, Any]:
    """Run or resume a stage on one of the model's networks, and say what it cost."""
    network = getattr(model.network, stage.network).to(memory_format=torch.channels_last).train()
    optimiser = Optimiser(network, Settings(rate=stage.rate), torch.float32)
    done, seconds = 0, 0.0
    if path.exists():
        tensors, header = checkpoint.read(path)
        network.load_state_dict(checkpoint.subset(tensors, "network."))
        optimiser.restore(checkpoint.subset(tensors, "optimiser."))
        done, seconds = header["step"], header["seconds"]

    channels = 3 if stage.network == "colour" else 1
    for step in tqdm(range(done + 1, stage.steps + 1), stage.network, disable=None):
        start = time.process_time()
        side, count = list(BATCHES.items())[step % 2]
        examples = Examples(drawings, lessons[side], channels, stage.shares)
        rng = np.random.default_rng([stage.seed, step])
        batch = [examples.draw(rng) for _ in range(count)]
        _loss(network, batch, FLOORS[stage.network]).backward()
        optimiser.step(step, (step - 1) / stage.steps * (1 - stage.last_rate / stage.rate))
        seconds += time.process_time() - start
        if step % SAVE_STEPS == 0 or step == stage.steps:
            tensors = {f"network.{name}": value for name, value in network.state_dict().items()}
            tensors |= {f"optimiser.{name}": value for name, value in optimiser.tensors().items()}
            checkpoint.write(path, tensors, {"step": step, "seconds": seconds})
    hardware = devices.hardware(torch.device("cpu"))
    return {"settings": asdict(stage), "seconds": seconds, "hardware": hardware}


@torch.no_grad()
def move_towards(network: nn.Module, other: nn.Module, share: float) -> None:
    for ours, theirs in zip(network.parameters(), other.parameters(), strict=True):
        ours.lerp_(theirs, share)


def _loss(network: nn.Module, examples: list[Any], floor: float) -> torch.Tensor:
    noisy, target, boost = (
        torch.from_numpy(np.stack(part)).float() for part in zip(*examples, strict=True)
    )
    error = network(noisy, boost[:, None, None, None]) - target
    return 0.1 * torch.log1p(error.square().mean((1, 2, 3)) / floor).mean()
