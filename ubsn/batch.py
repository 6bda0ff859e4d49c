"""Denoising files and folders so that nothing is lost and one bad file stops no other."""

import errno
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from ubsn import checkpoint, formats, pixels
from ubsn.denoising.arrays import denoise
from ubsn.errors import InputError, describe, require
from ubsn.files import check_vacant, identities
from ubsn.formats.picture import Picture

log = logging.getLogger(__name__)
PANEL = 1024


class Batch:
    def __init__(
        self, inputs: Sequence[Path], output: Path, overwrite: bool, compare: bool
    ) -> None:
        self.overwrite, self.compare = overwrite, compare
        self.jobs: dict[Path, Path] = {}
        self.failures = 0
        if len(inputs) == 1 and not inputs[0].is_dir() and output.suffix and not output.is_dir():
            self.jobs[inputs[0]] = output
        else:
            require(not output.is_file(), f"{output} is a file, but these inputs need a folder")
            for path in inputs:
                self._add(path, output)
        self.inputs, self.written = identities(self.jobs), identities([])

    def _add(self, path: Path, output: Path) -> None:
        if not path.is_dir():
            self.jobs.setdefault(path, output / path.name)
            return
        files, results = formats.find(path), output.resolve()
        if path.resolve() in results.parents:  # Earlier results are not inputs.
            files = [file for file in files if results not in file.resolve().parents]
        if not files:
            self._fail(f"{path}: no PNG, JPEG, WebP or TIFF images here")
        self.jobs = self.jobs | {file: output / file.relative_to(path) for file in files}

    def _fail(self, message: str) -> None:
        log.error(f"ubsn: {message}")
        self.failures += 1

    def run(self, model: checkpoint.Model, seed: int) -> int:
        """Returns how many inputs were skipped. Each is logged with the reason."""
        network = checkpoint.resolve(model)
        layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"
        with tqdm(total=len(self.jobs), bar_format=layout, disable=None, delay=0.5) as bar:
            for done, (source, target) in enumerate(self.jobs.items(), 1):
                bar.set_description_str(source.name, refresh=False)
                try:
                    self._denoise(source, target, network, seed, bar)
                except (InputError, OSError, MemoryError) as error:
                    if getattr(error, "errno", None) == errno.ENOSPC:
                        raise
                    bar.clear()
                    text = describe(error)
                    self._fail(text if text.startswith(str(source)) else f"{source}: {text}")
                bar.update(done - bar.n)
        return self.failures

    def _denoise(
        self, source: Path, target: Path, model: checkpoint.Model, seed: int, bar: tqdm
    ) -> None:
        targets = [target] + [target.with_name(f"{target.name}.compare.png")] * self.compare
        for path in targets:
            require(not identities([path]) & self.written, f"{path} is another input's output")
            check_vacant(path, self.overwrite, self.inputs)
        before = formats.read(source)
        formats.check(before, target)
        total = sum(picture.planes[..., 0].size for picture in before) * 1.01

        def advance(count: int) -> None:
            bar.update(count / total)

        after = [
            replace(p, planes=denoise(p.planes, model, seed, alpha=p.alpha, progress=advance))
            for p in before
        ]
        formats.write(after, target)
        if self.compare:
            formats.write([side_by_side(before[0], after[0])], targets[1])
        self.written |= identities(targets)


def side_by_side(before: Picture, after: Picture) -> Picture:
    """The middle of the middle plane, pixel for pixel: noisy, denoised, and what was taken away.

    Deep images are stretched to 8 bits. The residual spans three standard deviations about grey.
    """
    channels = 3 if before.colour.shape[3] == 3 else 1
    noisy, clean = (
        pixels.middle(p.colour[len(p.planes) // 2], PANEL)[..., :channels].astype(np.float32)
        for p in (before, after)
    )
    low, high = (0, 255) if before.planes.dtype == np.uint8 else np.percentile(noisy, [0.1, 99.9])
    panels = [(x - low) / ((high - low) or 1) for x in (noisy, clean)]
    panels.append(0.5 + (noisy - clean) / (6 * (noisy - clean).std() or 1))
    upright = []
    for panel in panels:
        image = Image.fromarray(
            np.broadcast_to(panel.clip(0, 1) * 255 + 0.5, (*panel.shape[:2], 3)).astype(np.uint8)
        )
        image.info = {"exif": before.info.get("exif", b"")}
        upright.append(np.asarray(ImageOps.exif_transpose(image)))
    profile = before.info.get("icc_profile") if channels == 3 else None
    return Picture(np.hstack(upright)[None], info={"icc_profile": profile})
