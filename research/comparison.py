"""The long comparisons behind the paper's claims 2, 3, 5 and 6, each of U-BSN with other networks.

Every network is a quarter of its published width, and trains on one thread by the preset `pd`.
The studies resume from `runs/`, where they share U-BSN's runs.
"""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import ubsn
from research.study import Rows, Study, kept
from ubsn import book
from ubsn.book.results import narrow_path

MINUTES = 15
"""Of one core. A pilot's pace turns that into steps, so that a busy machine robs no run."""
VARIANTS: dict[str, dict[str, Any]] = {
    "plain PD": {"randomize": False},
    "doubling width": {"width": (23, 46, 92, 184)},  # at about the same MACs
    "no extra layers": {"extra": ()},
}
"""These take U-BSN's settings and its number of steps."""
PILOT_MINUTES = 2
RATES = 0.002, 0.005
BATCHES = {
    "ubsn": [(48, 12), (64, 7)],
    "ap-bsn": [(48, 4), (48, 8)],
    "puca": [(48, 3), (64, 2)],
    "lg-bpn": [(60, 2), (80, 2)],
}
"""Sides and numbers of crops. A slower network gets fewer pixels, so that it takes enough steps."""
BLOCKS_OF_A_PHOTOGRAPH = 4


class Run(NamedTuple):
    variant: str
    settings: dict[str, Any]
    pilot: bool = False

    @property
    def shown(self) -> dict[str, Any]:
        return {key: self.settings[key] for key in ("seed", "rate", "crop", "batch")}

    @property
    def name(self) -> str:
        words = ["pilot"] * self.pilot + self.variant.split()
        return "-".join([*words, *map(str, self.shown.values())])


def against(*others: str, seeds: int, keep: bool = False) -> Callable[[Study], Rows]:
    """The study that compares U-BSN with these variants or peers.

    With `keep`, the first seed's networks become the ones that `book.narrow` loads.
    """

    def compare(study: Study) -> Rows:
        cores = min(4, torch.get_num_threads())
        folder = study.runs / "claims" / study.source.replace(" ", "-")
        row = partial(_row, study, study.data, folder)
        with ProcessPoolExecutor(cores, get_context("spawn"), torch.set_num_threads, (1,)) as pool:

            def tuned(name: str) -> dict[str, Any]:
                """The settings of the best pilot, for as many steps as it takes in the budget."""
                if name in VARIANTS:
                    return tuned("ubsn") | VARIANTS[name]
                pilots = _pilots(name)[: study.size(None, 1)]
                rows = list(pool.map(row, pilots))
                best = np.argmax([np.mean(scores["psnr_r3"]) for scores in rows])
                steps = int(round(rows[best]["step"] * MINUTES / PILOT_MINUTES, -2))
                return pilots[best].settings | {"steps": steps, "minutes": None}

            runs = [
                Run(name, tuned(name) | {"seed": seed})
                for name, seed in product((*others, "ubsn"), range(study.size(seeds, 1)))
            ]
            yield from pool.map(row, runs)
        for run in runs:
            if keep and run.settings["seed"] == 0:
                ubsn.save(ubsn.load(folder / run.name), narrow_path(run.variant), half=True)

    return compare


def _pilots(name: str) -> list[Run]:
    common = {"network": name, "minutes": PILOT_MINUTES, "seed": 0, "hold_out": False}
    return [
        Run(name, common | {"rate": rate, "crop": crop, "batch": batch}, pilot=True)
        for rate, (crop, batch) in product(RATES, BATCHES[name])
    ]


def _row(study: Study, data: Path, folder: Path, run: Run) -> dict[str, Any]:
    """Train and score, unless that is done. Each measure is a list, by photograph."""
    folder /= run.name

    def train_and_score() -> dict[str, Any]:
        model = ubsn.train(data, folder, "pd", **study.training(**run.settings))
        pairs = study.blocks(20, 128) if run.pilot else study.blocks()
        row: dict[str, Any] = {"variant": run.variant, **run.shown, "blocks": len(pairs)}
        row["step"] = book.log_of(folder)[-1]["step"]
        starts = range(0, len(pairs), BLOCKS_OF_A_PHOTOGRAPH)
        parts = [slice(start, start + BLOCKS_OF_A_PHOTOGRAPH) for start in starts]
        row["psnr_r3"] = [book.score(model, pairs[part]) for part in parts]
        if not run.pilot:
            row["psnr"] = [book.score(model, pairs[part], refinements=0) for part in parts]
        if not run.pilot and isinstance(model, ubsn.UBSN):
            images = study.images(side=96)
            fields = (ubsn.erf(model, images[part], magnitude=True) for part in parts)
            row["near"] = [100 * book.share_within(field, 4) for field in fields]
        return row

    return kept(folder / "scores.json", train_and_score)
