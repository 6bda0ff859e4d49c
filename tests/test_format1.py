"""Files that the first release wrote. `results.npz` holds what that release made of them."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import opened, same_weights

import ubsn
from ubsn import checkpoint
from ubsn.networks.fast import BlindConv
from ubsn.training.settings import Settings

STORED = Path(__file__).with_name("format1")
SMALL = {"steps": 6, "crop": 24, "batch": 2}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(STORED, tmp_path / "old")


def header(folder):
    return checkpoint.read(folder / checkpoint.NAME)[1]


def own_network():
    convs = torch.nn.Conv2d(3, 4, 3, padding=1), torch.nn.Conv2d(4, 3, 1)
    return torch.nn.Sequential(convs[0], BlindConv(4, 2), convs[1])


@pytest.mark.parametrize(
    "name", ["default", "pd", "student", "student-of-default", "ap-bsn.safetensors"]
)
def test_models_denoise_as_they_did(name):
    image = opened(STORED / "data" / "0.png")[:24, :32] / np.float32(255)
    model = ubsn.load(STORED / name)
    model.inference = replace(model.inference, replace=0)  # R3's masks are random.
    result = ubsn.denoise(image, model)
    assert np.abs(result - np.load(STORED / "results.npz")[name]).max() < 1e-4


def test_a_grey_model_keeps_its_range():
    x = torch.tensor(opened(STORED / "grey.png")[:24, :32] / 65535).float()[None, None]
    expected = torch.tensor(np.load(STORED / "results.npz")["grey"])
    torch.testing.assert_close(ubsn.load(STORED / "grey")(x), expected, atol=1e-7, rtol=1e-4)


@pytest.mark.parametrize("name", ["default", "pd", "grey", "own", "student"])
def test_unfinished_runs_go_on_with_their_stored_settings(name, old):
    before, module = header(old / name), own_network() if name == "own" else None
    weights = ubsn.load(old / name, module and own_network())
    assert (before["format"], before["state"]["step"]) == (1, 3)
    if name == "student":
        model = ubsn.distill(old / "data", old / "pd", old / name, **SMALL)
    else:
        data = old / ("grey.png" if name == "grey" else "data")
        preset = "pd" if name == "pd" else "default"
        model = ubsn.train(data, old / name, preset, module=module, **SMALL)
    after = header(old / name)
    assert Settings(**after["settings"]) == Settings(**before["settings"])
    assert after["state"]["history"][:3] == before["state"]["history"]
    assert (after["format"], after["state"]["step"]) == (2, 6)
    assert (model.range, model.inference) == (weights.range, weights.inference)
    assert not same_weights(model, weights)
    pairs = zip(model.parameters(), weights.parameters(), strict=True)
    assert max((new - first).abs().max() for new, first in pairs) < 0.01
    moments = checkpoint.read(old / name / checkpoint.NAME)[0]
    assert moments["optimiser.0.0.step"] == 6


def test_a_student_of_a_replaced_model_says_why_it_cannot_go_on(old):
    with pytest.raises(ubsn.InputError, match="has since been replaced"):
        ubsn.distill(old / "data", "ubsn", old / "student-of-default", **SMALL)


def test_other_data_and_presets_are_still_refused(old):
    with pytest.raises(ubsn.InputError, match="different preset"):
        ubsn.train(old / "data", old / "default", "pd", **SMALL)
    with pytest.raises(ubsn.InputError, match="different data"):
        ubsn.train(old / "grey.png", old / "default", **SMALL)
