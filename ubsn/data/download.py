"""Fetching SIDD's official files, with their checksums."""

import hashlib
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from tqdm import tqdm

from ubsn.data import sidd
from ubsn.errors import InputError, describe, reading, require

SERVER = "http://130.63.97.225/share/"
MIRROR = "https://competitions.codalab.org/my/datasets/download/"
TIMEOUT = 60
"""Seconds of silence after which a connection counts as broken."""


@dataclass(frozen=True)
class Remote:
    urls: tuple[str, ...]
    """Tried in order. The first gives the file its name."""
    md5: str | None = None
    """Of the file, where one is published."""
    pixels: str | None = None
    """SHA-256 of a `.mat` file's array in C order."""


def _blocks(name: str, mirror: str, pixels: str | None = None) -> Remote:
    return Remote((f"{SERVER}SIDD_Blocks/{name}", MIRROR + mirror), pixels=pixels)


PARTS = {
    "validation": [
        _blocks(
            sidd.NOISY,
            "260ed944-21e7-4317-bd66-a6dd42343838",
            "9f5ea9ac995b920b43888cd2a1138d9a026779ae5e0ba041096b2e945c292ef3",
        ),
        _blocks(
            sidd.CLEAN,
            "5349efe0-dfa2-499e-a46f-49c623285ba7",
            "e5ad48e8aefaf0cf7207b62176086158258fcd5d9b3597c2dd7946afb6dfa2af",
        ),
    ],
    "benchmark": [_blocks(sidd.BENCHMARK, "0d8a1e68-155d-4301-a8cd-9b829030d719")],
    "small": [
        Remote(
            (SERVER + "SIDD_Small_sRGB_Only.zip", MIRROR + "a26784fe-cf33-48c2-b61f-94b299dbc0f2"),
            "796971867583bf14677dcae510e52538",
        )
    ],
    "medium": [Remote((SERVER + "SIDD_Medium_Srgb.zip",), "f95b4bc9ec1dd3fe4ebd61aeacad3991")],
}


def fetch(remote: Remote, folder: Path) -> Path:
    """Download, verify and unpack a file unless it is there.

    An address that fails, or whose body is wrong, gives way to the next. What has arrived waits
    in a `.part` file, from which a later call continues.
    """
    name = remote.urls[0].rsplit("/", 1)[1]
    target, part = folder / name.removesuffix(".zip"), folder / f"{name}.part"
    if target.exists():
        return target
    folder.mkdir(parents=True, exist_ok=True)
    causes = []
    for url in remote.urls:
        try:
            _obtain(url, remote, part)
        except (InputError, ConnectionError) as error:
            causes.append(f"{urlsplit(url).netloc}: {describe(error)}")
            continue
        if name.endswith(".zip"):
            _unpack(part, target)
        else:
            part.replace(target)
        return target
    advice = "; the same command continues" if part.exists() else ""
    raise InputError(f"{name}: {'; '.join(causes)}{advice}")


def _obtain(url: str, remote: Remote, part: Path) -> None:
    """Complete the part and verify it. A wrong one is deleted."""
    inherited = part.exists()
    _download(url, part)
    try:
        _verify(part, remote)
    except InputError:
        part.unlink()
        if not inherited:
            raise
        _obtain(url, remote, part)  # The fault may have been in the bytes from elsewhere.


def _download(url: str, part: Path) -> None:
    """A connection that breaks is taken up again, for as long as that brings more of the file."""
    furthest = _size(part)
    while True:
        try:
            return _append(url, part)
        except ConnectionError:
            if _size(part) <= furthest:
                raise
            furthest = _size(part)


def _append(url: str, part: Path) -> None:
    have = _size(part)
    request = Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    with _network():
        try:
            response = urlopen(request, timeout=TIMEOUT)
        except HTTPError as error:
            if have and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return  # There is nothing past what is here.
            raise
    with response:
        if response.headers.get_content_type() == "text/html":  # It must not replace the part.
            raise ConnectionError("it sent a web page in place of the file")
        start = have if response.status == HTTPStatus.PARTIAL_CONTENT else 0
        total = None if response.length is None else start + response.length
        bar = tqdm(
            desc=part.stem, total=total, initial=start, unit="B", unit_scale=True, disable=None
        )
        with bar, part.open("ab" if start else "wb") as stream:
            for block in _blocks_of(response):
                bar.update(stream.write(block))
    if total is not None and _size(part) < total:
        raise ConnectionError("the connection closed early")


def _blocks_of(response: HTTPResponse) -> Iterator[bytes]:
    with _network():
        while block := response.read1(2**20):
            yield block


@contextmanager
def _network() -> Iterator[None]:
    """Tell the network's errors, which another address may cure, from those of the disk."""
    try:
        yield
    except (OSError, HTTPException) as error:
        raise ConnectionError(describe(error)) from error


def _size(part: Path) -> int:
    return part.stat().st_size if part.exists() else 0


def _verify(part: Path, remote: Remote) -> None:
    if remote.md5:
        with part.open("rb") as stream:
            digest = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False))
        require(digest.hexdigest() == remote.md5, "the file does not match its MD5 checksum")
    else:
        pixels = hashlib.sha256(sidd.read(part).tobytes()).hexdigest()
        require(remote.pixels in (None, pixels), "the pixels do not match their checksum")


def _unpack(archive: Path, target: Path) -> None:
    """Take the folder of the target's name from any depth. The archive goes only after that."""
    scratch = target.with_name(f".{target.name}.unpacking")
    shutil.rmtree(scratch, ignore_errors=True)  # from a run that was killed
    try:
        with reading(archive), zipfile.ZipFile(archive) as contents:
            contents.extractall(scratch)
        folders = (path for path in scratch.rglob(target.name) if path.is_dir())
        min(folders, key=lambda path: len(path.parts), default=scratch).replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    archive.unlink()
