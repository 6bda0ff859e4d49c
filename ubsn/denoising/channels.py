"""Which channels of which planes go through a model together."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ubsn.denoising import values
from ubsn.denoising.runner import Runner


@dataclass(frozen=True)
class Job:
    """Some channels of one plane, as `Runner.run` takes them."""

    image: np.ndarray
    mapping: values.Mapping
    out: np.ndarray


def run(
    runner: Runner, planes: list[list[np.ndarray]], dtype: np.dtype, rescale: bool
) -> list[np.ndarray]:
    """The results for `(H, W, C)` planes of one shape, each listed with its neighbours after it."""
    shape = planes[0][0].shape
    results = [np.empty(shape, dtype) for _ in planes]
    alike = defaultdict(list)
    greys = []
    for group, result in zip(planes, results, strict=True):
        if shape[2] > 1 and values.is_grey(group[0]):
            parts = [slice(0, 1)]
            greys.append(result)
        elif runner.takes_together(group[0]):
            parts = [slice(None)]
        else:
            parts = [slice(index, index + 1) for index in range(shape[2])]
        for part in parts:
            job = _job(runner, [p[..., part] for p in group], result[..., part], rescale)
            alike[job.image.shape, job.out.shape].append(job)

    jobs = sum(map(len, alike.values()))
    meter = _Meter(runner.progress, len(planes) * shape[0] * shape[1], len(planes) / jobs)
    for batch in alike.values():
        _run_together(replace(runner, progress=meter.advance), batch)
    meter.advance(np.inf)
    for result in greys:
        result[..., 1:] = result[..., :1]
    return results


def _job(runner: Runner, planes: list[np.ndarray], out: np.ndarray, rescale: bool) -> Job:
    image, mapping = runner.prepare(planes, rescale)
    return Job(np.moveaxis(image, 2, 0)[None], mapping, np.moveaxis(out, 2, 0)[None])


def _run_together(runner: Runner, jobs: list[Job]) -> None:
    if len(jobs) == 1:  # It may be too large to copy.
        runner.run(jobs[0].image, jobs[0].mapping, jobs[0].out)
        return
    images = np.concatenate([job.image for job in jobs])
    shift = np.concatenate([job.mapping.shift for job in jobs])
    gain = np.concatenate([job.mapping.gain for job in jobs])
    out = np.concatenate([job.out for job in jobs])
    for start in range(0, len(jobs), together(images[0, 0].size)):
        part = slice(start, start + together(images[0, 0].size))
        runner.run(images[part], values.Mapping(shift[part], gain[part]), out[part])
    for job, result in zip(jobs, out, strict=True):
        job.out[0] = result


def together(pixels: int) -> int:
    """How many images of so many pixels are best run as one batch."""
    return max(1, 2**17 // pixels)


@dataclass
class _Meter:
    """Reports whole pixels that add up to `left`, however often each goes through a network."""

    report: Callable[[int], object]
    left: int
    weight: float

    def advance(self, pixels: float) -> None:
        count = int(min(self.left, pixels * self.weight))
        self.left -= count
        if count:
            self.report(count)
