"""Whether a denoiser works on some images, as far as can be told without clean ones."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field

import numpy as np

from ubsn.evaluation import heldout, light, removed
from ubsn.evaluation.crops import Crop
from ubsn.evaluation.heldout import HeldOut
from ubsn.evaluation.light import Shift
from ubsn.evaluation.removed import Removed

MEAN_SHIFT = 0.02
LEAST_SIZE, PARTLY = 0.6, 0.8
FINER = 0.2
MOST_STRUCTURE = 1.5
WORSE_THAN_BLUR = 1.01


@dataclass(frozen=True)
class Report:
    """What `evaluate` can tell from noisy images alone, on up to nine crops of 192 pixels.

    **Mean.** Noise averages out, so a result should keep the mean. It fails beyond 2% overall, or
    4% in the dim, middling or bright third of the range. A colour photograph may brighten by
    more, namely by as much as a camera's tone curve darkens noise of the size that was removed.

    **Removed.** The input less the result should be the noise and nothing else. A crop has noise
    left if, in its flat areas, that is under 60% of the noise's level, or under 80% and clearly
    finer than the noise; and stripes left if it holds under 60% of them. It has lost detail if that
    holds 1.5 times as much coarse structure overall as in the flat areas. Each of these fails when
    a third of the crops show it, and lost detail also when any crop has twice that much.

    **Held-out error.** Some pixels are hidden, and the result there is compared with their noisy
    values. This fails if it is more than 1% worse than the best Gaussian blur of the plane. Most of
    both errors is the noise itself, so a few percent is a large difference. Hidden pixels are
    filled in from their neighbours, so even a copy of the input scores like a light blur. The line
    is left out where the noise is correlated both ways or striped.

    The mean and the held-out error are allowed two standard errors more. A pass rules out these
    faults, and is no proof that every detail is real.
    """

    passed: bool
    """True if the noise could be measured and no problem was found."""
    problems: tuple[str, ...]
    crops: int
    shifts: dict[str, Shift] = field(default_factory=dict)
    removed: Removed | None = None
    """The median over the crops."""
    held_out: HeldOut | None = None

    def __str__(self) -> str:
        lines = [f"Checked without clean images, on {self.crops} crop(s):"]
        if self.shifts:
            parts = [f"{name} {shift.share:+z.1%}" for name, shift in self.shifts.items()]
            lines.append("  change in the mean: " + ", ".join(parts))
        if found := self.removed:
            lines += [
                f"  removed from flat areas: {found.size:.0%} of the noise's level, with a "
                f"correlation of {found.correlation:z.2f} (noise: {found.noise_correlation:z.2f})",
                f"  coarse structure in what was removed: {found.structure:.2f} (pure noise: 1)",
            ]
        if self.held_out:
            change = self.held_out.ratio - 1
            side = "above" if change > 0 else "below"
            lines.append(f"  error on hidden pixels: {abs(change):.1%} {side} the best blur's")
        elif self.removed:
            lines.append("  error on hidden pixels: not valid for this noise")
        verdict = [f"Problem: {problem}." for problem in self.problems] or ["No problem was found."]
        return "\n".join(lines + verdict)


def judge(crops: Sequence[Crop], denoise: Callable[[Crop], np.ndarray]) -> Report:
    """Report on a function that gives the unrounded result for a crop's centre plane."""
    if not crops:
        return Report(False, ("no image could be read",), 0)
    pairs = [(crop.noisy, denoise(crop)) for crop in crops]
    if not all(np.isfinite(result).all() for _, result in pairs):
        return Report(False, ("the result has pixels that are NaN or infinite",), len(crops))
    shifts = light.shifts(pairs)
    problems = _of_the_mean(shifts)

    comparisons = [found for pair in pairs if (found := removed.compare(*pair))]
    if not comparisons:
        problems.append("the noise could not be measured, so the result could not be judged")
        return Report(False, tuple(problems), len(crops), shifts)
    problems += _of_the_removed(comparisons)
    median = Removed(*np.median([astuple(found) for found in comparisons], 0).tolist())

    excesses = [heldout.excess(crop, denoise) for crop in crops]
    held_out = heldout.pool([excess for excess in excesses if excess is not None])
    if held_out and held_out.ratio > WORSE_THAN_BLUR + 2 * held_out.error:
        problems.append("a plain blur predicts hidden pixels better")
    return Report(not problems, tuple(problems), len(crops), shifts, median, held_out)


def _of_the_mean(shifts: dict[str, Shift]) -> list[str]:
    """The overall shift if it is too large, or else those of the bins."""
    problems = []
    for name, shift in shifts.items():
        limit = MEAN_SHIFT if name == "overall" else 2 * MEAN_SHIFT
        if shift.share > 0:
            limit += shift.tone_curve
        if abs(shift.share) > limit + 2 * shift.error:
            change = f"{'gain' if shift.share > 0 else 'lose'} {abs(shift.share):.1%}"
            if name == "overall":
                return [f"the images {change} of their light"]
            problems.append(f"{name} areas {change} of their light")
    return problems


def _of_the_removed(comparisons: list[Removed]) -> list[str]:
    total = len(comparisons)
    structures = [found.structure for found in comparisons]
    left = sum(map(_noise_left, comparisons))
    striped = sum(found.stripes < LEAST_SIZE for found in comparisons)
    blurred = sum(structure > MOST_STRUCTURE for structure in structures)
    problems = []
    if 3 * left >= total:
        problems.append(f"much of the noise is left, in {left} of {total} crop(s)")
    if 3 * striped >= total:
        problems.append(f"stripes are left, in {striped} of {total} crop(s)")
    # Few crops may have any detail to lose, so one plain case is enough.
    if 3 * blurred >= total or max(structures) > 2 * MOST_STRUCTURE:
        problems.append(f"detail is removed with the noise, in {blurred} of {total} crop(s)")
    return problems


def _noise_left(found: Removed) -> bool:
    only_the_finest = found.correlation < found.noise_correlation - FINER
    return found.size < (PARTLY if only_the_finest else LEAST_SIZE)
