import platform
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import lively, relative_error
from hypothesis import given
from hypothesis import strategies as st

import ubsn
from ubsn import devices
from ubsn.analysis.certificate import reach_of
from ubsn.analysis.efficiency import profile
from ubsn.checkpoint import authors
from ubsn.networks import NETWORKS, build, fast, unet, winograd
from ubsn.networks.stack import neighbours_of


def authors_file(path, spot=0.0):
    random, stored = np.random.RandomState(0), {}
    shapes = [p.shape for name, p in ubsn.UBSN().named_parameters() if name.endswith("weight")]
    for name, shape in zip(authors.LAYERS, shapes, strict=True):
        weight = random.standard_normal(shape) * np.sqrt(2 / np.prod(shape[1:]))
        stored[f"{name}.weight"] = torch.tensor(weight).float()
        stored[f"{name}.bias"] = torch.tensor(random.standard_normal(shape[0])).float()
        if len(shape) == 3:
            stored[f"{name}._spot"] = torch.full((128, 128, 1), spot)
    torch.save({"epoch": 30, "model_weight": {"denoiser": stored}}, path)
    return path


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-2), (torch.float64, 1e-6)])
def test_parity_with_the_authors_network(shared, tmp_path, dtype, bound):
    reference = np.load(shared / "specs" / "ubsn-reference.npz")
    x = torch.tensor(reference["x"], dtype=dtype, requires_grad=True)
    y = ubsn.load(authors_file(tmp_path / "authors.pth")).to(dtype)(x / 255) * 255
    y[0, :, 48, 56].sum().backward()
    assert relative_error(y, torch.tensor(reference["y"])) < 2e-5
    assert np.linalg.norm(x.grad.numpy() - reference["grad"]) < bound * np.linalg.norm(
        reference["grad"]
    )


def test_outputs_that_were_stored_while_parity_held(tmp_path):
    stored = np.load(Path(__file__).with_name("parity.npz"))
    x = torch.tensor(np.random.RandomState(1).rand(1, 3, 40, 48), requires_grad=True)
    y = ubsn.load(authors_file(tmp_path / "authors.pth")).double()(x)
    y[0, :, 20, 24].sum().backward()
    assert relative_error(y[..., ::3, ::3], torch.tensor(stored["y"])) < 1e-6
    assert relative_error(x.grad[..., ::3, ::3], torch.tensor(stored["grad"])) < 1e-6


def test_the_authors_weights_get_the_authors_inference(tmp_path):
    plan = ubsn.load(authors_file(tmp_path / "authors.pth")).inference
    assert (plan.stride, plan.passes, plan.refinements, plan.mosaic) == (2, 2, 8, True)


def test_the_plain_layers_are_the_papers_network_and_ours_are_fast():
    plain, model = lively(unet.BlindSpotUNet()), ubsn.UBSN()
    model.network.load_state_dict(plain.state_dict())
    x = torch.rand(1, 3, 16, 24)
    assert relative_error(model(x), plain(x * 255) / 255) < 1e-5
    for network, count in ((plain, 0), (model, 25)):
        assert sum(type(m).__module__ == fast.__name__ for m in network.modules()) == count


def test_a_width_for_each_level():
    model = ubsn.UBSN(width=(2, 4, 8, 16))
    assert [len(layer.weight) for layer in model.blind] == [2, 4, 8, 16]
    assert ubsn.certify(model).blind and len(ubsn.UBSN(width=(2, 4)).blind) == 2


