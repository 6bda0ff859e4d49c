"""The settings of a training run, and the named recipes."""

from dataclasses import dataclass, fields, replace
from typing import Any

from ubsn.errors import require
from ubsn.networks import NETWORKS, design

CHOICES = {
    "network": NETWORKS,
    "optimiser": ("muon", "adam"),
    "schedule": ("linear", "steps"),
    "loss": (None, "l1", "l2", "psnr", "own"),
    "precision": ("auto", "float32"),
}
UBSN_ONLY = {"depth": None, "extra": None, "blind_spot": None, "neighbours": None, "strides": (1,)}
"""The settings that other networks do not have, with the values that they must keep."""
MOST_PIXELS = 2**26
"""In one step's crops."""


@dataclass(frozen=True)
class Settings:
    """How to train. `None` leaves a choice to the data or, for sizes, to the network."""

    steps: int | None = None
    """The length in updates. Only with this does a seed repeat a run exactly, and only on a CPU."""
    minutes: float | None = 5.0
    """The length in time, if there is no number of steps."""
    seed: int = 0
    """Decides the first weights, the crops and the shuffles."""
    network: str = "ubsn"
    """One of `ubsn`, `ap-bsn`, `puca`, `lg-bpn` and, for distillation only, `one-pass`."""
    width: int | tuple[int, ...] | None = 32
    """The channels of the network's layers. U-BSN also takes a list, with one for each level."""
    depth: int | str | None = "auto"
    """The number of U-BSN's levels. `auto` is 2 for a camera's noise, and 3 for any other."""
    extra: tuple[int, ...] | None = ()
    """The number of extra layers on the skip branch of each of U-BSN's first levels."""
    blind_spot: design.Spot | None = None
    """Its side, or its height and width, as for `UBSN`. By default the measured noise decides."""
    neighbours: int | None = None
    """How many planes of a stack to use on each side. By default the data decides."""
    strides: tuple[int, ...] = (1,)
    """Those of pixel-shuffle downsampling (PD). One is drawn for each step, and 1 is no PD."""
    randomize: bool = True
    """Whether PD permutes cells and turns sub-images."""
    mosaic: bool = True
    """Whether PD lays all sub-images of a crop side by side. If not, each crop is one of them."""
    recolour: float = 0
    """The share of crops that get their channels permuted, and random gains and contrasts."""
    crop: int = 48
    """The side of the square images that the network trains on."""
    batch: int = 12
    """The number of crops in a step, over all processes together."""
    optimiser: str = "muon"
    """Either `muon` for the hidden kernels with Adam for the rest, or `adam` alone."""
    rate: float = 0.005
    """The highest learning rate."""
    schedule: str = "linear"
    """Either `linear`, with warm-up, clipping and decay to zero, or the paper's `steps` of ten."""
    loss: str | None = None
    """One of `l1`, `l2` and `psnr`. By default L1 for camera noise, else L2 to keep the mean."""
    centre: bool = True
    """Standardise the data and start the layers near the identity. Off is the paper's way."""
    hold_out: bool = True
    """Average the weights, and watch withheld data for copying or memorising of the noise."""
    precision: str = "auto"
    """Either `float32`, or `auto` for bfloat16 where the hardware has it. CUDA may use TF32."""
    simulate: float | None = None
    """In distillation, the share of crops with simulated noise. By default 0.8 for 8-bit RGB."""

    def __post_init__(self) -> None:
        for field in fields(self):  # JSON and the command line give lists.
            if isinstance(value := getattr(self, field.name), list):
                object.__setattr__(self, field.name, tuple(value))
        for name, allowed in CHOICES.items():
            listed = ", ".join(filter(None, allowed))
            require(getattr(self, name) in allowed, f"{name} must be one of {listed}")
        left_open = {"steps": self.steps is None, "depth": self.depth in (None, "auto")}
        for name in ("steps", "depth", "crop", "batch"):
            fits = left_open.get(name) or _whole(getattr(self, name), 1)
            require(fits, f"{name} must be a positive whole number")
        for name in ("randomize", "mosaic", "centre", "hold_out"):
            require(isinstance(getattr(self, name), bool), f"{name} must be true or false")
        require(_whole(self.seed, 0), "seed must be a whole number, 0 or more")
        require(self.steps or _number(self.minutes), "minutes must be a positive number")
        require(_number(self.rate), "rate must be a positive number")
        require(self.strides and _wholes(self.strides, 1), "strides must be a list like [3,4,5]")
        require(max(self.strides) <= 16, "strides must be at most 16")
        require(
            self.batch * self.crop**2 <= MOST_PIXELS,
            f"batch and crop ask for more than {MOST_PIXELS:,} pixels in a step",
        )
        for name in ("recolour", "simulate"):
            share = getattr(self, name)
            require(not share or (_number(share) and share <= 1), f"{name} must be from 0 to 1")
        self._check_network()

    def _check_network(self) -> None:
        by_level = self.network == "ubsn" and _wholes(self.width, 1)
        fits = self.width is None or _whole(self.width, 1) or by_level
        require(fits, "width must be a positive whole number or, for ubsn, a list of them")
        require(self.extra is None or _wholes(self.extra, 0), "extra must be a list like [5,3]")
        require(
            self.neighbours is None or _whole(self.neighbours, 0), "neighbours must be 0 or more"
        )
        require(not self.neighbours or self.strides == (1,), "neighbours do not go with PD")
        if self.blind_spot is not None:
            design.sides(self.blind_spot)
        for name, unset in UBSN_ONLY.items():
            fits = self.network == "ubsn" or getattr(self, name) == unset
            require(fits, f"{name} is a setting of the ubsn network only")


