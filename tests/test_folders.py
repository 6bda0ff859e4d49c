"""Folder jobs: checked first, continued after a stop, and never stopped by one bad file."""

import errno
import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import opened, save

from ubsn import files, formats
from ubsn.denoising import batch


@pytest.fixture
def folder(tmp_path, rng):
    for name in ("0.png", "1.tif", "deep/2.jpg"):
        save(tmp_path / "in" / name, rng.integers(256, size=(16, 20, 3), dtype=np.uint8))
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(autouse=True)
def worked(monkeypatch):
    """The network is replaced by halving. Lists the shape of each stack that it was given."""
    shapes = []

    def halve(stack, *_, **__):
        shapes.append(stack.shape)
        return (plane // 2 for plane in stack)

    monkeypatch.setattr(batch, "denoise_planes", halve)
    return shapes


def names(folder):
    return sorted(p.name for p in folder.rglob("*") if p.is_file())


@pytest.mark.parametrize("options", [[], ["--compare"], ["--float"]])
def test_the_same_command_does_only_what_is_left(options, folder, out, run, worked):
    run("denoise", folder, "-o", out, *options)
    whole = {path: path.read_bytes() for path in out.rglob("*.tif")}
    (out / "1.tif").unlink()
    status, _, messages = run("denoise", folder, "-o", out, *options)
    assert status == 0 and len(worked) == 4 and "2 done already" in messages
    assert all(path.read_bytes() == data for path, data in whole.items())
    assert run("denoise", folder, "-o", out, "--overwrite", *options)[0] == 0 and len(worked) == 7


@pytest.mark.parametrize("options", [["--model", "ubsn"], ["--strength", "0.5"], ["--seed", "1"]])
def test_another_models_output_is_not_passed_off_as_done(options, folder, out, run):
    run("denoise", folder, "-o", out)
    status, _, messages = run("denoise", folder, "-o", out, *options)
    assert status == 1 and messages.count("pass --overwrite") == 3


@pytest.mark.parametrize("side", ["in", "out"])
def test_a_change_is_noticed_even_at_the_same_size_and_date(side, folder, out, tmp_path, run):
    run("denoise", folder, "-o", out)
    path = tmp_path / side / "1.tif"
    before = path.stat()
    save(path, opened(path)[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    status, _, messages = run("denoise", folder, "-o", out)
    assert status == 1 and "1.tif exists" in messages and "2 done already" in messages


def test_drafts_that_a_killed_job_left_are_removed(folder, out, run):
    drafts = [files.atomic(out / name) for name in ("deep/2.jpg", "another job's.png")]
    ours, theirs = (draft.__enter__() for draft in drafts)
    ours.touch()
    theirs.touch()
    run("denoise", folder, "-o", out)
    assert not ours.exists() and theirs.exists()


@pytest.mark.parametrize("single", [False, True])
def test_an_output_that_cannot_be_written_is_found_first(single, folder, tmp_path, run, worked):
    (tmp_path / "file").touch()
    source, name = (folder / "0.png", "a.png") if single else (folder, "out")
    status, _, messages = run("denoise", source, "-o", tmp_path / "file" / name)
    assert status and not worked and len(messages.splitlines()) == 1 and "file" in messages


def test_a_disk_without_room_is_found_first_and_stops_the_job(
    folder, out, run, worked, monkeypatch
):
    usage = shutil.disk_usage(folder)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    status, _, messages = run("denoise", folder, "-o", out)
    assert status == 2 and not worked and not names(out)
    assert len(messages.splitlines()) == 1 and "No space" in messages


def test_a_disk_that_fills_leaves_the_old_file(folder, out, run, monkeypatch):
    def fill(picture, results, draft, as_float):
        draft.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    out.mkdir()
    (out / "0.png").write_bytes(b"old")
    monkeypatch.setattr(formats, "write", fill)
    status, _, messages = run("denoise", folder, "-o", out, "--overwrite")
    assert status == 2 and messages == f"ubsn: {out / '0.png'}: No space left on device"
    assert names(out) == ["0.png"] and (out / "0.png").read_bytes() == b"old"


def test_a_folder_does_not_go_to_an_images_name(folder, tmp_path, run):
    status, _, messages = run("denoise", folder, "-o", tmp_path / "out.tif")
    assert status == 2 and "need a folder" in messages and not (tmp_path / "out.tif").exists()


def test_what_is_passed_over_is_counted(folder, out, run):
    for name in ("a.HEIC", "b.avif", "c.NEF", "notes.txt", ".hidden.png", "._0.png"):
        (folder / name).touch()
    status, _, messages = run("denoise", folder, "-o", out)
    assert status == 0 and len(messages.splitlines()) == 1
    for count in ("2 HEIC or AVIF (convert", "1 camera raw", "1 not named as an image", "1 hidden"):
        assert count in messages


def test_links_give_each_file_once(folder, out, tmp_path, run):
    save(tmp_path / "elsewhere" / "3.png", opened(folder / "0.png"))
    links = {"self": folder, "again": folder, "up": tmp_path, "a": folder / "deep"}
    links |= {"linked": tmp_path / "elsewhere", "knot": folder / "knot", "gone.png": out / "none"}
    for name, destination in links.items():
        (folder / name).symlink_to(destination, destination.is_dir())
    status, _, messages = run("denoise", folder, "-o", out)
    assert names(out) == ["0.png", "1.tif", "2.jpg", "3.png"] and (out / "deep" / "2.jpg").exists()
    assert status == 1 and "gone.png: a broken link" in messages and "4 linked" in messages


def test_an_unreadable_folder_stops_no_other(folder, out, run, monkeypatch):
    def refuse(path, iterdir=Path.iterdir):  # Permissions would not stop an administrator.
        if path.name == "deep":
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return iterdir(path)

    monkeypatch.setattr(Path, "iterdir", refuse)
    status, _, messages = run("denoise", folder, "-o", out)
    assert status == 1 and "deep: Permission denied" in messages
    assert names(out) == ["0.png", "1.tif"] and len(formats.find(folder)) == 2


def test_running_out_of_memory_on_one_file_stops_no_other(folder, out, run, monkeypatch):
    def exhaust(stack, *_, **__):
        if stack.shape[1] > 16:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return iter(stack)

    save(folder / "0-large.png", np.zeros((17, 17), np.uint8))
    monkeypatch.setattr(batch, "denoise_planes", exhaust)
    status, _, messages = run("denoise", folder, "-o", out)
    assert status == 1 and "0-large.png: out of memory" in messages and len(names(out)) == 3


def test_two_inputs_that_floats_would_give_one_name(folder, out, run):
    shutil.copy(folder / "0.png", folder / "1.png")
    status, _, messages = run("denoise", folder, "-o", out, "--float", "--overwrite")
    assert status == 1 and "another input's output" in messages
    assert np.array_equal(tifffile.imread(out / "1.tif"), opened(folder / "1.png") // 2)


@pytest.mark.parametrize("options", [[], ["--float", "--compare"]])
def test_a_long_movie_streams_in_little_memory(options, folder, out, rng, run, monkeypatch):
    movie = rng.integers(4096, size=(600, 128, 128), dtype=np.uint16)
    tifffile.imwrite(folder / "0.tif", movie, imagej=True, metadata={"axes": "TYX"})
    monkeypatch.setattr(batch, "WHOLE", 2**20)
    run("denoise", folder / "1.tif", "-o", out / "warm.tif", *options)
    tracemalloc.start()
    status = run("denoise", folder / "0.tif", "-o", out, *options)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == 0 and peak < movie.nbytes / 2
    assert np.array_equal(tifffile.imread(out / "0.tif"), movie // 2)
