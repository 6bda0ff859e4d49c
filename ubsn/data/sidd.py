"""The official files of SIDD (Abdelhamed, Lin and Brown, CVPR 2018)."""

import base64
import csv
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from ubsn.errors import reading, require
from ubsn.files import atomic
from ubsn.formats.stack import Stack

NOISY, CLEAN, BENCHMARK = (
    f"{name}BlocksSrgb.mat" for name in ("ValidationNoisy", "ValidationGt", "BenchmarkNoisy")
)
SPLITS = {"train": range(0, 32, 2), "val": range(7, 32, 8), "all": range(32)}
"""Which blocks of each validation photograph are learned from, and which are scored."""
type Loader = Callable[[], list[Stack]]


def find(path: Path, name: str = NOISY) -> Path | None:
    """The `.mat` file itself, or the one of that name in a folder or just below it."""
    if path.suffix.lower() == ".mat":
        return path
    near = [*path.glob("*"), *path.glob("*/*")]
    return next((file for file in near if file.name.lower() == name.lower()), None)


def read(path: Path) -> np.ndarray:
    """`(photographs, blocks, H, W, 3)`."""
    from scipy.io import loadmat

    with reading(path):
        arrays = [value for key, value in loadmat(path).items() if not key.startswith("__")]
        fits = len(arrays) == 1 and arrays[0].ndim == 5 and arrays[0].dtype == np.uint8
        require(fits, "expected one uint8 array of photographs, blocks, height, width and colour")
    return arrays[0]


def blocks(path: Path, split: str) -> Iterator[tuple[str, Loader, Loader | None]]:
    """The name and the noisy and clean loaders of each block in the split, image-major."""
    require(path.name.lower() != CLEAN.lower(), f"{path}: these are the clean blocks; give {NOISY}")
    validation, opened = path.name.lower() == NOISY.lower(), cache(read)
    truth = find(path.parent, CLEAN) if validation else None

    def load(file: Path, index: tuple[int, int]) -> list[Stack]:
        return [Stack.of(np.ascontiguousarray(opened(file)[index])[None])]

    for index in np.ndindex(opened(path).shape[:2]):
        if not validation or index[1] in SPLITS[split]:
            name = f"{path}:{index[0] + 1:02}_{index[1] + 1:02}"
            yield name, partial(load, path, index), partial(load, truth, index) if truth else None


def write_submission(denoised: Iterable[np.ndarray], path: Path) -> int:
    """Write the benchmark's `SubmitSrgb.csv` from blocks in image-major order, and count them."""
    count = 0
    with atomic(path) as draft, draft.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["ID", "BLOCK"])
        for block in denoised:
            require(block.dtype == np.uint8, "a submission holds 8-bit blocks")
            writer.writerow([count, base64.b64encode(block.tobytes()).decode()])
            count += 1
    return count
