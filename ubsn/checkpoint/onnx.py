"""Export to ONNX."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ubsn.errors import require
from ubsn.files import atomic
from ubsn.networks.fast import direct
from ubsn.networks.model import Denoiser


def write(model: Denoiser, path: Path) -> None:
    """One bare pass from `noisy` to `denoised`: float32 `(N, C, H, W)`, with N, H and W free."""
    example = torch.rand(2, model.channels, 8 * model.multiple + 37, 8 * model.multiple + 45)
    free = {0: "batch", 2: "height", 3: "width"}
    trace(model, {"noisy": example}, ["denoised"], path, dynamic_shapes=(free,))


def trace(
    module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], path: Path, **options: Any
) -> None:
    """Write any module's graph, as one file. The options go to `torch.onnx.export`."""
    require(find_spec("onnxscript"), "exporting needs the onnx extra: pip install '.[onnx]'")
    logging.getLogger("torch.onnx").setLevel("ERROR")
    with direct(), warnings.catch_warnings(action="ignore"):
        program: Any = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            verbose=False,
            **options,
        )
    # The exporter notes each node's source file, with this computer's folders.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    with atomic(path) as draft:
        program.save(draft, external_data=False)
