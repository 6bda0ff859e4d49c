"""The experiments that take longer than a book build. Each returns rows of plain values."""

import io
from itertools import count
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

import ubsn
from research.study import Rows, Study
from ubsn import checkpoint, evaluation
from ubsn.analysis import efficiency
from ubsn.book import best_blur, in_training, log_of, narrow, noisy_score, score, share_within
from ubsn.book.data import Pairs
from ubsn.book.results import PEERS, record_path, results_folder
from ubsn.files import atomic
from ubsn.networks import NETWORKS
from ubsn.networks.base import Inference
from ubsn.networks.model import Denoiser

TINY_RUN: dict[str, Any] = {"steps": 1, "crop": 24, "batch": 1}


SHALLOW_PD: dict[str, Any] = {"depth": 2, "extra": (), "crop": 120, "batch": 2}
MOSAICS: dict[str, Any] = {"mosaic": True, "recolour": False}
"""Together, the short runs' PD recipe: the default's network on the paper's mosaics."""


def _sized(study: Study, **settings: Any) -> dict[str, Any]:
    return settings | {"minutes": None} | TINY_RUN if study.tiny else settings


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
            return {} if next(reports) % every else {"psnr": score(model, pairs, refinements=0)}

        model = ubsn.train(
            study.data, run, preset, observe=observe, **_sized(study, minutes=2, **changes)
        )
        *log, last = log_of(run)
        if "psnr" not in last:
            last["psnr"] = score(model, pairs, refinements=0)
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
            model = ubsn.train(study.data, runs / str(number), **_sized(study, **common, **changes))
            scores[name] = score(model, pairs, refinements=0)
            if "PD" in name:
                scores[f"{name}, with R3"] = score(model, pairs)
        teacher = ubsn.load(runs / "0")
        scores["one pass, not four"] = score(teacher, pairs, passes=1)
        scores["no final blur"] = score(teacher, pairs, smooth=False)
        scores["with R3"] = score(teacher, pairs, refinements=8)
        for name, share in (("distilled on real pairs", 0.0), ("distilled with new noise", 0.8)):
            settings = _sized(study, **common, simulate=share, batch=6)
            scores[name] = score(
                ubsn.distill(study.data, teacher, runs / str(share), **settings), pairs
            )
        yield from (
            {"variant": k, "seed": seed, "psnr": v, "blocks": len(pairs)} for k, v in scores.items()
        )


def peers(study: Study) -> Rows:
    """The four blind-spot networks at a quarter of their width, each trained for 600 steps."""
    pairs = study.blocks(24, 128)
    for name in PEERS:
        shape = {"depth": None, "extra": None} if name == "ubsn" else {}
        settings = _sized(
            study, network=name, steps=600, crop=80, batch=2, loss="l1", **MOSAICS, **shape
        )
        model = ubsn.train(study.data, study.scratch / name, "pd", **settings)
        ubsn.save(model, results_folder() / "weights" / f"{name}.safetensors", half=True)
        yield {
            "network": name,
            "parameters": sum(p.numel() for p in model.parameters()),
            "psnr": score(model, pairs, refinements=0),
            "psnr_r3": score(model, pairs),
            "noisy": noisy_score(pairs),
            "blocks": len(pairs),
        }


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


PAPER_SHAPE: dict[str, Any] = {"width": 32, "depth": 4, "extra": (5, 3), "loss": "l1"}
ARMS: dict[str, dict[str, Any]] = {
    "ubsn": PAPER_SHAPE,
    **{name: {"network": name, "width": 32, "loss": "l1"} for name in PEERS[1:]},
    "plain PD": PAPER_SHAPE | {"randomize": False},
    "doubling width": PAPER_SHAPE | {"width": (23, 46, 92, 184)},  # at about the same MACs
    "no extra layers": PAPER_SHAPE | {"extra": ()},
}


def claims(study: Study) -> Rows:
    """Narrow networks by the paper's method, for 15 minutes each, with three seeds."""
    pairs = study.blocks()
    images = study.images(side=96)
    for seed in range(study.size(3, 1)):
        for number, (name, changes) in enumerate(ARMS.items()):
            settings = _sized(study, minutes=15, seed=seed, **changes)
            run = study.scratch / f"claims-{number}-{seed}"
            model = ubsn.train(study.data, run, "pd", **settings)
            yield {
                "variant": name,
                "seed": seed,
                "psnr": score(model, pairs, refinements=0),
                "psnr_r3": score(model, pairs),
                "near": 100 * share_within(ubsn.erf(model, images, magnitude=True), 4),
                "blocks": len(pairs),
            }


def costs(study: Study) -> Rows:
    """The paper's efficiency protocol. On a processor the peers get a tenth of its updates."""
    for name in NETWORKS:
        steps = 1000 if name == "ubsn" or torch.cuda.is_available() else 100
        yield efficiency.profile(name, study.size(steps, 1), side=study.size(256, 32))


def five_minutes(study: Study) -> Rows:
    """`ubsn train` with no options, on the book's camera data."""
    model = ubsn.train(study.data, study.scratch / "five-minutes", **_sized(study))
    yield _against_blur("camera sRGB", model, study.blocks(160))


def _against_blur(kind: str, model: Denoiser, pairs: Pairs) -> dict[str, Any]:
    scores = {
        "noisy": noisy_score(pairs),
        "blur": best_blur(pairs),
        "shipped": score("default", pairs),
    }
    scores["trained"] = score(model, pairs)
    return {"kind": kind, "images": len(pairs)} | scores


def shipped(study: Study) -> Rows:
    """The scores on the model cards."""
    few, every = study.blocks(16), study.size(1, 10**6)
    jpegs = [(_jpeg(noisy), clean) for noisy, clean in study.blocks(40)]
    for name in checkpoint.SHIPPED:
        model, scores = ubsn.load(name), evaluation.score(study.data, name, every=every)
        row = {"model": name, "psnr": scores.psnr, "ssim": scores.ssim, "blocks": scores.count}
        row |= {"noisy": scores.noisy_psnr, "jpeg": score(name, jpegs), "jpeg_blocks": len(jpegs)}
        row["jpeg_noisy"] = noisy_score(jpegs)
        if name == "ubsn":
            row |= {"few": len(few), "few_own": score(model, few)}
            row["few_paper"] = score(model, few, **vars(Inference()))
        yield row


def _jpeg(image: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=90)
    return np.asarray(Image.open(file))
