"""The noise of any number of files, by kind, from a sample of their planes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ubsn.analysis.noise.reading import Noise, estimate, groups, pool, spread
from ubsn.analysis.noise.stacks import neighbours
from ubsn.data.sources import Item

FILES, STACKS, PLANES = 64, 8, 4
"""So many files are read at most, so many stacks of each, and so many planes of each stack."""
SMALL = 48
"""Images that are narrower than this are read together, since one alone says too little."""
NAMED = 3


@dataclass(frozen=True)
class Group:
    """Images or stacks that have the same kind of noise."""

    names: list[str]
    noise: Noise
    neighbours: int | None
    """The fewest usable planes on each side, among its stacks. None if it has no stack."""

    def facts(self) -> dict[str, Any]:
        """For JSON."""
        derived = ("known", "kind", "shape", "stride", "blind_spot")
        return {
            **asdict(self.noise),
            **{name: getattr(self.noise, name) for name in derived},
            "correlation_x": self.noise.along_x[0],
            "correlation_y": self.noise.along_y[0],
            "neighbours": self.neighbours,
            "names": self.names,
        }

    def __str__(self) -> str:
        named = ", ".join(Path(name).name for name in self.names[:NAMED])
        if len(self.names) > NAMED:
            named += f" and {len(self.names) - NAMED} more"
        lines = [f"{named}:", *str(self.noise).splitlines()]
        if self.neighbours:
            lines.append(f"usable neighbours in the stack: {self.neighbours} on each side")
        elif self.neighbours == 0:
            lines.append("usable neighbours in the stack: none; planes differ or share their noise")
        return "\n  ".join(lines)


def survey(items: Sequence[Item]) -> list[Group]:
    """The groups in an even sample of the files, the largest first."""
    readings: dict[str, Noise] = {}
    usable: dict[str, int] = {}
    small = defaultdict(list)
    for item in spread(items, FILES):
        stacks = item.stacks()
        for number, stack in spread(list(enumerate(stacks, 1)), STACKS):
            name = f"{item.name} (part {number})" if len(stacks) > 1 else item.name
            readings[name] = estimate(spread(stack, PLANES))
            if stack.ordered and len(stack) > 1:
                usable[name] = neighbours(stack)
            if min(stack.shape[1:3]) < SMALL:
                small[stack.dtype, stack.shape[3]].append(name)
    for names in small.values():
        readings |= dict.fromkeys(names, pool([readings[name] for name in names]))
    return [
        Group(names, noise, min((usable[name] for name in names if name in usable), default=None))
        for names, noise in groups(readings)
    ]
