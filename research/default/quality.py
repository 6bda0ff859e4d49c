"""The default model's scores on real images, none of which it was trained on.

The variable UBSN_SHARED names a folder that holds `sidd/val/{noisy,clean}`, and `images/` with:

- `dslr/{noisy,clean}`: 20 crops of PolyU (Xu et al., 2018), which is for research only;
- `micrographs/{noisy,clean}`: 24 frames of FMD (Zhang et al., 2019), with means of 50 frames;
- `colour/`: 9 images of McMaster (Zhang et al., 2011);
- `grey/`: 12 images of BSD68 (Martin et al., 2001; Roth and Black, 2009);
- `calcium.tif`: the two-photon movie that comes with SIMA (Kaifosh et al., 2014).
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

import ubsn
from research.study import Rows, Study
from ubsn.errors import require
from ubsn.metrics import psnr

type Pairs = list[tuple[np.ndarray, np.ndarray]]
FRAME = 27
"""Its width in pixels, which is off the network's grid."""


def quality(study: Study) -> Rows:
    shared = Path(os.environ.get("UBSN_SHARED", ""))
    require((shared / "images").is_dir(), f"set UBSN_SHARED; see {__name__} for what it must hold")
    images = shared / "images"
    every = study.size(1, 10**6)
    phones = pairs(shared / "sidd" / "val", every)
    yield scores("SIDD validation", phones)
    yield scores("PolyU", pairs(images / "dslr", every))
    micrographs = pairs(images / "micrographs", every)
    yield scores("FMD", micrographs)
    yield scores("FMD, as 12 bits with an offset", micrographs, as_twelve_bits)
    yield scores("FMD, as floats", micrographs, as_floats)
    for name, folder in (("McMaster", "colour"), ("BSD68", "grey")):
        clean = read(images / folder, every)
        yield scores(f"{name}, sigma 25", with_white_noise(clean))
        # An image that comes back exactly would have no finite score.
        kept = [min(psnr(ubsn.denoise(image), image), 99) for image in clean]
        yield {"data": f"{name}, clean", "images": len(clean), "worst": min(kept)}
    losses = [frame_loss(*pair) for pair in phones[::10]]
    yield {
        "data": "SIDD in a frame",
        "images": len(losses),
        "loss": np.mean(losses),
        "worst": max(losses),
    }
    movie = tifffile.imread(images / "calcium.tif")[::every, ..., None]
    light = ubsn.denoise(movie).mean((1, 2, 3)) / movie.mean((1, 2, 3))
    yield {"data": "calcium movie", "images": len(movie), "light": np.abs(light - 1).max()}


def scores(
    data: str, pairs: Pairs, denoise: Callable[[np.ndarray], np.ndarray] = ubsn.denoise
) -> dict[str, Any]:
    before = np.array([psnr(noisy, clean) for noisy, clean in pairs])
    start = time.process_time()
    results = [denoise(noisy) for noisy, _ in pairs]
    seconds = time.process_time() - start
    megapixels = sum(len(result) * result.shape[1] for result in results) / 1e6
    after = np.array([psnr(y, clean) for y, (_, clean) in zip(results, pairs, strict=True)])
    means = {"noisy": before.mean(), "psnr": after.mean(), "seconds": seconds / megapixels}
    return {"data": data, "images": len(pairs), **means, "least_gain": (after - before).min()}


def read(folder: Path, every: int = 1) -> list[np.ndarray]:
    return [np.asarray(Image.open(path)) for path in sorted(folder.iterdir())[::every]]


def pairs(folder: Path, every: int = 1) -> Pairs:
    return list(zip(read(folder / "noisy", every), read(folder / "clean", every), strict=True))


def with_white_noise(images: list[np.ndarray]) -> Pairs:
    return [
        (_eight_bits(clean + np.random.default_rng(index).normal(0, 25, clean.shape)), clean)
        for index, clean in enumerate(images)
    ]


def as_twelve_bits(noisy: np.ndarray) -> np.ndarray:
    return _eight_bits((ubsn.denoise(noisy * np.uint16(15) + 200) - 200.0) / 15)


def as_floats(noisy: np.ndarray) -> np.ndarray:
    return _eight_bits((ubsn.denoise(noisy * np.float32(1e-4) - 3) + 3) / 1e-4)


def frame_loss(noisy: np.ndarray, clean: np.ndarray) -> float:
    """What a white frame around a colour image costs inside it, in dB."""
    framed = np.pad(noisy, ((FRAME, FRAME), (FRAME, FRAME), (0, 0)), constant_values=255)
    inside = ubsn.denoise(framed)[FRAME:-FRAME, FRAME:-FRAME]
    return psnr(ubsn.denoise(noisy), clean) - psnr(inside, clean)


def _eight_bits(x: np.ndarray) -> np.ndarray:
    return x.round().clip(0, 255).astype(np.uint8)
