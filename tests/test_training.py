import copy
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import torch
from helpers import TINY, same_weights, save
from scipy.ndimage import gaussian_filter

import ubsn
from ubsn import checkpoint
from ubsn.data import samples
from ubsn.metrics import psnr
from ubsn.networks import build
from ubsn.networks.base import Inference
from ubsn.training import blind, pool, task
from ubsn.training.optimisers import Muon


def interrupt_at(step):
    reports = iter(range(1, 100))

    def observe(model):
        if next(reports) == step - 1:
            signal.raise_signal(signal.SIGINT)
        return {}

    return observe


def logged(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def state(folder):
    return checkpoint.read(folder / checkpoint.NAME)[1]["state"]


def test_a_seed_repeats_and_leaves_the_callers_randomness(pairs, tmp_path):
    before = torch.get_rng_state()
    first, again, other = (
        ubsn.train(pairs, tmp_path / str(n), steps=3, seed=seed, **TINY)
        for n, seed in enumerate((1, 1, 2))
    )
    assert same_weights(first, again) and not same_weights(first, other)
    assert same_weights(first, ubsn.load(tmp_path / "0"))
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("job", ["default", "pd", "paper", "distill", "rotating"])
def test_ctrl_c_then_resume_equals_an_unbroken_run(job, pairs, tmp_path, monkeypatch):
    if job == "rotating":
        monkeypatch.setattr(pool, "MEMORY", 40_000)

    def go(name, observe=None):
        options = {"steps": 40, "observe": observe, **TINY, "batch": 1, "crop": 16}
        if job == "distill":
            return ubsn.distill(pairs, "default", tmp_path / name, **options)
        return ubsn.train(pairs, tmp_path / name, job.replace("rotating", "default"), **options)

    with pytest.raises(KeyboardInterrupt):
        go("broken", interrupt_at(15))
    assert state(tmp_path / "broken")["step"] == 29  # past the start of weight averaging
    (tmp_path / "broken" / "zzz.safetensors").write_text("stray")
    assert same_weights(go("broken"), go("whole"))
    ours, theirs = (checkpoint.read(tmp_path / n / checkpoint.NAME)[0] for n in ("broken", "whole"))
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs)


