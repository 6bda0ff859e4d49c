"""TIFF, from photographs to the hyperstacks and movies of microscopes."""

import io
from pathlib import Path

import numpy as np
from tifffile import PHOTOMETRIC

from ubsn.formats import xmp
from ubsn.formats.ifd import RATIONAL, Directories, Entry
from ubsn.formats.picture import Metadata, Picture, Results
from ubsn.formats.tiff import fresh, inplace, ome, series, tags


class Tiff(Picture):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._images, self._has_previews = series.survey(path)
        self.stacks = [image.stack(run) for image in self._images for run in image.runs]

    def rewrite(self, results: Results, target: Path, as_float: bool) -> list[str]:
        if not as_float and not any(image.indexed for image in self._images):
            return inplace.write(self.path, self._images, results, target)
        lost = fresh.rebuild(self.path, self._images, results, target, as_float)
        return [*lost, "previews and masks"] if self._has_previews else lost

    def displayed(self, plane: np.ndarray) -> np.ndarray:
        image = self._images[0]
        if image.indexed or plane.dtype.kind != "u":
            return plane
        white = np.iinfo(plane.dtype).max
        plane = image.pages.stretched(plane)
        colour, alpha = np.split(plane, [plane.shape[2] - image.alpha], axis=2)
        if image.premultiplied and image.alpha:
            straight = colour * (np.float32(white) / np.maximum(alpha[..., :1], 1))
            colour = straight.round().clip(0, white).astype(plane.dtype)
        if image.pages.photometric == PHOTOMETRIC.MINISWHITE:
            colour = white - colour
        return np.dstack([colour, alpha])

    def metadata(self) -> Metadata:
        image = self._images[0]
        with self.path.open("rb") as stream:
            file = Directories(stream)
            entries = file.detach(file.read(int(image.pages.directories[0])))
        others = ["the pyramid"] * bool(image.levels) + ["previews and masks"] * self._has_previews
        known = tags.STORAGE | tags.IN_EXIF | tags.RESOLUTION | {tags.XMP, tags.IPTC, tags.ICC}
        if unknown := [str(entry.code) for entry in entries if entry.code not in known]:
            others.append(f"TIFF tags {', '.join(unknown)}")
        layouts = [entry for entry in entries if _describes_layout(entry)]
        if any(
            not entry.value.startswith(b'{"shape"') or b"]," in entry.value for entry in layouts
        ):
            others.append("the description of axes and calibration")
        table = None if image.indexed else image.table
        if table is not None and image.pages.bits != 8:
            table = None
            others.append("the colour table")
        by_code = {entry.code: entry for entry in entries}
        values = {code: entry.value for code, entry in by_code.items()}
        return Metadata(
            exif=_exif(file, [e for e in entries if e.code in tags.IN_EXIF and e not in layouts]),
            icc=values.get(tags.ICC, b""),
            xmp=xmp.standalone(values.get(tags.XMP, b"").rstrip(b"\0")),
            iptc=values.get(tags.IPTC, b""),
            dpi=_dpi(file, by_code),
            table=table,
            others=tuple(others),
        )


def _describes_layout(entry: Entry) -> bool:
    """Such a description would be false of any file but a TIFF."""
    dialect = entry.value.startswith((b"ImageJ=", b'{"shape"')) or ome.describes(entry.value)
    return entry.code == tags.DESCRIPTION and dialect


def _exif(source: Directories, entries: list[Entry]) -> bytes:
    if not entries:
        return b""
    stream = io.BytesIO()
    exif = Directories.start(stream, source.order)
    exif.point(exif.first_link, exif.add(entries))
    return stream.getvalue()


def _dpi(file: Directories, entries: dict[int, Entry]) -> tuple[float, float] | None:
    unit = file.number(entries[tags.RESOLUTION_UNIT]) if tags.RESOLUTION_UNIT in entries else 2
    scale = {2: 1.0, 3: 2.54}.get(unit)
    sides = [entries.get(code) for code in (tags.X_RESOLUTION, tags.Y_RESOLUTION)]
    ratios = [
        np.frombuffer(e.value[:8], file.order + "u4") for e in sides if e and e.type == RATIONAL
    ]
    if not scale or len(ratios) < 2 or not np.all(ratios):
        return None
    x, y = (scale * float(top) / float(bottom) for top, bottom in ratios)
    return x, y
