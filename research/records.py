"""Run studies, and write down how: `python -m research.records NAME...`."""

import argparse
import json
import os
import time
from collections.abc import Callable

import pandas as pd
import torch

from research import bench, comparison, learning, studies
from research.default import quality
from research.study import Rows, Study, from_environment
from ubsn import book, devices
from ubsn.book.results import PEERS, has_record, record_path
from ubsn.errors import require
from ubsn.files import atomic

STUDIES: dict[str, Callable[[Study], Rows]] = {
    "recipes": studies.recipes,
    "ablations": studies.ablations,
    "reproduction": studies.reproduction,
    "claim-pd": comparison.against("plain PD", seeds=3),
    "claim-peers": comparison.against(*PEERS[1:], seeds=2, keep=True),
    "claim-width": comparison.against("doubling width", seeds=3),
    "claim-extra": comparison.against("no extra layers", seeds=3),
    "erf": studies.erf,
    "five-minutes": studies.five_minutes,
    "own-data": learning.own_data,
    "shipped": studies.shipped,
    "quality": quality.quality,
    "costs": studies.costs,
    "speed": bench.speed,
}
ON_GPU = "costs", "speed"
OTHER_DATA = {"costs": "synthetic", "own-data": "FMD micrographs", "quality": "the sets named"}
"""For the studies that do not use the book's data."""


def compute(name: str, study: Study, suffix: str = "") -> None:
    start = time.perf_counter()
    rows = list(STUDIES[name](study))
    record = {
        "command": "make gpu" if suffix else f"make records STUDIES={name}",
        "data": OTHER_DATA.get(name, study.source),
        "seeds": sorted({row.get("seed", 0) for row in rows}),
        "hardware": devices.hardware(),
        "seconds": round(time.perf_counter() - start),
        "rows": rows,
    }
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.5g}"))
    with atomic(record_path(name + suffix)) as draft:
        draft.write_text(json.dumps(rounded, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*STUDIES, "all", "missing", "bench", "gpu"])
    names = parser.parse_args().names
    study = from_environment()
    if names == ["bench"]:
        rows = map(book.readable_speed, bench.speed(study))
        print(pd.DataFrame(rows).to_string(index=False), devices.hardware(), sep="\n")
    elif names == ["gpu"]:
        require(torch.cuda.is_available(), "there is no CUDA device")
        for name in ON_GPU:
            compute(name, study, "-cuda")
    else:
        for name in _chosen(names):
            compute(name, study)


def _chosen(names: list[str]) -> list[str]:
    """`quality` needs images that only UBSN_SHARED has, so without it only its name asks for it."""
    possible = [name for name in STUDIES if name != "quality" or os.environ.get("UBSN_SHARED")]
    if "missing" in names:
        return [name for name in possible if not has_record(name)]
    return possible if "all" in names else names


if __name__ == "__main__":
    main()
