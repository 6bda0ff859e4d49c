"""Which outputs of a folder job are done, so that the same command continues after a stop."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Finished:
    """A file in the user's cache for each output folder, with a line for each output.

    A line is a hash of the output's bytes and of its `origin`: the input's bytes, the model and
    the options. An output counts as done only while all of these are what they were. Where
    there is no cache to write to, the job runs all the same, and only cannot be continued.
    """

    def __init__(self, folder: Path) -> None:
        name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()
        self._path = user_cache_path("ubsn") / "finished" / name
        self._lines: set[bytes] = set()
        with suppress(OSError):
            self._lines = set(self._path.read_bytes().split())

    def includes(self, output: Path, origin: str) -> bool:
        return output.is_file() and _line(output, origin) in self._lines

    def add(self, output: Path, origin: str) -> None:
        line = _line(output, origin)
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as stream:
                stream.write(b"\n" + line)  # The last line may have been cut short.


def _line(output: Path, origin: str) -> bytes:
    return hashlib.sha256(f"{origin} {digest(output)}".encode()).hexdigest().encode()
