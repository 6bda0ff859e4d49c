"""What a study runs with: its data, its size and a folder to work in."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from ubsn import book
from ubsn.book.data import Pairs
from ubsn.data import samples, sidd
from ubsn.errors import require
from ubsn.files import atomic

type Rows = Iterator[dict[str, Any]]
ROOT = Path(__file__).resolve().parents[1]
RUNS = ROOT / "runs"


@dataclass(frozen=True)
class Study:
    sidd: str = ""
    """A folder of SIDD data, or nothing for the simulated camera."""
    tiny: bool = False
    """Shrinks every experiment until it only shows that the code runs."""

    def __post_init__(self) -> None:
        split = not self.sidd or Path(self.sidd, "val").is_dir() or sidd.find(Path(self.sidd))
        require(split, f"{self.sidd} holds neither train/ and val/ nor SIDD's validation files")

    def size[T](self, full: T, tiny: T) -> T:
        return tiny if self.tiny else full

    def training(self, **settings: Any) -> dict[str, Any]:
        """These settings or, in a tiny study, those of a single small step."""
        return settings | self.size({}, {"minutes": None, "steps": 1, "crop": 24, "batch": 1})

    @cached_property
    def scratch(self) -> Path:
        return book.scratch()

    @property
    def runs(self) -> Path:
        """Where a long study keeps what it has finished, so that it can resume."""
        return self.scratch if self.tiny else RUNS

    @cached_property
    def data(self) -> Path:
        if self.tiny and not self.sidd:
            return samples.write_blocks(self.scratch / "blocks", train=2, val=1)
        return book.folder(self.sidd)

    @property
    def source(self) -> str:
        return book.source(self.sidd)

    def blocks(self, count: int = 160, side: int = 256) -> Pairs:
        """Noisy and clean validation blocks, spread evenly; by default all that are scored."""
        return book.pairs(self.sidd, self.size(count, 1), self.size(side, 64))

    def images(self, count: int = 160, side: int = 256) -> Tensor:
        return book.images(self.sidd, self.size(count, 1), self.size(side, 64))


def kept(path: Path, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The row in this file, which is first computed if it is not there."""
    if not path.exists():
        row = compute()
        with atomic(path) as draft:
            draft.write_text(json.dumps(row))
    return json.loads(path.read_text())


def from_environment() -> Study:
    """On the folder that the variable SIDD names. Without it, any SIDD in `data/` serves."""
    if given := os.environ.get("SIDD"):
        return Study(str(Path(given).expanduser().resolve()))
    return Study(str(ROOT / "data") if sidd.find(ROOT / "data") else "")
