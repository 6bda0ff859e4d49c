import os
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import save
from hypothesis import settings

from ubsn import cli
from ubsn.data import samples

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("UBSN_SHARED"):
        pytest.skip("UBSN_SHARED does not name a folder with SIDD blocks and the parity reference")
    return Path(os.environ["UBSN_SHARED"])


@pytest.fixture(scope="session")
def photo():
    """Noisy and clean."""
    return samples.photograph("chelsea", 0.006, zoom=1)


@pytest.fixture(scope="session")
def pairs(tmp_path_factory, photo):
    """A small folder holding noisy/ and clean/."""
    folder = tmp_path_factory.mktemp("pairs")
    for kind, image in zip(("noisy", "clean"), photo, strict=True):
        for index in range(4):
            save(folder / kind / f"{index}.png", image[100:196, 96 * index : 96 * (index + 1)])
    return folder


@pytest.fixture
def run(capsys, caplog):
    """The command line in this process: its exit status, its output, and its messages."""

    def call(*arguments):
        caplog.clear()
        status = cli.main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return status, out, "\n".join([*caplog.messages, *err.splitlines()])

    return call
