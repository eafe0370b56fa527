"""The aspects from which a library is simulated."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from radarid.errors import InputError
from radarid.ranges import between, check_ranges

MAX_VALUES = 1 << 29  # profile bins for one target


@dataclass
class Sweep:
    """`conf/config.yaml` explains each key."""

    azimuth_deg: list[float] = field(default_factory=lambda: [0.0, 360.0, 0.25])
    elevation_deg: list[float] = field(default_factory=lambda: [0.0, -5.0, -10.0])

    def __post_init__(self) -> None:
        check_ranges(self, "sweep.", azimuth_deg=between(-720, 720), elevation_deg=between(-90, 90))
        start, stop, step = self.azimuth_deg if len(self.azimuth_deg) == 3 else (0, 0, 0)
        if not (start < stop and step >= 1e-6):
            raise InputError(f"sweep.azimuth_deg must be [start,stop,step], rising; got {self.azimuth_deg}")
        if not self.elevation_deg:
            raise InputError("sweep.elevation_deg must list at least one angle")

    def aspects(self, bins: int) -> Tensor:
        """Azimuths and elevations (count, 2), for profiles of that many `bins`."""
        start, stop, step = self.azimuth_deg
        count = math.ceil((stop - start) / step - 1e-9)
        if count * len(self.elevation_deg) * bins > MAX_VALUES:
            raise InputError(
                f"the sweep has {count * len(self.elevation_deg):,} aspects, "
                f"and the limit at {bins} bins is {MAX_VALUES // bins:,}"
            )
        azimuths = start + step * torch.arange(count, dtype=torch.float64)
        return torch.cartesian_prod(torch.tensor(self.elevation_deg, dtype=torch.float64), azimuths).flip(1)
