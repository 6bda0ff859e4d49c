"""What the shipped models promise."""

import io
from dataclasses import asdict, replace

import numpy as np
import pytest
import skimage.data
import tifffile
import torch
from helpers import lively, relative_error, same_weights
from PIL import Image
from scipy.ndimage import gaussian_filter

import ubsn
from research import weights
from research.default import examples, quality, tuning
from research.weights import AVERAGING, DISTILLING, FINISHING, GROWING, TUNING, widened
from ubsn import book, checkpoint, devices, pixels
from ubsn.analysis.receptive import erf_by_level
from ubsn.data import samples
from ubsn.metrics import psnr
from ubsn.networks import build

PHOTOGRAPHS = "astronaut", "chelsea", "coffee", "rocket"


def test_scores_on_sidd(shared):
    scores = ubsn.evaluate(shared / "sidd" / "val")
    assert scores.count == 160 and scores.noisy_psnr == pytest.approx(23.70, abs=0.005)
    assert scores.psnr >= 38.22


def test_the_paper_s_network_gives_its_recorded_scores(shared):
    """Its ten passes over every block take longer than all other tests, so a sample is redone."""
    recorded = book.record("reproduction")
    assert len(recorded) == 160 and recorded.psnr_r3.mean() > recorded.psnr.mean()
    model = ubsn.load("ubsn")
    with pytest.MonkeyPatch.context() as patch:  # The record is in float32.
        patch.setattr(devices, "has_bfloat16", lambda device: False)
        scores = ubsn.evaluate(shared / "sidd" / "val", model, every=33)
    assert scores.psnr == pytest.approx(recorded.psnr_r3[::33].mean(), abs=0.005)


def test_the_paper_s_network_reaches_its_target():
    assert book.record("reproduction").psnr_r3.mean() >= 36.4


def test_the_paper_s_network_carries_its_recipe():
    stages = checkpoint.read(checkpoint.locate("ubsn"))[1]["stages"]
    assert {stage["stage"]: stage["settings"] for stage in stages} == GROWING
    assert ubsn.load("ubsn").inference == ubsn.UBSN().inference


FAINT = pytest.mark.xfail(strict=True, reason="the coarsest level holds only 0.17% of the ERF")


@pytest.mark.parametrize("level", [0, 1, 2, pytest.param(3, marks=FAINT)])
def test_the_paper_s_network_uses_every_level(level, photo):
    image = pixels.to_tensor(pixels.middle(photo[0], 96))[None]
    levels = erf_by_level(ubsn.load("ubsn"), image, magnitude=True).sum((1, 2))
    assert levels[level] / levels.sum() > 0.002


def test_a_widened_network_computes_what_the_narrow_one_did():
    narrow, x = lively(ubsn.UBSN(width=4)), torch.rand(1, 3, 64, 64)
    assert relative_error(widened(narrow, 12)(x), narrow(x)) < 1e-5


