"""A run folder: one checkpoint that is both the model and all that resuming needs, and a log."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import filelock
from torch import Tensor

from ubsn import checkpoint
from ubsn.errors import InputError, reading, require
from ubsn.files import atomic, remove_drafts
from ubsn.training.settings import Settings
from ubsn.training.survey import Data

LOG = "metrics.jsonl"
LENGTH = {"steps", "minutes"}


@dataclass
class State:
    step: int = 0
    seconds: float = 0.0
    best: float | None = None
    """The lowest held-out loss so far."""
    stopped: str | None = None
    """Why the run ended early, if it did."""
    loss: str | None = None
    """The one that the data chose, unless the settings name one."""
    history: list[dict[str, float]] = field(default_factory=list)


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The system frees the lock if this process is killed."""
    if os.environ.get("RANK", "0") != "0":  # Only the first of several workers writes.
        yield
        return
    require(not folder.is_file(), f"{folder} is a file, but a run needs a folder")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = folder / ".lock"
    try:
        held = filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{folder}: another training is running in this folder") from None
    try:
        with held:
            remove_drafts([folder / checkpoint.NAME, folder / LOG])
            yield
    finally:
        with suppress(OSError):
            lock.unlink(missing_ok=True)
            if is_new:
                folder.rmdir()  # if nothing was saved


class Run:
    """Opens a folder, and refuses it if it holds a run of other data, or was asked for another way.

    A run goes on with the settings that it stored. Only its length can be changed.
    """

    def __init__(
        self, folder: Path, asked: Settings, named: set[str], data: Data, teacher: str | None
    ) -> None:
        """`named` are the settings that the user gave. `teacher` is a digest of its weights."""
        self.folder = folder
        self.path = folder / checkpoint.NAME
        self.settings = asked
        self.state = State()
        self.tensors: dict[str, Tensor] = {}
        self.header: dict[str, Any] = {}
        self._named = named
        self._data = data
        self._teacher = teacher
        self._left_out: list[str] = []
        if self.path.exists():
            self.tensors, self.header = checkpoint.read(self.path)
            require(
                "state" in self.header, f"{self.path} is a model and no run; choose another folder"
            )
            with reading(self.path):
                stored = Settings(**self.header["settings"])
                self.state = State(**self.header["state"])
            self._check_origin(self.header["origin"])
            self._check_settings(stored)
            length = {name: getattr(asked, name) for name in LENGTH if named & LENGTH}
            self.settings = replace(stored, **length)

    def _check_settings(self, stored: Settings) -> None:
        asked = self.settings
        named = self._named.union(self.header["origin"].get("named", ())) - LENGTH
        changed = [name for name in sorted(named) if getattr(asked, name) != getattr(stored, name)]
        # Presets may be tuned from one release to the next, but this tells them apart.
        methods = {(one.strides == (1,), one.schedule) for one in (asked, stored)}
        self._refuse(changed or (["preset"] if len(methods) > 1 else []))

    def _check_origin(self, origin: dict[str, Any]) -> None:
        if self._teacher and origin.get("teacher") and self._teacher != origin["teacher"]:
            raise InputError(
                f"{self.folder} holds the student of a different teacher, or of a shipped model "
                "that has since been replaced; it still works as --model, but cannot be trained on"
            )
        self._refuse(["teacher"] if self._teacher != origin.get("teacher") else [])
        self._left_out = origin.get("left out", [])
        if "first image" in origin:  # Format 1 knew the files' names and one plane.
            items = self._data.items
            digest = sha256(repr([Path(item.name).name for item in items]).encode())
            digest.update(items[0].stacks()[0][0].tobytes())
            same = digest.hexdigest() == origin["first image"]
        else:
            same = self._data.digest(self._left_out) == origin["data"]
        self._refuse([] if same else ["data"])

    def _refuse(self, changed: list[str]) -> None:
        require(
            not changed,
            f"{self.folder} holds a run with different {', '.join(changed)}; choose another folder",
        )

    @property
    def progress(self) -> float:
        if self.settings.steps:
            return self.state.step / self.settings.steps
        return self.state.seconds / 60 / (self.settings.minutes or 1)

    @property
    def finished(self) -> bool:
        return self.progress >= 1 or self.state.stopped is not None

    def save(self, groups: dict[str, dict[str, Tensor]], header: dict[str, Any]) -> None:
        tensors = {f"{g}.{name}": v for g, group in groups.items() for name, v in group.items()}
        # A damaged file may be mended or removed without making this another run.
        left_out = sorted({*self._left_out, *self._data.left_out})
        origin = {
            "data": self._data.digest(left_out),
            "left out": left_out,
            "teacher": self._teacher,
            "named": sorted(self._named),
        }
        run = {"settings": asdict(self.settings), "origin": origin, "state": asdict(self.state)}
        checkpoint.write(self.path, tensors, header | run)
        with atomic(self.folder / LOG) as draft:
            draft.write_text("".join(json.dumps(row) + "\n" for row in self.state.history))
