"""The receptive-field explorer: self-contained HTML, with the traced fields inside."""

import base64
import io
import math
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import torch
from PIL import Image

import ubsn
from ubsn.analysis.certificate import reach_of
from ubsn.book.show import captioned

BLUE = 1, 115, 178, 255


def explorer(model: Any, caption: str) -> None:
    """Show a figure in which the reader moves the output pixel of a U-BSN."""
    depth = len(model.levels)
    fields = np.concatenate([_fields(model, level) for level in range(depth)])
    sheet = io.BytesIO()
    Image.fromarray(fields[..., None] * np.array(BLUE, np.uint8)).save(sheet, "PNG")
    html = Template(Path(__file__).with_suffix(".html").read_text()).substitute(
        sheet=base64.b64encode(sheet.getvalue()).decode(),
        reach=model.reach,
        cell=model.multiple,
        depth=depth,
        options="".join(f'<option value="{n}">level {n} alone</option>' for n in range(depth)),
    )
    seen = f"The levels' fields hold {fields.sum():,} pixels over all phases."
    captioned(html, caption, seen, "widget")


def _fields(model: Any, level: int) -> np.ndarray:
    """What one level sees from each place in a pooling cell, as masks side by side."""
    probe = ubsn.UBSN(**model.options | {"width": 1})  # Width changes no path.
    for index, blind in enumerate(probe.blind):
        blind.dilation = model.blind[index].dilation
        if index != level:
            blind.register_forward_hook(lambda module, inputs, output: torch.zeros_like(output))
    reach = model.reach
    cell = model.multiple
    corner = math.ceil(reach / cell) * cell
    side = 2 * corner + cell
    seen = reach_of(probe, (side, side))

    def field(y: int, x: int) -> np.ndarray:
        return seen[y, x, y - reach : y + reach + 1, x - reach : x + reach + 1]

    places = range(corner, corner + cell)
    return np.block([[field(y, x) for x in places] for y in places])
