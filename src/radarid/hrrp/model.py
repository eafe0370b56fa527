"""A whole range-profile recogniser as one torch module."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from radarid.backend.chunks import is_traced, map_chunks
from radarid.backend.projections import working_values
from radarid.backend.tensors import as_float, full_precision
from radarid.errors import InputError
from radarid.hrrp import search, subspace
from radarid.hrrp.geometry import mean_azimuth
from radarid.hrrp.library import Entries, Library, decompose_target, overlapping_frames
from radarid.hrrp.matcher import check_metric, margin
from radarid.hrrp.profiles import align, resample, unit_energy

FRAME_DEG = 2.5  # the paper's
SHORTLIST = 8  # of each target's aspects, by their leading vectors, go on to the full cost
PROBES = 200  # library frames that set the limit for unknown
SLACK = 1.2
CLEAR_LEAD = 0.9  # a winner with under this share of the runner-up's cost is never unknown
KNOWN, NO_SIGNAL, NOT_COVERED, UNLIKE = range(4)


@dataclass
class Matching:
    """How frames are compared. `conf/config.yaml` explains each key."""

    method: str = "search"
    metric: str = "f2"
    energy: float = 0.85
    search_deg: float = 5.0


class Matches(NamedTuple):
    """What a model made of some frames. A cost is infinite where a target has no entry near the aspect."""

    costs: Tensor  # (..., classes), in radians
    margins: Tensor  # (...,): from the lowest cost to the next
    labels: Tensor  # (...,): an index into the classes, or −1 for unknown
    reasons: Tensor  # (...,): KNOWN, NO_SIGNAL, NOT_COVERED or UNLIKE

    def split(self, counts: list[int]) -> list["Matches"]:
        """Runs of `counts` frames."""
        return [Matches(*parts) for parts in zip(*(part.split(counts) for part in self), strict=True)]


class ProfileModel(nn.Module):
    """Frames (..., profiles, bins) at azimuths (..., profiles) to scores (..., classes): −log cost.

    Without azimuths, or with NaN for them, every aspect is tried. Rows of zeros are padding.
    """

    def __init__(
        self,
        classes: Sequence[str],
        bins: int,
        range_step_m: float | None,
        frame_deg: float,
        matching: Matching,
        threshold: float | None = None,
        rejects_unknown: bool = True,
        most_nearby: int = 0,
        simulated: bool = False,
    ) -> None:
        super().__init__()
        check_metric(matching.metric, matching.energy)
        if matching.method not in ("search", "paper"):
            raise InputError(f"the method must be search or paper; got {matching.method!r}")
        self.classes, self.bins, self.range_step_m = list(classes), bins, range_step_m
        self.frame_deg, self.matching, self.searches = frame_deg, matching, matching.method == "search"
        self.threshold, self.rejects_unknown, self.most_nearby = threshold, rejects_unknown, most_nearby
        self.simulated = simulated
        self.step_deg = frame_deg / (2 if self.searches else 5)
        self.reach_deg = max(matching.search_deg + self.step_deg / 2, frame_deg / 2)
        self.library = Library()

    def settings(self) -> dict[str, Any]:
        """Plain values from which `from_settings` builds an empty twin."""
        names = "classes bins range_step_m frame_deg threshold rejects_unknown most_nearby simulated"
        return {name: getattr(self, name) for name in names.split()} | {"matching": asdict(self.matching)}

    @classmethod
    def from_settings(cls, matching: dict[str, Any], **rest: Any) -> Self:
        return cls(matching=Matching(**matching), **rest)

    def on_grid(self, profiles: Tensor, range_step_m: float | None = None) -> Tensor:
        """`profiles` (..., any bins) as magnitudes on this model's range grid."""
        profiles = as_float(profiles.abs() if profiles.is_complex() else profiles)
        bins, own_m = profiles.shape[-1], self.range_step_m
        if range_step_m and own_m and (bins != self.bins or not math.isclose(range_step_m, own_m, rel_tol=1e-4)):
            return resample(profiles, range_step_m, own_m, self.bins)
        if bins != self.bins:
            raise InputError(
                f"has {bins} range bins where the library has {self.bins}. "
                "To resample, both need a range_step_m. Profiles are rows, and range bins are columns"
            )
        return profiles

    def _published_bases(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """The paper aligns what was measured, and leaves simulated profiles where they are."""
        return subspace.library_bases(unit_energy(frames) if self.simulated else align(unit_energy(frames)))

    @torch.no_grad()
    def decompose(self, profiles: Tensor, azimuth_deg: Tensor, elevation_deg: Tensor | None = None) -> Entries:
        """One target's entries, from `profiles` (count, bins) at aspects (count,)."""
        elevation_deg = torch.full_like(azimuth_deg, math.nan) if elevation_deg is None else elevation_deg
        width_deg = self.frame_deg * (1.5 if self.searches else 1)
        frames = list(overlapping_frames(azimuth_deg, elevation_deg, width_deg, self.step_deg))
        decompose = partial(search.signature, simulated=self.simulated) if self.searches else self._published_bases
        return decompose_target(self.on_grid(profiles).float(), azimuth_deg, elevation_deg, frames, decompose)

    @torch.no_grad()
    def add(self, targets: Mapping[str, Entries]) -> Self:
        """Add `targets`, replacing any of the same name. The others' entries stay as they are."""
        merged = dict(zip(self.classes, self.library.targets(), strict=False)) | dict(targets)
        self.classes = list(merged)
        self.library.hold(list(merged.values()))
        rings = max(len((e.aspects[:, 1] / (2 * self.step_deg)).round().nan_to_num().unique()) for e in merged.values())
        around = 2 * self.reach_deg / self.step_deg + 6  # the frames at a sweep's end crowd together
        self.most_nearby = min(self.library.slots.shape[1], rings * math.ceil(around))
        if self.searches and self.threshold is None:
            self.threshold = self._impostor_cost()
        return self

    def _impostor_cost(self) -> float | None:
        """The cost above which a frame may be unknown, from how library frames match wrong targets.

        A measured library shows how close a match can be, so its nearest wrong target sets the limit. A
        simulated one says nothing of its own error, so its limit is halfway from its typical wrong target
        to a right angle, which turns away little but noise.
        """
        library = self.library
        probes = torch.linspace(0, len(library.aspects) - 1, PROBES).long().unique().to(library.slots)
        owners = (library.slots >= 0).nonzero()[probes, 0]

        def costs(rows: Tensor) -> Tensor:
            frames = (library.values[rows], library.vectors[rows], library.aspects[rows])
            return self._searched(*frames, self.most_nearby).sum(-1)

        wrong = map_chunks(costs, probes, rows=8).scatter(1, owners[:, None], math.inf)
        wrong = wrong if self.simulated else wrong.amin(1)
        if not wrong.isfinite().any():
            return None
        typical = float(wrong[wrong.isfinite()].median())
        return (typical + math.pi / 2) / 2 if self.simulated else SLACK * typical

    def _searched(self, shares: Tensor, rows: Tensor, aspects: Tensor, nearby: int) -> Tensor:
        library, parts = self.library, []
        per_target = self.bins * (nearby + SHORTLIST * search.RANK) * (1 if is_traced() else len(rows))
        for slots in library.slots.split(max(1, working_values(rows.device) // per_target)):
            gaps, places = library.separation(aspects, slots, self.reach_deg).topk(nearby, largest=False)
            entries = slots.expand(places.shape[0], -1, -1).gather(-1, places)
            heights, lags = search.register(rows[:, 0].detach(), library.vectors[:, 0][entries].to(rows))
            heights, places = heights.masked_fill(gaps.isinf(), -math.inf).topk(min(SHORTLIST, nearby))
            candidates = library.vectors[entries.gather(-1, places)].to(rows)
            terms = search.cost_terms(shares, rows, candidates, lags.gather(-1, places))
            terms = terms.masked_fill(heights.isinf().unsqueeze(-1), math.inf)
            parts.append(subspace.cheapest(terms))
        return torch.cat(parts, 1)

    def _as_published(self, frames: Tensor, aspects: Tensor) -> Tensor:
        library, frames = self.library, align(unit_energy(frames))
        gaps, places = library.separation(aspects, library.slots, self.reach_deg).min(-1)
        entries = library.slots.expand(places.shape[0], -1, -1).gather(-1, places.unsqueeze(-1))[..., 0]
        weights = library.values[entries].to(frames).masked_fill(gaps.isinf().unsqueeze(-1), 0)
        signal, kept = subspace.signal_subspace(frames, self.matching.energy, self.matching.metric, weights)
        rank = min(kept.shape[-1], weights.shape[-1])
        cosines = library.vectors[:, :rank][entries].to(frames) @ signal.mT.unsqueeze(1)
        angles = subspace.angles(cosines.square().sum(-1))
        terms = subspace.METRICS[self.matching.metric](angles, weights[..., :rank] * kept[:, None, :rank])
        return pad(terms, (0, weights.shape[-1] - rank)).masked_fill(gaps.isinf().unsqueeze(-1), math.inf)

    def curves(
        self, profiles: Tensor, azimuth_deg: Tensor | None = None, elevation_deg: Tensor | None = None
    ) -> Tensor:
        """Cumulative costs (..., classes, rank). They are NaN for a frame that is blank or not finite."""
        self.library.require(self.library.vectors)
        if profiles.ndim < 2 or not profiles.shape[-2]:
            raise InputError(f"expected frames (..., profiles, {self.bins}); got {tuple(profiles.shape)}")
        frames = self.on_grid(profiles).reshape(-1, profiles.shape[-2], self.bins)
        angles = [self._per_profile(angle, profiles).to(frames) for angle in (azimuth_deg, elevation_deg)]
        aspects = torch.stack([mean_azimuth(angles[0]), angles[1].mean(-1)], -1).detach()
        blind = azimuth_deg is None or (not is_traced() and bool(aspects[:, 0].isnan().any()))
        if blind and not self.searches:
            raise InputError("the paper's method needs azimuth_deg. Fit with experiment=hrrp to match without")

        def terms(frames: Tensor, aspects: Tensor) -> Tensor:
            valid = frames.sum((1, 2)).isfinite() & (frames.amax(2) > frames.amin(2)).any(1)
            frames = frames.masked_fill(~valid[:, None, None], 0)
            if self.searches:
                nearby = self.library.slots.shape[1] if blind else self.most_nearby
                found = self._searched(*search.signature(frames, self.simulated), aspects, nearby)
            else:
                found = self._as_published(frames, aspects)
            return found.cumsum(-1).masked_fill(~valid[:, None, None], math.nan)

        with full_precision(frames):
            found = map_chunks(terms, frames, aspects, rows=8)
        return found.reshape(*profiles.shape[:-2], *found.shape[1:])

    @staticmethod
    def _per_profile(angle_deg: Tensor | None, profiles: Tensor) -> Tensor:
        angle_deg = (
            torch.full((), math.nan, device=profiles.device) if angle_deg is None else torch.as_tensor(angle_deg)
        )
        if angle_deg.ndim and angle_deg.shape[-1] not in (1, profiles.shape[-2]):
            raise InputError(
                f"expected an angle for each of {profiles.shape[-2]} profiles; got {tuple(angle_deg.shape)}"
            )
        return angle_deg.expand(profiles.shape[:-1]).reshape(-1, profiles.shape[-2])

    def forward(
        self, profiles: Tensor, azimuth_deg: Tensor | None = None, elevation_deg: Tensor | None = None
    ) -> Tensor:
        return -self.curves(profiles, azimuth_deg, elevation_deg)[..., -1].log()

    @torch.no_grad()
    def decide(
        self, profiles: Tensor, azimuth_deg: Tensor | None = None, elevation_deg: Tensor | None = None
    ) -> Matches:
        """Costs, labels and the reasons for unknown."""
        costs = self.curves(profiles, azimuth_deg, elevation_deg)[..., -1]
        (best, labels), lead = costs.min(-1), margin(costs)
        reasons = torch.zeros_like(labels)
        if self.rejects_unknown and self.threshold is not None:
            leads_clearly = lead.isfinite() & (best < CLEAR_LEAD * (best + lead))
            reasons = reasons.masked_fill((best > self.threshold) & ~leads_clearly, UNLIKE)
        reasons = reasons.masked_fill(best.isinf(), NOT_COVERED).masked_fill(best.isnan(), NO_SIGNAL)
        return Matches(costs, lead, labels.masked_fill(reasons != KNOWN, -1), reasons)

    def extra_repr(self) -> str:
        return f"{self.classes}, {self.bins} bins, frames of {self.frame_deg:g}°, {self.matching}"
