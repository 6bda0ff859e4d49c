"""How the shipped weights are made: `python -m research.weights default|ubsn`."""

import copy
import sys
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

NARROW_UBSN = {"network": "ubsn", "width": 32, "simulate": 0.4, "batch": 8, "crop": 72}
RECIPES: dict[str, dict[str, dict[str, Any]]] = {
    "default": {
        "teacher": {"steps": 6_000},
        "first student": {"steps": 3_000, "simulate": 1.0},
        "second student": {"steps": 48_000, "batch": 16, "simulate": 0.93, "rate": 0.004},
    },
    "ubsn": {
        "narrow": NARROW_UBSN | {"steps": 12_000, "rate": 0.004},
        "widened": NARROW_UBSN | {"steps": 600, "rate": 0.0004, "width": 128},
    },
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


def make(name: str, data: str) -> None:
    """Run the stages in order. Each resumes where it was stopped."""
    model, stages = None if name == "default" else ubsn.load("default"), []
    for stage, settings in RECIPES[name].items():
        run = RUNS / name / stage.replace(" ", "-")
        if model is None:
            model = ubsn.train(data, run, **settings)
        elif stage == "widened":
            model = ubsn.distill(data, "default", run, module=widened(model), **settings)
        else:
            model = ubsn.distill(data, model, run, **settings)
        header = checkpoint.read(run / checkpoint.NAME)[1]
        cost = {"seconds": header["state"]["seconds"], "hardware": header["hardware"]}
        stages.append({"stage": stage, "settings": settings, **cost})
        model = ubsn.load(run)
    assert model is not None
    if name == "default":
        model, later = tuned(model, data)
        stages += later
    ubsn.save(model, checkpoint.locate(name), half=True, stages=stages)


def tuned(student: Denoiser, data: str) -> tuple[Denoiser, list[dict[str, Any]]]:
    """The default model's two networks, and the stages that made them from the student."""
    model = tuning.from_student(student)
    drawings = examples.draw_scenes()
    lessons = tuning.lessons_by_side(tuning.taught(data, student))
    earlier = {"second student": copy.deepcopy(model.network.colour)}
    stages = []
    for name, stage in TUNING.items():
        path = RUNS / "default" / f"{name.replace(' ', '-')}.safetensors"
        stages.append({"stage": name} | tuning.tune(model, stage, drawings, lessons, path))
        earlier[name] = copy.deepcopy(getattr(model.network, stage.network))
    for network, (name, share) in zip(model.network.children(), AVERAGING.items(), strict=True):
        tuning.move_towards(network, earlier[name], share)
    averaging = {"stage": "averaging", "settings": AVERAGING, "seconds": 0}
    return model, [*stages, stages[-1] | averaging]


@torch.no_grad()
def widened(narrow: UBSN) -> UBSN:
    """The paper's network, computing what a narrow one does: the old units ignore the new ones."""
    torch.manual_seed(0)
    wide = UBSN()
    start.near_identity(wide)
    wide.range, wide.inference = narrow.range, narrow.inference
    for (name, big), small in zip(wide.named_parameters(), narrow.parameters(), strict=True):
        old = big[: len(small)].zero_()
        if small.ndim == 1:
            old.copy_(small)
        else:  # A decoder layer reads the coarser level first, and the skip's channels last.
            skip = narrow.options["width"] * name.startswith("decoder")
            first, last = small.shape[1] - skip, big.shape[1] - wide.options["width"]
            old[:, :first] = small[:, :first]
            if skip:
                old[:, last : last + skip] = small[:, first:]
    return wide


if __name__ == "__main__":
    folder = from_environment().sidd
    require(folder, "the shipped models learn from SIDD: run `make data`, or give SIDD=DIR")
    make(sys.argv[1], folder)
