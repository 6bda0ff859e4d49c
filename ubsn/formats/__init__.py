"""Image files: finding, reading and writing them with their depth and metadata."""

from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from ubsn.errors import InputError, reading, require
from ubsn.files import atomic
from ubsn.formats import photo, series, tiff
from ubsn.formats.picture import Picture
from ubsn.formats.stack import Stack, in_file
from ubsn.pixels import as_planes

TIFF = (".tif", ".tiff")
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", *TIFF)


def find(path: Path) -> list[Path]:
    """The file itself, or the images in a folder and below it. Hidden names are passed over."""
    require(path.exists(), f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    entries = (entry for entry in sorted(path.iterdir()) if not entry.name.startswith("."))
    found = []
    for entry in entries:
        if entry.is_dir():
            found += find(entry)
        elif entry.suffix.lower() in SUFFIXES:
            found.append(entry)
    return found


def read(path: Path) -> list[Picture]:
    """The file's pictures. Only a TIFF can hold more than one."""
    with reading(path):
        try:
            return tiff.read(path) if path.suffix.lower() in TIFF else [photo.read(path)]
        except UnidentifiedImageError:
            raise InputError("not a readable PNG, JPEG, WebP or TIFF image") from None


def check(pictures: list[Picture], path: Path) -> None:
    """Refuse a name whose format cannot hold these pictures."""
    suffix = path.suffix.lower()
    require(suffix in SUFFIXES, f"{path}: the name must end in one of {', '.join(SUFFIXES)}")
    if suffix not in TIFF:
        with reading(path):
            photo.check(pictures, suffix)


def write(pictures: list[Picture], path: Path) -> None:
    """In the format that the name asks for, atomically."""
    check(pictures, path)
    with atomic(path) as draft:
        (tiff if path.suffix.lower() in TIFF else photo).write(pictures, draft)


def stacks(path: Path) -> list[Stack]:
    """The file's stacks without alpha: one for each channel and position. No pixel is decoded."""
    with reading(path):
        if path.suffix.lower() in TIFF:
            found = [image.stack(run) for image in series.survey(path)[0] for run in image.runs]
            return [stack.without_alpha() for stack in found]
        with Image.open(path, formats=photo.FORMATS) as image, path.open("rb") as stream:
            header = stream.read(26)
            png = image.format == "PNG"
            grey = header[25] in (0, 4) if png else image.mode == "L"
            shape = 1, image.height, image.width, 1 if grey else 3
        dtype = np.dtype(np.uint16 if png and header[24] == 16 else np.uint8)
        return [in_file(path, shape, dtype, lambda _: photo.read(path).colour[0])]


def save(array: np.ndarray, path: Path) -> None:
    """Write `(H, W)`, `(H, W, C)` or `(planes, H, W, C)` in the format that the name asks for."""
    planes = as_planes(array)
    write([Picture(planes, int(planes.shape[3] in (2, 4)))], path)
