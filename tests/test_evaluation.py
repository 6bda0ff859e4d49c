"""Saying whether denoising worked, with clean images and without."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from helpers import Identity, lively, opened, save
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.metrics import structural_similarity
from skimage.restoration import denoise_nl_means

import ubsn
from ubsn import evaluation, metrics
from ubsn.data import sources
from ubsn.evaluation import crops
from ubsn.evaluation.crops import Crop
from ubsn.evaluation.report import judge
from ubsn.formats import Stack


def blur(width):
    return lambda crop: ndimage.gaussian_filter(crop.noisy, (width, width, 0))


def good(crop):
    """Non-local means, for the cells below."""
    return denoise_nl_means(crop.noisy[..., 0], 5, 5, h=7, sigma=10)[..., None]


def knowing(images, truths):
    """A denoiser that looks up the truth, whether or not some pixels are hidden."""
    return lambda crop: truths[np.argmax([np.mean(crop.noisy == image) for image in images])]


def cells(rng, side=128):
    """Bright patches with sharp edges, on a dim ground."""
    field = ndimage.gaussian_filter(rng.normal(size=(side, side, 1)), (10, 10, 0))
    return 40.0 + 60 * np.digitize(field / field.std(), [0.3, 1])


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(0)
    return [Crop(rng.normal(cells(rng), 10)[None]) for _ in range(3)]


def test_a_good_result_passes(sample):
    report = judge(sample, good)
    assert report.passed and str(report).endswith("No problem was found.")
    assert report.removed.size == pytest.approx(1, abs=0.1) and report.held_out.ratio < 1
    assert set(report.shifts) == {"overall", "dim", "middling", "bright"}


def dimmed(crop):
    """Light is moved from the dim areas to the bright ones."""
    result = good(crop)
    return result + 0.2 * (result - result.mean())


@pytest.mark.parametrize(
    ("denoiser", "words"),
    [
        (lambda crop: crop.noisy, "noise is left"),
        (lambda crop: (crop.noisy + good(crop)) / 2, "noise is left"),
        (blur(4), "detail is removed"),
        (blur(4), "a plain blur predicts"),
        (lambda crop: 0.95 * good(crop), "the images lose"),
        (lambda crop: good(crop) + 4, "the images gain"),
        (dimmed, "dim areas lose"),
        (lambda crop: crop.noisy * np.nan, "NaN"),
    ],
)
def test_a_bad_result_is_flagged(sample, denoiser, words):
    report = judge(sample, denoiser)
    assert not report.passed and words in str(report) and words in " ".join(report.problems)


@pytest.mark.parametrize("case", ["flat", "faint", "negative", "correlated", "stripes", "hot"])
def test_the_truth_passes_under_any_noise(case, rng):
    """Regression to the mean must not look like a shift, nor unusual noise like lost detail."""
    truths = np.stack([cells(rng, 192) for _ in range(4)])
    white = rng.normal(0, 10, truths.shape)
    if case in ("flat", "faint"):
        truths = 0.3 + 0 * truths if case == "flat" else truths / 3000
        noisy = rng.poisson(truths)
    elif case == "negative":
        truths -= truths.mean()
        noisy = truths + white
    elif case == "correlated":
        noisy = truths + 3 * ndimage.uniform_filter(white, (1, 3, 3, 1))
    elif case == "stripes":
        noisy = truths + white + white[:, :, :1]
    else:
        noisy = np.where(rng.random(truths.shape) < 0.002, 60_000, truths + white)
    report = judge([Crop(x[None]) for x in noisy], knowing(noisy, truths))
    assert report.passed, report
    assert (report.held_out is None) == (case in ("correlated", "stripes"))


def test_stripes_that_stay_are_flagged(rng):
    striped = cells(rng) + rng.normal(0, 6, (128, 1, 1))
    report = judge([Crop(rng.normal(striped, 10)[None])], lambda _: striped)
    assert "stripes are left" in str(report)


def test_hidden_pixels_cannot_be_copied(sample):
    assert judge(sample, lambda crop: crop.noisy).held_out.ratio > 0.97


@given(
    st.tuples(st.integers(1, 8), st.integers(1, 40), st.integers(1, 40), st.integers(1, 3)),
    st.sampled_from(["u1", "i2", "f2", "f4"]),
    st.sampled_from([0, 0.01, 1]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_tiny_and_odd_data_gets_a_report(shape, dtype, density):
    rng = np.random.default_rng(0)
    planes = (100 * rng.random(shape) * (rng.random(shape) < density)).astype(dtype)
    item = sources.Item("odd", Path("odd"), lambda: [Stack.of(planes, ordered=True)])
    report = evaluation.check([item], torch.nn.Identity())
    assert not report.passed and report.problems[0] in str(report)
    json.dumps(asdict(report), allow_nan=False)


def test_a_report_reads_little_of_a_long_movie(rng):
    read = []

    def plane(index):
        read.append(index)
        return rng.poisson(3, (500, 400, 1)).astype(np.uint16)

    movie = Stack((10**6, 500, 400, 1), np.dtype(np.uint16), plane, ordered=True)
    found = crops.sample([sources.Item("movie", Path("movie"), lambda: [movie])], rng)
    assert {crop.planes.shape for crop in found} == {(7, 192, 192, 1)}
    assert len(read) <= 35 and max(read) - min(read) > 500_000


def test_noisy_images_alone_get_a_report(pairs, tmp_path, run):
    assert isinstance(ubsn.evaluate(pairs), evaluation.Scores)
    report = ubsn.evaluate(pairs / "noisy")
    assert report.passed and report.crops == 4 and report == ubsn.evaluate(pairs / "noisy")
    assert run("evaluate", pairs / "noisy")[:2] == (0, f"{report}\n")
    assert json.loads(run("evaluate", pairs / "noisy", "--json")[1])["passed"] is True

    save(tmp_path / "blank.png", np.zeros((32, 32), np.uint8))
    (tmp_path / "broken.png").write_bytes(b"no image")
    status, output, _ = run("evaluate", tmp_path)
    assert status == 0 and "could not be measured" in output


def test_psnr_is_averaged_over_images_not_pooled(tmp_path):
    for error in (1, 10):
        save(tmp_path / "clean" / f"{error}.png", np.full((8, 8, 3), 100, np.uint8))
        save(tmp_path / "noisy" / f"{error}.png", np.full((8, 8, 3), 100 + error, np.uint8))
    assert ubsn.evaluate(tmp_path, Identity()).psnr == pytest.approx(38.13, abs=0.005)


@pytest.mark.parametrize("metric", [metrics.psnr, metrics.ssim])
def test_scores_ignore_the_type(metric, photo):
    expected = metric(*photo)
    assert metric(*(x / 255 for x in photo)) == pytest.approx(expected)
    assert metric(*(x * np.uint16(257) for x in photo)) == pytest.approx(expected)


def test_reported_scores_are_those_of_saved_files(pairs, tmp_path, run):
    run("denoise", pairs / "noisy", "-o", tmp_path)
    files = [(opened(path), opened(pairs / "clean" / path.name)) for path in tmp_path.iterdir()]
    scores = ubsn.evaluate(pairs)
    assert scores == ubsn.evaluate(pairs) and scores.count == 4
    assert scores.psnr == pytest.approx(np.mean([metrics.psnr(*pair) for pair in files]))
    assert scores.ssim == pytest.approx(
        np.mean([structural_similarity(*pair, channel_axis=2) for pair in files])
    )


def test_a_stack_is_scored_as_it_would_be_denoised(tmp_path, rng, run):
    clean = np.stack([cells(rng, 64)[..., 0]] * 8).astype(np.uint8)
    for name, planes in (("clean", clean), ("noisy", rng.poisson(clean).astype(np.uint8))):
        (tmp_path / name).mkdir()
        tifffile.imwrite(tmp_path / name / "a.tif", planes, imagej=True, metadata={"axes": "TYX"})
    model = tmp_path / "model.safetensors"
    ubsn.save(lively(ubsn.UBSN(channels=1, width=8, neighbours=3)), model)
    run("denoise", tmp_path / "noisy" / "a.tif", "-o", tmp_path / "b.tif", "--model", model)
    expected = np.mean(list(map(metrics.psnr, tifffile.imread(tmp_path / "b.tif"), clean)))
    scores = ubsn.evaluate(tmp_path, model)
    assert scores.count == 8 and scores.psnr == pytest.approx(expected)
    alone = [ubsn.denoise(frame, model) for frame in tifffile.imread(tmp_path / "noisy" / "a.tif")]
    assert np.mean(list(map(metrics.psnr, alone, clean))) != pytest.approx(expected)
    assert ubsn.evaluate(tmp_path / "noisy", model).crops == 2


def test_the_default_model_passes_on_sidd(shared):
    assert evaluation.check(sources.items(shared / "sidd" / "val"), "default").passed


def test_real_micrographs_tell_a_clean_result_from_a_copy_and_a_blur(shared):
    folder = shared / "images" / "micrographs"
    paths = sorted((folder / "noisy").glob("*_3.png"))
    window = np.s_[160:352, 160:352, None]
    found = [Crop(opened(path)[window][None]) for path in paths]
    truths = [opened(folder / "clean" / path.name)[window].astype(float) for path in paths]
    assert judge(found, knowing([crop.noisy for crop in found], truths)).passed
    assert "noise is left" in str(judge(found, lambda crop: crop.noisy))
    assert "detail is removed" in str(judge(found, blur(4)))
