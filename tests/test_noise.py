"""Reading the noise of images and stacks that have no clean counterpart."""

import json

import numpy as np
import pytest
import tifffile
from helpers import opened, save
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from ubsn.analysis import noise

SIZE = (256, 256, 1)


def smoothed(rng, sigma, size=SIZE):
    field = ndimage.gaussian_filter(rng.normal(size=size), sigma)
    return field / field.std()


def boxed(rng, box):
    field = ndimage.uniform_filter(rng.normal(size=SIZE), (*box, 1))
    return field / field.std()


@pytest.fixture(scope="module")
def scene(photo):
    """Grey, in units that make noise of level 1 moderate."""
    return photo[1][:256, :256, 1:2] / 20


@pytest.mark.parametrize(
    ("box", "shape"),
    [((1, 1), (1, 1)), ((1, 2), (1, 3)), ((3, 1), (5, 1)), ((3, 3), (5, 5)), ((1, 9), (1, 0))],
)
def test_the_blind_spot_hides_what_is_correlated(box, shape, scene, rng):
    found = noise.estimate([scene + boxed(rng, box)])
    assert found.known and found.shape == shape
    assert found.level == pytest.approx(1, rel=0.15)
    assert (found.along_y[0], found.along_x[0]) == pytest.approx([1 - 1 / n for n in box], abs=0.1)


def test_a_slight_correlation_costs_nothing(scene, rng):
    white = rng.normal(size=SIZE)
    found = noise.estimate([scene + white + 0.07 * np.roll(white, 1, axis=1)])
    assert found.along_x[0] == pytest.approx(0.07, abs=0.03) and found.shape == (1, 1)


@pytest.mark.parametrize("size", [0.35, 1, 4])
def test_stripes_ask_for_a_whole_row_or_column(size, scene, rng):
    image = scene + rng.normal(size=SIZE) + rng.normal(0, size, (256, 1, 1))
    found = noise.estimate([image])
    assert found.shape == (1, 0) and "horizontal stripes" in str(found)
    assert found.rows == pytest.approx(size**2 / (1 + size**2), abs=0.08)
    assert noise.estimate([image.swapaxes(0, 1)]).shape == (0, 1)


@pytest.mark.parametrize("structure", ["layers", "bars", "grating", "horizon"])
def test_horizontal_structure_is_not_stripes(structure, rng):
    profile = {
        "layers": smoothed(rng, 1, 256),
        "bars": np.repeat(rng.normal(size=256), rng.integers(3, 9, 256))[:256],
        "grating": np.arange(256) // 3 % 2,
        "horizon": np.arange(256) > 100,
    }[structure]
    assert noise.estimate([4 * profile[:, None, None] + rng.normal(size=SIZE)]).shape == (1, 1)


@given(st.floats(-6, 6), st.floats(-100, 100), st.sampled_from([(1, 1), (1, 2), (3, 3)]))
def test_gain_and_offset_change_only_the_level(scene, exponent, offset, box):
    image = scene + boxed(np.random.default_rng(0), box)
    gain = 10**exponent
    plain, changed = noise.estimate([image]), noise.estimate([gain * (image + offset)])
    assert changed.level == pytest.approx(gain * plain.level) and changed.shape == plain.shape
    assert changed.along_x == pytest.approx(plain.along_x, abs=1e-6)


@pytest.mark.parametrize("box", [(1, 1), (3, 3)])
@pytest.mark.parametrize("flaw", ["hot pixels", "missing pixels", "border", "clipping", "float16"])
def test_flaws_do_not_change_the_reading(flaw, box, scene, rng):
    image = scene + boxed(rng, box)
    expected = noise.estimate([image])
    if flaw.endswith("pixels"):
        image[rng.random(SIZE) < 0.005] = 1e30 if flaw == "hot pixels" else np.nan
    elif flaw == "border":
        image[:90] = image[:, :70] = 0
    elif flaw == "clipping":
        image[:150] -= scene[:150] + 1
        image = image.clip(0)
    else:
        image = (image * 1000).astype(np.float16)
    found = noise.estimate([image])
    assert found.kind == expected.kind
    assert found.along_x[0] == pytest.approx(expected.along_x[0], abs=0.06)
    assert found.level / (1000 if flaw == "float16" else 1) == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize("photons", [0.02, 0.3, 3])
