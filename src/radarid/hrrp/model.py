"""A whole range-profile recogniser as one torch module."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from radarid.backend.chunks import is_traced, map_chunks
from radarid.backend.projections import working_values
from radarid.backend.tensors import TensorLike, as_float, full_precision
from radarid.decision.labels import Decided
from radarid.decision.options import DecisionOptions
from radarid.decision.recogniser import Recogniser, Segments
from radarid.errors import InputError
from radarid.hrrp import search, subspace
from radarid.hrrp.geometry import frame_aspects
from radarid.hrrp.library import Entries, Library, decompose_target, overlapping_frames
from radarid.hrrp.matcher import ENERGY, margin
from radarid.hrrp.profiles import align, unit_energy
from radarid.hrrp.search import SearchConstants
from radarid.hrrp.trajectory import Profiles, RangeGrid, stacked
from radarid.ranges import between, check_ranges, one_of

FRAME_DEG = 2.5  # the paper's
FRAMES_PER_BATCH = 256
PROBES = 200  # library frames that set the limit for unknown
SLACK = 1.2
KNOWN, NO_SIGNAL, NOT_COVERED, UNLIKE = range(4)


@dataclass
class Matching:
    """How frames are compared. `conf/config.yaml` explains each key."""

    method: str = "search"
    metric: str = "f2"
    energy: float = 0.85
    search_deg: float = 5.0

    def __post_init__(self) -> None:
        check_ranges(self, "match.", method=one_of(["search", "paper"]), metric=one_of(subspace.METRICS))
        check_ranges(self, "match.", energy=ENERGY, search_deg=between(0, 360))


class _MatchTensors(NamedTuple):
    costs: Tensor  # (..., classes), in radians
    margins: Tensor  # (...,): from the lowest cost to the next
    labels: Tensor  # (...,): an index into the classes, or −1 for unknown
    reasons: Tensor  # (...,): KNOWN, NO_SIGNAL, NOT_COVERED or UNLIKE


class Matches(_MatchTensors, Decided):
    """The costs, margins, labels and reasons of some frames. A cost is infinite where a target lacks the aspect.

    The attribute `names` gives each label's class name.
    """

    @property
    def scores(self) -> Tensor:
        return -self.costs.log()

    @property
    def likelihoods(self) -> Tensor:
        """The best cost over each target's own, so that frames at aspects that it lacks neither help nor hurt it."""
        return (self.costs.amin(-1, keepdim=True) / self.costs).masked_fill(self.costs.isinf(), math.nan)


