"""The speed table: each path beside the plain baseline, in one run.

A plain pass is the paper's network as stock PyTorch layers on one block. The authors' release
spends 27 of them on a block, and a plain step plus two passes on a training step.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

import ubsn
from research.study import Rows, Study
from ubsn import devices, formats, pixels, shuffle
from ubsn.book import log_of
from ubsn.data import patches, samples
from ubsn.training.settings import PRESETS

# A child's peak memory starts from its parent's, so a small process does the launching.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
said = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE).stdout.split()
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(float(said[0]) if len(said) == 1 else time.perf_counter() - start, peak)
"""
LARGE = """
import sys, time, numpy as np, ubsn
image = np.resize(np.load(sys.argv[1]), (int(sys.argv[2]), int(sys.argv[3]), 3))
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


def process(*arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    seconds, peak = map(float, subprocess.check_output(command).split())
    return {"seconds": seconds, "memory": peak * (1 if sys.platform == "darwin" else 1024)}


def speed(study: Study) -> Rows:
    device, side, repeats = devices.choose(), study.size(256, 32), study.size(3, 1)
    model, photo = ubsn.UBSN().to(device), samples.photograph("astronaut", 0.005)[0]
    block, crop = photo[:side, :side], torch.rand(1, 3, side - 16, side - 16, device=device)

    def step() -> None:
        model.zero_grad()
        (model(crop) - crop).abs().mean().backward()

    def row(task: str, seconds: float, against: str = "", baseline: float = 0, **more: Any) -> dict:
        return {"task": task, "seconds": seconds, "against": against, "baseline": baseline} | more

    bare = torch.no_grad()(partial(model, pixels.to_tensor(block)[None].contiguous().to(device)))
    with ubsn.direct():
        plain = timed(bare, 2 * repeats)
        released_step = timed(step, repeats) + 2 * timed(
            torch.no_grad()(partial(model, crop)), repeats
        )
    yield row("one pass of U-BSN", timed(bare, 2 * repeats), "a plain pass", plain)
    paper = timed(partial(ubsn.denoise, block, model), repeats)
    yield row("the paper's inference, one block", paper, "the release", 27 * plain)
    yield row(
        "forward and backward, 240x240", timed(step, repeats), "the release's step", released_step
    )
    steps = study.size(8, 2) * (1 if device.type == "cpu" else 25)
    ubsn.train(
        study.data,
        study.scratch / "loop",
        "paper",
        steps=steps,
        batch=1,
        crop=side - 16,
        precision="auto",
    )
    took = np.diff([[r["seconds"], r["step"]] for r in log_of(study.scratch / "loop")], axis=0)
    looped = float(np.median(took[:, 0] / took[:, 1]))
    yield row("a whole update, automatic precision", looped, "the release's step", released_step)
    default = timed(partial(ubsn.denoise, block), 20 * repeats)
    yield row("default model, one block", default, "the release", 27 * plain)

    shrink = study.size(1, 40)
    large = np.tile(photo, (3, 4, 1))[: 3000 // shrink, : 4000 // shrink]
    Image.fromarray(large).save(study.scratch / "in.jpg", quality=92)
    command = (
        "-m",
        "ubsn",
        "denoise",
        study.scratch / "in.jpg",
        "-o",
        study.scratch / "out.jpg",
        "--overwrite",
    )
    runs = sorted((process(*command) for _ in range(repeats)), key=lambda run: run["seconds"])
    yield row(
        "ubsn denoise, 12 MP JPEG, whole process",
        against="8 plain passes",
        baseline=8 * plain,
        **runs[repeats // 2],
    )
    np.save(study.scratch / "photo.npy", photo)
    for height, width in ((866, 1155), (3000, 4000), (9487, 12649)):
        cost = process("-c", LARGE, study.scratch / "photo.npy", height // shrink, width // shrink)
        cost["memory"] -= 2 * 3 * (height // shrink) * (width // shrink)
        yield row(
            f"default model, {height * width / 1e6:.0f} MP array (memory less the images)", **cost
        )

    formats.save(large, study.scratch / "large.png")
    decoding = (
        timed(partial(formats.stacks(study.scratch / "large.png")[0].read, 0), repeats)
        / large[..., 0].size
    )
    ubsn.train(study.data, study.scratch / "quick", steps=study.size(200, 1))
    last = log_of(study.scratch / "quick")[-1]
    for name, whole in (("default", last["seconds"] / last["step"]), ("paper", 4 * looped)):
        feed = timed(partial(_feed, large, name), 10 * repeats)
        feed += decoding * PRESETS[name].batch * PRESETS[name].crop ** 2
        yield row(f"decoding, crops and PD for a {name} step", feed, "the step", whole)

    images = study.images(study.size(8, 1))
    whole = timed(partial(ubsn.erf, torch.nn.Sequential(model), images), 1, False)
    yield row(
        f"ERF of U-BSN, {len(images)} blocks",
        timed(partial(ubsn.erf, model, images), 1, False),
        "whole blocks",
        whole,
    )
    pairs = timed(partial(ubsn.evaluate, study.data, every=study.size(1, 10**6)), 1, False)
    yield row(f"evaluate the default model, {len(study.blocks())} blocks", pairs)
    yield row(
        "certify U-BSN",
        timed(partial(ubsn.certify, ubsn.UBSN(width=study.size(128, 2))), 1, False),
    )
    yield row("ubsn --help", **process("-m", "ubsn", "--help"))


def _feed(image: np.ndarray, preset: str) -> None:
    settings, side = PRESETS[preset], min(PRESETS[preset].crop, *image.shape[:2])
    generators = [np.random.default_rng([0, 1, place]) for place in range(settings.batch)]
    x = torch.stack([pixels.to_tensor(patches.crop(image, side, rng)) for rng in generators])
    if settings.strides != (1,):
        shuffle.through_mosaic(torch.clone, x.requires_grad_(), 4, generators[0]).sum().backward()


def readable(row: dict[str, Any]) -> dict[str, str]:
    return {
        "task": row["task"],
        "seconds": f"{row['seconds']:.3g}",
        "baseline": f"{row['against']}, {row['baseline']:.3g}\N{NO-BREAK SPACE}s"
        if row["against"]
        else "",
        "ratio": f"{row['baseline'] / row['seconds']:,.1f}x" if row["against"] else "",
        "peak memory": f"{row['memory'] / 1e6:,.0f} MB" if "memory" in row else "",
    }
