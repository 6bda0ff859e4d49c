"""The speed table: each path beside the plain baseline, in one run.

A plain pass is the paper's network as stock PyTorch layers on one block. The authors' release
spends 27 of them on a block, and a plain step plus two passes on a training step.
"""

import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import torch
from PIL import Image

import ubsn
from research import movie
from research.processes import process
from research.study import Rows, Study
from ubsn import devices, pixels
from ubsn.book import log_of
from ubsn.data import samples

ARRAY = """
import sys, time, numpy as np, ubsn
image = np.tile(np.load(sys.argv[1]), (int(sys.argv[2]), int(sys.argv[2]), 1))
ubsn.denoise(image[:8, :8])
start = time.perf_counter()
ubsn.denoise(image)
print(time.perf_counter() - start)
"""


def timed(job: Callable[[], object], repeats: int, warm: bool = True) -> float:
    """The median, in seconds."""
    times = []
    for _ in range(repeats + warm):
        start = time.perf_counter()
        job()
        devices.synchronise(devices.choose())
        times.append(time.perf_counter() - start)
    return float(np.median(times[warm:]))


def row(task: str, seconds: float, against: str = "", baseline: float = 0, **more: Any) -> dict:
    return {"task": task, "seconds": seconds, "against": against, "baseline": baseline} | more


def speed(study: Study) -> Rows:
    photo = samples.photograph("astronaut", 0.005)[0]
    side = study.size(256, 32)
    block = photo[:side, :side]
    model = ubsn.UBSN().to(devices.choose())
    bare = torch.no_grad()(
        partial(model, pixels.to_tensor(block)[None].contiguous().to(model.device))
    )
    repeats = study.size(3, 1)
    with ubsn.direct():
        plain = timed(bare, repeats)
    yield row("one pass of U-BSN", timed(bare, repeats), "a plain pass", plain)
    paper = timed(partial(ubsn.denoise, block, model), repeats)
    yield row("the paper's inference, one block", paper, "the release", 27 * plain)
    default = timed(partial(ubsn.denoise, block), 10 * repeats)
    yield row("default model, one block", default, "the release", 27 * plain)
    yield from _training(study, model, side - 16)
    yield from _files(study, photo, plain)
    yield from (row(**measured) for measured in movie.movie(study))
    yield from _tools(study, model)


def _training(study: Study, model: ubsn.UBSN, side: int) -> Rows:
    crop = torch.rand(1, 3, side, side, device=model.device)
    repeats = study.size(2, 1)

    def step() -> None:
        model.zero_grad()
        (model(crop) - crop).abs().mean().backward()

    with ubsn.direct():
        passes = 2 * timed(torch.no_grad()(partial(model, crop)), repeats, warm=False)
        released = timed(step, repeats) + passes
    yield row("forward and backward, 240x240", timed(step, repeats), "the release's step", released)

    steps = study.size(5, 2) * (1 if model.device.type == "cpu" else 40)
    run = study.scratch / "loop"
    ubsn.train(study.data, run, "paper", steps=steps, batch=1, crop=side, precision="auto")
    took = np.diff([[report["seconds"], report["step"]] for report in log_of(run)], axis=0)
    update = float(np.median(took[:, 0] / took[:, 1]))
    yield row("a whole update, automatic precision", update, "the release's step", released)


def _files(study: Study, photo: np.ndarray, plain: float) -> Rows:
    """The default model on what people bring."""

    def denoise(source: Path) -> dict[str, Any]:
        out = source.with_stem(f"{source.stem}-denoised")
        return process("-m", "ubsn", "denoise", source, "-o", out, "--overwrite")

    large = np.tile(photo, (3, 4, 1))[: study.size(3000, 75), : study.size(4000, 100)]
    jpeg = study.scratch / "photograph.jpg"
    Image.fromarray(large).save(jpeg, quality=92)
    runs = sorted((denoise(jpeg) for _ in range(study.size(3, 1))), key=lambda run: run["seconds"])
    baseline: dict[str, Any] = {"against": "a plain pass", "baseline": plain}
    yield row("ubsn denoise, 12 MP JPEG, whole process", **runs[len(runs) // 2], **baseline)

    folder = study.scratch / "folder"
    folder.mkdir()
    for index in range(10):
        shutil.copy(jpeg, folder / f"{index}.jpg")
    cost = denoise(folder)
    cost["seconds"] /= 10
    cost["processor_seconds"] /= 10
    yield row("the same, for each of a folder of ten", **cost, **baseline)

    counts = np.random.default_rng(0).poisson(large[..., 1] / 4)
    grey = (100 + 16 * counts).astype(np.uint16)
    tifffile.imwrite(study.scratch / "grey.tif", grey)
    yield row(
        "ubsn denoise, 12 MP 16-bit grey TIFF", **denoise(study.scratch / "grey.tif"), **baseline
    )

    corners = np.random.default_rng(0).integers(len(grey) - 64, size=(study.size(5000, 5), 2))
    planes = np.stack([grey[top : top + 64, left : left + 64] for top, left in corners])
    tifffile.imwrite(study.scratch / "stack.tif", planes, imagej=True, metadata={"axes": "TYX"})
    yield row(
        "ubsn denoise, 5,000 planes of 64x64", **denoise(study.scratch / "stack.tif"), **baseline
    )

    np.save(study.scratch / "photograph.npy", large)
    cost = process("-c", ARRAY, study.scratch / "photograph.npy", 2)
    cost["memory"] -= 2 * 4 * large.nbytes
    yield row("default model, 48 MP array (memory less the images)", **cost)


def _tools(study: Study, model: ubsn.UBSN) -> Rows:
    once = partial(timed, repeats=1, warm=False)
    images = study.images(2)
    whole = once(partial(ubsn.erf, torch.nn.Sequential(model), images))
    cropped = once(partial(ubsn.erf, model, images))
    yield row(f"ERF of U-BSN, {len(images)} blocks", cropped, "whole blocks", whole)
    scoring = once(partial(ubsn.evaluate, study.data, every=study.size(1, 10**6)))
    yield row(f"evaluate the default model, {len(study.blocks())} blocks", scoring)
    yield row("certify U-BSN", once(partial(ubsn.certify, ubsn.UBSN(width=study.size(128, 2)))))
    yield row("ubsn --help", **process("-m", "ubsn", "--help"))
