"""`train` and `evaluate` for range profiles."""

from pathlib import Path

from radarid.cli.config import Config
from radarid.cli.models import apply_decision, device_for
from radarid.cli.results import finish
from radarid.cli.targets import Fleet, Targets, fleet_for, read_targets
from radarid.cli.terminal import tracked
from radarid.errors import InputError
from radarid.evaluation.outcome import Outcome, Trajectory, check_labels, hrrp_outcome
from radarid.evaluation.papers import lopez2015
from radarid.evaluation.report.hrrp_views import views
from radarid.evaluation.report.page import Report, report_on
from radarid.hrrp.model import FRAME_DEG, ProfileModel
from radarid.hrrp.simulation.flights import Flight
from radarid.inference.frames import frames_of, match
from radarid.io.checkpoint import Checkpoint
from radarid.io.folders import check_classes
from radarid.training.search import positive_class
from radarid.training.splits import held_out_groups


def _trajectories(config: Config, model: ProfileModel, targets: Targets) -> list[Trajectory]:
    return [
        Trajectory(label, frames_of(model, part, config.data.frame_deg, config.data.frame_profiles), part.fingerprint())
        for label, parts in targets.items()
        for part in parts
    ]


def _outcome(config: Config, checkpoint: Checkpoint, data: list[Trajectory]) -> Outcome:
    model = checkpoint.model.to(device_for(config))
    positive = positive_class(model.classes, config.data.positive) if len(model.classes) == 2 else None
    outcome = hrrp_outcome(model, data, checkpoint.fingerprints, config.batch_size, positive)
    model.cpu()
    return outcome


def _tested(config: Config, checkpoint: Checkpoint, data: list[Trajectory], tested_on: str) -> Report:
    outcome = _outcome(config, checkpoint, data)
    report = report_on(outcome, tested_on)
    report.details += views(checkpoint.model, data, outcome, checkpoint.summary)
    return report


def _against_library(config: Config, checkpoint: Checkpoint, data: list[Trajectory], tested_on: str) -> Report:
    """The report on `data`, with the paper's tables if the model follows the paper."""
    report = _tested(config, checkpoint, data, tested_on)
    if not checkpoint.model.searches:
        labels = lopez2015.labels_from_library(checkpoint.model, data)
        note = "Against each target's library frame nearest in aspect."
        lopez2015.add_tables(report, checkpoint.model.classes, data, labels, note)
    return report


def evaluate(config: Config, checkpoint: Checkpoint) -> Report:
    data = _trajectories(config, checkpoint.model, read_targets(config, "data.test_path"))
    return _against_library(config, checkpoint, data, "test files")


def _held_out(config: Config, model: ProfileModel, library: Targets) -> tuple[Checkpoint, list[Trajectory]] | None:
    """A model without some whole files, and their frames at aspects that their target still covers."""
    from radarid.training.hrrp import fit

    files = [(label, part.name) for label, parts in library.items() for part in parts]
    if (held := held_out_groups(*zip(*files, strict=True))) is None:
        return None
    kept = {label: [part for part in parts if part.name not in held] for label, parts in library.items()}
    test = {label: [part for part in parts if part.name in held] for label, parts in library.items()}
    stand_in = fit(kept, model.frame_deg, model.matching, {"accelerator": "cpu", "enable_progress_bar": False})
    apply_decision(stand_in.model, config.decision)
    data = _trajectories(config, stand_in.model, test)
    for item in data:
        covered = match(stand_in.model, item.frames).costs[:, stand_in.model.classes.index(item.label)].isfinite()
        item.frames = [frame for frame, keep in zip(item.frames, covered, strict=True) if keep]
    data = [item for item in data if item.frames]
    return (stand_in, data) if data else None


def _report_on_files(config: Config, checkpoint: Checkpoint, library: Targets, test: Targets) -> Report:
    """A test on the files of `test`, or else on some that are held out of `library`, if that is all the model has."""
    model = checkpoint.model
    if test:
        return _against_library(config, checkpoint, _trajectories(config, model, test), "test files")
    if list(library) != model.classes:
        verdict = "The new targets are added. Give data.test_path to test them."
    elif held_out := _held_out(config, model, library):
        stand_in, data = held_out
        stand_in.summary = checkpoint.summary
        return _against_library(config, stand_in, data, "held-out files")
    else:
        verdict = "The library is made but untested: no file can be held out at aspects that others cover."
    report = Report.untested(verdict)
    examples = {name: [parts[0].select(slice(256))] for name, parts in library.items()}
    report.details += views(model, _trajectories(config, model, examples), None, checkpoint.summary)
    return report


def _report_on_fleet(config: Config, checkpoint: Checkpoint, fleet: Fleet, test: Targets) -> Report:
    """A test on the files of `test`, or else on simulated flights."""
    model = checkpoint.model
    flown = [] if test else fleet.fly(model.frame_deg)
    data = _trajectories(config, model, test or fleet.measured(flown))
    tested_on = "simulated flights" if flown else "test files"
    if model.searches or list(fleet.fields) != model.classes:  # earlier targets have no mesh to simulate
        report = _against_library(config, checkpoint, data, tested_on)
    else:
        report = _tested(config, checkpoint, data, tested_on)
        _add_simulated_tables(config, report, fleet, data, flown)
    if flown:
        report.warnings.append("This is simulated against simulated. It says nothing sure about measured flights.")
    return report


def _add_simulated_tables(
    config: Config, report: Report, fleet: Fleet, data: list[Trajectory], flown: list[Flight]
) -> None:
    simulated = lopez2015.Simulated(list(fleet.fields.values()), config.radar)
    labels = simulated.labels(data, tracked("Simulating at each frame's aspects"))
    note = "Each target is simulated at the estimated aspects of each test frame, as in the paper."
    lopez2015.add_tables(report, list(fleet.fields), data, labels, note)
    if flown:
        lopez2015.add_robustness(report, simulated.robustness(flown, config.flights, tracked("Noise and aspect error")))


def _check_before_fitting(config: Config, classes: list[str], test: Targets) -> None:
    check_classes(classes, config.data.path)
    check_labels(classes, [(parts[0].name, label) for label, parts in test.items()])
    positive_class(classes, config.data.positive)
    device_for(config)


def train(config: Config, out: Path, earlier: Checkpoint | None) -> None:
    if earlier and config.fit.afresh:
        raise InputError("fit.afresh is for Doppler models. Leave checkpoint out to make a new library")
    fleet = fleet_for(config)
    library = {} if fleet else read_targets(config, "data.path")
    test = read_targets(config, "data.test_path") if config.data.test_path else {}
    known = earlier.model.classes if earlier else []
    _check_before_fitting(config, [*known, *(fleet.fields if fleet else library)], test)

    from radarid.training.hrrp import check_new, extend, fit  # Lightning takes seconds to import
    from radarid.training.trainer import is_main_process

    if fleet:
        check_new(known, {name: mesh.path for name, mesh in fleet.meshes.items()})  # before they are simulated
        library = fleet.library(out / "library")
    if earlier:
        checkpoint = extend(earlier, library, config.trainer)
    else:
        checkpoint = fit(library, config.data.frame_deg or FRAME_DEG, config.match, config.trainer)
    if not is_main_process():
        return
    apply_decision(checkpoint.model, config.decision)
    if fleet:
        report = _report_on_fleet(config, checkpoint, fleet, test)
    else:
        report = _report_on_files(config, checkpoint, library, test)
    finish(config, out, report, checkpoint)
