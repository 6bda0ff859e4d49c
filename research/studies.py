"""The experiments that take longer than a book build. Each returns rows of plain values."""

import io
import re
import shutil
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from scipy.ndimage import median_filter

import ubsn
from research.study import Rows, Study, kept
from ubsn import devices, evaluation
from ubsn.analysis import efficiency
from ubsn.book import best_blur, in_training, log_of, narrow, noisy_score, score
from ubsn.book.results import PEERS, record_path
from ubsn.files import atomic
from ubsn.metrics import psnr, ssim
from ubsn.networks import NETWORKS
from ubsn.networks.model import Denoiser

SHALLOW_PD: dict[str, Any] = {"depth": 2, "extra": (), "crop": 120, "batch": 2}
MOSAICS: dict[str, Any] = {"mosaic": True, "recolour": 0}
"""Together, the short runs' PD recipe: the default's network on the paper's mosaics."""
BARE: dict[str, Any] = {"refinements": 0, "wiener": False}
"""Recipes are compared by their networks, without the last steps that only some of them have."""


def recipes(study: Study) -> Rows:
    """Quality against training time, on equal budgets."""
    pairs = study.blocks(24, 128)
    narrowed = {"width": 32, "crop": 120, "batch": 2}
    for number, (name, preset, changes, every) in enumerate(
        [
            ("paper", "paper", {}, 5),
            ("paper, narrowed", "paper", narrowed, 2),
            ("pd", "pd", SHALLOW_PD | MOSAICS, 2),
            ("default", "default", {}, 2),
        ]
    ):
        reports, run = count(1), study.scratch / f"recipe-{number}"

        def observe(
            model: Denoiser, reports: Any = reports, every: int = every
        ) -> dict[str, float]:
            return {} if next(reports) % every else {"psnr": score(model, pairs, **BARE)}

        model = ubsn.train(
            study.data, run, preset, observe=observe, **study.training(minutes=2, **changes)
        )
        *log, last = log_of(run)
        if "psnr" not in last:
            last["psnr"] = score(model, pairs, **BARE)
        for row in (row for row in (*log, last) if "psnr" in row):
            yield {"recipe": name, "blocks": len(pairs)} | {
                k: row[k] for k in ("step", "seconds", "psnr")
            }


VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "5x5 blind spot": {"blind_spot": 5},
    "9x9 blind spot": {"blind_spot": 9},
    "Adam at 0.001": {"optimiser": "adam", "rate": 1e-3},
    "the paper's optimiser and start": {"optimiser": "adam", "rate": 1e-4, "centre": False},
    "the paper's depth": {"depth": 4, "extra": (5, 3), "crop": 64, "batch": 6},
    "randomized PD": {"preset": "pd"} | SHALLOW_PD | MOSAICS,
    "plain PD": {"preset": "pd", "randomize": False} | SHALLOW_PD | MOSAICS,
}


def ablations(study: Study) -> Rows:
    """One change at a time, for 600 steps, with three seeds."""
    pairs = study.blocks(24)
    for seed in range(1 if study.tiny else 3):
        scores, runs, common = {}, study.scratch / f"ablation-{seed}", {"steps": 600, "seed": seed}
        for number, (name, changes) in enumerate(VARIANTS.items()):
            model = ubsn.train(
                study.data, runs / str(number), **study.training(**common, **changes)
            )
            scores[name] = score(model, pairs, **BARE)
            if "PD" in name:
                scores[f"{name}, with R3"] = score(model, pairs)
        teacher = ubsn.load(runs / "0")
        teacher.inference = replace(teacher.inference, **BARE)
        scores["one pass, not four"] = score(teacher, pairs, passes=1)
        scores["no final blur"] = score(teacher, pairs, smooth=False)
        scores["with R3"] = score(teacher, pairs, refinements=8)
        for name, share in (("distilled on real pairs", 0.0), ("distilled with new noise", 0.8)):
            settings = study.training(**common, simulate=share, batch=6)
            scores[name] = score(
                ubsn.distill(study.data, teacher, runs / str(share), **settings), pairs
            )
        yield from (
            {"variant": k, "seed": seed, "psnr": v, "blocks": len(pairs)} for k, v in scores.items()
        )


def erf(study: Study) -> Rows:
    """The mean ERFs of the shipped U-BSN and of the narrow networks, over every scored block."""
    images = study.images(side=96)
    networks = {"ubsn, full size": ubsn.load("ubsn")} | {name: narrow(name) for name in PEERS}
    in_training(networks["lg-bpn"])
    means = {}
    for name, network in networks.items():
        fields = torch.stack([ubsn.erf(network, image[None]) for image in images])
        means[f"{name}/signed"] = fields.mean(0)
        means[f"{name}/magnitude"] = fields.abs().mean(0)
        yield {"network": name, "blocks": len(images)}
    with atomic(record_path("erf").with_suffix(".safetensors")) as draft:
        save_file(means, draft)


def costs(study: Study) -> Rows:
    """The paper's efficiency protocol. On a processor the peers get a tenth of its updates.

    If it is stopped, it resumes on the same hardware with the network that it was timing.
    """
    folder = study.runs / "costs" / re.sub(r"\W+", "-", devices.hardware())
    for name in NETWORKS:
        steps = 1000 if name == "ubsn" or torch.cuda.is_available() else 100
        timing = partial(efficiency.profile, name, study.size(steps, 1), side=study.size(256, 32))
        yield kept(folder / f"{name}.json", timing)
    shutil.rmtree(folder)


def five_minutes(study: Study) -> Rows:
    """`ubsn train` with no options, on the book's camera data."""
    model = ubsn.train(study.data, study.scratch / "five-minutes", **study.training())
    pairs = study.blocks()
    yield {
        "images": len(pairs),
        "steps": log_of(study.scratch / "five-minutes")[-1]["step"],
        "noisy": noisy_score(pairs),
        "blur": best_blur(pairs),
        "unfiltered": score(model, pairs, **BARE),
        "trained": score(model, pairs),
    }


def shipped(study: Study) -> Rows:
    """The default model on SIDD's blocks, and on some of them saved as JPEG."""
    jpegs = [(_jpeg(noisy), clean) for noisy, clean in study.blocks(40)]
    scores = evaluation.score(study.data, every=study.size(1, 10**6))
    row = {"model": "default", "psnr": scores.psnr, "ssim": scores.ssim, "blocks": scores.count}
    row |= {"noisy": scores.noisy_psnr, "jpeg": score("default", jpegs), "jpeg_blocks": len(jpegs)}
    yield row | {"jpeg_noisy": noisy_score(jpegs)}


def reproduction(study: Study) -> Rows:
    """The shipped U-BSN on each scored block. A shift is the mean error, in 8-bit levels."""
    model = ubsn.load("ubsn")
    for block, (noisy, clean) in enumerate(study.blocks()):
        result = ubsn.denoise(noisy, model)
        error = result - clean.astype(float)
        median = median_filter(noisy, 7, axes=(0, 1))
        yield {
            "block": block,
            "noisy": psnr(noisy, clean),
            "psnr": score(model, [(noisy, clean)], refinements=0),
            "psnr_r3": psnr(result, clean),
            "ssim": ssim(result, clean),
            "without_cast": noisy_score([(result - error.mean((0, 1)), clean)]),
            "shift": error.mean(),
            "median_shift": median.mean() - clean.mean(),
        }


def _jpeg(image: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=90)
    return np.asarray(Image.open(file))
