"""Scores of a model on noisy and clean pairs, and the SIDD benchmark's submission."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ubsn import checkpoint, metrics
from ubsn.data import sidd, sources
from ubsn.denoising.arrays import denoise, denoise_planes


@dataclass(frozen=True)
class Scores:
    """Means over the images, with what they were taken on."""

    psnr: float
    """In decibels."""
    ssim: float
    """By the convention below."""
    count: int
    """The number of images."""
    noisy_psnr: float
    """Of the inputs, for comparison."""
    data: str
    """The path that was given."""
    split: str
    """Which of its images were scored."""
    convention: str = metrics.CONVENTION

    def __str__(self) -> str:
        return (
            f"PSNR {self.psnr:.2f} dB (noisy: {self.noisy_psnr:.2f}), SSIM {self.ssim:.4f}\n"
            f"{self.count} images of {self.data} ({self.split}); {self.convention}"
        )


def score(
    data: str | Path,
    model: checkpoint.Model = "default",
    seed: int = 0,
    split: sources.Split = "val",
    every: int = 1,
) -> Scores:
    """`evaluate`, for data in which every image must have a clean one."""
    items = sources.items(data, split)[::every]
    pending = []
    with ThreadPoolExecutor(1) as scorer:
        for item in tqdm(items, "scoring", leave=False, disable=None):
            for noisy, denoised, clean in _denoised(item, model, seed):
                pending.append(scorer.submit(_score, noisy, denoised, clean))
                if len(pending) > 2:
                    pending[-3].result()  # so that few images wait in memory
    psnr, ssim, noisy_psnr = np.mean([job.result() for job in pending], 0).tolist()
    name: str = split if items[0].path.suffix.lower() == ".mat" else "every pair"
    if every > 1:
        name += f", one in {every}"
    return Scores(psnr, ssim, len(pending), noisy_psnr, str(data), name)


def _denoised(
    item: sources.Item, model: checkpoint.Model, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each plane of a file: noisy, denoised as part of its stack, and clean."""
    pairs = sources.pairs([item])
    for stack in item.stacks():
        if len(stack) == 1:  # A photograph need not be decoded twice.
            noisy, clean = next(pairs)
            yield noisy, denoise(noisy, model, seed, alpha=0), clean
            continue
        resolved = checkpoint.resolve(model, channels=stack.shape[3])
        results = denoise_planes(stack, resolved, seed, ordered=stack.ordered)
        for (noisy, clean), denoised in zip(islice(pairs, len(stack)), results, strict=True):
            yield noisy, denoised, clean


def _score(noisy: np.ndarray, denoised: np.ndarray, clean: np.ndarray) -> tuple[float, ...]:
    return metrics.psnr(denoised, clean), metrics.ssim(denoised, clean), metrics.psnr(noisy, clean)


def submit(data: Path, model: checkpoint.Model, output: Path, seed: int = 0) -> int:
    """Write `SubmitSrgb.csv` for the benchmark's blocks, or else for all of `data` in order."""
    items = sources.items(sidd.find(data, sidd.BENCHMARK) or data, "all")
    stacks = (stack for item in tqdm(items, "denoising", disable=None) for stack in item.stacks())
    results = (denoise(block, model, seed) for stack in stacks for block in stack)
    return sidd.write_submission(results, output)
