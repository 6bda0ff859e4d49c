"""Run folders: one writer, changed and damaged data, and machines that are not this one."""

import contextlib
import threading
import time

import numpy as np
import pytest
import torch
from helpers import save
from torch._subclasses import FakeTensorMode

import ubsn
from ubsn import checkpoint, devices
from ubsn.data.sources import Item
from ubsn.formats import Stack
from ubsn.training import crowding, loop, pool
from ubsn.training.optimisers import Optimiser
from ubsn.training.settings import Settings
from ubsn.training.survey import Data

QUICK = {"width": 2, "crop": 16, "batch": 2}


@pytest.fixture
def folder(tmp_path, rng):
    for index in range(6):
        save(tmp_path / "data" / f"{index}.png", rng.integers(256, size=(40, 40), dtype=np.uint8))
    return tmp_path / "data"


def in_memory(path, *stacks):
    return Data([Item(str(n), path, lambda s=s: [Stack.of(s)]) for n, s in enumerate(stacks)])


def test_a_second_writer_is_refused_and_the_first_goes_on(folder, tmp_path):
    def intrude(model):
        with pytest.raises(ubsn.InputError, match="another training"):
            ubsn.train(folder, tmp_path / "run", steps=2, **QUICK)
        return {"refused": 1}

    ubsn.train(folder, tmp_path / "run", steps=2, observe=intrude, **QUICK)
    assert (tmp_path / "run" / "metrics.jsonl").read_text().count("refused") == 2
    assert {p.name for p in (tmp_path / "run").iterdir()} == {checkpoint.NAME, "metrics.jsonl"}


def test_a_change_in_any_file_is_noticed(folder, tmp_path):
    ubsn.train(folder, tmp_path / "run", steps=1, **QUICK)
    save(folder / "4.png", np.zeros((40, 40), np.uint8))
    with pytest.raises(ubsn.InputError, match="different data"):
        ubsn.train(folder, tmp_path / "run", steps=1, **QUICK)


def test_a_setting_that_is_dropped_is_a_change_but_a_retuned_preset_is_not(
    folder, tmp_path, monkeypatch
):
    ubsn.train(folder, tmp_path / "run", steps=1, seed=1, **QUICK)
    with pytest.raises(ubsn.InputError, match="different seed"):
        ubsn.train(folder, tmp_path / "run", steps=2, **QUICK)
    monkeypatch.setitem(ubsn.training.settings.PRESETS, "default", Settings(rate=1.0))
    ubsn.train(folder, tmp_path / "run", steps=2, seed=1, **QUICK)
    assert checkpoint.read(tmp_path / "run" / checkpoint.NAME)[1]["settings"]["rate"] == 0.005


@pytest.mark.parametrize("kept", [20, 400])
def test_a_damaged_file_is_named_and_may_then_be_removed(
    kept, folder, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(pool, "MEMORY", 2000)
    (folder / "3.png").write_bytes((folder / "3.png").read_bytes()[:kept])
    ubsn.train(folder, tmp_path / "run", steps=20, **QUICK)
    assert caplog.text.count("3.png") == 1
    (folder / "3.png").unlink()
    ubsn.train(folder, tmp_path / "run", steps=22, **QUICK)
    assert checkpoint.read(tmp_path / "run" / checkpoint.NAME)[1]["state"]["step"] == 22


def test_a_run_named_like_a_shipped_model(folder, tmp_path, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "--model ./ubsn" in run("train", folder, "-o", "ubsn", "--steps", 1)[2]
    assert (ubsn.load("./ubsn").channels, ubsn.load("ubsn").channels) == (1, 3)
    assert (
        "write ./ubsn"
        in run("certify", "./ubsn")[2] + run("export", "--model", "ubsn", "-o", ".")[2]
    )


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA out of memory"), MemoryError()])
def test_running_out_of_memory_is_one_line(error, folder, tmp_path, run, monkeypatch):
    def update(self):
        raise error

    monkeypatch.setattr(loop.Trainer, "update", update)
    status, _, messages = run("train", folder, "-o", tmp_path / "run")
    assert status == 2 and messages.splitlines()[-1] == "ubsn: out of memory"


def test_the_pool_holds_little_and_visits_every_plane(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "MEMORY", 4 * 32 * 32)
    monkeypatch.setattr(pool, "CLIP", 2 * 32 * 32)
    movie = np.arange(20, dtype=np.uint8)[:, None, None, None] + np.zeros((32, 32, 1), np.uint8)
    found, seen = pool.Pool(in_memory(tmp_path, movie), 16, 0, False, 0), set()
    for drawn in range(20):
        planes = found.after(drawn * 32 * 32).planes
        seen |= {plane.pixels.max() for plane in planes}
        assert len(planes) == 4
    assert seen == set(range(20))


def test_held_out_pixels_are_never_on_offer(tmp_path):
    image = np.arange(96 * 40, dtype=np.uint16).reshape(1, 96, 40, 1)
    found = pool.Pool(in_memory(tmp_path, image), 24, 0, True, 0)
    drawn, held = (set(window.planes[0].pixels.ravel()) for window in (found.window, found.held))
    assert held and not drawn & held and len(drawn | held) == image.size


def test_small_images_are_used_beside_a_large_one(tmp_path, rng):
    images = [np.zeros((1, side, side, 1), np.uint8) for side in [64] + [40] * 20]
    window = pool.Pool(in_memory(tmp_path, *images), 48, 0, False, 0).window
    assert len({id(window.draw(rng).draw(rng)) for _ in range(500)}) == 21


def test_nothing_stays_mapped_after_reading(tmp_path):
    ubsn.save(ubsn.UBSN(width=2), tmp_path / "model.safetensors")
    tensors, _ = checkpoint.read(tmp_path / "model.safetensors")
    assert all(tensor.untyped_storage().resizable() for tensor in tensors.values())


def test_a_checkpoint_that_asks_for_the_absurd_is_refused(tmp_path):
    ubsn.save(ubsn.UBSN(width=2), tmp_path / "model.safetensors", options={"width": 10**6})
    with pytest.raises(ubsn.InputError, match="width must be"):
        ubsn.load(tmp_path / "model.safetensors")


@pytest.mark.parametrize("device", ["mps", "cuda"])
def test_gradients_are_clipped_on_other_devices(device):
    model = torch.nn.Conv2d(2, 2, 1)
    optimiser = Optimiser(model, Settings(), torch.float32)
    with FakeTensorMode():
        weight = torch.empty(4, device=device)
        weight.grad = torch.empty(4, device=device)
        optimiser.parameters, optimiser.parts = [weight], []
        assert optimiser.step(30, 0.5) == 0.0025


def test_a_gpu_without_kernels_is_passed_over_aloud(monkeypatch, caplog):
    def tried(name):
        raise RuntimeError("no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_tried", tried)
    assert devices.choose().type == "cpu" and "no kernel image" in caplog.text
    with pytest.raises(ubsn.InputError, match="device cuda: no kernel"):
        devices.choose("cuda")


def test_starved_steps_park_threads_until_the_run_ends(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    before = set(threading.enumerate())
    with contextlib.closing(crowding.Crowding(torch.device("cpu"))) as watch:
        for _ in range(crowding.PATIENCE):
            assert set(threading.enumerate()) <= before
            with watch.step():
                time.sleep(0.02)
        parked = set(threading.enumerate()) - before
    for thread in parked:
        thread.join(10)
    assert parked and not any(thread.is_alive() for thread in parked)
