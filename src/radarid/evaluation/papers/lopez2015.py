"""The experiments of López-Rodríguez et al. 2015, on any data."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

import torch
from torch import Tensor

from radarid.evaluation.report.page import Report
from radarid.evaluation.report.sections import Table, percent
from radarid.hrrp.matcher import SubspaceMatcher
from radarid.hrrp.model import ProfileModel
from radarid.hrrp.profiles import Radar, align, range_profiles, unit_energy
from radarid.hrrp.simulation.flights import Field, Flight, Flights, measure
from radarid.hrrp.trajectory import Profiles
from radarid.inference.batches import classify
from radarid.progress import with_progress

SETTINGS = [(metric, energy) for metric in ("f1", "f2") for energy in (0.99, 0.9, 0.85)]
SNRS_DB = (10.0, 15.0, 20.0, 30.0)
ERROR_SHARES = (0.0, 0.5, 1.0)


def labels_from_library(model: ProfileModel, tracks: Sequence[Profiles]) -> Tensor:
    """The winners (settings, frames) against the model's own library, or −1 where it has no frame."""
    variant = copy(model)
    labels = []
    for metric, energy in SETTINGS:
        variant.matching = replace(model.matching, metric=metric, energy=energy)
        labels.append(torch.cat([decided.labels for _, runs in classify(variant, tracks) for _, decided in runs]))
    return torch.stack(labels)


class Simulated:
    """The paper's own arrangement: every target is simulated at the estimated aspects of the test frame."""

    def __init__(self, models: Sequence[Field], radar: Radar) -> None:
        self.models, self.radar = models, radar

    def matcher(self, azimuth_deg: Tensor, elevation_deg: Tensor) -> SubspaceMatcher:
        fields = torch.stack([model(azimuth_deg, elevation_deg.nan_to_num()) for model in self.models])
        return SubspaceMatcher().fit(range_profiles(fields, self.radar.window).abs().float())

    def labels(self, frames: Sequence[Profiles]) -> Tensor:
        """The winners (settings, frames)."""
        labels = []
        for frame in with_progress(frames, "Simulating at each frame's aspects"):
            matcher = self.matcher(frame.azimuth_deg, frame.elevation_deg)
            profiles = align(unit_energy(frame.profiles))
            for matcher.metric, matcher.energy in SETTINGS:
                costs = matcher(profiles)
                labels.append(int(costs.argmin()) if costs.isfinite().all() else -1)
        return torch.tensor(labels).view(-1, len(SETTINGS)).T

    def robustness(self, flown: Sequence[Flight], flights: Flights) -> dict[float, dict[float, float]]:
        """The accuracy of F2 at η = 0.85, by the largest aspect error and then by signal-to-noise ratio."""
        errors = list(dict.fromkeys(share * flights.aspect_error_deg for share in ERROR_SHARES))
        right = {error: torch.zeros(len(SNRS_DB)) for error in errors}
        trials = [(error, truth, flight) for error in errors for truth, flight in enumerate(flown)]
        for error, truth, flight in with_progress(trials, "Noise and aspect error"):
            # One seed for all noise levels, so that they share their aspect errors and thus their libraries.
            settings = [replace(flights, snr_db=snr_db, aspect_error_deg=error) for snr_db in SNRS_DB]
            measured = [
                measure(flight, self.radar, s, torch.Generator().manual_seed(flights.seed + truth)) for s in settings
            ]
            for index, aspects in enumerate(zip(*measured[0][1:], strict=True)):
                frames = align(unit_energy(torch.stack([profiles[index] for profiles, *_ in measured])))
                right[error] += self.matcher(*aspects)(frames).argmin(1) == truth
        total = len(flown) * flights.frames
        return {error: dict(zip(SNRS_DB, (right[error] / total).tolist(), strict=True)) for error in errors}


def add_tables(report: Report, classes: Sequence[str], frames: Sequence[Profiles], labels: Tensor, note: str) -> None:
    """Add the paper's tables 1 and 2, given the winners `labels` (settings, frames)."""
    truth = torch.tensor([classes.index(frame.label) for frame in frames])
    right = (labels == truth).double()
    rates = {classes[c]: right[:, truth == c].mean(1) for c in truth.unique().tolist()}
    report.metrics["paper"] = {
        f"{metric} at {energy}": {
            "accuracy": float(right[i].mean()),
            "class_accuracy": {n: float(r[i]) for n, r in rates.items()},
        }
        for i, (metric, energy) in enumerate(SETTINGS)
    }
    lines = [*rates.items(), ("All frames", right.mean(1))]
    for metric in ("f1", "f2"):
        columns = [index for index, setting in enumerate(SETTINGS) if setting[0] == metric]
        rows = [[name, *map(percent, rate[columns].tolist())] for name, rate in lines]
        header = ["Class", *(f"η = {SETTINGS[index][1]}" for index in columns)]
        report.headline.append(Table(f"Recognition rates with {metric.upper()}", header, rows, note))


def add_robustness(report: Report, accuracy: Mapping[float, Mapping[float, float]]) -> None:
    """Add the table that `Simulated.robustness` gives."""
    rows = [[f"up to {error:g}°", *map(percent, by_snr.values())] for error, by_snr in accuracy.items()]
    header = ["Aspect error", *(f"{snr_db:g} dB" for snr_db in SNRS_DB)]
    report.headline.append(
        Table("Against noise and aspect error", header, rows, "F2 at η = 0.85, by peak signal-to-noise ratio.")
    )
    report.metrics["robustness"] = {
        str(error): {str(snr): share for snr, share in by_snr.items()} for error, by_snr in accuracy.items()
    }
