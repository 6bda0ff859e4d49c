"""What `ubsn train` makes of microscopes' data with no options.

The micrographs are from the FMD data set (Zhang et al., CVPR 2019), in `images/micrographs` of the
folder that UBSN_SHARED names. The movie and the striped images are simulated from their references.
At the tiny size, a drawn micrograph stands in.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage

import ubsn
from research.study import RUNS, Rows, Study
from ubsn import formats
from ubsn.book import log_of
from ubsn.data import samples
from ubsn.errors import require

MICROSCOPES = {"confocal": "Confocal", "two-photon": "TwoPhoton", "wide-field": "WideField"}
SIGMAS = np.geomspace(0.5, 5, 14)
type Pair = tuple[np.ndarray, np.ndarray]
"""Noisy and clean, each `(planes, H, W)`."""


def own_data(study: Study) -> Rows:
    """Gains in dB over the noisy input. The runs are kept, so that the study resumes."""
    pairs = _micrographs(study)
    fields = [clean[0] for name, (_, clean) in pairs.items() if name.endswith("_1")]
    yield _row(study, "a drifting, flashing movie", {"movie": movie(fields[0])})
    yield _row(study, "white noise with row offsets", striped(fields))
    yield _row(study, "micrographs, all in one folder", pairs)
    yield _row(study, "the same folder in one minute", pairs, minutes=1)
    for label, prefix in MICROSCOPES.items():
        if some := {name: pair for name, pair in pairs.items() if name.startswith(prefix)}:
            yield _row(study, f"{label} micrographs", some)


def movie(field: np.ndarray) -> Pair:
    """48 frames of 192 pixels, at 0.3 to some 10 photons a pixel."""
    rng = np.random.default_rng(1)
    still = field[128:384, 128:384].astype(float)
    activity = ndimage.gaussian_filter(rng.normal(size=(48, *still.shape)), (1.5, 12, 12))
    light = still / np.percentile(still, 99.5) * np.exp(0.3 * activity / activity.std())
    drifted = np.stack([ndimage.shift(x, (0.2 * t, -0.3 * t)) for t, x in enumerate(light)])
    photons = 0.3 + 8 * drifted[:, 32:-32, 32:-32].clip(0)
    measured = rng.poisson(photons) + rng.normal(0, 0.7, photons.shape)
    return (200 + 40 * measured).round().astype(np.uint16), 200 + 40 * photons


def striped(fields: list[np.ndarray]) -> dict[str, Pair]:
    rng = np.random.default_rng(1)
    clean = 500 + 8.0 * np.stack(fields)[:, 128:384, 128:384]
    white = rng.normal(0, 60, clean.shape)
    offsets = rng.normal(0, 50, (len(clean), clean.shape[1], 1))
    noisy = (clean + white + offsets).round().clip(0).astype(np.uint16)
    return {str(n): (noisy[n : n + 1], clean[n : n + 1]) for n in range(len(clean))}


def _micrographs(study: Study) -> dict[str, Pair]:
    if study.tiny:
        noisy, clean = ((image[None] // 16).astype(np.uint8) for image in samples.micrograph())
        return {"drawn_1": (noisy, clean)}
    require(os.environ.get("UBSN_SHARED"), "UBSN_SHARED must name a folder with images/micrographs")
    folder = Path(os.environ["UBSN_SHARED"], "images", "micrographs")
    return {
        file.stem: (_opened(file), _opened(folder / "clean" / file.name))
        for file in formats.find(folder / "noisy")
    }


def _opened(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path))[None]


def _row(study: Study, label: str, pairs: dict[str, Pair], **changes: Any) -> dict[str, Any]:
    folder = (study.scratch if study.tiny else RUNS / "own-data") / label.replace(" ", "-")
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for name, (noisy, _) in pairs.items():
        tifffile.imwrite(folder / "data" / f"{name}.tif", noisy, photometric="minisblack")
    size: dict[str, Any] = study.size(changes, {"steps": 1, "width": 2})
    model = ubsn.train(folder / "data", folder / "run", **size)
    scored = [
        (noisy[: study.size(None, 8)], clean[: study.size(None, 8)])
        for noisy, clean in pairs.values()
    ]

    def gains(denoise: Callable[[np.ndarray], np.ndarray]) -> list[float]:
        return [_gain(noisy, denoise(noisy), clean) for noisy, clean in scored]

    def blurred(space: float, time: float) -> float:
        widths = time, space, space
        return float(np.mean(gains(lambda x: ndimage.gaussian_filter(x.astype("f4"), widths))))

    def by(model: Any) -> Callable[[np.ndarray], np.ndarray]:
        return lambda noisy: ubsn.denoise(noisy[..., None], model)[..., 0]

    times = (0, 0.7, 1, 1.4, 2, 2.8) if len(scored[0][0]) > 1 else (0,)
    results = [by(model)(noisy) for noisy, _ in scored]
    both = [(noisy, result, clean) for (noisy, clean), result in zip(scored, results, strict=True)]
    trained = [_gain(*images) for images in both]
    return {
        "kind": label,
        "planes": sum(len(noisy) for noisy, _ in scored),
        "steps": log_of(folder / "run")[-1]["step"],
        "blur": max(
            blurred(space, time) for space in study.size(SIGMAS, SIGMAS[:1]) for time in times
        ),
        "shipped": float(np.mean(gains(by("default")))),
        "trained": float(np.mean(trained)),
        "trained_least": min(trained),
        "stripes_weaker": float(np.mean([_stripes(n, c) / _stripes(r, c) for n, r, c in both])),
    }


def _gain(noisy: np.ndarray, result: np.ndarray, clean: np.ndarray) -> float:
    before, after = (np.square(x - clean.astype(float)).mean() for x in (noisy, result))
    return float(10 * np.log10(before / after))


def _stripes(image: np.ndarray, clean: np.ndarray) -> float:
    """The spread of the rows' mean errors."""
    return float((image - clean.astype(float)).mean(2).std())
