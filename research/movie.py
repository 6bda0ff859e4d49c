"""A long movie through `noise`, `train` and `denoise`: `python -m research.movie [GIGABYTES]`.

The network is as small as one can be and takes a few steps. What is measured is therefore the
way from file to file, and whether memory stays level while time grows with the length.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from torch import nn

from research.processes import process
from research.study import Rows, Study
from ubsn.networks.blindspot import BlindConv

STEPS = 20


def network() -> nn.Module:
    """One layer that sees the eight neighbours of a pixel."""
    return BlindConv(channels=1, dilation=1)


def frames(count: int, side: int) -> Iterator[np.ndarray]:
    """A drifting pattern in photon noise. Each frame is a window of one larger noisy image."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[: 3 * side, : 3 * side]
    scene = rng.poisson(300 + 200 * np.sin(x / 23) * np.cos(y / 31)).astype(np.uint16)
    for top, left in rng.integers(2 * side, size=(count, 2)):
        yield scene[top : top + side, left : left + side]


def measure(folder: Path, size: float, side: int) -> Rows:
    """Time and peak memory of each command, as a process, on a movie of about so many bytes."""
    source, run = folder / "movie.tif", folder / "run"
    count = int(size) // (2 * side**2)
    shape = count, side, side
    tifffile.imwrite(source, frames(count, side), shape=shape, dtype="u2", bigtiff=True)
    small = ["--network", "research.movie:network"]
    commands = {
        "noise": [],
        "train": ["-o", run, "--steps", STEPS, *small],
        "denoise": ["-o", folder / "denoised.tif", "--model", run, *small],
    }
    stored = source.stat().st_size
    for command, arguments in commands.items():
        task = f"ubsn {command}, a movie of {stored / 1e9:.2g} GB"
        task += "" if command == "noise" else ", a network of one layer"
        measured = process("-m", "ubsn", command, source, *arguments)
        yield {"task": task, "command": command, "bytes": stored, "planes": count} | measured


def movie(study: Study, gigabytes: float = 5.0) -> Rows:
    """At a tenth of the length, and at the whole. It needs twice the movie's size on disk."""
    whole = study.size(gigabytes * 1e9, 1e6)
    for size in (whole / 10, whole):
        with TemporaryDirectory(dir=study.scratch) as folder:
            yield from measure(Path(folder), size, side=study.size(512, 64))


if __name__ == "__main__":
    for row in movie(Study(), *map(float, sys.argv[1:])):
        times = f"{row['seconds']:.1f} s ({row['processor_seconds']:.1f} of the processor)"
        print(f"{row['task']}: {times}, {row['memory'] / 1e9:.2f} GB of memory", flush=True)
