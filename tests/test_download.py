"""Downloads, from a server that each test starts."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from scipy.io import savemat

from ubsn import InputError
from ubsn.data import sidd
from ubsn.data.download import Remote, fetch


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if self.path not in server.files:
            return self.send_error(404)
        asked = self.headers.get("Range") if server.ranges else None
        start = int(asked.removeprefix("bytes=").rstrip("-")) if asked else 0
        body = server.files[self.path][start:]
        if not body:
            return self.send_error(416)
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", len(body))
        self.send_header("Content-Type", "text/html" if body.startswith(b"<html") else "x/y")
        self.end_headers()
        body = body[: min(server.each, server.budget)]
        server.budget -= len(body)
        server.sent += len(body)
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """It sends at most `each` bytes on a connection, and `budget` bytes in all."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        web.files, web.ranges, web.each, web.budget, web.sent = {}, True, 2**30, 2**30, 0
        web.url = f"http://127.0.0.1:{web.server_port}"
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        yield web
        web.shutdown()


def archive(server, top="Set"):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as contents:
        contents.writestr(f"{top}/Data/a.png", bytes(range(256)) * 20)
    server.files["/Set.zip"] = data = stream.getvalue()
    return Remote((server.url + "/Set.zip",), hashlib.md5(data).hexdigest()), len(data)


@pytest.mark.parametrize("top", ["Set", "mnt/d/Set", "."])
def test_an_archive_is_unpacked_whatever_its_top_folder(top, server, tmp_path):
    assert (fetch(archive(server, top)[0], tmp_path) / "Data" / "a.png").exists()
    assert [path.name for path in tmp_path.iterdir()] == ["Set"]


@pytest.mark.parametrize("first", [None, b"<html>Sign in", b"damaged"])
def test_a_missing_or_wrong_body_gives_way_to_the_mirror(first, server, rng, tmp_path):
    blocks, stream = rng.integers(256, size=(2, 3, 8, 8, 3), dtype=np.uint8), io.BytesIO()
    savemat(stream, {"blocks": blocks})
    server.files = {"/mirror": stream.getvalue()} | ({"/a.mat": first} if first else {})
    urls = server.url + "/a.mat", server.url + "/mirror"
    with pytest.raises(InputError, match="checksum"):
        fetch(Remote(urls, pixels="0" * 64), tmp_path)
    assert not list(tmp_path.iterdir())
    good = Remote(urls, pixels=hashlib.sha256(blocks.tobytes()).hexdigest())
    assert np.array_equal(sidd.read(fetch(good, tmp_path)), blocks)


def test_a_connection_that_keeps_breaking_sends_nothing_twice(server, tmp_path):
    remote, size = archive(server)
    server.each = 1000
    assert fetch(remote, tmp_path).is_dir() and server.sent == size


@pytest.mark.parametrize("ranges", [True, False])
def test_a_later_call_continues(ranges, server, tmp_path):
    remote, size = archive(server)
    server.budget = 2000
    with pytest.raises(InputError, match="the same command continues"):
        fetch(remote, tmp_path)
    server.budget, server.ranges = 2**30, ranges
    assert fetch(remote, tmp_path).is_dir() and server.sent == size + 2000 * (not ranges)


@pytest.mark.parametrize("length", [100, 10**4])
def test_a_damaged_part_is_fetched_again(length, server, tmp_path):
    (tmp_path / "Set.zip.part").write_bytes(bytes(length))
    assert (fetch(archive(server)[0], tmp_path) / "Data" / "a.png").stat().st_size == 5120


def test_a_verified_archive_outlives_a_failure_to_unpack(server, tmp_path, monkeypatch):
    def fill(*_):
        raise OSError(28, "No space left on device")

    remote, size = archive(server)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space"):
        patch.setattr(zipfile.ZipFile, "extractall", fill)
        fetch(remote, tmp_path)
    assert fetch(remote, tmp_path).is_dir() and server.sent == size
