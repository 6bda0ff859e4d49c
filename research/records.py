"""Run studies, and write down how: `python -m research.records NAME...`."""

import argparse
import json
import time
from collections.abc import Callable

import pandas as pd
import torch

from research import bench, studies
from research.study import Rows, Study, from_environment
from ubsn import devices
from ubsn.book.results import has_record, record_path
from ubsn.errors import require
from ubsn.files import atomic

STUDIES: dict[str, Callable[[Study], Rows]] = {
    "recipes": studies.recipes,
    "ablations": studies.ablations,
    "peers": studies.peers,
    "five-minutes": studies.five_minutes,
    "five-minutes-single": studies.five_minutes_single,
    "shipped": studies.shipped,
    "costs": studies.costs,
    "speed": bench.speed,
}
ON_GPU = "costs", "speed"
SYNTHETIC = "five-minutes-single", "costs"


def compute(name: str, study: Study, suffix: str = "") -> None:
    start = time.perf_counter()
    rows = list(STUDIES[name](study))
    record = {
        "command": "make gpu" if suffix else f"make records STUDIES={name}",
        "data": "synthetic" if name in SYNTHETIC else study.source,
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
        rows = map(bench.readable, bench.speed(study))
        print(pd.DataFrame(rows).to_string(index=False), devices.hardware(), sep="\n")
    elif names == ["gpu"]:
        require(torch.cuda.is_available(), "there is no CUDA device")
        for name in ON_GPU:
            compute(name, study, "-cuda")
    else:
        for name in STUDIES:
            if name in names or "all" in names or ("missing" in names and not has_record(name)):
                compute(name, Study(study.sidd))


if __name__ == "__main__":
    main()
