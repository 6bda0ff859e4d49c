"""Results that take longer than a chapter may. The studies in `research/` write them."""

import json
import os
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors.torch import load_file
from torch import Tensor

import ubsn

PACKAGED = Path(__file__).parent
PEERS = "ubsn", "ap-bsn", "puca", "lg-bpn"
PROTOCOL = (
    "These scores do not follow the paper's protocol, which trains on the 320 photographs of SIDD "
    "Medium. The shipped weights and the recorded runs saw 42 megapixels: 640 other blocks, noisy "
    "only, of the same 40 photographs that are scored."
)


def results_folder() -> Path:
    """The folder of `records/` and `weights/`: the package's, unless `UBSN_RESULTS` names one."""
    return Path(os.environ.get("UBSN_RESULTS") or PACKAGED)


def record_path(name: str) -> Path:
    """Where a study writes."""
    return results_folder() / "records" / f"{name}.json"


def has_record(name: str) -> bool:
    return record_path(name).exists()


def record(name: str) -> pd.DataFrame:
    """A study's rows. The frame's `attrs` hold its command, data, seeds, hardware and time."""
    # What a build cannot recompute, such as others' scores, always comes from the package.
    path = record_path(name) if has_record(name) else PACKAGED / "records" / f"{name}.json"
    stored = json.loads(path.read_text(encoding="utf-8"))
    frame = pd.DataFrame(stored.pop("rows"))
    frame.attrs = stored
    return frame


def narrow_path(name: str) -> Path:
    return results_folder() / "weights" / f"{name}.safetensors"


def narrow(name: str) -> Any:
    """One of `PEERS` at a quarter of its width, as the study `claim-peers` trained it."""
    return ubsn.load(narrow_path(name))


def stored_fields(kind: str) -> dict[str, Tensor]:
    """Each network's mean ERF from the study `erf`. The kind is `magnitude` or `signed`."""
    fields = load_file(results_folder() / "records" / "erf.safetensors")
    return {name: fields[f"{name}/{kind}"] for name in record("erf").network}


def gain(change: str, base: str) -> pd.Series:
    """For each seed, the dB by which one variant of the study `ablations` beats another."""
    by_seed = record("ablations").pivot(index="seed", columns="variant", values="psnr")
    return by_seed[change] - by_seed[base]


def in_training(model: Any) -> Any:
    """Make plain calls run LG-BPN with its inner PD, without which it has no blind spot."""
    options = model.passes.training
    model.register_forward_pre_hook(lambda _, inputs, __: (inputs, options), with_kwargs=True)
    return model


def readable_speed(row: dict[str, Any]) -> dict[str, str]:
    """A row of the benchmark as titles and text."""
    text = dict.fromkeys(("task", "seconds", "baseline", "ratio", "peak memory"), "")
    text |= {"task": row["task"], "seconds": f"{row['seconds']:.3g}"}
    if row["against"]:
        text["baseline"] = f"{row['against']}, {row['baseline']:.3g}\N{NO-BREAK SPACE}s"
        text["ratio"] = f"{row['baseline'] / row['seconds']:,.1f}x as fast"
    if row["against"] == "a plain pass":
        text["ratio"] = f"{row['seconds'] / row['baseline']:.2g} plain passes"
    if row.get("memory", 0) > 0:
        text["peak memory"] = f"{row['memory'] / 1e6:,.0f} MB"
    return text