@pytest.mark.parametrize("spot", [(1, 3), (5, 1), (3, 7), (1, 0), (0, 3)])
def test_blind_spots_of_any_shape_are_safe_and_tight(spot):
    model = ubsn.UBSN(1, 2, 2, spot, ())
    seen = reach_of(model, (24, 24), 1)[10:14, 10:14]
    offsets = np.abs(np.arange(-4, 5))
    rows, columns = (offsets <= (side // 2 if side else 9) for side in spot)
    near = [seen[y, x, y + 6 : y + 15, x + 6 : x + 15] for y, x in np.ndindex(4, 4)]
    unseen = ~np.any(near, 0)
    assert unseen[rows[:, None] & columns].all()
    assert np.array_equal(unseen[:, 4], rows) and np.array_equal(unseen[4], columns)


def test_a_stack_network_sees_the_neighbours_centre_but_not_its_own():
    x = torch.rand(1, 5, 16, 16, requires_grad=True)
    lively(ubsn.UBSN(1, 16, 2, extra=(), neighbours=2))(x)[0, 0, 8, 8].backward()
    assert x.grad[0, 0, 8, 8] == 0 and x.grad[0, 1:, 8, 8].all()


@given(st.integers(2, 9), st.integers(1, 4), st.data())
def test_a_plane_is_never_its_own_neighbour(count, each_side, data):
    index = data.draw(st.integers(0, count - 1))
    found = neighbours_of(index, count, each_side)
    assert len(found) == 2 * each_side and set(found) <= set(range(count)) - {index}
    assert neighbours_of(3, 9, 2) == [2, 4, 1, 5]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 processor")
def test_pytorchs_private_operators_are_where_we_expect_them():
    assert winograd.available() and callable(torch.cpu._is_avx512_bf16_supported)


def test_a_moved_operator_means_the_plain_path(monkeypatch):
    monkeypatch.setattr(winograd, "available", winograd.available.__wrapped__)
    monkeypatch.setattr(torch.ops.mkldnn, "_convolution_pointwise", None, raising=False)
    layer, x = fast.ConvReLU(64, 64), torch.rand(1, 64, 96, 96)
    torch.testing.assert_close(layer(x), layer[0](x).relu())


@pytest.mark.parametrize(("width", "works"), [(8, True), (20, False), (40, False), (48, True)])
def test_bfloat16_is_kept_from_widths_at_which_it_fails(width, works, monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: True)
    for name in ("ubsn", "ap-bsn"):
        assert fast.bfloat16_works(build(name, width=width), torch.device("cpu")) == works


def test_a_leaky_checkpoint_is_refused(tmp_path):
    with pytest.raises(ubsn.InputError, match="_spot"):
        ubsn.load(authors_file(tmp_path / "leaky.pth", 1e-3))


def test_the_papers_dilations_and_receptive_field():
    model = ubsn.UBSN(width=2)
    assert [blind.dilation for blind in model.blind] == [8, 6, 3, 3]
    reach = reach_of(model, (96, 16))
    for phase in range(8):
        rows = np.flatnonzero(reach[40 + phase, 8].any(1)) - (40 + phase)
        assert (rows.min(), rows.max()) == (-(40 + phase), 47 - phase)


@pytest.mark.parametrize(
    ("name", "parameters", "macs", "thop_parameters", "inference"),
    [
        ("ubsn", 2_576_043, 90_678_231_040, 2_051_243, 906.78),
        ("ap-bsn", 3_656_131, 239_213_740_032, 3_098_819, 2228.38),
        ("puca", 12_783_491, 137_797_140_480, 12_606_723, 1317.80),
        ("lg-bpn", 4_558_879, 304_900_210_688, 2_953_491, None),
    ],
)
def test_counts_equal_the_official_models(name, parameters, macs, thop_parameters, inference):
    row = profile(name, 0)
    assert (row["parameters"], row["macs"]) == (parameters, macs)
    assert row["thop_parameters"] == thop_parameters
    assert row["thop_macs"] < row["thop_macs_with_blind"] == pytest.approx(macs, rel=0.03)
    assert inference is None or row["inference_macs"] / 1e9 == pytest.approx(inference, abs=0.01)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_keeps_an_odd_shape_in_every_pass(name):
    model, x = build(name, 1, width=16), torch.rand(2, 1, 21, 35)
    for options in ({}, *vars(model.passes).values()):
        assert model(x, **options).shape == x.shape


@pytest.mark.parametrize("name", ["ubsn", "one-pass"])
def test_stated_reach_covers_the_true_one(name):
    model = build(name, width=2)
    reach = reach_of(model, (208, 8)).any((1, 3))
    assert model.reach - 8 < np.abs(np.subtract(*np.nonzero(reach))).max() <= model.reach


@pytest.mark.skipif(not winograd.available(), reason="needs oneDNN")
@given(*[st.integers(1, n) for n in (3, 30, 30, 9, 9, 4)], st.sampled_from([64, 1 << 20]))
def test_winograd_equals_convolution(count, height, width, inputs, outputs, dilation, band):
    shapes = (count, inputs, height, width), (outputs, inputs, 3, 3), (outputs,)
    leaves = [torch.randn(shape, requires_grad=True) for shape in shapes]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "BAND", band)
        quick = winograd.conv_relu(*leaves, dilation)
        plain = torch.conv2d(*leaves, padding=dilation, dilation=dilation).relu()
        pull = torch.randn_like(plain) * (plain > 1e-3)
        results = [(y, *torch.autograd.grad(y, leaves, pull)) for y in (quick, plain)]
    for ours, theirs in zip(*results, strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)


@torch.no_grad()
def test_a_large_pass_without_gradients_agrees_with_the_direct_path():
    model, x = lively(ubsn.UBSN(width=64)), torch.rand(1, 3, 203, 197)
    quick = model(x)
    with ubsn.direct():
        assert relative_error(quick, model(x)) < 2e-5


@pytest.mark.parametrize("name", ["ubsn", "puca", "lg-bpn"])
def test_fast_and_direct_paths_agree_with_gradients(name):
    model = lively(ubsn.UBSN()) if name == "ubsn" else build(name, width=16)
    x = torch.rand(2, 3, 93, 100, requires_grad=True)

    def results():
        y = model(x)
        return y, *torch.autograd.grad(y.square().mean(), [x, *model.parameters()])

    quick = results()
    with ubsn.direct():
        plain = results()
    assert (
        name != "ubsn" or not winograd.available() or not quick[0].equal(plain[0])
    ) and relative_error(quick[0], plain[0]) < 2e-5
    # Rounding flips a few ReLUs and max-pools, each of which reroutes some gradient.
    for ours, theirs in zip(quick[1:], plain[1:], strict=True):
        assert (ours - theirs).norm() < 2e-2 * theirs.norm()


@pytest.mark.parametrize("name", ["ubsn", "one-pass"])
def test_networks_compile_into_one_graph(name):
    """In float64, since random weights amplify float32's rounding, which differs by processor."""
    model, x = lively(build(name, width=4)).double(), torch.rand(1, 3, 24, 24).double()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert relative_error(compiled(x), model(x)) < 1e-10


@given(st.floats(0, 1), st.floats(0, 1))
def test_one_pass_keeps_flat_colours_whatever_its_weights(red, blue):
    x = torch.tensor([red, 0.5, blue])[None, :, None, None].expand(1, 3, 16, 24)
    assert (build("one-pass", width=4)(x) - x).abs().max() < 1e-4


@pytest.mark.parametrize(
    "options", [{"width": 0}, {"blind_spot": 2}, {"depth": 0}, {"channels": 0}, {"width": 10**5}]
)
def test_impossible_sizes_are_refused(options):
    with pytest.raises(ubsn.InputError):
        ubsn.UBSN(**options)
