"""Is a network J-invariant? That is: can no output pixel depend on the input pixel at its place?"""

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn

from ubsn.analysis.dependence import Untraceable, trace
from ubsn.errors import InputError, describe
from ubsn.networks.fast import direct
from ubsn.networks.model import Denoiser

SIDES = (64, 60, 72, 81, 96, 120, 128, 224, 240, 256, 512)
EXHAUSTIVE = 128
"""Up to this side every pixel is followed. Beyond it, those of the borders and the middle are."""
PERIOD = 16
"""Of the pooling phases that are covered where pixels are sampled."""
type Size = tuple[int, int]


@dataclass(frozen=True)
class Leak:
    """Where, and how strongly, pixels reach their own outputs."""

    pixel: tuple[int, int]
    """The row and column of the strongest one found."""
    share: float
    """Of the pixels examined, those that can reach their own output."""
    strength: float
    """The change in that pixel's output per change in its input, with the module's weights."""
    relative: float
    """That change over the largest at any output pixel, with random weights."""


@dataclass(frozen=True)
class Report:
    """What `certify` found. Printing it gives a summary."""

    blind: bool
    proved: bool
    """Blindness at every pixel for all weights and images of these sizes, or a measured leak."""
    evidence: str
    sizes: tuple[Size, ...]
    blind_spot: tuple[str, ...] = ()
    """Rows of a picture, with `#` for the offsets around the centre that no output pixel sees."""
    field: tuple[int, int, int, int] | None = None
    """The farthest offsets seen by any output pixel, up, down, left and right."""
    leak: Leak | None = None

    def __str__(self) -> str:
        verdict = "blind" if self.blind else "leaks" if self.leak else "undecided"
        sizes = " and ".join(f"{height}x{width}" for height, width in self.sizes)
        lines = [
            f"{verdict} ({'proved' if self.proved else 'sampled'}): {self.evidence}, at {sizes}"
        ]
        if self.field:
            lines.append("receptive field: rows {} to {}, columns {} to {}".format(*self.field))
        if self.blind_spot:
            lines.append(f"blind spot: {len(self.blind_spot)}x{len(self.blind_spot[0])}")
            lines += self.blind_spot if "." in "".join(self.blind_spot) else []
        if leak := self.leak:
            lines.append(
                f"leak: {leak.share:.1%} of pixels; at row {leak.pixel[0]}, column {leak.pixel[1]} "
                f"the gain is {leak.strength:.1e} ({leak.relative:.1e} of the peak response "
                "with random weights)"
            )
        return "\n".join(lines)


@torch.no_grad()
def certify(module: nn.Module, channels: int | None = None) -> Report:
    """Report whether an output pixel can depend on its own input pixel, in any channel.

    The module is examined in the mode that it is in (batch normalisation leaks only in training
    mode), and is left as it was. If it uses an operator that cannot be traced, pixels are perturbed
    under random weights instead, and the report says that it is sampled. The input has three
    `channels`, or as many as a model of this package takes. The work is done on the CPU.
    """
    channels = channels or (module.channels if isinstance(module, Denoiser) else 3)
    module = copy.deepcopy(module).cpu()
    with direct(), torch.random.fork_rng(devices=[]):
        report, done = None, 0
        for side in _workable_sides(module, channels):
            if side < 1.5 * done:
                continue
            (report, roomy), done = _examine(module, channels, (side, side)), side
            if report.leak or roomy:
                break
        assert report is not None
        # Networks often pad odd sizes, and may do it by copying pixels.
        odd = done - 3, done - 5
        if report.blind and not _failure(module, channels, odd):
            second, _ = _examine(module, channels, odd)
            report = second if second.leak else replace(report, sizes=(*report.sizes, odd))
        return report


def reach_of(module: nn.Module, size: Size, channels: int = 3) -> np.ndarray:
    """`(H, W, H, W)`: for each output pixel, the input pixels that it can depend on."""
    count = size[0] * size[1]
    with direct():
        packed, _ = trace(module, _image(module, channels, size), np.arange(count))
    return np.unpackbits(packed, 0, count).T.reshape(*size, *size).view(bool)


def _image(module: nn.Module, channels: int, size: Size, seed: int = 0) -> Tensor:
    dtype = next(module.parameters(), torch.empty(0)).dtype
    return torch.rand(1, channels, *size, generator=torch.Generator().manual_seed(seed)).to(dtype)


def _failure(module: nn.Module, channels: int, size: Size) -> str | None:
    try:
        shape = module(_image(module, channels, size)).shape
    except Exception as error:
        return describe(error)
    return None if len(shape) == 4 and shape[2:] == size else f"it returned {tuple(shape)}"


def _workable_sides(module: nn.Module, channels: int) -> Iterator[int]:
    failures = []
    for side in SIDES:
        failures.append(_failure(module, channels, (side, side)))
        if not failures[-1]:
            yield side
    if all(failures):
        raise InputError(
            f"the module maps no (1, {channels}, H, W) image to its size: {failures[0]}"
        )