def _whole(value: object, least: int) -> bool:
    return type(value) is int and value >= least


def _wholes(values: object, least: int) -> bool:
    return isinstance(values, tuple) and all(_whole(value, least) for value in values)


def _number(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < float("inf")


PRESETS = {
    "default": Settings(),
    "pd": Settings(
        depth=None,
        extra=None,
        blind_spot=1,
        strides=(3, 4, 5),
        mosaic=False,
        recolour=1,
        loss="l1",
    ),
    "paper": Settings(
        steps=30 * 24_500 // 4,
        minutes=None,
        width=None,
        depth=None,
        extra=None,
        blind_spot=1,
        strides=(3, 4, 5),
        crop=240,
        batch=4,
        optimiser="adam",
        rate=1e-4,
        schedule="steps",
        loss="l1",
        centre=False,
        hold_out=False,
        precision="float32",
    ),
}
DISTIL = Settings(
    network="one-pass", width=None, depth=None, extra=None, crop=64, rate=0.007, loss="psnr"
)


def check_names(changes: dict[str, Any]) -> None:
    known = [field.name for field in fields(Settings)]
    for name in changes:
        require(name in known, f"unknown setting {name!r}; the settings are {', '.join(known)}")


def configure(preset: str | Settings, **changes: Any) -> Settings:
    """A preset with some settings changed. Unknown names are errors."""
    if isinstance(preset, str):
        require(preset in PRESETS, f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
        preset = PRESETS[preset]
    check_names(changes)
    if isinstance(changes.get("width"), list | tuple):
        changes = {"depth": None} | changes
    if "steps" in changes or "minutes" in changes:
        require(not (changes.get("steps") and changes.get("minutes")), "give steps or minutes")
        changes = {"steps": None, "minutes": None} | changes
    if changes.get("network", "ubsn") != "ubsn":
        changes = UBSN_ONLY | changes
    if changes.get("network") == "lg-bpn" and not preset.mosaic:
        # It shuffles in the middle of its pass, so in place of sub-images it gets larger crops.
        changes = {"crop": 80, "batch": 2} | changes
    return replace(preset, **changes)
