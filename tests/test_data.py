import base64
import csv
import json

import numpy as np
import pytest
import tifffile
from helpers import save
from scipy.io import savemat

import ubsn
from ubsn.data import sidd, sources


@pytest.fixture
def official(tmp_path, rng):
    """The block files in small, with each block's number in its first value."""
    blocks = rng.integers(256, size=(2, 32, 16, 16, 3), dtype=np.uint8)
    blocks[:, :, 0, 0, 0] = np.arange(1, 33)
    for name, array in (
        (sidd.NOISY, blocks),
        (sidd.CLEAN, 255 - blocks),
        (sidd.BENCHMARK, blocks // 2),
    ):
        savemat(tmp_path / name, {name.removesuffix(".mat"): array})
    return blocks


def test_official_blocks_are_split(official, tmp_path):
    def numbers(split):
        return [item.noisy()[0][0, 0, 0] for item in sources.items(tmp_path, split)]

    assert numbers("val") == [8, 16, 24, 32] * 2
    assert numbers("train") == [*range(1, 33, 2)] * 2
    pairs = list(sources.pairs(sources.items(tmp_path / sidd.NOISY)))
    assert len(pairs) == 64 and all((noisy + clean == 255).all() for noisy, clean in pairs)


def test_the_submission_file(official, tmp_path, run):
    status, out, _ = run(
        "evaluate", tmp_path, "--submission", tmp_path / "SubmitSrgb.csv", "--json"
    )
    rows = list(csv.DictReader((tmp_path / "SubmitSrgb.csv").read_text().splitlines()))
    assert status == 0 and json.loads(out)["count"] == 64
    assert [row["ID"] for row in rows] == [str(n) for n in range(64)]
    assert base64.b64decode(rows[33]["BLOCK"]) == ubsn.denoise(official[1, 1] // 2).tobytes()


@pytest.mark.parametrize("prefix", ["", "0052_"])
def test_sidd_small_and_medium_as_they_unpack(prefix, tmp_path):
    for value, shot in enumerate(
        ("0052_002_S6_01600_01000_5500_N", "0053_002_S6_03200_02000_5500_N")
    ):
        for kind, level in (("NOISY", value), ("GT", value + 100)):
            image = np.full((8, 8, 3), level, np.uint8)
            save(tmp_path / "SIDD" / "Data" / shot / f"{prefix}{kind}_SRGB_010.PNG", image)
    found = sources.pairs(sources.items(tmp_path, "train"))
    assert [(noisy.max(), clean.max()) for noisy, clean in found] == [(0, 100), (1, 101)]


def test_pairs_match_by_name_and_a_missing_one_is_named(photo, tmp_path):
    save(tmp_path / "Noisy" / "A.PNG", photo[0])
    save(tmp_path / "clean" / "a.tif", photo[1])
    assert np.array_equal(next(sources.pairs(sources.items(tmp_path)))[1], photo[1])
    save(tmp_path / "Noisy" / "b.png", photo[0])
    with pytest.raises(ubsn.InputError, match=r"b\.png: no clean image"):
        list(sources.pairs(sources.items(tmp_path)))


def test_planes_are_not_paired_across_different_axes(tmp_path):
    stack = np.arange(6, dtype=np.uint8).reshape(3, 2, 1, 1) * np.ones((8, 8), np.uint8)
    for name in ("noisy", "clean"):
        (tmp_path / name).mkdir()
        tifffile.imwrite(tmp_path / name / "a.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    found = list(sources.pairs(sources.items(tmp_path)))
    assert len(found) == 6 and all(np.array_equal(*pair) for pair in found)
    tifffile.imwrite(tmp_path / "clean" / "a.tif", stack.reshape(6, 8, 8))
    with pytest.raises(ubsn.InputError, match="other axes"):
        next(sources.pairs(sources.items(tmp_path)))
