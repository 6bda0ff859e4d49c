"""Finding the images in a folder, with an account of what is passed over."""

import logging
from collections import Counter, deque
from dataclasses import dataclass, field
from pathlib import Path

from ubsn.errors import describe, require
from ubsn.files import identities

log = logging.getLogger(__name__)

FORMATS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".webp": "webp"}
FORMATS |= {".tif": "tiff", ".tiff": "tiff"}
FOREIGN = {
    "HEIC or AVIF": ".heic .heif .hif .avif",
    "camera raw": ".dng .cr2 .cr3 .crw .nef .nrw .arw .sr2 .raf .orf .rw2 .pef .srw .3fr .iiq .raw",
    "in a microscope's own format": ".czi .nd2 .lif .oib .oir .vsi .ims .dv .mrc .dm3 .dm4",
    "in another image format": ".bmp .gif .jxl .jp2 .exr .psd .pgm .ppm .fit .fits .dcm",
}
"""Images that users must convert first."""


def foreign(path: Path) -> str | None:
    """What kind of image the name stands for, if it is one that cannot be read."""
    return next(
        (kind for kind, names in FOREIGN.items() if path.suffix.lower() in names.split()), None
    )


@dataclass
class Listing:
    files: list[Path] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """A message for each folder or link that could not be read."""
    passed: Counter[str] = field(default_factory=Counter)
    """How many entries were passed over, for each reason."""

    def summary(self) -> str:
        reasons = [
            f"{count} {reason} (convert to TIFF, PNG or JPEG)"
            if reason in FOREIGN
            else f"{count} {reason}"
            for reason, count in self.passed.most_common()
        ]
        return f"passed over {', '.join(reasons)}"


def listing(folder: Path, exclude: Path | None = None) -> Listing:
    """The images at any depth. Each folder is visited once, under its own name if it has one."""
    found = Listing()
    seen = identities(folder.resolve().parents)  # A link must not lead up and out.
    excluded = identities([exclude] if exclude else []) - identities([folder]) - seen
    waiting = deque([folder])
    while waiting:
        current = waiting.popleft()
        identity = identities([current])
        if identity & seen:
            found.passed["linked to a folder that is already taken"] += 1
        elif not identity & excluded:
            seen |= identity
            _visit(current, found, waiting)
    found.files.sort()
    return found


def _visit(folder: Path, found: Listing, waiting: deque[Path]) -> None:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        found.problems.append(describe(error))
        return
    for entry in entries:
        try:
            _sort_out(entry, found, waiting)
        except OSError as error:
            found.problems.append(describe(error))


def _sort_out(entry: Path, found: Listing, waiting: deque[Path]) -> None:
    image = entry.suffix.lower() in FORMATS
    if entry.name.startswith("."):
        if entry.is_dir() or (image and not entry.name.startswith("._")):
            found.passed["hidden"] += 1
    elif entry.is_dir() and entry.is_symlink():
        waiting.append(entry)
    elif entry.is_dir():
        waiting.appendleft(entry)
    elif image and entry.is_file():
        found.files.append(entry)
    elif image:
        found.problems.append(f"{entry}: a broken link, or not a regular file")
    else:
        found.passed[foreign(entry) or "not named as an image"] += 1


def find(path: Path) -> list[Path]:
    """The file itself, or the images in a folder and below it. What is left out is logged."""
    require(path.exists(), f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    found = listing(path)
    for problem in found.problems:
        log.warning(f"passed over {problem}")
    if found.passed.keys() & FOREIGN:
        log.warning(f"{path}: {found.summary()}")
    return found.files