def test_photon_counts_are_white(photons, scene, rng):
    found = noise.estimate([rng.poisson(photons * scene / scene.mean()).astype(np.uint16)])
    assert found.kind == "white noise"
    assert found.level * found.scale == pytest.approx(photons**0.5, rel=0.3)


def test_each_channel_is_read_in_its_own_range(scene, rng):
    image = (scene + rng.normal(size=(256, 256, 3))) * [1e-3, 0, 1e4]
    found = noise.estimate([image])
    assert found.levels == pytest.approx((1e-3, 0, 1e4), rel=0.1) and found.shape == (1, 1)


@pytest.mark.parametrize(("box", "kind"), [((1, 1), "white noise"), ((3, 3), "correlated noise")])
def test_small_images_are_read_together(box, kind, scene, rng):
    tiles = (scene + boxed(rng, box)).reshape(16, 16, 16, 16, 1).swapaxes(1, 2)
    assert noise.estimate(tiles.reshape(-1, 16, 16, 1)[::4]).kind == kind


@given(
    st.tuples(st.integers(1, 60), st.integers(1, 60), st.integers(1, 3)),
    st.sampled_from(["u1", "i2", "f2", "f8"]),
    st.sampled_from([0.002, 0.1, 1]),
    st.sampled_from([0, 1, 5]),
)
@pytest.mark.filterwarnings("error")
def test_any_reading_is_a_possible_one(shape, dtype, density, blur):
    rng = np.random.default_rng(0)
    sparse = 100 * rng.random((3, *shape)) * (rng.random((3, *shape)) < density)
    planes = ndimage.gaussian_filter(sparse, (0, blur, blur, 0)).astype(dtype)
    found = noise.estimate(planes)
    assert np.abs([found.along_x, found.along_y]).max() < 1 and 0 <= found.level < np.inf
    assert all(side == 0 or side % 2 for side in found.shape) and found.shape != (0, 0)
    assert noise.neighbours(planes) in (0, 1, 2)


@pytest.mark.parametrize("image", [np.full(SIZE, 7), np.eye(8)[..., None], np.indices(SIZE)[0]])
def test_there_may_be_no_reading(image):
    found = noise.estimate([image.astype(np.uint8)])
    assert not found.known and found.shape == (1, 1) and str(found).startswith("no reading")


def test_mixed_images_are_grouped_by_their_noise(scene, rng):
    boxes = {"a": (3, 3), "b": (1, 1), "c": (1, 1)}
    readings = {name: noise.estimate([scene + boxed(rng, box)]) for name, box in boxes.items()}
    found = [(names, pooled.shape) for names, pooled in noise.groups(readings)]
    assert found == [(["b", "c"], (1, 1)), (["a"], (5, 5))]


@pytest.mark.parametrize(("box", "stride"), [((1, 1), 1), ((3, 3), 3), ((1, 3), 3), ((2, 1), 2)])
def test_noise_is_measured_through_a_scene(box, stride, photo, rng):
    added = ndimage.uniform_filter(rng.normal(size=photo[1].shape), (*box, 1))
    found = noise.estimate([photo[1] / 255 + 0.08 * added / added.std()])
    assert found.level == pytest.approx(0.08, rel=0.1) and found.stride == stride
    assert (found.along_y[0], found.along_x[0]) == pytest.approx([1 - 1 / n for n in box], abs=0.07)


def test_the_simulated_camera_is_correlated_like_sidd(shared, photo):
    real = noise.estimate(
        opened(path) for path in sorted((shared / "sidd/train/noisy").iterdir())[::16]
    )
    assert noise.estimate([photo[0]]).along_x[:2] == pytest.approx(real.along_x[:2], abs=0.1)
    assert real.stride == 3


