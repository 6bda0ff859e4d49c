"""Which file becomes which, settled and checked before any is denoised."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ubsn.errors import require
from ubsn.files import check_writable
from ubsn.formats.search import FORMATS, Listing, listing


@dataclass
class Plan:
    targets: dict[Path, Path] = field(default_factory=dict)
    """For each input."""
    left_out: Listing = field(default_factory=Listing)
    folder: Path | None = None
    """The output folder of a job that may have several files, and so can be continued."""


def plan(inputs: Sequence[Path], output: Path, as_float: bool) -> Plan:
    """Raises if nothing could be written, and otherwise leaves bad files to fail one by one."""
    single = len(inputs) == 1 and not inputs[0].is_dir()
    if single and output.suffix and not output.is_dir():
        return Plan({inputs[0]: output})
    require(not output.is_file(), f"{output} is a file, but these inputs need a folder")
    named_as_image = output.suffix.lower() in FORMATS and not output.is_dir()
    require(not named_as_image, f"{output} names one image, but these inputs need a folder")
    made = Plan(folder=None if single else output)
    for path in inputs:
        for file, name in _names(path, output, made.left_out).items():
            if as_float and FORMATS.get(name.suffix.lower()) != "tiff":
                name = name.with_suffix(".tif")
            made.targets.setdefault(file, output / name)
    if made.targets and made.folder:
        check_writable(output / next(iter(made.targets.values())).name)
    return made


def _names(path: Path, output: Path, left_out: Listing) -> dict[Path, Path]:
    """The images that an argument stands for, with their names below the output folder."""
    if not path.is_dir():
        return {path: Path(path.name)}
    found = listing(path, exclude=output)  # Earlier results are not inputs.
    left_out.passed += found.passed
    left_out.problems += found.problems
    if not found.files and not found.problems:
        left_out.problems.append(f"{path}: no PNG, JPEG, WebP or TIFF images here")
    return {file: file.relative_to(path) for file in found.files}