def test_the_paper_s_recipe_grows_and_resumes(pairs, tmp_path, monkeypatch):
    small = {
        name: {"width": stage["width"] // 8, "steps": 2, "crop": 16}
        for name, stage in GROWING.items()
    }
    monkeypatch.setattr(weights, "GROWING", small)
    monkeypatch.setattr(weights, "RUNS", tmp_path)
    (first, stages), (again, same) = (weights.paper_network(pairs) for _ in range(2))
    assert first.options["width"] == 16 and same_weights(first, again) and stages == same


@pytest.mark.parametrize(("folder", "least"), [("micrographs", 33.3), ("dslr", 36.88)])
def test_scores_on_other_real_noise(shared, folder, least):
    row = quality.scores(folder, quality.pairs(shared / "images" / folder))
    assert row["psnr"] >= least and row["least_gain"] > -0.45


@pytest.mark.parametrize(("folder", "least", "kept"), [("colour", 30.6, 42), ("grey", 27.3, 47)])
def test_scores_on_white_noise_and_on_none(shared, folder, least, kept):
    images = quality.read(shared / "images" / folder)
    assert quality.scores(folder, quality.with_white_noise(images))["psnr"] >= least
    assert min(psnr(ubsn.denoise(image), image) for image in images) >= kept


def test_a_calcium_movie_keeps_the_light_of_its_dim_and_bright_parts(shared):
    movie = tifffile.imread(shared / "images" / "calcium.tif")
    result = ubsn.denoise(movie[..., None])[..., 0]
    assert (
        np.diff(result.astype(float), axis=0).std() < np.diff(movie.astype(float), axis=0).std() / 3
    )
    assert result.mean((1, 2)) == pytest.approx(movie.mean((1, 2)), rel=0.002)
    brightness = gaussian_filter(movie.mean(0), 4)
    for part in (brightness < np.median(brightness), brightness > np.median(brightness)):
        assert result[:, part].mean() == pytest.approx(movie[:, part].mean(), rel=0.02)


def test_the_default_carries_the_stages_of_its_recipe():
    stages = checkpoint.read(checkpoint.locate("default"))[1]["stages"]
    recipe = DISTILLING | {name: asdict(stage) for name, stage in (TUNING | FINISHING).items()}
    recipe["averaging"] = AVERAGING
    assert {stage["stage"]: stage["settings"] for stage in stages} == recipe


@pytest.mark.parametrize("name", ["grey 4", "colour 2"])
def test_tuning_changes_one_network_and_is_not_repeated(name, pairs, tmp_path):
    student = build("one-pass", width=4).eval()
    lessons = tuning.lessons_by_side(tuning.taught(pairs, student))
    drawings = examples.draw_scenes(share=0.01)
    stage = replace(TUNING[name], steps=6)
    start, first, again = (tuning.from_student(student) for _ in range(3))
    for model in (first, again):
        tuning.tune(model, stage, drawings, lessons, tmp_path / "stage.safetensors")
    assert same_weights(first, again) and all(p.isfinite().all() for p in first.parameters())
    for network in ("grey", "colour"):
        same = same_weights(getattr(first.network, network), getattr(start.network, network))
        assert same == (network != stage.network)


def test_sizes():
    assert sum(checkpoint.locate(name).stat().st_size for name in checkpoint.SHIPPED) < 15e6
    assert ubsn.load("ubsn").options == ubsn.UBSN().options


@pytest.mark.parametrize("name", PHOTOGRAPHS)
def test_clean_photographs_are_left_nearly_alone(name):
    image = getattr(skimage.data, name)()
    result = ubsn.denoise(image)
    assert psnr(result, image) >= 40
    assert np.abs(result.mean((0, 1)) - image.mean((0, 1))).max() < 1


@pytest.mark.parametrize("level", [12, 128, 245])
@pytest.mark.parametrize("spread", [0, 4])
def test_flat_fields_get_no_checkerboard_or_cast(level, spread, rng):
    image = (level + spread * rng.normal(size=(256, 256, 3))).round().clip(0, 255).astype(np.uint8)
    phases = ubsn.denoise(image).reshape(32, 8, 32, 8, 3).mean((0, 2))
    assert np.ptp(phases, axis=(0, 1)).max() < 0.5
    # Near white, the model allows for noise that a sensor would have clipped.
    assert np.abs(phases - level).max() < (1.5 if spread and level > 240 else 1)


def test_jpegs_gain():
    noisy, clean = samples.photograph("chelsea", 0.004)
    file = io.BytesIO()
    Image.fromarray(noisy).save(file, "JPEG", quality=85)
    compressed = np.asarray(Image.open(file))
    assert psnr(ubsn.denoise(compressed), clean) > psnr(compressed, clean) + 5


def test_coarse_faint_noise_is_reduced(rng):
    gains = []
    for name in PHOTOGRAPHS:
        clean = samples.photograph(name, 0.004)[1]
        noise = gaussian_filter(rng.normal(size=clean.shape), (1, 1, 0.5))
        noisy = (clean + noise * 5.7 / noise.std()).round().clip(0, 255).astype(np.uint8)
        gains.append(psnr(ubsn.denoise(noisy), clean) - psnr(noisy, clean))
    assert np.mean(gains) > 2.7 and min(gains) > 1.5
