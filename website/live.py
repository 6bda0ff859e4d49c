"""What the site's live models need: their scripts, their runtime, the networks and examples."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

import ubsn
from ubsn.data import samples
from ubsn.errors import require
from website import chapters, export
from website.chapters import BUILD
from website.pages import DEMOS

RUNTIME = "ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm"


def install(target: Path) -> None:
    """Fill the site's folder, from a cache that is renewed when the package or its recipe is."""
    here = Path(__file__)
    inputs = here, here.with_name("export.py"), here.with_name("package-lock.json")
    stamp = chapters.fingerprint(inputs, chapters.package_fingerprint())
    cache = BUILD / "live"
    if not (cache / stamp).exists():
        shutil.rmtree(cache, ignore_errors=True)
        cache.mkdir(parents=True)
        fetch_runtime(cache)
        export.default_model(cache)
        export.blind_and_leaky(cache)
        draw_examples(cache)
        (cache / stamp).touch()
    shutil.copytree(cache, target, ignore=shutil.ignore_patterns(stamp))
    for script in DEMOS.glob("*.js"):
        shutil.copy(script, target)


def fetch_runtime(folder: Path) -> None:
    package = Path(__file__).parent
    require(shutil.which("npm"), "the live models' runtime comes by npm: install Node.js 26")
    quiet = "--no-audit", "--no-fund", "--loglevel=error"
    subprocess.run(["npm", "ci", *quiet], cwd=package, check=True)
    for name in RUNTIME:
        shutil.copy(package / "node_modules/onnxruntime-web/dist" / name, folder)


def draw_examples(folder: Path) -> None:
    portrait = samples.photograph("astronaut", shot=0.012)[0]
    cells = samples.micrograph()[0]
    examples = {
        "portrait": portrait[40:440, 150:790],
        "cat": samples.photograph("chelsea", shot=0.006)[0][120:520, 200:840],
        "cells": np.clip(cells[:320] / 10 - 20, 0, 255).round().astype(np.uint8),
    }
    for name, noisy in examples.items():
        Image.fromarray(noisy).save(folder / f"{name}-noisy.png")
        Image.fromarray(ubsn.denoise(noisy)).save(folder / f"{name}-denoised.png")
    eye = portrait[184:, 388:][: export.PATCH, : export.PATCH]
    Image.fromarray(eye).save(folder / "patch.png")
