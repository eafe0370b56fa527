"""Every target's frames, decomposed ahead of time and indexed by aspect."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from radarid.backend.fitted import Fitted
from radarid.hrrp.geometry import mean_azimuth, wrap_deg

MAX_PROFILES = 256  # in one library frame. More are thinned evenly, since they would add time and no detail


class Entries(NamedTuple):
    """The decomposed frames of one target."""

    aspects: Tensor  # (entries, 2): azimuth and elevation in degrees; an unknown angle is NaN
    values: Tensor  # (entries, rank)
    vectors: Tensor  # (entries, rank, bins)
    handicaps: Tensor  # (entries,): a factor on the cost, over 1 for frames from another source than the rest

    def at_rank(self, rank: int) -> "Entries":
        """With zeros up to that `rank`."""
        missing = rank - self.values.shape[1]
        return self._replace(values=pad(self.values, (0, missing)), vectors=pad(self.vectors, (0, 0, 0, missing)))


def joined(*parts: Entries) -> Entries:
    """The entries of all `parts` end to end, at the highest rank among them."""
    rank = max(part.values.shape[1] for part in parts)
    return Entries(*map(torch.cat, zip(*(part.at_rank(rank) for part in parts), strict=True)))


class Found(NamedTuple):
    """The best match of each target to some frames."""

    terms: Tensor  # (batch, targets, rank), of the cost. They are infinite where a target lacks the aspect
    entries: Tensor  # (batch, targets)
    shifts: Tensor  # (batch, targets): the bins by which the frame lies beyond that entry


def overlapping_frames(
    azimuth_deg: Tensor, elevation_deg: Tensor, width_deg: float, step_deg: float
) -> Iterator[Tensor]:
    """The indices of the profiles in each library frame: `width_deg` wide, and one every `step_deg`.

    A profile with no azimuth has no neighbours, and is a frame by itself.
    """
    yield from azimuth_deg.isnan().nonzero()
    rings = (elevation_deg / (2 * step_deg)).round().nan_to_num(1e9)
    for ring in rings.unique():
        members = (rings == ring).nonzero()[:, 0]
        azimuths = azimuth_deg[members]
        before = members[:0]
        for centre in torch.arange(0, 360, step_deg).tolist():
            inside = members[wrap_deg(azimuths - centre).abs() <= width_deg / 2 + 1e-6]
            if len(inside) and not torch.equal(inside, before):
                yield inside[:: -(-len(inside) // MAX_PROFILES)]
            before = inside


def decompose_target(
    profiles: Tensor,
    azimuth_deg: Tensor,
    elevation_deg: Tensor,
    frames: Sequence[Tensor],
    decompose: Callable[[Tensor], tuple[Tensor, Tensor]],
) -> Entries:
    """Apply `decompose` to the `frames`, which index one target's `profiles` (count, bins)."""
    aspects = [torch.stack([mean_azimuth(azimuth_deg[rows]), elevation_deg[rows].mean()]) for rows in frames]
    padded = torch.cat([profiles, torch.zeros_like(profiles[:1])])
    index = pad_sequence(list(frames), batch_first=True, padding_value=-1)
    values, vectors = zip(*(decompose(padded[rows]) for rows in index.split(64)), strict=True)
    return Entries(
        torch.stack(aspects).to(profiles), torch.cat(values), torch.cat(vectors), profiles.new_ones(len(frames))
    )


class Library(Fitted):
    """The entries of all targets, end to end. Targets may differ in aspects, and in number of profiles."""

    aspects: Tensor
    values: Tensor
    vectors: Tensor
    handicaps: Tensor
    slots: Tensor  # (targets, most entries): each target's entries, then −1

    def __init__(self) -> None:
        super().__init__("aspects", "values", "vectors", "handicaps", "slots")

    def targets(self) -> list[Entries]:
        """Each target's entries, as views."""
        if not self.slots.numel():
            return []
        counts = (self.slots >= 0).sum(1).tolist()
        parts = (tensor.split(counts) for tensor in (self.aspects, self.values, self.vectors, self.handicaps))
        return [Entries(*entries) for entries in zip(*parts, strict=True)]

    def hold(self, targets: Sequence[Entries]) -> None:
        """Replace the contents with `targets`."""
        self.aspects, self.values, self.vectors, self.handicaps = joined(*targets)
        numbers = torch.arange(len(self.aspects), device=self.aspects.device)
        self.slots = pad_sequence(list(numbers.split([len(t.aspects) for t in targets])), True, -1)

    def most_within(self, reach_deg: float) -> int:
        """A bound on the number of one target's entries within `reach_deg` of any azimuth."""
        if self.aspects[:, 0].isnan().any():
            return self.slots.shape[1]
        most = 1
        for target in self.targets():
            azimuths = target.aspects[:, 0].sort().values
            ends = torch.searchsorted(torch.cat([azimuths, azimuths + 360]), azimuths + 2 * reach_deg + 0.01)
            most = max(most, int((ends - torch.arange(len(ends), device=ends.device)).max()))
        return min(most, self.slots.shape[1])

    def nearest_elevations(self, elevation_deg: Tensor) -> Tensor:
        """The elevation (batch,) of the entry that is nearest to each of `elevation_deg` (batch,)."""
        own = self.aspects[:, 1]
        return own[(own - elevation_deg[:, None].to(own)).abs().nan_to_num(torch.inf).argmin(1)]

    def separation(self, aspects: Tensor, reach_deg: float, furthest_deg: float = 0.0) -> Tensor:
        """Degrees (batch, targets, entries) from `aspects` (batch, 2) to each entry; infinite beyond reach.

        An angle that either side doesn't know is no obstacle. A target with no elevation in reach offers its nearest
        ones, up to `furthest_deg` away.
        """
        gaps = wrap_deg(self.aspects[self.slots] - aspects[:, None, None].to(self.aspects)).abs().nan_to_num(0)
        raised = gaps[..., 1].masked_fill((gaps[..., 0] > reach_deg) | (self.slots < 0), torch.inf)
        nearest = raised.amin(-1, keepdim=True)
        limit = torch.where(nearest > reach_deg, (nearest + reach_deg / 2).clamp_max(furthest_deg), reach_deg)
        return gaps.norm(dim=-1).masked_fill(raised > limit, torch.inf)
