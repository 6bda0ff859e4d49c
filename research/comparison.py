"""The long comparison behind the paper's claims 2, 3, 5 and 6. It resumes from `runs/`.

Every network is a quarter of its published width, and trains on one thread by the preset `pd`.
"""

import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import ubsn
from research.study import RUNS, Rows, Study
from ubsn import book
from ubsn.book.results import PEERS
from ubsn.files import atomic

STEPS = 3_500
"""For each variant of U-BSN. The peers get as much time as U-BSN takes for these."""
VARIANTS: dict[str, dict[str, Any]] = {
    "ubsn": {},
    "plain PD": {"randomize": False},
    "doubling width": {"width": (23, 46, 92, 184)},  # at about the same MACs
    "no extra layers": {"extra": ()},
}
PILOT_MINUTES = 2
RATES = 0.002, 0.005
BATCHES = {"ubsn": [(48, 12), (64, 7)], "peer": [(80, 4), (120, 2)]}
"""Sides and numbers of crops. A peer's crops are larger, because it does its own PD."""
BLOCKS_OF_A_PHOTOGRAPH = 4


class Run(NamedTuple):
    variant: str
    settings: dict[str, Any]


def claims(study: Study) -> Rows:
    """Pilots choose each network's rate and batch. Then three seeds of U-BSN, and two of a peer."""
    cores = min(4, torch.get_num_threads())
    folder = study.scratch if study.tiny else RUNS / "claims" / study.source.replace(" ", "-")
    data = study.data  # Any simulated blocks are written now, and not by each worker.
    with ProcessPoolExecutor(cores, get_context("spawn"), torch.set_num_threads, (1,)) as pool:

        def finished(runs: list[Run], pilot: bool = False) -> list[dict[str, Any]]:
            return list(pool.map(partial(_row, study, data, folder, pilot), runs))

        chosen = {}
        for name in PEERS:
            pilots = _pilots(name)[: study.size(None, 1)]
            scores = [np.mean(row["psnr_r3"]) for row in finished(pilots, pilot=True)]
            chosen[name] = pilots[np.argmax(scores)].settings

        runs = [
            Run(name, chosen["ubsn"] | changes | {"steps": STEPS, "minutes": None, "seed": seed})
            for seed, (name, changes) in product(range(study.size(3, 1)), VARIANTS.items())
        ]
        ours = finished(runs)
        minutes = np.mean([row["seconds"] for row in ours if row["variant"] == "ubsn"]) / 60
        runs = [
            Run(name, chosen[name] | {"minutes": round(float(minutes), 1), "seed": seed})
            for seed, name in product(range(study.size(2, 1)), PEERS[1:])
        ]
        yield from ours + finished(runs)


def _pilots(name: str) -> list[Run]:
    common = {"network": name, "minutes": PILOT_MINUTES, "seed": 0, "hold_out": False}
    return [
        Run(name, common | {"rate": rate, "crop": crop, "batch": batch})
        for rate, (crop, batch) in product(RATES, BATCHES.get(name, BATCHES["peer"]))
    ]


def _row(study: Study, data: Path, folder: Path, pilot: bool, run: Run) -> dict[str, Any]:
    """Train and score, unless that is done. Each measure is a list, by photograph."""
    shown = {key: run.settings[key] for key in ("seed", "rate", "crop", "batch")}
    words = ["pilot"] * pilot + run.variant.split() + [str(value) for value in shown.values()]
    folder /= "-".join(words)
    scores = folder / "scores.json"
    if not scores.exists():
        model = ubsn.train(data, folder, "pd", **study.training(**run.settings))
        pairs = study.blocks(20, 128) if pilot else study.blocks()
        images = study.images(len(pairs), side=96)
        row: dict[str, Any] = {"variant": run.variant, **shown, "blocks": len(pairs)}
        row |= {key: book.log_of(folder)[-1][key] for key in ("step", "seconds")}
        starts = range(0, len(pairs), BLOCKS_OF_A_PHOTOGRAPH)
        parts = [slice(start, start + BLOCKS_OF_A_PHOTOGRAPH) for start in starts]
        row["psnr_r3"] = [book.score(model, pairs[part]) for part in parts]
        if not pilot:
            row["psnr"] = [book.score(model, pairs[part], refinements=0) for part in parts]
            bare = book.in_training(model) if run.variant == "lg-bpn" else model
            fields = (ubsn.erf(bare, images[part], magnitude=True) for part in parts)
            row["near"] = [100 * book.share_within(field, 4) for field in fields]
        with atomic(scores) as draft:
            draft.write_text(json.dumps(row))
    return json.loads(scores.read_text())
