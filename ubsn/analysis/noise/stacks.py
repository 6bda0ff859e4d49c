"""Whether the planes next to a plane of a stack can help to denoise it.

They can if they show the same scene, which is judged at a coarse scale where noise averages out,
and if their noise is their own, which is judged at the finest scale in the flattest patches.
"""

from collections.abc import Sequence

import numpy as np

from ubsn.analysis.noise import flats

MOST = 3
RUN, PLACES = 7, 3
"""So many consecutive planes are read, at so many places."""
PATCHES = 150


def neighbours(planes: Sequence[np.ndarray]) -> int:
    """How many planes on each side of a plane are worth using, from 0 to 3.

    It is 0 for unrelated pages and interleaved channels, and for duplicated, interpolated or
    averaged frames, which would give the noise away. At most 21 `(H, W, C)` planes are read.
    """
    count = len(planes)
    if count < 2:
        return 0
    length = min(RUN, count)
    starts = np.linspace(0, count - length, min(PLACES, count // length) + 2)[1:-1].astype(int)
    verdicts = []
    for start in starts:
        run = [_sample(planes[index]) for index in range(start, start + length)]
        if len({sample.shape for sample in run}) > 1 or not run[0].size:
            return 0
        channels = [x for x in np.stack(run, axis=1) if np.ptp(x, axis=(2, 3)).any()]
        if any(_shares_noise(x) or _interleaved(x) for x in channels):
            return 0
        verdicts.append(max(map(_alike, channels), default=0))
    return int(np.median(verdicts))


def _sample(plane: np.ndarray) -> np.ndarray:
    """The same patches of every plane: `(C, patches, side, side)`."""
    if min(plane.shape[:2]) < flats.SMALLEST:
        return np.empty(0)
    most = int(np.clip(plane[..., 0].size // flats.SIDE**2, 1, PATCHES))
    channels = np.moveaxis(plane, 2, 0)
    return np.stack([flats.without_outliers(flats.patches(x, most)) for x in channels])


def _shares_noise(run: np.ndarray) -> bool:
    """Whether the finest detail of `(planes, patches, side, side)` carries over to the next plane.

    What lasts through the whole run is a fixed pattern or a still scene, and does no harm.
    """
    quiet = flats.flattest(run.mean(0))
    fine = np.diff(np.diff(run[:, quiet], n=2, axis=2), n=2, axis=3)
    correlation = _correlations(fine)
    adjacent = np.diagonal(correlation, 1)
    lasting = max(0, np.diagonal(correlation, len(run) - 2).mean()) if len(run) > 3 else 0
    if adjacent.max() > 0.98:
        return True
    shared = (adjacent - lasting) / (1 - min(lasting, 0.98))
    doubt = 6 / max(fine[0].size, 1) ** 0.5
    return shared.mean() > 0.1 + doubt / len(adjacent) ** 0.5 or shared.max() > 0.4 + doubt


def _interleaved(run: np.ndarray) -> bool:
    """Whether planes further apart are more alike than adjacent ones."""
    coarse = flats.blocks(run)
    distances = [
        np.median(np.square(coarse[lag:] - coarse[:-lag]).mean((1, 2, 3)))
        for lag in range(1, max(3, len(run) - 1))
        if lag < len(run)
    ]
    return distances[0] > (1.3 + 6 / coarse[0].size ** 0.5) * min(distances)


def _alike(run: np.ndarray) -> int:
    """The distance up to which planes share most of their coarse structure."""
    coarse = flats.blocks(run)
    # Stripes and uneven lighting are alike in unrelated pages too.
    coarse -= coarse.mean(2, keepdims=True)
    coarse -= coarse.mean(3, keepdims=True)
    kept = (1 - 1 / coarse.shape[2]) ** 2
    white = np.square(np.diff(np.diff(run, axis=2), axis=3)).mean() / 4
    noise = kept * white / flats.BLOCK**2
    scene = 1 - noise / max(np.square(coarse).mean(), noise, np.finfo(float).tiny)
    correlation = _correlations(coarse)
    for lag in range(1, min(MOST, len(run) - 1) + 1):
        pairs = np.diagonal(correlation, lag)
        chance = 4 / (kept * coarse[0].size * len(pairs)) ** 0.5
        if np.median(pairs) < max(0.3 * scene, chance):
            return lag - 1
    return lag


def _correlations(run: np.ndarray) -> np.ndarray:
    """Between all pairs of planes, whose means are 0. A blank plane has none with any other."""
    vectors = run.reshape(len(run), -1)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    unit = vectors / np.where(lengths > 0, lengths, 1)
    return unit @ unit.T