class ProfileModel(Recogniser[Profiles]):
    """Frames (..., profiles, bins) at azimuths (..., profiles) to scores (..., classes): −log cost.

    Without azimuths, or with NaN for them, every aspect is tried. Rows of zeros are padding.
    The library's own frames are `width_deg` wide, and start every `step_deg`.
    """

    kind = "hrrp"
    segment_name = "frame"

    def __init__(
        self,
        classes: Sequence[str],
        grid: RangeGrid,
        frame_deg: float,
        matching: Matching,
        simulated: bool = False,
        width_deg: float | None = None,
        step_deg: float | None = None,
        constants: SearchConstants | None = None,
    ) -> None:
        super().__init__(classes)
        self.grid = grid
        self.bins, self.range_step_m = grid.bins, grid.range_step_m
        self.frame_deg = frame_deg
        self.matching = matching
        self.searches = matching.method == "search"
        self.simulated = simulated
        self.width_deg = width_deg or frame_deg * (1.5 if self.searches else 1)
        self.step_deg = step_deg or frame_deg / (2 if self.searches else 5)
        self.constants = constants or SearchConstants()
        self.reach_deg = max(matching.search_deg + self.step_deg / 2, frame_deg / 2)
        self.library = Library()
        self.most_nearby = 0
        self.register_load_state_dict_post_hook(ProfileModel._count_nearby)

    def _count_nearby(self, *_: object) -> None:
        if self.library.slots.numel():
            self.most_nearby = self.library.most_within(self.reach_deg, self.step_deg)

    def settings(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            **asdict(self.grid),
            "frame_deg": self.frame_deg,
            "matching": asdict(self.matching),
            "simulated": self.simulated,
            "width_deg": self.width_deg,
            "step_deg": self.step_deg,
            "constants": asdict(self.constants),
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        return cls(
            settings["classes"],
            RangeGrid(settings["bins"], settings["range_step_m"]),
            settings["frame_deg"],
            Matching(**settings["matching"]),
            settings["simulated"],
            settings["width_deg"],
            settings["step_deg"],
            SearchConstants(**settings["constants"]),
        )

    def operate(self, options: DecisionOptions) -> Self:
        super().operate(options)
        self.threshold = options.max_cost or self.threshold
        return self

    def check_aspects(self, track: Profiles) -> None:
        """Refuse a `track` that lacks the angles which this model needs."""
        if not track.has_azimuth and not self.searches:
            raise InputError(f"{track.source}: has no azimuth_deg, which the paper's method needs")

    def frames(self, track: Profiles) -> list[Profiles]:
        """The frames of `track`, on this model's range grid."""
        self.check_aspects(track)
        return track.on_grid(self.grid).frames(self.frame_deg)

    def segments(self, track: Profiles) -> Iterator[Segments]:
        return (stacked(list(same)) for _, same in groupby(self.frames(track), lambda frame: len(frame.profiles)))

    def segments_per_batch(self) -> int:
        return FRAMES_PER_BATCH

    def fingerprint(self, track: Profiles, first_segments: Segments) -> str:
        return track.fingerprint()

    def place_of(self, segment: int) -> str:
        return f"frame {segment}"

    def on_grid(self, profiles: TensorLike, range_step_m: float | None = None) -> Tensor:
        """`profiles` (..., any bins) as magnitudes on this model's range grid."""
        profiles = as_float(profiles, self.device)
        return self.grid.resampled(profiles.abs() if profiles.is_complex() else profiles, range_step_m)

    def _signature(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return search.signature(frames, self.simulated, self.constants)

    def _published_bases(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """The paper aligns what was measured, and leaves simulated profiles where they are."""
        return subspace.library_bases(unit_energy(frames) if self.simulated else align(unit_energy(frames)))

    @torch.no_grad()
    def decompose(self, profiles: Tensor, azimuth_deg: Tensor, elevation_deg: Tensor | None = None) -> Entries:
        """One target's entries, from `profiles` (count, bins) at aspects (count,)."""
        elevation_deg = torch.full_like(azimuth_deg, math.nan) if elevation_deg is None else elevation_deg
        frames = list(overlapping_frames(azimuth_deg, elevation_deg, self.width_deg, self.step_deg))
        decompose = self._signature if self.searches else self._published_bases
        return decompose_target(self.on_grid(profiles).float(), azimuth_deg, elevation_deg, frames, decompose)

    @torch.no_grad()
    def add(self, targets: Mapping[str, Entries]) -> Self:
        """Add `targets`, replacing any of the same name. The others' entries stay as they are."""
        merged = dict(zip(self.classes, self.library.targets(), strict=False)) | dict(targets)
        self.classes = list(merged)
        self.library.hold(list(merged.values()))
        self._count_nearby()
        if self.searches and self.threshold is None:
            self.threshold = self._wrong_target_cost()
        return self

    def _wrong_target_cost(self) -> float | None:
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
        shortlist = self.constants.shortlist
        per_target = self.bins * (nearby + shortlist * self.constants.rank) * (1 if is_traced() else len(rows))
        for slots in library.slots.split(max(1, working_values(rows.device) // per_target)):
            gaps, places = library.separation(aspects, slots, self.reach_deg).topk(nearby, largest=False)
            entries = slots.expand(places.shape[0], -1, -1).gather(-1, places)
            heights, lags = search.register(rows[:, 0].detach(), library.vectors[:, 0][entries].to(rows))
            heights, places = heights.masked_fill(gaps.isinf(), -math.inf).topk(min(shortlist, nearby))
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
        self, profiles: TensorLike, azimuth_deg: TensorLike | None = None, elevation_deg: TensorLike | None = None
    ) -> Tensor:
        """Cumulative costs (..., classes, rank). They are NaN for a frame that is blank or not finite."""
        self.library.require(self.library.vectors)
        profiles = as_float(profiles, self.device)
        if profiles.ndim < 2 or not profiles.shape[-2]:
            raise InputError(f"expected frames (..., profiles, {self.bins}); got {tuple(profiles.shape)}")
        frames = self.on_grid(profiles).reshape(-1, profiles.shape[-2], self.bins)
        angles = [self._per_profile(angle, profiles).to(frames) for angle in (azimuth_deg, elevation_deg)]
        aspects = frame_aspects(frames, *angles).detach()
        blind = azimuth_deg is None or (not is_traced() and bool(aspects[:, 0].isnan().any()))
        if blind and not self.searches:
            raise InputError("the paper's method needs azimuth_deg. Fit with experiment=hrrp to match without")

        def terms(frames: Tensor, aspects: Tensor) -> Tensor:
            valid = frames.sum((1, 2)).isfinite() & (frames.amax(2) > frames.amin(2)).any(1)
            frames = frames.masked_fill(~valid[:, None, None], 0)
            if self.searches:
                nearby = self.library.slots.shape[1] if blind else self.most_nearby
                found = self._searched(*self._signature(frames), aspects, nearby)
            else:
                found = self._as_published(frames, aspects)
            return found.cumsum(-1).masked_fill(~valid[:, None, None], math.nan)

        with full_precision(frames):
            found = map_chunks(terms, frames, aspects, rows=8)
        return found.reshape(*profiles.shape[:-2], *found.shape[1:])

    @staticmethod
    def _per_profile(angle_deg: TensorLike | None, profiles: Tensor) -> Tensor:
        if angle_deg is None:
            angle_deg = torch.full((), math.nan, device=profiles.device)
        angle_deg = as_float(angle_deg, profiles.device)
        if angle_deg.ndim and angle_deg.shape[-1] not in (1, profiles.shape[-2]):
            raise InputError(
                f"expected an angle for each of {profiles.shape[-2]} profiles; got {tuple(angle_deg.shape)}"
            )
        return angle_deg.expand(profiles.shape[:-1]).reshape(-1, profiles.shape[-2])

    def forward(
        self, profiles: TensorLike, azimuth_deg: TensorLike | None = None, elevation_deg: TensorLike | None = None
    ) -> Tensor:
        return -self.curves(profiles, azimuth_deg, elevation_deg)[..., -1].log()

    @torch.no_grad()
    def decide(
        self, profiles: TensorLike, azimuth_deg: TensorLike | None = None, elevation_deg: TensorLike | None = None
    ) -> Matches:
        """Costs, labels and the reasons for unknown."""
        costs = self.curves(profiles, azimuth_deg, elevation_deg)[..., -1]
        (best, labels), lead = costs.min(-1), margin(costs)
        reasons = torch.zeros_like(labels)
        if self.rejects_unknown and self.threshold is not None:
            leads_clearly = lead.isfinite() & (best < self.constants.clear_lead * (best + lead))
            reasons = reasons.masked_fill((best > self.threshold) & ~leads_clearly, UNLIKE)
        reasons = reasons.masked_fill(best.isinf(), NOT_COVERED).masked_fill(best.isnan(), NO_SIGNAL)
        return Matches(costs, lead, labels.masked_fill(reasons != KNOWN, -1), reasons).among(self.classes)

    def extra_repr(self) -> str:
        return f"{self.classes}, {self.bins} bins, frames of {self.frame_deg:g}°, {self.matching}"
