"""Export to ONNX."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch

from ubsn.errors import require
from ubsn.files import atomic
from ubsn.networks.fast import direct
from ubsn.networks.model import Denoiser


def write(model: Denoiser, path: Path) -> None:
    """One bare pass from `noisy` to `denoised`: float32 `(N, C, H, W)`, with N, H and W free."""
    require(find_spec("onnxscript"), "exporting needs the onnx extra: pip install '.[onnx]'")
    example = torch.rand(2, model.channels, 8 * model.multiple + 37, 8 * model.multiple + 45)
    logging.getLogger("torch.onnx").setLevel("ERROR")
    with direct(), warnings.catch_warnings(action="ignore"), atomic(path) as draft:
        torch.onnx.export(
            model.eval(),
            (example,),
            draft,
            input_names=["noisy"],
            output_names=["denoised"],
            dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
            external_data=False,
            verbose=False,
        )
