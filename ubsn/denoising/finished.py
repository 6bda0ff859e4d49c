"""Which outputs of a folder job are done, so that the same command continues after a stop."""

import hashlib
from pathlib import Path

NAME = ".ubsn-finished"


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Finished:
    """One hidden file in the output folder, with a line for each output.

    A line is a hash of the output's bytes and of its `origin`: the input's bytes, the model and
    the options. An output counts as done only while all of these are what they were.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / NAME
        self._lines = set(self._path.read_bytes().split()) if self._path.exists() else set()

    def includes(self, output: Path, origin: str) -> bool:
        return output.is_file() and _line(output, origin) in self._lines

    def add(self, output: Path, origin: str) -> None:
        with self._path.open("ab") as stream:
            stream.write(b"\n" + _line(output, origin))  # The last line may have been cut short.


def _line(output: Path, origin: str) -> bytes:
    return hashlib.sha256(f"{origin} {digest(output)}".encode()).hexdigest().encode()
