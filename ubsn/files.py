"""Writes that either finish or leave the old file as it was."""

import errno
import hashlib
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from ubsn.errors import require


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden neighbour of `path` to write to, and rename it when the block succeeds."""
    with _draft(path) as draft:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    draft = path.with_name(f"{_draft_prefix(path)}-{uuid4().hex[:12]}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
    except FileExistsError as error:
        raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), error.filename) from error
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _draft_prefix(path: Path) -> str:
    return f".draft.{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}"


def remove_drafts(paths: Iterable[Path]) -> None:
    """Remove the drafts of these files that a killed process has left."""
    prefixes = defaultdict(set)
    for path in paths:
        prefixes[path.parent].add(_draft_prefix(path))
    for folder, wanted in prefixes.items():
        for draft in folder.glob(".draft.*"):
            if draft.name.partition("-")[0] in wanted:
                with suppress(OSError):
                    draft.unlink()


def check_writable(path: Path, size: int = 0) -> None:
    """Raise now what writing so many bytes to the path would raise later."""
    with _draft(path) as draft:
        draft.touch()
        disk = shutil.disk_usage(path.parent)
        if disk.total and disk.free < size:  # Some network drives report no size at all.
            amounts = f"{size / 1e6:,.1f} MB are needed and {disk.free / 1e6:,.1f} are free"
            raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)}: {amounts}")


def identities(paths: Iterable[Path]) -> set[tuple[int, int]]:
    """Of those that exist. A file has one, whatever link or letter case leads to it."""
    found = set()
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            number = status.st_ino or hash(path.resolve())  # Some network drives number no file.
            found.add((status.st_dev, number))
    return found


def check_vacant(path: Path, overwrite: bool, inputs: set[tuple[int, int]]) -> None:
    """Refuse to write over an input ever, or over anything else unless asked to."""
    require(not path.is_dir(), f"{path} is a folder")
    require(not identities([path]) & inputs, f"{path} is an input, which is never overwritten")
    require(overwrite or not path.exists(), f"{path} exists; pass --overwrite to replace it")
