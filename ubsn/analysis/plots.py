"""Figures of measurements. They are returned, never shown or saved."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from torch import Tensor


def panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """A figure with so many axes, each of about this size in inches."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((size[0] * columns, size[1] * rows), dpi=130, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def offset_map(axes: Axes, values: np.ndarray, radius: int | None, **style: Any) -> AxesImage:
    """Draw a map with its central pixel at the origin."""
    height, width = values.shape
    extent = (
        -(width // 2) - 0.5,
        (width - 1) // 2 + 0.5,
        (height - 1) // 2 + 0.5,
        -(height // 2) - 0.5,
    )
    image = axes.imshow(values, extent=extent, interpolation="nearest", **style)
    axes.set(xlabel="column offset (pixels)", ylabel="row offset (pixels)")
    axes.grid(False)
    if radius:
        axes.set(xlim=(-radius - 0.5, radius + 0.5), ylim=(radius + 0.5, -radius - 0.5))
    return image


def erf_maps(fields: Mapping[str, Tensor], radius: int | None = None, columns: int = 2) -> Figure:
    """Heat maps, each clipped at the 1st and 99th percentiles of the window that is shown.

    Without a radius, that window reaches as far as any map is not zero. A map with both signs gets
    a diverging scale that is centred on zero.
    """
    figure, axes = panels(len(fields), columns, (4.4, 3.6))
    maps = {title: field.numpy() for title, field in fields.items()}
    radius = radius or max(map(_extent, maps.values()))
    for axis, (title, values) in zip(axes, maps.items(), strict=True):
        window = values[
            tuple(slice(max(0, n // 2 - radius), n // 2 + radius + 1) for n in values.shape)
        ]
        low, high = np.percentile(window, [1, 99])
        if low == high:  # The field fills under 2% of the window, so clip within the field.
            low, high = np.percentile(window[window != 0], [1, 99]) if window.any() else (0, 1)
        if values.min() < 0:
            limit = max(-low, high)
            style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
            label = "mean derivative"
        else:
            style = {"cmap": "viridis", "vmin": low, "vmax": high}
            label = "mean magnitude of the derivative"
        bar = figure.colorbar(offset_map(axis, values, radius, **style), label=label, extend="both")
        bar.formatter.set_powerlimits((-2, 2))  # type: ignore[attr-defined]
        axis.set_title(title, parse_math=False)
    return figure


def _extent(values: np.ndarray) -> int:
    offsets = np.argwhere(values) - np.array(values.shape) // 2
    return int(np.abs(offsets).max(initial=8))
