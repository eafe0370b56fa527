"""`train` and `evaluate` for micro-Doppler."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from radarid.cli.config import Config
from radarid.cli.models import apply_decision, device_for
from radarid.cli.results import finish
from radarid.cli.terminal import tracked
from radarid.errors import InputError
from radarid.evaluation.outcome import Outcome, check_labels, doppler_outcome
from radarid.evaluation.report.doppler_views import views
from radarid.evaluation.report.page import Report, report_on
from radarid.evaluation.report.sections import percent
from radarid.io.checkpoint import Checkpoint
from radarid.io.clips import ClipFormat, form_of
from radarid.io.folders import check_classes
from radarid.sources.examples import simulated_recordings
from radarid.sources.recordings import Labelled, labelled_recordings
from radarid.training.options import DopplerOptions
from radarid.training.search import Search, positive_class
from radarid.training.splits import hold_out


def _outcome(config: Config, checkpoint: Checkpoint, data: Sequence[Labelled]) -> Outcome:
    model = checkpoint.model.to(device_for(config))
    outcome = doppler_outcome(model, data, checkpoint.fingerprints, config.batch_size)
    model.cpu()
    outcome.positive = positive_class(model.classes, config.data.positive or model.positive)
    return outcome


def _described(report: Report, checkpoint: Checkpoint, shown: Sequence[Labelled]) -> Report:
    """`report`, with what was chosen for the model and what it sees in `shown`."""
    report.details += views(checkpoint.model, shown, checkpoint.summary)
    report.figures["selection"] = checkpoint.summary
    return report


def _tested(config: Config, checkpoint: Checkpoint, test: Sequence[Labelled], tested_on: str) -> Report:
    return _described(report_on(_outcome(config, checkpoint, test), tested_on), checkpoint, test)


def evaluate(config: Config, checkpoint: Checkpoint) -> Report:
    test = labelled_recordings(config.path("data.test_path"), config.data)
    return _tested(config, checkpoint, test, "test recordings")


def _data(config: Config) -> tuple[list[Labelled], list[Labelled]]:
    """Recordings to train on, and any to test on."""
    if not config.data.path:
        return simulated_recordings("train"), simulated_recordings("test")
    data = labelled_recordings(config.path("data.path"), config.data)
    return data, labelled_recordings(config.path("data.test_path"), config.data) if config.data.test_path else []


def _search(config: Config, data: list[Labelled]) -> Search:
    check_classes(sorted({item.label for item in data}), config.data.path)
    keys = {key: getattr(config.data, key) for key in ("clip_ms", "max_hz", "positive")}
    return Search(data, DopplerOptions(**asdict(config.model), **keys))


def _check_before_fitting(
    config: Config, classes: list[str], form: ClipFormat, data: list[Labelled], test: list[Labelled]
) -> None:
    check_labels(classes, [(item.recording.name, item.label) for item in test])
    for item in data + test:
        form.count(item.recording)
    positive_class(classes, config.data.positive)
    device_for(config)


def _announce(data: list[Labelled]) -> None:
    from radarid.training.trainer import is_main_process

    if is_main_process():
        print(f"Fitting on {len(data):,} recordings of {len({item.label for item in data})} classes", flush=True)


def _untested(checkpoint: Checkpoint, data: list[Labelled], verdict: str) -> Report:
    return _described(Report.untested(verdict), checkpoint, data)


def _tested_beside(config: Config, checkpoint: Checkpoint, data: list[Labelled], test: list[Labelled]) -> Report:
    """The report on `test`, for a model that was just fitted on `data`."""
    report = _tested(config, checkpoint, test, "test recordings" if config.data.path else "simulated test recordings")
    if shared := {item.group for item in data} & {item.group for item in test}:
        report.warnings.append(
            f"{len(shared)} recording(s) or group(s) are in both training and test data, which flatters the figures."
        )
    return report


def _held_out(config: Config, checkpoint: Checkpoint, search: Search, data: list[Labelled]) -> Report:
    """The report on `checkpoint`, with the figures of a second model that has not seen some of `data`."""
    from radarid.training.doppler import fit_on_sample

    if (split := hold_out(data)) is None:
        verdict = "The model is fitted but untested: with one recording of a class, none can be held out."
        return _untested(checkpoint, data, verdict)
    kept, held = split
    try:
        stand_in = fit_on_sample(search, kept)
        apply_decision(stand_in.model, config.decision)
        outcome = _outcome(config, stand_in, held)
    except InputError as error:  # too little is left on one side, which is no reason to lose the model
        return _untested(checkpoint, data, f"The model is fitted but untested, since with recordings held out: {error}")
    return _described(report_on(outcome, "held-out recordings"), checkpoint, held)


def _fit(config: Config, data: list[Labelled], test: list[Labelled]) -> tuple[Checkpoint, Report] | None:
    search = _search(config, data)
    _check_before_fitting(config, search.classes, search.form, data, test)

    from radarid.training.doppler import fit  # Lightning takes seconds to import
    from radarid.training.trainer import is_main_process

    _announce(data)
    checkpoint = fit(data, search.options, config.trainer)
    if not is_main_process():
        return None
    apply_decision(checkpoint.model, config.decision)
    report = _tested_beside(config, checkpoint, data, test) if test else _held_out(config, checkpoint, search, data)
    if config.model.method == "paper" and config.fit.paper_splits:
        from radarid.evaluation.papers.ren2017 import add_paper_results

        progress = tracked("The paper's comparison")
        add_paper_results(report, checkpoint.model, data, config.fit.paper_splits, config.model.sample_clips, progress)
    return checkpoint, report


def _refit(
    config: Config, earlier: Checkpoint, data: list[Labelled], test: list[Labelled]
) -> tuple[Checkpoint, Report] | None:
    _check_before_fitting(config, earlier.model.classes, form_of(earlier.model), data, test)

    from radarid.training.doppler import refit
    from radarid.training.trainer import is_main_process

    _announce(data)
    checkpoint = refit(earlier, data, config.fit.afresh, config.trainer)
    if not is_main_process():
        return None
    apply_decision(checkpoint.model, config.decision)
    if test:
        return checkpoint, _tested_beside(config, checkpoint, data, test)
    verdict = "The model is refitted with its settings kept. Give data.test_path to test it."
    return checkpoint, _untested(checkpoint, data, verdict)


def _notes(checkpoint: Checkpoint) -> list[str]:
    chosen, paper = checkpoint.summary["chosen"], checkpoint.summary["paper"]
    flattered = "" if checkpoint.summary["by_recording"] else " Stretches of time were held out, which flatters both."
    return [
        f"Class to detect: {checkpoint.model.positive}. Recipe: {chosen['recipe']}.",
        f"Cross-validated error in training: {percent(chosen['error'])}; "
        f"with the paper's recipe: {percent(paper['error'])}.{flattered}",
    ]


def train(config: Config, out: Path, earlier: Checkpoint | None) -> None:
    data, test = _data(config)
    # Of several processes, only the first gets a result.
    if fitted := _refit(config, earlier, data, test) if earlier else _fit(config, data, test):
        checkpoint, report = fitted
        report.notes += _notes(checkpoint)
        finish(config, out, report, checkpoint)
