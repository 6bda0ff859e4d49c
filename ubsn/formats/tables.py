"""Colour tables, which either tint measured intensities or list unrelated colours."""

import numpy as np


def is_gradient(table: np.ndarray) -> bool:
    """Whether `(entries, 3)` 8-bit colours run smoothly, so that an index is an intensity.

    A few corners and marks for saturation are allowed. Unused entries at the end do not count.
    """
    changes = np.flatnonzero(np.diff(table, axis=0).any(axis=1))
    if len(changes) < 32:
        return False
    used = table[: changes[-1] + 2].astype(int)
    bends = np.abs(np.diff(used, n=2, axis=0)).max(axis=1)
    return bool(np.percentile(bends, 90) <= 2)
