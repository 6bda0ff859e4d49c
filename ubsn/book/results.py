"""Results that take longer than a chapter may. The studies in `research/` write them."""

import json
import os
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors.torch import load_file
from torch import Tensor

import ubsn

PEERS = "ubsn", "ap-bsn", "puca", "lg-bpn"
PROTOCOL = (
    "This is not the paper's protocol. The paper trains on the 320 whole photographs of SIDD "
    "Medium. The shipped weights and the recorded runs saw 42 megapixels: 640 other blocks, noisy "
    "only, of the same 40 photographs that are scored."
)


def results_folder() -> Path:
    """Where `records/` and `weights/` are: in the package, unless `UBSN_RESULTS` names a copy."""
    return Path(os.environ.get("UBSN_RESULTS") or Path(__file__).parent)


def record_path(name: str) -> Path:
    return results_folder() / "records" / f"{name}.json"


def has_record(name: str) -> bool:
    return record_path(name).exists()


def record(name: str) -> pd.DataFrame:
    """A study's rows. The frame's `attrs` hold its command, data, seeds, hardware and time."""
    stored = json.loads(record_path(name).read_text(encoding="utf-8"))
    frame = pd.DataFrame(stored.pop("rows"))
    frame.attrs = stored
    return frame


def narrow(name: str) -> Any:
    """One of `PEERS` at a quarter of its width, as the study `peers` trained it."""
    return ubsn.load(results_folder() / "weights" / f"{name}.safetensors")


def stored_fields(kind: str) -> dict[str, Tensor]:
    """Each network's mean ERF from the study `erf`. The kind is `magnitude` or `signed`."""
    fields = load_file(results_folder() / "records" / "erf.safetensors")
    return {name: fields[f"{name}/{kind}"] for name in record("erf").network}


def gain(change: str, base: str) -> pd.Series:
    """For each seed, the dB by which one variant of the study `ablations` beats another."""
    by_seed = record("ablations").pivot(index="seed", columns="variant", values="psnr")
    return by_seed[change] - by_seed[base]