def test_the_command_reports_each_kind_and_a_stacks_neighbours(tmp_path, scene, rng, run):
    for name, box in {"a": (3, 3), "b": (3, 3), "c": (1, 1)}.items():
        image = 10 * (scene + boxed(rng, box)) + 50
        save(tmp_path / f"{name}.png", image[..., 0].round().astype(np.uint8))
    frames = movie(rng)[..., 0].astype(np.uint16)
    tifffile.imwrite(tmp_path / "d.tif", frames, imagej=True, metadata={"axes": "TYX"})
    found = json.loads(run("noise", tmp_path, "--json")[1])
    kinds = [(group["kind"], group["neighbours"]) for group in found["groups"]]
    assert kinds == [("correlated noise", None), ("white noise", None), ("white noise", 3)]
    assert (found["stride"], found["blind_spot"], found["shape"]) == (3, 7, [5, 5])
    assert found["level"] == pytest.approx(10 / 255, rel=0.15)
    text = run("noise", tmp_path)[1]
    assert "a.png, b.png:" in text and "3 on each side" in text


def test_real_microscopes_are_read_from_one_image(shared):
    for path in sorted((shared / "images/micrographs/noisy").glob("*_3.png")):
        found = noise.estimate([opened(path)[..., None]])
        if path.name.startswith("WideField"):
            assert found.along_x[0] == pytest.approx(0.58, abs=0.06) and min(found.shape) >= 5
        else:
            assert found.shape == (1, 1)
    movie = tifffile.imread(shared / "images/calcium.tif")[..., None]
    assert {noise.estimate([frame]).shape for frame in movie} == {(1, 3)}
    assert noise.neighbours(movie) == 3


def movie(rng, photons=3.0, frames=24):
    """Drifting cells."""
    cells = np.exp(smoothed(rng, 3, (160, 160)))
    moved = np.stack([np.roll(cells, time // 2, axis=1) for time in range(frames)])
    return rng.poisson(photons * moved / moved.mean())[..., None].astype(float)


@pytest.mark.parametrize("photons", [0.1, 3, 100])
def test_a_drifting_movie_offers_its_neighbours(photons, rng):
    frames = movie(rng, photons)
    assert noise.neighbours(frames) == 3
    assert [noise.neighbours(frames[:count]) for count in (1, 2, 3)] == [0, 1, 2]


def test_a_flash_and_a_fixed_pattern_do_not_spoil_a_movie(rng):
    frames = movie(rng) + rng.normal(size=(160, 160, 1))
    frames[10] *= 3
    assert noise.neighbours(frames) == 3


SPOILED = {
    "duplicated": lambda x: np.repeat(x, 2, axis=0),
    "one frame throughout": lambda x: np.repeat(x[:1], 9, axis=0),
    "interpolated": lambda x: ndimage.zoom(x, (1.5, 1, 1, 1), order=1),
    "running average": lambda x: ndimage.uniform_filter1d(x, 8, axis=0),
    "slightly averaged": lambda x: x[1:] + 0.25 * x[:-1],
    "interleaved": lambda x: x * np.resize([1, 0.4], len(x))[:, None, None, None],
    "unrelated": lambda x: np.stack([np.roll(p, 37 * i, axis=0) for i, p in enumerate(x)]),
}


@pytest.mark.parametrize("how", SPOILED)
def test_some_stacks_offer_no_neighbours(how, rng):
    assert noise.neighbours(SPOILED[how](movie(rng))) == 0


def test_a_long_movie_is_only_sampled(rng):
    frames, read = movie(rng), []

    class Long:
        def __len__(self):
            return 10**6

        def __getitem__(self, index):
            read.append(index)
            return frames[len(read)]

    assert noise.neighbours(Long()) == 3 and len(read) <= 21
