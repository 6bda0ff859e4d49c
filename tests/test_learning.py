"""Training with no options, on data as microscopes give it."""

import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter, maximum_filter

import ubsn
from ubsn import checkpoint
from ubsn.data import samples
from ubsn.training import loop

QUICK = {"steps": 200, "width": 20, "crop": 32, "batch": 4}


def scene(seed=0, side=128):
    """From 0 to 1."""
    return (samples.micrograph(seed)[1][:side, :side] - 300) / 1800


def rms(error):
    return np.sqrt(np.mean(np.square(error, dtype=float)))


def stored(path, array, axes="YX"):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, array, metadata={"axes": axes}, photometric="minisblack")
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Trained on one 16-bit image with hot pixels and a border, and one dim 8-bit image."""
    folder, rng = tmp_path_factory.mktemp("mixed"), np.random.default_rng(0)
    deep = (9000 + 40 * rng.poisson(20 * scene(1, 192))).astype("u2")
    deep[*rng.integers(192, size=(2, 12))] = 65535
    deep[:, :10] = 0
    stored(folder / "data" / "deep.tif", deep)
    stored(folder / "data" / "dim.tif", rng.poisson(8 * scene(2, 192)).astype("u1"))
    return ubsn.train(folder / "data", folder / "run", **QUICK)


@pytest.mark.parametrize(
    ("offset", "gain", "dtype"),
    [(0, 4, "u1"), (100, 30, "u2"), (-500, 7, "i2"), (-3, 0.25, "f2"), (1e4, 1e-3, "f8")],
)
def test_any_range_is_denoised_and_keeps_its_mean(offset, gain, dtype, model, rng):
    light = 20 * scene()
    counts = rng.poisson(light)
    result = (
        ubsn.denoise((offset + gain * counts).astype(dtype), model).astype(float) - offset
    ) / gain
    assert rms(result - light) < 0.5 * rms(counts - light)
    assert result.mean() == pytest.approx(counts.mean(), rel=0.02)


def test_each_channel_is_treated_in_its_own_range(model, rng):
    dim, bright = (100 + rng.poisson(peak * scene()).astype("u2") for peak in (30, 10_000))
    together = ubsn.denoise(np.dstack([dim, bright]), model, alpha=0).astype(int)
    assert np.abs(together - np.dstack([ubsn.denoise(c, model) for c in (dim, bright)])).max() <= 1


def test_a_sharp_image_with_little_noise_is_not_made_worse(model, rng):
    light = 10_000 * scene()
    counts = rng.poisson(light).astype("f4")
    assert rms(ubsn.denoise(counts, model) - light) < 1.05 * rms(counts - light)


@pytest.mark.parametrize("value", [4095, -9999, -3.4e38])
def test_outliers_and_borders_harm_only_themselves(value, model, rng):
    clean = 1000 + 60 * scene()
    noisy = (clean + rng.normal(0, 6, clean.shape)).astype("f4")
    wild = np.zeros(clean.shape, bool)
    wild[[30, 64, 64, 100], [90, 40, 41, 70]] = wild[:, -12:] = True
    result = ubsn.denoise(np.where(wild, np.float32(value), noisy), model)
    near = maximum_filter(wild, 15) & ~wild
    assert (result[wild] == np.float32(value)).all()
    assert rms((result - clean)[near]) < 1.3 * rms((ubsn.denoise(noisy, model) - clean)[near])


def test_integers_keep_the_light_of_under_a_photon_a_pixel(model, rng, caplog):
    counts = rng.poisson(scene()).astype("u2")
    result, exact = ubsn.denoise(counts, model), ubsn.denoise(counts.astype("f4"), model)
    faint = exact < 0.35
    assert exact.round()[faint].sum() == 0 and "--float" in caplog.text
    assert result[faint].sum() == pytest.approx(exact[faint].clip(0).sum(), rel=0.05)
    assert result.sum() == pytest.approx(exact.sum(), rel=0.02)


@pytest.mark.parametrize("strength", [0, 0.5, 2])
def test_strength_turns_any_model_down_and_up(strength, model, rng):
    noisy = (scene() + rng.normal(0, 0.1, (128, 128))).astype("f4")
    usual, result = ubsn.denoise(noisy, model), ubsn.denoise(noisy, model, strength=strength)
    if strength < 1:
        assert np.allclose(result, noisy + strength * (usual - noisy), atol=1e-5)
    else:
        assert rms(np.diff(result)) < rms(np.diff(usual))


def test_each_kind_of_noise_gets_its_own_blind_spot(tmp_path, rng):
    clean = scene(side=192)
    white = rng.normal(size=clean.shape)
    grain = gaussian_filter(rng.normal(size=clean.shape), 0.8)
    images = [(clean + 0.1 * noise / noise.std()).astype("f4") for noise in (white, grain)]
    for index, image in enumerate(images):
        stored(tmp_path / "data" / f"{index}.tif", image)
    model = ubsn.train(tmp_path / "data", tmp_path / "run", **QUICK)
    assert model.inference.measure and model.blind_spot == 1
    assert all(rms(ubsn.denoise(image, model) - clean) < 0.07 for image in images)


def test_a_run_that_copies_noise_widens_its_blind_spot_and_goes_on(tmp_path, rng, caplog):
    noisy = 0.2 * scene() + gaussian_filter(rng.normal(size=(128, 128)), 0.8)
    data = stored(tmp_path / "a.tif", noisy.astype("f4"))
    ubsn.train(data, tmp_path / "run", blind_spot=1, **QUICK)
    header = checkpoint.read(tmp_path / "run" / checkpoint.NAME)[1]
    assert header["state"]["step"] == 200 and header["options"]["blind_spot"] >= 5
    assert "began to copy" in caplog.text


def test_a_long_run_on_little_data_keeps_what_it_knew_before_memorising(tmp_path, rng, monkeypatch):
    light = 20 * scene(side=64)
    counts = rng.poisson(light).astype("u1")
    image = stored(tmp_path / "small.tif", counts)
    monkeypatch.setattr(loop, "REPORTS", 1)  # As in a long run, the first comes too late.
    kept = ubsn.train(image, tmp_path / "run", **QUICK | {"steps": 2000})
    last = ubsn.load(tmp_path / "run")
    tensors, _ = checkpoint.read(checkpoint.locate(tmp_path / "run"))
    checkpoint.fill(last, checkpoint.subset(tensors, "average."))
    early, late = (rms(ubsn.denoise(counts, model) - light) for model in (kept, last))
    assert early < 0.8 * late


def test_a_dark_held_out_strip_is_not_taken_for_copying(tmp_path, rng, caplog):
    light = 8 * (samples.micrograph()[1][:128, 200:328] - 300.0) / 1800
    light[-32:] = 0.05
    data = stored(tmp_path / "a.tif", rng.poisson(light).astype("u2"))
    model = ubsn.train(data, tmp_path / "run", **QUICK | {"steps": 60})
    assert model.blind_spot == 1 and "copy" not in caplog.text


@pytest.mark.parametrize("turned", [False, True])
def test_stripes_get_a_whole_row_or_column_and_fade(turned, tmp_path, rng):
    clean = scene(side=192)
    noisy = (clean + rng.normal(0, 0.1, clean.shape) + rng.normal(0, 0.1, (192, 1))).astype("f4")
    turn = np.transpose if turned else np.asarray
    model = ubsn.train(stored(tmp_path / "a.tif", turn(noisy)), tmp_path / "run", **QUICK)
    result = turn(ubsn.denoise(turn(noisy), model))
    assert model.blind_spot == ((0, 1) if turned else (1, 0)) and ubsn.certify(model).blind
    assert (result - clean).mean(1).std() < 0.4 * (noisy - clean).mean(1).std()
    assert rms(result - clean) < min(rms(gaussian_filter(noisy, s) - clean) for s in (1, 1.5, 2))


def test_a_movie_uses_its_neighbours_and_a_flash_stays_in_its_frame(tmp_path, rng):
    clean = np.repeat(1 + 8 * samples.micrograph(tissue=True)[1][None, :96, :96] / 2100, 16, 0)
    data = stored(tmp_path / "a.tif", rng.poisson(clean).astype("f4"), "TYX")
    model = ubsn.train(data, tmp_path / "run", **QUICK | {"steps": 400})
    spot = np.exp(-((np.indices((96, 96)) - 40) ** 2).sum(0) / 50)
    lit = clean.copy()
    lit[8] += 10 * spot
    movie = rng.poisson(lit).astype("f4")
    result = ubsn.denoise(movie[..., None], model)[..., 0]
    flash = ((result - clean) * spot).sum((1, 2)) / (10 * spot**2).sum()
    assert model.neighbours == 3 and flash[8] > 0.7 and np.abs(np.delete(flash, 8)).max() < 0.15
    assert rms(result[3] - clean[3]) < rms(ubsn.denoise(movie[3], model) - clean[3])


@pytest.mark.parametrize("axes", ["CYX", "TYX"])
def test_channels_and_unrelated_pages_are_not_neighbours(axes, tmp_path, rng):
    scenes = [scene(0 if axes == "CYX" else seed) for seed in range(4)]
    data = stored(tmp_path / "a.tif", rng.poisson(20 * np.stack(scenes)).astype("u2"), axes)
    assert ubsn.train(data, tmp_path / "run", steps=1, width=2).neighbours == 0
