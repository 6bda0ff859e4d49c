"""A researcher's own network and loss go wherever ours do."""

import json
import runpy
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import opened, same_weights

import ubsn
from ubsn.networks.base import Inference

CODE = """
import torch
from ubsn.networks.fast import BlindConv

class Mine(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.blind = torch.nn.Conv2d(3, 4, 3, padding=1), BlindConv(4, 2)
        self.last, self.unused = torch.nn.Conv2d(4, 3, 1), torch.nn.Conv2d(20, 20, 1)

    def forward(self, x):
        return self.last(self.blind(self.first(x)))
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "my_network.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    return runpy.run_path("my_network.py")["Mine"]


def test_it_trains_by_the_preset_and_loads_with_its_code(mine, pairs, photo):
    model = ubsn.train(pairs, "run", "pd", module=mine(), steps=2, crop=16)
    assert model.inference == Inference()
    with pytest.raises(ubsn.InputError, match="--network"):
        ubsn.load("run")
    with pytest.raises(ubsn.InputError, match="do not fit"):
        ubsn.load("run", module=torch.nn.Conv2d(3, 3, 1))
    loaded, image = ubsn.load("run", module=mine()), photo[0][:33, :40]
    assert np.array_equal(ubsn.denoise(image, loaded), ubsn.denoise(image, model))
    ubsn.save(model.network, "bare.safetensors")
    assert same_weights(ubsn.load("bare.safetensors", module=mine()), model)


def test_every_command_takes_it(mine, pairs, run):
    code = "--network", "my_network:Mine"
    stored = "--model", "run", *code
    assert run("train", pairs, "-o", "run", "--steps", 2, *code)[0] == 0
    model, image = ubsn.load("run", mine()), pairs / "noisy" / "0.png"
    assert run("denoise", image, "-o", "out.png", "--device", "cpu", *stored)[0] == 0
    assert np.array_equal(opened("out.png"), ubsn.denoise(opened(image), model))
    scores = json.loads(run("evaluate", pairs, "--json", *stored)[1])
    assert scores["psnr"] == pytest.approx(ubsn.evaluate(pairs, model).psnr)
    assert run("certify", "run", *code)[0] == 0
    assert run("erf", pairs, "-o", "erf.png", *stored)[0] == 0
    for target in (("run", *code), ("my_network:Mine",)):
        (row,) = json.loads(run("profile", *target, "--steps", 1, "--json")[1])
        assert row["macs"] == 256**2 * (3 * 4 * 9 + 4 * 4 * 9 + 4 * 3)
    assert run("export", "-o", "m.onnx", *stored)[0] == 0
    assert b".py" not in Path("m.onnx").read_bytes()  # The file names none of the user's folders.
    x = torch.rand(1, 3, 21, 70)
    exported = onnxruntime.InferenceSession("m.onnx").run(None, {"noisy": x.numpy()})[0]
    assert np.abs(exported - model(x).detach().numpy()).max() < 1e-4


def test_profiling_leaves_it_as_it_was(mine):
    module = mine()
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    row = ubsn.profile(module, steps=2, side=32)
    assert row["network"] == "Mine" and row["seconds_per_update"] > 0
    assert before.keys() == module.state_dict().keys()
    assert all(map(torch.equal, before.values(), module.state_dict().values()))


def test_a_loss_of_ones_own_is_what_is_minimised(pairs, tmp_path):
    small = {"steps": 3, "width": 4, "crop": 16}
    named = ubsn.train(pairs, tmp_path / "l2", loss="l2", **small)
    own = ubsn.train(pairs, tmp_path / "own", loss=torch.nn.MSELoss(), **small)
    assert same_weights(named, own)
    assert not same_weights(named, ubsn.train(pairs, tmp_path / "l1", **small))
    with pytest.raises(ubsn.InputError, match="one number"):
        ubsn.train(pairs, tmp_path / "bad", loss=torch.sub, **small)


def test_a_width_for_each_level_trains_and_loads(pairs, tmp_path):
    ubsn.train(pairs, tmp_path, steps=1, width=[2, 4, 8], crop=16)
    assert [len(layer.weight) for layer in ubsn.load(tmp_path).blind] == [2, 4, 8]
