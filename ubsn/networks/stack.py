"""U-BSN for a plane of a stack, helped by the planes before and after it. This is our addition."""

from collections.abc import Sequence

from torch import Tensor, nn

from ubsn.networks.design import Spot
from ubsn.networks.unet import BlindSpotUNet, ConvReLU


class StackUNet(BlindSpotUNet):
    """Takes `(N, C * (1 + 2 * neighbours), H, W)`, the plane first, and gives `(N, C, H, W)`.

    Other planes do not share the pixel's noise, so they join after the blind-spot convolutions,
    centre included. Zeros stand for neighbours that are absent, as they are in `(N, C, H, W)`.
    """

    def __init__(
        self, channels: int, widths: Sequence[int], extra: Sequence[int], neighbours: int
    ) -> None:
        super().__init__(channels, widths, extra)
        self.channels = channels
        self.other_channels = 2 * neighbours * channels
        self.neighbours = nn.Sequential(
            ConvReLU(self.other_channels, widths[0]),
            ConvReLU(widths[0], widths[0]),
            ConvReLU(widths[0], widths[0]),
            nn.Conv2d(widths[0], self.features, kernel_size=1),
        )

    def forward(self, x: Tensor, blind_spots: Sequence[Spot] | None = None) -> Tensor:
        plane, others = x[:, : self.channels], x[:, self.channels :]
        if not others.shape[1]:
            others = x.new_zeros(x.shape[0], self.other_channels, *x.shape[2:])
        return self.head(self.decode(self.encode(plane, blind_spots)) + self.neighbours(others))


def neighbours_of(index: int, count: int, each_side: int) -> list[int]:
    """The planes that help plane `index` of `count`, nearest first. It is never among them.

    Past an end of the stack the plane on the other side stands in, or else the last one taken.
    """
    found: list[int] = []
    for distance in range(1, each_side + 1):
        inside = [n for n in (index - distance, index + distance) if 0 <= n < count] or found[-1:]
        found += [inside[0], inside[-1]]
    return found
