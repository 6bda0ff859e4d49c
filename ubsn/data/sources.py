"""What a DATA argument holds: a folder of images, `noisy/` and `clean/`, or SIDD's own files."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np

from ubsn import formats
from ubsn.data import sidd
from ubsn.data.sidd import Loader
from ubsn.errors import InputError, require

type Split = Literal["train", "val", "all"]

SIDD_SHOT = re.compile(r"(\d+_)?(NOISY|GT)_SRGB_\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Item:
    """One file or block. Its loaders list stacks without alpha, and decode nothing."""

    name: str
    path: Path
    stacks: Loader
    clean: Loader | None = None

    def noisy(self) -> list[np.ndarray]:
        """Every plane at once. Use `stacks` for what may be a long movie."""
        return [plane for stack in self.stacks() for plane in stack]


def items(data: str | Path, split: Split = "all") -> list[Item]:
    """List the data without decoding it.

    The split chooses among SIDD's validation blocks, and between folders `train/` and `val/`.
    """
    path = Path(data)
    path = _child(path, "train" if split == "train" else "val") or path
    noisy, clean = _child(path, "noisy"), _child(path, "clean")
    files = formats.find(noisy or path) if path.suffix.lower() != ".mat" else []
    shots = [file for file in files if SIDD_SHOT.fullmatch(file.stem)]
    # Whole photographs are the better teachers, but scores are taken on blocks.
    blocks = None if noisy or (shots and split == "train") else sidd.find(path)
    if blocks:
        return [Item(name, blocks, load, truth) for name, load, truth in sidd.blocks(blocks, split)]
    if shots:
        truths = [file for file in shots if "GT" in file.stem.upper()]
        pairs = _pair(
            [file for file in shots if file not in truths],
            truths,
            lambda file: str(file.with_suffix("")).upper().replace("GT_SRGB", "NOISY_SRGB"),
        )
    elif noisy and clean:
        root = len(noisy.parts)
        pairs = _pair(
            files, formats.find(clean), lambda f: "/".join(f.with_suffix("").parts[root:])
        )
    else:  # Deeper `clean` folders hold targets, which must never be taken for noisy images.
        pairs = {
            f: None for f in files if "clean" not in map(str.lower, f.parts[len(path.parts) :])
        }
    require(pairs, f"{path}: no noisy PNG, JPEG, WebP or TIFF images here")
    return [_item(file, truth) for file, truth in pairs.items()]


def _item(file: Path, truth: Path | None) -> Item:
    clean = partial(formats.stacks, truth) if truth else None
    return Item(str(file), file, partial(formats.stacks, file), clean)


def pairs(found: list[Item]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each noisy plane with its clean one, read as they are asked for."""
    for item in found:
        if item.clean is None:
            raise InputError(f"{item.name}: no clean image; put one of that name in clean/")
        noisy, clean = item.stacks(), item.clean()
        require(_shapes(noisy) == _shapes(clean), f"{item.name}: the clean image has another shape")
        lengths = [list(map(len, stacks)) for stacks in (noisy, clean)]
        same_order = lengths[0] == lengths[1] or any(max(each) == 1 for each in lengths)
        require(same_order, f"{item.name}: the clean image has other axes")
        yield from zip(chain(*noisy), chain(*clean), strict=True)


def _shapes(stacks: list[formats.Stack]) -> list[tuple[int, ...]]:
    return [stack.shape[1:] for stack in stacks for _ in range(len(stack))]


def _child(folder: Path, name: str) -> Path | None:
    entries = folder.iterdir() if folder.is_dir() else ()
    return next((e for e in entries if e.name.lower() == name and e.is_dir()), None)


def _pair(
    noisy: list[Path], clean: list[Path], key: Callable[[Path], str]
) -> dict[Path, Path | None]:
    """Match files whatever their letter case and extension."""
    counts = Counter(key(file).casefold() for file in clean)
    truths = {key(file).casefold(): file for file in clean}
    for file in noisy:
        require(counts[key(file).casefold()] < 2, f"{file}: several clean images have its name")
    return {file: truths.get(key(file).casefold()) for file in noisy}