def test_bfloat16_is_for_the_layers_alone(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr("ubsn.devices.has_bfloat16", lambda device: True)
    seen = set()

    def loss(prediction, target):
        seen.add(("loss", torch.is_autocast_enabled("cpu"), prediction.dtype))
        return (prediction - target).abs().mean()

    layer = torch.nn.Conv2d(3, 3, 1)
    layer.register_forward_hook(lambda _, __, y: seen.add(("layer", y.dtype)))
    ubsn.train(pairs, tmp_path, module=layer, loss=loss, steps=1, hold_out=False, device="cpu")
    assert {("layer", torch.bfloat16), ("loss", False, torch.float32)} <= seen


def test_a_finished_run_says_so_and_can_be_lengthened(pairs, tmp_path, run):
    command = "train", pairs, "-o", tmp_path / "a", "--set", "width=4", "--steps"
    run(*command, 2)
    short = ubsn.load(tmp_path / "a")
    status, _, messages = run(*command, 2)
    assert status == 0 and "finished" in messages and same_weights(short, ubsn.load(tmp_path / "a"))
    assert "resuming from step 2" in run(*command, 4)[2]
    assert [row["step"] for row in logged(tmp_path / "a")] == [1, 2, 3, 4]
    assert not same_weights(short, ubsn.load(tmp_path / "a"))


def test_the_log_has_the_learning_rate_of_either_schedule(pairs, tmp_path):
    small = {"steps": 60, "width": 2, "crop": 16, "batch": 1}
    ubsn.train(pairs, tmp_path / "paper", "paper", depth=1, extra=(), **small)
    for row in logged(tmp_path / "paper"):  # Two steps stand for one of the 30 epochs.
        assert row["rate"] == pytest.approx(1e-4 / 10 ** ((row["step"] - 1) // 16))
    ubsn.train(pairs, tmp_path / "ours", **small)
    rates = {row["step"]: row["rate"] / 0.005 for row in logged(tmp_path / "ours")}
    assert [rates[3], rates[45], rates[60]] == pytest.approx([3 / 30, 16 / 60, 1 / 60])


def test_muon_moves_every_direction_of_a_kernel_alike():
    kernel = torch.zeros(24, 24, 3, 3, requires_grad=True)
    kernel.grad = torch.randn_like(kernel) * torch.logspace(0, -1.3, 24)[:, None, None, None]
    Muon([kernel], 0.1, torch.float32).step()
    sizes = torch.linalg.svdvals(kernel.detach().flatten(1)) / 0.1
    assert sizes.min() > 0.6 and sizes.max() < 1.3 and (kernel * kernel.grad).sum() < 0


def test_the_result_is_an_average_of_recent_weights(pairs, tmp_path):
    ubsn.train(pairs, tmp_path, steps=40, width=2, crop=16, batch=1)
    stored = checkpoint.read(tmp_path / checkpoint.NAME)[0]
    kept, mean, live = (stored[f"{k}.head.3.weight"] for k in ("model", "average", "live"))
    assert torch.equal(kept, mean) and 0 < (mean - live).abs().max() < 1e-3


def test_once_data_repeats_the_best_held_out_weights_are_kept(pairs, tmp_path, monkeypatch):
    def spoil_from_step_30(prediction, target):
        steps.append(torch.is_grad_enabled())
        wrong = steps[-1] and sum(steps) > 30
        return torch.nn.functional.mse_loss(prediction, target + 5 * wrong)

    monkeypatch.setattr(blind, "FRESH_EPOCHS", 0)
    steps, seen = [], []
    model = ubsn.train(
        pairs,
        tmp_path,
        steps=80,
        rate=0.02,
        loss=spoil_from_step_30,
        observe=lambda model: seen.append(copy.deepcopy(model)),
        **TINY,
    )
    held = [row["held_out"] for row in logged(tmp_path)]
    assert held[-1] > 2 * min(held) and same_weights(model, seen[np.argmin(held)])


@pytest.mark.parametrize("preset", ["pd", "paper"])
def test_training_applies_randomized_pd(preset, tmp_path):
    class Watcher(torch.nn.Conv2d):
        multiple = 1

        def forward(self, x):
            seen.append(x[0, 0].detach())
            return super().forward(x)

    seen, columns = [], np.tile(np.arange(240, dtype=np.uint8), (240, 1))
    plain = {"centre": False, "hold_out": False, "recolour": 0, "crop": 60, "batch": 1}
    data = save(tmp_path / "ramp.png", columns)
    ubsn.train(data, tmp_path / "run", preset, module=Watcher(1, 1, 1), steps=20, **plain)
    strides = set()
    for x in seen:  # In a sub-image the ramp is f times as steep, and jitters by under a cell.
        slopes = [(x[:6, 5] - x[:6, 0]).mean().abs() / 5, (x[5, :6] - x[0, :6]).mean().abs() / 5]
        strides.add(round(max(slopes).item()))
        assert len(x[:6, :6].unique()) > 6
    assert strides == {3, 4, 5}


def test_a_run_says_what_it_chose_then_each_report_and_whether_it_worked(pairs, tmp_path, run):
    _, out, messages = run(
        "train", pairs, "-o", tmp_path, "--steps", 3, "--set", "width=4", "--device", "cpu"
    )
    assert all(word in messages for word in ("blind spot of 7 x 7", "l1 loss", "cpu"))
    assert messages.count("held_out") == 3 and "mean" in out


def test_another_runs_folder_is_refused(pairs, tmp_path, photo):
    ubsn.train(pairs, tmp_path / "run", steps=1, **TINY)
    with pytest.raises(ubsn.InputError, match="different seed"):
        ubsn.train(pairs, tmp_path / "run", steps=1, seed=1, **TINY)
    with pytest.raises(ubsn.InputError, match="different data"):
        ubsn.train(save(tmp_path / "a.png", photo[0]), tmp_path / "run", steps=1, **TINY)


def test_clean_images_are_never_opened(photo, tmp_path):
    for place in ("data/noisy", "nested/day/noisy"):
        save(tmp_path / place / "a.png", photo[0])
        (tmp_path / place).with_name("Clean").mkdir()
        (tmp_path / place).with_name("Clean").joinpath("a.png").write_text("unreadable")
    a, b = (
        ubsn.train(tmp_path / n, tmp_path / f"{n}-run", steps=2, **TINY) for n in ("data", "nested")
    )
    assert same_weights(a, b)


def test_divergence_keeps_the_last_good_checkpoint(pairs, tmp_path, monkeypatch):
    def poison(model):
        monkeypatch.setattr(task.Task, "in_layer_units", lambda _, loss, y, x: y.sum() * torch.nan)
        return {}

    with pytest.raises(ubsn.InputError, match="diverged"):
        ubsn.train(pairs, tmp_path, steps=5, loss="l1", observe=poison, **TINY)
    assert state(tmp_path)["step"] == 1
    assert ubsn.load(tmp_path)(torch.rand(1, 3, 8, 8)).isfinite().all()


def test_learning_the_identity_stops_the_run(pairs, tmp_path):
    leaky = torch.nn.Conv2d(3, 3, 1)
    ubsn.train(pairs, tmp_path, module=leaky, steps=600, optimiser="adam", rate=0.05, **TINY)
    assert "copy the noise" in state(tmp_path)["stopped"] and state(tmp_path)["step"] < 600


def test_the_data_choose_the_blind_spot_channels_and_range(pairs, tmp_path):
    assert ubsn.train(pairs, tmp_path / "camera", steps=1).options["blind_spot"] >= 5
    noisy, clean = samples.micrograph()
    model = ubsn.train(
        save(tmp_path / "a.tif", noisy), tmp_path / "run", steps=300, crop=32, batch=4
    )
    assert (model.channels, model.options["blind_spot"]) == (1, 1)
    assert model.range.offset[0] == pytest.approx(noisy.mean() / 65535, rel=0.1)
    assert psnr(ubsn.denoise(noisy, model), clean) > psnr(gaussian_filter(noisy, 0.7), clean)
    assert ubsn.certify(model, 1).blind


def test_the_paper_preset(pairs, tmp_path):
    model = ubsn.train(pairs, tmp_path, "paper", steps=1, crop=30, batch=1)
    assert model.options == ubsn.UBSN().options and model.inference == Inference(mosaic=True)
    assert (model.range.offset, model.range.scale) == ((0,), (255,))


@pytest.mark.parametrize("network", ["ap-bsn", "puca", "lg-bpn"])
def test_the_peers_train_in_the_same_loop(network, pairs, tmp_path, photo):
    ubsn.train(pairs, tmp_path, network=network, steps=6, width=16, crop=40, batch=2)
    history = state(tmp_path)["history"]
    assert history[-1]["held_out"] < history[0]["held_out"]
    assert ubsn.denoise(photo[0][:21, :30], tmp_path).shape == (21, 30, 3)


@pytest.mark.parametrize("network", ["ap-bsn", "puca", "lg-bpn"])
def test_a_peer_starts_out_responding_to_its_input(network, pairs, tmp_path):
    x = torch.rand(1, 3, 1, 1).lerp(torch.rand(4, 3, 1, 1), 0.5).expand(-1, -1, 40, 40)
    model = ubsn.train(pairs, tmp_path, "pd", network=network, steps=1, crop=16, batch=1)
    careless = build(network, width=32)
    careless.range = model.range
    ours, default = (start.cpu()(x)[..., 20, 20].std(0).mean() for start in (model, careless))
    assert ours > 10 * default


@pytest.mark.parametrize(("network", "stride"), [("ap-bsn", 5), ("puca", 4)])
def test_a_peer_learns_from_plain_sub_images_of_its_own_stride(network, stride, tmp_path):
    rows, columns = np.indices((128, 128), np.uint8)
    save(tmp_path / "data" / "places.png", np.dstack([rows, columns, rows + columns]))
    targets = []

    def loss(prediction, target):
        targets.extend(target[:, :2].cpu().round())
        return (prediction - target).abs().mean()

    plain = {"centre": False, "recolour": 0, "hold_out": False, "loss": loss}
    ubsn.train(tmp_path / "data", tmp_path / "run", "pd", network=network, steps=2, **TINY, **plain)
    assert len(targets) == 8
    for places in targets:
        assert all((places.diff(dim=axis).abs().sum(0) == stride).all() for axis in (1, 2))


def test_a_student_learns_its_teacher(pairs, tmp_path):
    scores = ubsn.evaluate(
        pairs, ubsn.distill(pairs, "default", tmp_path, steps=200, simulate=0, **TINY)
    )
    assert scores.psnr > scores.noisy_psnr + 2


@pytest.mark.parametrize(
    "setting",
    [
        "widht=8",
        "width=wide",
        "rate=0",
        "strides=3",
        "blind_spot=4",
        "network=one-pass",
        "module=1",
        "width=100000",
        "crop=100000",
        "loss=own",
    ],
)
def test_bad_settings_are_errors(setting, pairs, tmp_path, run):
    status, _, messages = run(
        "train", pairs, "-o", tmp_path / "run", "--steps", 1, "--set", setting
    )
    assert status == 2 and len(messages.splitlines()) == 1 and not (tmp_path / "run").exists()


def test_mixed_channels_are_named(photo, tmp_path):
    save(tmp_path / "colour.png", photo[0])
    save(tmp_path / "grey.png", photo[0][..., 0])
    with pytest.raises(ubsn.InputError, match=r"grey\.png"):
        ubsn.train(tmp_path, tmp_path / "run", steps=1)


def test_two_processes_equal_one_even_after_a_worker_is_killed(pairs, tmp_path):
    settings = TINY | {"precision": "float32", "optimiser": "adam", "rate": 1e-4}
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
    ]
    command += [
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
        "-m",
        "ubsn",
        "train",
        pairs,
    ]
    command += ["--steps=100", "--device=cpu", *(f"--set={k}={v}" for k, v in settings.items())]
    command += ["-o", tmp_path / "two"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and not (tmp_path / "two" / checkpoint.NAME).exists():
            time.sleep(0.01)
        psutil.Process(job.pid).children()[-1].kill()
    assert job.returncode and 0 < state(tmp_path / "two")["step"] < 100
    subprocess.run(command, env=environment, check=True)
    start = ubsn.train(pairs, tmp_path / "start", steps=1, device="cpu", **settings)
    one = ubsn.train(pairs, tmp_path / "one", steps=100, device="cpu", **settings)
    start, one, two = (
        torch.nn.utils.parameters_to_vector(p.contiguous() for p in m.parameters())
        for m in (start, one, ubsn.load(tmp_path / "two"))
    )
    assert (two - one).norm() < 0.02 * (one - start).norm()