def _sample(size: Size, border: int, middle: int) -> np.ndarray:
    """Flat indices of a block in the middle, in each corner and on each edge."""
    rows, columns = (
        np.r_[:border, (n - middle) // 2 : (n + middle) // 2, n - border : n] for n in size
    )
    return (rows[:, None] * size[1] + columns).ravel()


def _examine(module: nn.Module, channels: int, size: Size) -> tuple[Report, bool]:
    """The report at one size, and whether that size left room for all of the network's paths."""
    (height, width), whole = size, size[0] <= EXHAUSTIVE
    probes = np.arange(height * width) if whole else _sample(size, PERIOD // 2, PERIOD)
    try:
        packed, cramped = trace(module, _image(module, channels, size), probes)
    except Untraceable as error:
        return _by_perturbation(module, channels, size, str(error))
    seen, leaks = np.zeros((2 * height - 1, 2 * width - 1), bool), []
    for number, probe in enumerate(probes):
        reached = (packed[number // 8] & (128 >> number % 8)).astype(bool)
        leaks += [probe] * bool(reached[probe])
        _mark(seen, reached.reshape(size), int(probe))
    report, roomy = _conclude(
        seen, size, whole, f"traced {'every pixel' if whole else 'some pixels'}"
    )
    if leaks:
        tried = np.random.default_rng(0).permutation(leaks)[:6]
        leak = _measure(module, channels, size, tried, len(leaks) / len(probes))
        proved = bool(leak.strength or leak.relative)
        evidence = "a path leads from a pixel to its own output"
        if not proved:
            evidence += ", but no change came of it"
        return replace(report, blind=False, proved=proved, evidence=evidence, leak=leak), True
    if cramped:
        return Report(
            False, False, "some taps reach beyond the largest image tried", (size,)
        ), False
    return report, roomy


def _mark(seen: np.ndarray, reached: np.ndarray, probe: int) -> None:
    """Note the offsets at which the output pixels that it reached see an input pixel."""
    row, column = divmod(probe, reached.shape[1])
    seen[row : row + reached.shape[0], column : column + reached.shape[1]] |= reached[::-1, ::-1]


def _conclude(seen: np.ndarray, size: Size, proved: bool, evidence: str) -> tuple[Report, bool]:
    """The report for these offsets, if no pixel saw itself."""
    if not seen.any():
        return Report(False, False, "the output never responded to the input", (size,)), False
    centre = size[0] - 1, size[1] - 1
    (up, left), (down, right) = (
        f(np.argwhere(seen) - centre, 0).tolist() for f in (np.min, np.max)
    )
    box = tuple(
        slice(c + min(a, 0), c + max(b, 0) + 1)
        for c, a, b in zip(centre, (up, left), (down, right), strict=True)
    )
    regions, spot = ndimage.label(~seen[box])[0], tuple[str, ...]()
    if own := regions[-min(up, 0), -min(left, 0)]:
        hole = (regions == own)[ndimage.find_objects(regions)[own - 1]]
        spot = tuple("".join(".#"[int(unseen)] for unseen in row) for row in hole)
    report = Report(True, proved, evidence, (size,), spot, (up, down, left, right))
    return report, max(-up, down, -left, right) + PERIOD <= size[0]


def _redrawn(module: nn.Module, seed: int) -> nn.Module:
    """A copy with weights that keep signals alive: all positive for odd seeds, else of any sign."""
    module, generator = copy.deepcopy(module), torch.Generator().manual_seed(seed)
    weights = [w for w in module.parameters() if w.is_floating_point()]
    for weight in [w for w in weights if w.requires_grad] or weights:
        fan, draw = (
            weight.numel() // len(torch.atleast_1d(weight)),
            torch.randn(weight.shape, generator=generator),
        )
        weight.copy_(draw.abs() / fan if seed % 2 or fan == 1 else draw * (2 / fan) ** 0.5)
    return module


def _responses(
    module: nn.Module, channels: int, size: Size, probes: np.ndarray, seed: int
) -> np.ndarray:
    """Each output pixel's change when each probe is raised far enough to win any max-pool."""
    x, step = _image(module, channels, size, seed), 8.0
    with suppress(Exception):  # Double precision shows fainter leaks, if the module allows it.
        precise = copy.deepcopy(module).double()
        precise(x.double())
        module, x = precise, x.double()

    def run(probe: int, change: float) -> Tensor:
        changed = x.clone()
        changed.flatten(2)[..., probe] += change * torch.linspace(1, 0.5, channels)
        torch.default_generator.manual_seed(seed)  # the same dropout every time
        return module(changed)[0].flatten(1)

    base = run(0, 0)
    return (
        torch.stack([(run(p, step) - base).abs().amax(0) / step for p in probes]).double().numpy()
    )


def _own_share(responses: np.ndarray, probes: np.ndarray) -> np.ndarray:
    own = responses[np.arange(len(probes)), probes] / responses.max(1).clip(1e-300)
    return np.where(own > 1e-12, own, 0)


def _measure(
    module: nn.Module, channels: int, size: Size, probes: np.ndarray, share: float
) -> Leak:
    for seed in range(2):
        relative = _own_share(
            _responses(_redrawn(module, seed), channels, size, probes, seed), probes
        )
        if relative.any():
            break
    best = probes[relative.argmax()]
    strength = _responses(module, channels, size, np.array([best]), 0)[0, best]
    return Leak(divmod(int(best), size[1]), share, float(strength), float(relative.max()))


def _by_perturbation(module: nn.Module, channels: int, size: Size, why: str) -> tuple[Report, bool]:
    evidence, probes = (
        f"perturbed pixels under random weights, as {why} cannot be traced",
        _sample(size, 4, 8),
    )
    seen, leaks = np.zeros((2 * size[0] - 1, 2 * size[1] - 1), bool), np.zeros(len(probes))
    moved = np.zeros(len(probes), bool)
    for seed in range(2):
        responses = _responses(_redrawn(module, seed), channels, size, probes, seed)
        leaks, moved = np.maximum(leaks, _own_share(responses, probes)), moved | responses.any(1)
        for probe, response in zip(probes, responses, strict=True):
            _mark(seen, (response > 1e-12 * response.max()).reshape(size), probe)
    report, _ = _conclude(seen & (moved.mean() > 0.9 or leaks.any()), size, False, evidence)
    if leaks.any():
        leak = _measure(module, channels, size, probes[[leaks.argmax()]], float(np.mean(leaks > 0)))
        return replace(report, blind=False, proved=True, leak=leak), True
    return report, True
