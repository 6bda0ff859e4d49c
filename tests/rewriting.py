"""Files are rewritten with a known change of their pixels, so that results can be exact."""

import numpy as np

from ubsn import formats


def changed(values):
    return values // 2 + 1 if values.dtype.kind != "f" else values / 2 + 1


def rewritten(source, name=None, change=changed, as_float=False):
    """The new file, and the names of what it lost."""
    picture, target = formats.picture(source), source.with_name(name or f"out{source.suffix}")
    formats.check(picture, target, as_float)
    results = (
        (change(plane).astype(np.float32 if as_float else plane.dtype) for plane in stack)
        for stack in picture.stacks
    )
    return target, formats.write(picture, results, target, as_float)
