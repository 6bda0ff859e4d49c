"""The book's drawings. Plots of data are made in the chapters' own cells."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from torch import Tensor, nn

from ubsn.book.layers import convolutions
from ubsn.networks.design import Level

BLUE, ORANGE, GREEN = seaborn.color_palette("colorblind", 3)
type Point = tuple[float, float]


def images(named: Mapping[str, np.ndarray | Tensor], columns: int = 4) -> Figure:
    """Arrays, or `(C, H, W)` tensors from 0 to 1, unsmoothed. Grey ones share the last's scale."""
    arrays = [
        image.detach().clamp(0, 1).movedim(0, -1).numpy() if isinstance(image, Tensor) else image
        for image in named.values()
    ]
    columns = min(columns, len(arrays))
    rows = int(np.ceil(len(arrays) / columns))
    height, width = arrays[-1].shape[:2]
    size = 7.2, rows * (7.2 / columns * height / width + 0.3)
    figure, axes = plt.subplots(rows, columns, figsize=size, squeeze=False)
    low, high = np.percentile(arrays[-1], [0.1, 99.9])
    for axis in axes.flat:
        axis.axis("off")
    for axis, title, array in zip(axes.flat, named, arrays, strict=False):
        axis.imshow(array, cmap="gray", vmin=low, vmax=high, interpolation="nearest")
        axis.set_title(title)
    return figure


def diagram(model: Any) -> Figure:
    """A U-BSN from top to bottom, with a column for each level. Each box is one of its layers."""
    network = model.network
    depth = len(network.levels)
    blind_row = 3 + max(len(branch) for branch in network.extra)
    last_row = blind_row + 5.6
    figure, axis = plt.subplots(figsize=(1.2 + 1.2 * max(depth, 3), 0.4 * last_row + 0.7))

    for column, level in enumerate(network.levels):
        axis.text(column, -1.3, f"1/{level.scale} size" if column else "noisy", ha="center")
        _boxes(axis, network.trunk[column], (column, 1 if column else 0), BLUE)
        _boxes(axis, network.extra[column], (column, 2.5), BLUE)
        _boxes(axis, network.blind[column], (column, blind_row), ORANGE)
        joins = blind_row + 1.3
        if column < depth - 1:
            _boxes(axis, network.decoder[depth - 2 - column], (column, joins), GREEN)
        if column:
            axis.plot([column, column], [1, joins], color="0.3", linewidth=1)
            _arrow(axis, (column - 0.72, 1), (column - 0.28, 1), "pool")
            _arrow(axis, (column, joins), (column - 0.72, joins), "copy up")
    _boxes(axis, network.head, (0, blind_row + 2.5), GREEN)
    _arrow(axis, (0, -1.1), (0, last_row + 0.9))
    axis.text(0, last_row + 1.4, "denoised", ha="center")

    axis.axhspan(blind_row, last_row + 1.8, color=GREEN, alpha=0.08, linewidth=0)
    side_label: Any = {"rotation": 90, "ha": "center", "va": "center", "style": "italic"}
    axis.text(-0.65, blind_row / 2, "sees every pixel", **side_label)
    axis.text(-0.65, blind_row + 3.5, "J-invariant", **side_label)
    kinds = {"3x3": BLUE, "blind-spot 3x3, dilation d": ORANGE, "1x1": GREEN}
    handles = [Patch(color=colour, label=label) for label, colour in kinds.items()]
    axis.legend(handles=handles, loc="lower right", frameon=False)
    axis.set(xlim=(-0.85, max(depth, 3) - 0.5), ylim=(last_row + 1.8, -1.9))
    axis.axis("off")
    return figure


def _boxes(axis: Axes, block: nn.Module, top: Point, colour: Any) -> None:
    """A block's convolutions, one under another, labelled with their output channels."""
    for index, layer in enumerate(convolutions(block).values()):
        x, y = top[0], top[1] + index
        label = str(len(layer.weight))
        half = 0.28
        if colour == ORANGE:
            label += f", d={layer.dilation}"
            half = 0.42
        axis.add_patch(Rectangle((x - half, y - 0.35), 2 * half, 0.7, color=colour, zorder=4))
        ink = "black" if colour == ORANGE else "white"
        axis.text(x, y, label, ha="center", va="center_baseline", color=ink, zorder=5)


def _arrow(axis: Axes, start: Point, end: Point, label: str = "") -> None:
    style = {"arrowstyle": "-|>", "color": "0.3", "shrinkA": 0, "shrinkB": 0}
    axis.annotate("", end, start, arrowprops=style)
    axis.text(min(start[0], end[0]) + 0.22, start[1] + 0.75, label, ha="center", size=9)


def rule(level: Level) -> Figure:
    """What a blind-spot layer's taps see along one axis, at the safe dilation and one less."""
    figure, axes = plt.subplots(2, figsize=(6.4, 3.8), sharex=True)
    scale = level.scale
    safe = level.dilation()
    for axis, dilation in zip(axes, (safe, safe - 1), strict=True):
        for edge in (-dilation * scale - 0.5, dilation * scale - 0.5):
            seen = scale + 2 * level.reach
            reach = axis.barh(0, seen, 0.5, left=edge - level.reach, color=BLUE, alpha=0.45)
            cell = axis.barh(0, scale, 0.5, left=edge, color=BLUE)
        served = axis.barh(0.6, scale, 0.5, left=-0.5, color=ORANGE)
        verdict = "blind" if dilation == safe else "leaks"
        axis.set(yticks=[], title=f"dilation {dilation}: {verdict}")
    axis.set_xlabel("position (input pixels)")
    labels = "a tap's cell", "its reach", "the output pixels served"
    figure.legend([cell, reach, served], labels, loc="outside upper center", ncols=3, frameon=False)
    return figure
