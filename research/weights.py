"""How the shipped weights are made: `python -m research.weights default|ubsn`.

The stages run in order, and each resumes from `runs/` where it was stopped.
"""

import copy
import sys
from pathlib import Path
from typing import Any

import torch

import ubsn
from research.default import examples, tuning
from research.default.tuning import Stage
from research.study import RUNS, from_environment
from ubsn import checkpoint
from ubsn.errors import require
from ubsn.networks import UBSN
from ubsn.networks.model import Denoiser
from ubsn.training import start

type Stages = list[dict[str, Any]]

LARGER = {"crop": 64, "batch": 8}
"""In smaller sub-images, most taps of the coarsest level fall outside."""
GROWING: dict[str, dict[str, Any]] = {
    "narrow": {"width": 32, "steps": 4_500},
    "half": {"width": 64, "steps": 5_000, "rate": 0.004, "seed": 1} | LARGER,
    "full": {"width": 128, "steps": 520, "rate": 0.001, "seed": 2, "recolour": 0.5} | LARGER,
    "longer": {"width": 128, "steps": 640, "rate": 0.0007, "seed": 3, "recolour": 0.25} | LARGER,
    "last": {"width": 128, "steps": 300, "rate": 0.0003, "seed": 4} | LARGER,
}
"""The stages of `ubsn`, as changes to the preset `pd`."""
DISTILLING: dict[str, dict[str, Any]] = {
    "teacher": {"steps": 6_000},
    "first student": {"steps": 3_000, "simulate": 1.0},
    "second student": {"steps": 48_000, "batch": 16, "simulate": 0.93, "rate": 0.004},
}
# The shares of each kind of example, as `examples.Examples` names them.
GREY_1 = {
    "micrograph": 48,
    "white": 29,
    "clean": 10,
    "grain": 5,
    "sensor": 2,
    "real": 1,
    "boosted": 5,
}
GREY_2 = GREY_1 | {"white": 24, "clean": 7, "grain": 10}
GREY_3 = GREY_1 | {"micrograph": 60, "white": 22, "clean": 6, "grain": 8}
COLOUR_1 = {"real": 11, "sensor": 25, "processed": 11, "white": 30, "clean": 9, "grain": 7}
COLOUR_1 |= {"micrograph": 2, "boosted": 5}
COLOUR_2 = COLOUR_1 | {"real": 22, "sensor": 30, "white": 28, "clean": 8, "micrograph": 1}
COLOUR_3 = COLOUR_2 | {"real": 20, "sensor": 90, "processed": 20}
TUNING = {
    "grey 1": Stage("grey", steps=4_300, rate=0.004, last_rate=0.0018, seed=1, shares=GREY_1),
    "grey 2": Stage("grey", steps=3_400, rate=0.0025, last_rate=0, seed=3, shares=GREY_2),
    "grey 3": Stage("grey", steps=1_800, rate=0.002, last_rate=0, seed=5, shares=GREY_3),
    "grey 4": Stage("grey", steps=900, rate=0.0015, last_rate=0, seed=6, shares=GREY_3),
    "colour 1": Stage(
        "colour", steps=4_500, rate=0.0025, last_rate=0.0015, seed=2, shares=COLOUR_1
    ),
    "colour 2": Stage("colour", steps=3_200, rate=0.0015, last_rate=0, seed=4, shares=COLOUR_2),
    "colour 3": Stage("colour", steps=500, rate=0.0005, last_rate=0, seed=7, shares=COLOUR_3),
}
AVERAGING = {"second student": 0.1, "grey 1": 0.35}
"""The shares of earlier weights in the colour and in the grey network. They make it sturdier."""
FINISHING = {
    "grey 5": Stage("grey", steps=9_000, rate=0.002, last_rate=0, seed=8, shares=GREY_3),
    "grey 6": Stage("grey", steps=3_500, rate=0.001, last_rate=0, seed=9, shares=GREY_3),
}
"""What follows the averaging."""


def paper_network(data: str) -> tuple[Denoiser, Stages]:
    """U-BSN by the paper's method. Each stage starts as the last one's network, made wider."""
    model: Any = None
    stages = []
    for stage, settings in GROWING.items():
        run = RUNS / "ubsn" / stage
        wider = model and widened(model, settings["width"])
        model = ubsn.train(data, run, "pd", module=wider, hold_out=False, **settings)
        stages.append(_described(stage, settings, run))
    return model, stages


def default_model(data: str) -> tuple[Denoiser, Stages]:
    model: Any = None
    stages = []
    for stage, settings in DISTILLING.items():
        run = RUNS / "default" / stage.replace(" ", "-")
        if model is None:
            model = ubsn.train(data, run, **settings)
        else:
            model = ubsn.distill(data, model, run, **settings)
        stages.append(_described(stage, settings, run))
    model, later = tuned(model, data)
    return model, stages + later


def _described(stage: str, settings: dict[str, Any], run: Path) -> dict[str, Any]:
    header = checkpoint.read(run / checkpoint.NAME)[1]
    cost = {"seconds": header["state"]["seconds"], "hardware": header["hardware"]}
    return {"stage": stage, "settings": settings, **cost}


def tuned(student: Denoiser, data: str) -> tuple[Denoiser, Stages]:
    """The default model's two networks, and the stages that made them from the student."""
    model = tuning.from_student(student)
    drawings = examples.draw_scenes()
    lessons = tuning.lessons_by_side(tuning.taught(data, student))
    earlier = {"second student": copy.deepcopy(model.network.colour)}

    def tune(name: str, stage: Stage) -> dict[str, Any]:
        path = RUNS / "default" / f"{name.replace(' ', '-')}.safetensors"
        cost = tuning.tune(model, stage, drawings, lessons, path)
        earlier[name] = copy.deepcopy(getattr(model.network, stage.network))
        return {"stage": name} | cost

    stages = [tune(name, stage) for name, stage in TUNING.items()]
    for network, (name, share) in zip(model.network.children(), AVERAGING.items(), strict=True):
        tuning.move_towards(network, earlier[name], share)
    stages.append(stages[-1] | {"stage": "averaging", "settings": AVERAGING, "seconds": 0})
    return model, stages + [tune(name, stage) for name, stage in FINISHING.items()]


@torch.no_grad()
def widened(narrow: UBSN, width: int) -> UBSN:
    """A wider network that computes what the narrow one does: the old units ignore the new ones."""
    torch.manual_seed(0)
    wide = UBSN(width=width)
    start.near_identity(wide)
    wide.range, wide.inference = narrow.range, narrow.inference
    for (name, big), small in zip(wide.named_parameters(), narrow.parameters(), strict=True):
        old = big[: len(small)].zero_()
        if small.ndim == 1:
            old.copy_(small)
        else:  # A decoder layer reads the coarser level first, and the skip's channels last.
            skip = narrow.options["width"] * (".decoder." in name)
            first, last = small.shape[1] - skip, big.shape[1] - width
            old[:, :first] = small[:, :first]
            if skip:
                old[:, last : last + skip] = small[:, first:]
    return wide


if __name__ == "__main__":
    folder = from_environment().sidd
    require(folder, "the shipped models learn from SIDD: run `make data`, or give SIDD=DIR")
    name = sys.argv[1]
    made, history = {"default": default_model, "ubsn": paper_network}[name](folder)
    ubsn.save(made, checkpoint.WEIGHTS / f"{name}.safetensors", half=True, stages=history)
