"""Fit a range-profile model: decompose each target's frames, one target to a batch."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from radarid.config.effect import is_under, refuse_unused
from radarid.decision.labels import check_classes, positive_class
from radarid.errors import InputError
from radarid.hrrp.library import Entries
from radarid.hrrp.model import FRAME_DEG, Matching, ProfileModel
from radarid.hrrp.trajectory import Profiles, RangeGrid
from radarid.sources.copies import without_copies
from radarid.sources.fleet import fleet_for
from radarid.training.data import Batches, TrackData
from radarid.training.library import TargetBatch, empty_model, shared_grid, target_batches
from radarid.training.module import ENDED_EARLY, StatisticsFit
from radarid.training.probes import calibrate
from radarid.training.supplements import add_supplements, split_off_supplements


class ProfileData(TrackData[Profiles]):
    """Labelled profiles, or meshes to simulate them from. With no data, they are the built-in aircraft.

    Given `out`, the sweeps of meshes are kept in its folder library/, and reused.
    """

    recogniser = "hrrp"
    keys: ClassVar[list[str]] = [*TrackData.keys, "radar", "sweep", "mesh", "device", "out"]
    earlier: ProfileModel | None

    def __init__(self, source: Any = None, labels: Any = None, **keywords: Any) -> None:
        super().__init__(source, labels, **keywords)
        self.fleet = fleet_for(self.request.source, self.config)
        for key in sorted(self.config.typed):
            simulates = ["sweep", "flights", "radar"] if self.fleet is None else []
            needs_meshes = [] if self.fleet and self.fleet.meshes else ["mesh"]
            if is_under(key, simulates + needs_meshes) and key != "radar.window":
                refuse_unused(key, "without meshes to simulate")
        if self.fleet:
            self._new_classes = dict.fromkeys(self.fleet.names, "the built-in aircraft")
            self._new_classes |= {name: str(mesh.path) for name, mesh in self.fleet.meshes.items()}
        else:
            self._new_classes = {track.label: track.source for track in self.tracks}
        for name in self.earlier.classes if self.earlier else ():  # before any mesh is simulated
            if (where := self._new_classes.pop(name, None)) and self.fleet:
                raise InputError(f"{where}: the model has a target {name!r} already. Give only new ones")
        check_classes(self.classes, self.config.data.path or "labels")
        positive_class(self.classes, self.config.data.positive)

    @property
    def classes(self) -> list[str]:
        return [*(self.earlier.classes if self.earlier else []), *self._new_classes]

    @cached_property
    def tracks(self) -> list[Profiles]:
        if self.fleet:
            return self.fleet.library(Path(self.config.out, "library").expanduser() if self.config.out else None)
        assert self.request.source is not None
        return without_copies(
            self.request.reader.labelled(self.request.source, self.earlier.classes if self.earlier else ())
        )

    @property
    def grid(self) -> RangeGrid:
        return self.earlier.grid if self.earlier else shared_grid(self.tracks)

    @cached_property
    def parts(self) -> tuple[list[Profiles], list[Profiles]]:
        """The tracks that make new targets, and those that are added to a target's other frames."""
        new = [track for track in self.tracks if track.label in self._new_classes]
        main, supplements = split_off_supplements(new, self.frame_deg)
        return main, supplements + [track for track in self.tracks if track.label not in self._new_classes]

    @property
    def frame_deg(self) -> float:
        return self.earlier.frame_deg if self.earlier else self.config.data.frame_deg or FRAME_DEG

    def check_readable(self, test: Sequence[Profiles]) -> None:
        grid = self.grid
        for track in test:
            track.on_grid(grid)

    def __getstate__(self) -> dict[str, Any]:
        """Other processes are sent the simulated profiles, so that each need not make its own."""
        return vars(self) | {"tracks": self.tracks}

    def train_dataloader(self) -> Batches:
        batches = self._share(target_batches(self.parts[0], self.grid))
        return self._in_step(batches, len(batches))


def _complete(model: ProfileModel, main: Sequence[Profiles], supplements: Sequence[Profiles], is_new: bool) -> None:
    """Finish a `model` that holds the `main` tracks. One that is added to keeps its calibration."""
    if is_new and model.searches:
        calibrate(model, target_batches(main, model.grid))
    add_supplements(model, supplements)


def fit_in_this_process(tracks: Sequence[Profiles], frame_deg: float, matching: Matching) -> ProfileModel:
    """A library of `tracks`, without Lightning."""
    main, supplements = split_off_supplements(tracks, frame_deg)
    model = empty_model(main, frame_deg, matching)
    model.add({batch.label: model.decompose(*batch[1:]) for batch in target_batches(main, model.grid)})
    _complete(model, main, supplements, is_new=True)
    return model


class ProfileFit(StatisticsFit[ProfileData, ProfileModel]):
    """Decomposes each target for the library. A model that is added to keeps its entries, and its limit for unknown."""

    data_module = ProfileData
    groups: ClassVar[list[str]] = ["match", "decision"]

    def _new_model(self, data: ProfileData) -> ProfileModel:
        matching = self.config.match
        if matching.method == "search" and (matching.metric, matching.energy) != (Matching.metric, Matching.energy):
            raise InputError("match.metric and match.energy belong to the paper's method. Use experiment=lopez2015")
        model = deepcopy(data.earlier).cpu() if data.earlier else empty_model(data.parts[0], data.frame_deg, matching)
        for track in data.tracks:
            model.check_aspects(track)
            if track.fingerprint() in model.record.fingerprints and track.label in model.classes:
                raise InputError(f"{track.source}: the model has these profiles already. Give only new ones")
        return model

    def on_train_start(self) -> None:
        self.entries: dict[str, Entries] = {}
        self.profiles: dict[str, int] = {}

    def _gather(self, batch: TargetBatch) -> None:
        entries = self.model.decompose(batch.profiles, batch.azimuth_deg, batch.elevation_deg)
        self.entries[batch.label] = Entries(*(part.cpu() for part in entries))
        self.profiles[batch.label] = len(batch.profiles)

    def _solve(self) -> dict[str, float]:
        for entries, profiles in self._from_everyone((dict(self.entries), dict(self.profiles))):
            self.entries |= entries
            self.profiles |= profiles
        new_classes = self.data.classes[len(self.model.classes) :]
        if missing := [name for name in new_classes if name not in self.entries]:
            raise InputError(f"target {missing[0]!r} was not reached, and each target is one batch. {ENDED_EARLY}")
        self.model.cpu().add({name: self.entries[name] for name in new_classes})
        _complete(self.model, *self.data.parts, is_new=self.data.earlier is None)
        record = self.model.record
        record.fingerprints |= {track.fingerprint(): track.source for track in self.data.tracks}
        counts = record.summary.get("profiles", {}) | {name: self.profiles[name] for name in new_classes}
        for track in self.data.parts[1]:
            counts[track.label] += len(track.profiles)
        record.summary["profiles"] = counts
        return {"targets": len(counts), "profiles": sum(counts.values()), "frames": len(self.model.library.aspects)}
