"""A whole range-profile recogniser as one torch module."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any, Self

import torch
from torch import Tensor

from radarid.backend.chunks import is_traced, map_chunks
from radarid.backend.tensors import TensorLike, as_float, full_precision
from radarid.decision.options import DecisionOptions
from radarid.decision.recogniser import Recogniser, Segments
from radarid.errors import InputError, error_context
from radarid.hrrp import published, search, subspace
from radarid.hrrp.geometry import frame_aspects
from radarid.hrrp.library import Entries, Found, Library, decompose_target, overlapping_frames
from radarid.hrrp.matcher import ENERGY, margin
from radarid.hrrp.matches import KNOWN, NO_SIGNAL, NOT_COVERED, UNLIKE, Matches
from radarid.hrrp.profiles import roughness, unit_energy
from radarid.hrrp.reliability import Reliability, cost_ratio
from radarid.hrrp.search import SIMULATED_WIDER_LEAD, SearchConstants, Signature
from radarid.hrrp.trajectory import FRAME_PROFILES, Profiles, RangeGrid, stacked
from radarid.ranges import between, check_ranges, one_of

FRAME_DEG = 2.5  # the paper's
FRAMES_PER_BATCH = 256
PROBES = 200  # library frames that set the limit for unknown
SLACK = 1.2
CUT_SHARES = (0.0, -0.12, -0.06, 0.06, 0.12)  # of the window. A target and its shadow are seldom in its very middle
NOT_CALIBRATED = "decision.miss_rate needs held-out frames, which this model lacks. Fit anew with experiment=hrrp"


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
        own_roughness: float = 0.0,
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
        self.constants = constants or (
            SearchConstants(wider_lead=SIMULATED_WIDER_LEAD) if simulated else SearchConstants()
        )
        self.reach_deg = max(matching.search_deg + self.step_deg / 2, frame_deg / 2)
        self.own_roughness = own_roughness  # of the library's profiles
        self.exponent = self.constants.simulated_exponent if simulated else self.constants.measured_exponent
        self.library = Library()
        self.reliability = Reliability()
        self.miss_rate: float | None = None
        self.takes_rows = False  # whether the library has no aspects, so that each profile is a frame
        self.most_nearby = 0
        self.register_load_state_dict_post_hook(ProfileModel._count_nearby)

    def _count_nearby(self, *_: object) -> None:
        if self.library.slots.numel():
            self.most_nearby = self.library.most_within(self.reach_deg)
            self.takes_rows = bool(self.library.aspects[:, 0].isnan().all())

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
            "own_roughness": self.own_roughness,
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
            settings["own_roughness"],
        )

    def operate(self, options: DecisionOptions) -> Self:
        super().operate(options)
        self.threshold = options.max_cost or self.threshold
        if options.miss_rate and not self.reliability.is_fitted:
            raise InputError(NOT_CALIBRATED)
        self.miss_rate = options.miss_rate or self.miss_rate
        return self

    def get_extra_state(self) -> Tensor:
        state = super().get_extra_state()
        return torch.cat([state, state.new_tensor([self.miss_rate or 0])])

    def set_extra_state(self, state: Tensor) -> None:
        super().set_extra_state(state[:-1])
        self.miss_rate = float(state[-1]) or None

    def check_aspects(self, track: Profiles) -> None:
        """Refuse a `track` that lacks the angles which this model needs."""
        if not track.has_azimuth and not self.searches:
            raise InputError(f"{track.source}: has no azimuth_deg, which the paper's method needs")

    def _placed(self, profiles: Tensor, range_step_m: float | None, *angles: Tensor) -> tuple[Tensor, Tensor]:
        """Frames on this model's grid, and the bins by which each was moved. The paper's are registered already.

        A wider window is cut in a few places around the target, and then where the best of their matches has it.
        """
        if not self.searches or profiles.ndim < 2 or self.grid.span(profiles.shape[-1], range_step_m) <= self.bins:
            return self.grid.resampled(profiles, range_step_m), profiles.new_zeros(profiles.shape[:-2])
        tries = [round(share * self.bins) for share in CUT_SHARES]
        cuts, moves = map(
            torch.stack, zip(*(self.grid.around_target(profiles, range_step_m, at) for at in tries), strict=True)
        )
        matches = self.decide(cuts, *angles)
        best = matches.costs.amin(-1).nan_to_num(math.inf).argmin(0, keepdim=True).to(profiles.device)
        further = (moves + matches.shifts.nan_to_num().to(moves)).gather(0, best)[0] - moves[0]
        return self.grid.around_target(profiles, range_step_m, further.round().long())

    def _placed_frames(self, track: Profiles) -> Iterator[tuple[Profiles, Tensor]]:
        self.check_aspects(track)
        for frame in track.frames(self.frame_deg, 1 if self.takes_rows else FRAME_PROFILES):
            with error_context(track.source):
                profiles, moved = self._placed(frame.profiles, frame.range_step_m, *frame.tensors[1:])
            yield replace(frame, profiles=profiles, range_step_m=self.range_step_m), moved

    def frames(self, track: Profiles) -> list[Profiles]:
        """The frames of `track`, on this model's range grid."""
        return [frame for frame, _ in self._placed_frames(track)]

    def segments(self, track: Profiles) -> Iterator[Segments]:
        coarseness = track.range_step_m / self.range_step_m if track.range_step_m and self.range_step_m else 1.0
        for _, same in groupby(self._placed_frames(track), lambda pair: len(pair[0].profiles)):
            frames, moved = zip(*same, strict=True)
            yield *stacked(frames), torch.full((len(frames),), coarseness), torch.stack(moved)

    def segments_per_batch(self) -> int:
        return FRAMES_PER_BATCH

    def fingerprint(self, track: Profiles, first_segments: Segments) -> str:
        return track.fingerprint()

    def place_of(self, segment: int) -> str:
        return f"frame {segment}"

    def on_grid(self, profiles: TensorLike, range_step_m: float | None = None) -> Tensor:
        """`profiles` (..., any bins) as magnitudes on this model's range grid, around the target if wider."""
        profiles = as_float(profiles, self.device)
        return self._placed(profiles.abs() if profiles.is_complex() else profiles, range_step_m)[0]

    def _library_vectors(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        if self.searches:
            return search.library_vectors(frames, self.exponent, self.constants)
        return published.library_vectors(frames, self.simulated)

    @torch.no_grad()
    def decompose(self, profiles: Tensor, azimuth_deg: Tensor, elevation_deg: Tensor | None = None) -> Entries:
        """One target's entries, from `profiles` (count, bins) at aspects (count,)."""
        elevation_deg = torch.full_like(azimuth_deg, math.nan) if elevation_deg is None else elevation_deg
        frames = list(overlapping_frames(azimuth_deg, elevation_deg, self.width_deg, self.step_deg))
        return decompose_target(
            self.on_grid(profiles).float(), azimuth_deg, elevation_deg, frames, self._library_vectors
        )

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
            rank = self.constants.rank
            own = Signature(library.values[rows, :rank], unit_energy(library.vectors[rows, :rank]), 0 * rows)
            return self._searched(own, library.aspects[rows], self.most_nearby).terms.sum(-1)

        wrong = map_chunks(costs, probes, rows=8).scatter(1, owners[:, None], math.inf)
        wrong = wrong if self.simulated else wrong.amin(1)
        if not wrong.isfinite().any():
            return None
        typical = float(wrong[wrong.isfinite()].median())
        return (typical + math.pi / 2) / 2 if self.simulated else SLACK * typical

    def _searched(self, own: Signature, aspects: Tensor, nearby: int) -> Found:
        library, constants = self.library, self.constants
        gaps = library.separation(aspects, self.reach_deg, constants.furthest_elevation_deg)
        return search.best_matches(library, own, gaps, nearby, constants)

    def _search(self, frames: Tensor, aspects: Tensor, noise: Tensor, blurs: Tensor | None, blind: bool) -> Found:
        constants = self.constants
        if constants.furthest_elevation_deg:
            frames = search.as_seen_from(frames, aspects[:, 1], self.library.nearest_elevations(aspects[:, 1]))
        is_noisy = noise > self.own_roughness + constants.noisy_roughness
        own = search.signature(frames, noise, is_noisy, self.exponent, constants)._replace(blurs=blurs)
        found = self._searched(own, aspects, self.library.slots.shape[1] if blind else self.most_nearby)
        if self.takes_rows or not constants.wider_lead:
            return found

        def search_all(rows: Tensor | slice) -> Found:
            anywhere = torch.stack([aspects[rows, 0] * math.nan, aspects[rows, 1]], 1)
            return self._searched(own.at(rows), anywhere, self.library.slots.shape[1])

        return search.widened(found, search_all, self.threshold or math.inf, constants)

    def _as_published(self, frames: Tensor, aspects: Tensor) -> Found:
        gaps = self.library.separation(aspects, self.reach_deg)
        return published.nearest_matches(self.library, frames, gaps, self.matching.metric, self.matching.energy)

    def match(
        self,
        profiles: TensorLike,
        azimuth_deg: TensorLike | None = None,
        elevation_deg: TensorLike | None = None,
        coarseness: Tensor | None = None,
    ) -> tuple[Found, Tensor]:
        """Each target's best match to frames, and their roughness (...,). The terms are NaN for a frame with no signal.

        `coarseness` (...,) is each frame's own range step over the library's, before it was resampled.
        """
        self.library.require(self.library.vectors)
        profiles = as_float(profiles, self.device)
        if profiles.ndim < 2 or not profiles.shape[-2]:
            raise InputError(f"expected frames (..., profiles, {self.bins}); got {tuple(profiles.shape)}")
        if not (is_traced() or profiles.is_complex()) and profiles.is_cpu and (profiles < 0).float().mean() > 0.6:
            raise InputError("the profiles are mostly negative. A model takes amplitudes, and not decibels")
        frames = self.on_grid(profiles).reshape(-1, profiles.shape[-2], self.bins)
        angles = [self._per_profile(angle, profiles).to(frames) for angle in (azimuth_deg, elevation_deg)]
        aspects = frame_aspects(frames, *angles).detach()
        blind = azimuth_deg is None or (not is_traced() and bool(aspects[:, 0].isnan().any()))
        if blind and not self.searches:
            raise InputError("the paper's method needs azimuth_deg. Fit with experiment=hrrp to match without")

        coarseness = frames.new_ones(frames.shape[0]) if coarseness is None else coarseness.to(frames).flatten()
        blurs = self.constants.blur * (coarseness.square() - 1).clamp_min(0).sqrt()
        is_coarse = not is_traced() and bool(blurs.any())

        def matched(frames: Tensor, aspects: Tensor, blurs: Tensor) -> tuple[Tensor, ...]:
            valid = frames.sum((1, 2)).isfinite() & (frames.amax(2) > frames.amin(2)).any(1)
            frames = frames.masked_fill(~valid[:, None, None], 0)
            noise = roughness(frames)
            if self.searches:
                terms, *rest = self._search(frames, aspects, noise, blurs if is_coarse else None, blind)
            else:
                terms, *rest = self._as_published(frames, aspects)
            return terms.masked_fill(~valid[:, None, None], math.nan), *rest, noise

        with full_precision(frames):
            parts = map_chunks(matched, frames, aspects, blurs, rows=8)
        *found, noise = (part.reshape((*profiles.shape[:-2], *part.shape[1:])) for part in parts)
        return Found(*found), noise

    def curves(
        self, profiles: TensorLike, azimuth_deg: TensorLike | None = None, elevation_deg: TensorLike | None = None
    ) -> Tensor:
        """Cumulative costs (..., classes, rank). They are NaN for a frame that is blank or not finite."""
        return self.match(profiles, azimuth_deg, elevation_deg)[0].terms.cumsum(-1)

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

    def _is_unlike(self, costs: Tensor, noise: Tensor) -> Tensor:
        """Whether (...,) a frame's best cost is high, and too near to those of its rivals."""
        ratio = cost_ratio(costs, self.constants.rivals)
        if self.miss_rate:
            return ratio > self.reliability.ratio_limits(noise, self.miss_rate)
        # A simulated library shows nothing of how measurements will differ from it.
        is_measured = self.reliability.is_fitted and not self.simulated
        limit = self.reliability.ratio_limits(noise, None) if is_measured else self.constants.clear_lead
        return (costs.amin(-1) > (self.threshold or math.inf)) & ~(ratio < limit)

    @torch.no_grad()
    def decide(
        self,
        profiles: TensorLike,
        azimuth_deg: TensorLike | None = None,
        elevation_deg: TensorLike | None = None,
        coarseness: Tensor | None = None,
        moved: Tensor | float = 0.0,
    ) -> Matches:
        """Costs, labels, the reasons for unknown, probabilities, and where the best match lies.

        `coarseness` is as for `match`. `moved` (...,) is how many bins beyond its window's middle each frame was cut.
        """
        found, noise = self.match(profiles, azimuth_deg, elevation_deg, coarseness)
        costs = found.terms.sum(-1)
        best, labels = costs.min(-1)
        reasons = torch.full_like(labels, KNOWN)
        if self.rejects_unknown:
            reasons = reasons.masked_fill(self._is_unlike(costs, noise), UNLIKE)
        reasons = reasons.masked_fill(best.isinf(), NOT_COVERED).masked_fill(best.isnan(), NO_SIGNAL)
        probabilities = self.reliability.probabilities(costs, noise) if self.reliability.is_fitted else costs * math.nan
        entries, shifts = (part.gather(-1, labels.unsqueeze(-1))[..., 0] for part in found[1:])
        aspects = self.library.aspects[entries].masked_fill(~best.isfinite().unsqueeze(-1), math.nan)
        shifts = (shifts + moved).masked_fill(~best.isfinite(), math.nan)
        labels = labels.masked_fill(reasons != KNOWN, -1)
        return Matches.of([costs, margin(costs), labels, reasons, probabilities, aspects, shifts], self.classes)

    def extra_repr(self) -> str:
        return f"{self.classes}, {self.bins} bins, frames of {self.frame_deg:g}°, {self.matching}"
