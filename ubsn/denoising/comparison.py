"""The picture that `--compare` writes: noisy, denoised, and what was taken away."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ubsn import formats, pixels

PANEL = 1024


class Comparison:
    """Of the middle of the middle plane of a picture's first stack, pixel for pixel."""

    def __init__(self, picture: formats.Picture) -> None:
        self._picture = picture
        self._index = len(picture.stacks[0]) // 2

    def watch(self, stack: formats.Stack, results: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass on the results of the first stack, and keep what is to be shown."""
        for index, plane in enumerate(results):
            if index == self._index:
                self._noisy = pixels.middle(stack[index], PANEL).copy()
                self._clean = pixels.middle(plane, PANEL).copy()
            yield plane

    def save(self, path: Path) -> None:
        """Deep images are stretched to 8 bits. The residual spans three standard deviations."""
        stack, metadata = self._picture.stacks[0], self._picture.metadata()
        channels = 3 if stack.shape[3] - stack.alpha == 3 else 1
        planes = [self._noisy, self._clean]
        if self._clean.dtype == stack.dtype:
            planes = [self._picture.displayed(plane) for plane in planes]
        noisy, clean = (plane[..., :channels].astype(np.float32) for plane in planes)
        low, high = (0, 255) if stack.dtype == np.uint8 else np.percentile(noisy, [0.1, 99.9])
        panels = [(plane - low) / ((high - low) or 1) for plane in (noisy, clean)]
        residual = noisy - clean
        panels.append(0.5 + residual / (6 * residual.std() or 1))
        row = np.hstack([_upright(panel, metadata.exif) for panel in panels])
        formats.save(row, path, icc=metadata.icc if channels == 3 else b"")


def _upright(panel: np.ndarray, exif: bytes) -> np.ndarray:
    """Values from 0 to 1 as 8-bit RGB, turned as a viewer turns the original."""
    levels = (panel.clip(0, 1) * 255 + 0.5).astype(np.uint8)
    image = Image.fromarray(np.broadcast_to(levels, (*panel.shape[:2], 3)))
    image.info = {"exif": exif}
    return np.asarray(ImageOps.exif_transpose(image))
