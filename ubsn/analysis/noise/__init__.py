"""What the noise is like, read from noisy images alone.

`flats` finds the patches with least scene in them, `grain` reads the noise's size and correlation
there, `stripes` finds offsets of whole rows, and `stacks` compares neighbouring planes.
`reading` joins these for one image, and `survey` for many files.
"""

from ubsn.analysis.noise.reading import Noise, estimate, groups, pool, spread
from ubsn.analysis.noise.stacks import neighbours

__all__ = ["Noise", "estimate", "groups", "neighbours", "pool", "spread"]
