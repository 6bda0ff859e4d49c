"""Scores of a model on noisy and clean pairs, and the SIDD benchmark's submission."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ubsn import checkpoint, metrics
from ubsn.data import sidd, sources
from ubsn.denoising.arrays import denoise


@dataclass(frozen=True)
class Scores:
    """Means over the images, with what they were taken on."""

    psnr: float
    ssim: float
    count: int
    noisy_psnr: float
    """Of the inputs, for comparison."""
    data: str
    split: str
    convention: str = metrics.CONVENTION

    def __str__(self) -> str:
        return (
            f"PSNR {self.psnr:.2f} dB (noisy: {self.noisy_psnr:.2f}), SSIM {self.ssim:.4f}\n"
            f"{self.count} images of {self.data} ({self.split}); {self.convention}"
        )


def evaluate(
    data: str | Path,
    model: checkpoint.Model = "default",
    seed: int = 0,
    split: sources.Split = "val",
    every: int = 1,
) -> Scores:
    """Denoise each noisy image as `denoise` would, and score it against the clean one.

    Args:
        data: A folder holding `noisy/` and `clean/`, or SIDD's files.
        model: As for `denoise`.
        seed: As for `denoise`.
        split: Of SIDD's validation file, `val` takes 160 blocks and `all` takes the 1,280, half
            of which the shipped models saw in training, noisy only.
        every: Score only each so-manieth image.
    """
    items, pending = sources.items(data, split)[::every], []
    with ThreadPoolExecutor(1) as scorer:
        for noisy, clean in tqdm(sources.pairs(items), "scoring", len(items), False, disable=None):
            pending.append(
                scorer.submit(_score, noisy, denoise(noisy, model, seed, alpha=0), clean)
            )
            if len(pending) > 2:
                pending[-3].result()  # so that few images wait in memory
    psnr, ssim, noisy_psnr = np.mean([job.result() for job in pending], 0).tolist()
    name: str = split if ".mat:" in items[0].name.lower() else "every pair"
    name += f", one in {every}" * (every > 1)
    return Scores(psnr, ssim, len(pending), noisy_psnr, str(data), name)


def _score(noisy: np.ndarray, denoised: np.ndarray, clean: np.ndarray) -> tuple[float, ...]:
    return metrics.psnr(denoised, clean), metrics.ssim(denoised, clean), metrics.psnr(noisy, clean)


def submit(data: Path, model: checkpoint.Model, output: Path, seed: int = 0) -> int:
    """Write `SubmitSrgb.csv` for the benchmark's blocks, or else for all of `data` in order."""
    items = sources.items(sidd.find(data, sidd.BENCHMARK) or data, "all")
    blocks = (plane for item in tqdm(items, "denoising", disable=None) for plane in item.noisy())
    return sidd.write_submission((denoise(b, model, seed) for b in blocks), output)
