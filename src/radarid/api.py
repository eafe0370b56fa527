"""The workflows. A keyword has the name of its config key, without the group, and a group can be given whole.

Nothing is written unless a path for it is given. Bad input raises `InputError`. Each workflow imports its heavy
libraries itself, so that `load` and `predict` start fast.
"""

import sys
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from radarid.backend.devices import chosen_device
from radarid.backend.kernels import plain_spectrograms
from radarid.config.tree import leaves
from radarid.decision.recogniser import Recogniser
from radarid.errors import InputError
from radarid.inference.labelling import Labelling
from radarid.inference.live import label_pipe
from radarid.inference.output import Predictions, csv_files, data_frame, table_paths
from radarid.io.atomic import check_writable, staged
from radarid.io.checkpoint import note_replacement, write_checkpoint
from radarid.io.ownership import check_replaceable
from radarid.io.tables import csv_rows
from radarid.progress import log
from radarid.sources.request import READING, PathLike, Request, as_model, make_request, path_at

if TYPE_CHECKING:
    from lightning import Trainer

    from radarid.evaluation.examiner import Examiner
    from radarid.evaluation.report.page import Report
    from radarid.training.module import StatisticsFit

# The keys, and groups of keys, that each workflow reads.
RUNNING = [*READING, "device", "batch_size", "decision"]
PREDICTING = ["input", "output", *RUNNING]
EVALUATING = ["data.test_path", "data.background", "data.positive", "out", *RUNNING]
EXPORTING = ["output", "export", "decision.miss_rate", "decision.false_alarm_rate", "decision.unknown"]
SIMULATING = ["radar", "sweep", "mesh", "flights"]
FITTING = [*RUNNING, *SIMULATING, "data", "model", "match", "fit", "out", "trainer", "logger", "callbacks"]


class Trained(NamedTuple):
    """What `train` gives. Of processes that a cluster has launched, only the first gets a report."""

    model: Any
    report: "Report | None"


def _fit_request(source: Any, labels: Any, keywords: dict[str, Any]) -> Request:
    from radarid.training.trainer import TRAINER_KEYS

    return make_request(source, labels, keywords, FITTING + TRAINER_KEYS)


def _fit_module(request: Request) -> "StatisticsFit":
    from radarid.training import DopplerFit, ProfileFit

    modules: dict[str, type[StatisticsFit]] = {"doppler": DopplerFit, "hrrp": ProfileFit}
    return modules[request.config.recogniser](config=replace(request.config, checkpoint=None, typed=frozenset()))


def _examiner(model: Recogniser, request: Request, data: object = None) -> "Examiner":
    from radarid.evaluation.doppler import DopplerExaminer
    from radarid.evaluation.hrrp import ProfileExaminer

    examiners: dict[str, type[Examiner]] = {"doppler": DopplerExaminer, "hrrp": ProfileExaminer}
    return examiners[model.kind](model, request.config, data)


def _log_test(trainer: "Trainer", report: "Report") -> None:
    figures = {f"test/{name}": value for name, value in leaves(report.metrics) if isinstance(value, int | float)}
    for logger in trainer.loggers:
        logger.log_metrics({name: value for name, value in figures.items() if "." not in name}, trainer.global_step)
        logger.finalize("success")


@plain_spectrograms()
def _train(request: Request, with_report: bool) -> Trained:
    from radarid.evaluation.run_folder import check_run_folder, write_run_folder
    from radarid.training.trainer import make_trainer, run_fit

    config = request.config
    if config.data.test_path and request.source is None:
        raise InputError("give the training data as data.path=PATH. To test a fitted model, use radarid evaluate")
    check_run_folder(config, with_model=True)
    chosen_device(config.device)
    trainer = make_trainer(config)
    module = _fit_module(request)
    data = module.data_module(request)
    test = request.reader.labelled(path_at(config, "data.test_path"), data.classes) if config.data.test_path else []
    data.check_readable(test)
    request.reader.check_keys_are_used([*data.tracks, *data.background, *test])
    run_fit(trainer, module, data)
    if not (with_report and trainer.is_global_zero):
        return Trained(module.model, None)
    report = _examiner(module.model, request, data).report_on_fit(test)
    write_run_folder(config, report, module.model)
    _log_test(trainer, report)
    return Trained(module.model, report)


def fit(source: Any = None, labels: Any = None, **keywords: Any) -> Any:
    """Fit a model, and give it as a torch module on the CPU: a `DopplerModel` or a `ProfileModel`.

    Args:
        source: Whatever `data.path` takes, or arrays. Recordings are the rows of a 2-D array, or a list of 1-D ones,
            and need `sample_rate`. Profiles are the rows of a 2-D array, or a list of trajectories, and take
            `azimuth_deg` and `elevation_deg`. With nothing, the built-in simulated data are used.
        labels: For arrays, the class of each recording, profile or trajectory. Those that share a value of `groups`
            are never split between training and testing.
        **keywords: Config keys. `background` may be arrays too. `checkpoint`, a model or its path, gives a copy of
            that model with the data added. With `out`, this does all that `train` does.
    """
    request = _fit_request(source, labels, keywords)
    if request.config.data.test_path and not request.config.out:
        raise InputError("fit gives only the model, so test_path would go unused. Call train, or evaluate afterwards")
    return _train(request, with_report=bool(request.config.out)).model


def train(source: Any = None, labels: Any = None, **keywords: Any) -> Trained:
    """`fit`, and then test on `test_path`, on simulation or on held-out data. Gives the model and the report.

    With `out`, that folder gets the model, the report, its figures and the config.
    """
    return _train(_fit_request(source, labels, keywords), with_report=True)


def save(model: Recogniser, path: PathLike) -> None:
    """Write `model` to the checkpoint `path`, with its thresholds and all that adding to it needs."""
    model = as_model(model)
    path = Path(path).expanduser()
    check_replaceable(path, "model")
    with staged(path) as [draft]:
        write_checkpoint(model, draft)
        note_replacement(path)


def load(path: PathLike) -> Any:
    """The model in a checkpoint or a run's folder: a `DopplerModel` or a `ProfileModel`, on the CPU."""
    return as_model(path)


def _with_model(
    model: Recogniser | PathLike | None, source: Any, labels: Any, keywords: dict[str, Any], keys: list[str]
) -> tuple[Recogniser, Request]:
    """The request of a workflow that needs a fitted model, and something to use it on. That is the first of `keys`."""
    request = make_request(source, labels, {"checkpoint": model} | keywords, keys, path_key=keys[0])
    for key, value in (("checkpoint", request.model), (keys[0], request.source)):
        if value is None and (key == "checkpoint" or request.background is None):
            raise InputError(f"this needs {key}=PATH. See --help")
    assert request.model is not None
    return request.model, request


@plain_spectrograms()
def predict(model: Recogniser | PathLike, source: Any = None, **keywords: Any) -> Predictions:
    """Label a file, a folder or arrays, and give the tables as DataFrames.

    Args:
        model: A fitted model, or the path of one. It is left as it is: thresholds hold for this call alone.
        source: A path, or one or more recordings or trajectories, as for `fit`.
        **keywords: Config keys. With `output`, the tables are also written as CSV files.

    An input that can't be labelled gives a warning, and is named in `failures`. If none can, that is an error.
    """
    model, request = _with_model(model, source, None, keywords, PREDICTING)
    labelling = Labelling(model, request)
    table_paths(request.config.output, list(labelling.tables.formats))  # a refusal comes before the work
    parts = defaultdict(list)
    for table, columns in labelling.results(lambda table, columns: columns, warnings.warn):
        parts[table].append(columns)
    if labelling.drift:
        warnings.warn(labelling.drift, stacklevel=3)
    if request.config.output:
        formats = labelling.tables.formats
        with csv_files(request.config.output, formats) as files:
            for table, file in files.items():
                file.writelines(csv_rows(columns, formats[table]) for columns in parts[table])
    return Predictions(**{table: data_frame(own) for table, own in parts.items()}, failures=labelling.failures)


@plain_spectrograms()
def write_predictions(model: Recogniser | PathLike | None, source: Any = None, **keywords: Any) -> list[str]:
    """`predict`, straight to CSV at `output` or on standard output, in memory that doesn't grow with the input.

    The source "-" is raw samples on standard input. Gives a message for each input that could not be labelled.
    """
    model, request = _with_model(model, source, None, keywords, [*PREDICTING, "table"])
    config = request.config
    if config.input == "-":
        label_pipe(model, sys.stdin.buffer, config)
        return []
    labelling = Labelling(model, request)
    formats = labelling.tables.formats
    with csv_files(config.output, formats, config.table) as files:
        for table, text in labelling.results(lambda table, columns: csv_rows(columns, formats[table]), log.error):
            if table in files:
                files[table].write(text)
    if labelling.drift:
        log.warning(labelling.drift)
    if config.output not in (None, "-"):
        total = max(labelling.inputs, len(labelling.failures) + 1)  # an archive holds several recordings
        log.info(f"Labelled {total - len(labelling.failures):,} of {total:,} files: {config.output}")
    return labelling.failures


@plain_spectrograms()
def evaluate(model: Recogniser | PathLike | None, source: Any = None, labels: Any = None, **keywords: Any) -> "Report":
    """Test `model` on labelled data, given as for `fit`. The report's `metrics` are the contents of metrics.json.

    The data may hold classes that the model lacks. A Doppler model also takes `background`, on which false alarms
    are counted. With `out`, that folder gets the report, its figures and the config.
    """
    from radarid.evaluation.run_folder import check_run_folder, write_run_folder

    model, request = _with_model(model, source, labels, keywords, EVALUATING)
    check_run_folder(request.config, with_model=False)
    tracks = request.reader.labelled(request.source, model.classes) if request.source else []
    tracks += request.reader.unlabelled(request.background)
    request.reader.check_keys_are_used(tracks)
    report = _examiner(model, request).report(tracks)
    write_run_folder(request.config, report)
    return report


def export(model: Recogniser | PathLike | None, output: PathLike | None = None, **keywords: Any) -> None:
    """Save `model` as a graph: for ONNX if `output` ends in .onnx, and for torch.export if in .pt2.

    ONNX, and .pt2 with `decisions=True`, give probabilities and labels after the scores. With `dwell=True`, the graph
    takes a whole dwell in place of a clip.
    """
    from radarid.inference.export import write_export

    model, request = _with_model(model, output, None, keywords, EXPORTING)
    write_export(model, path_at(request.config, "output"), request.config)


def simulate(source: PathLike | None = None, **keywords: Any) -> None:
    """Write to `out` the range profiles of the meshes at `source` or, with none, the built-in data as files."""
    from radarid.sources.examples import write_examples
    from radarid.sources.fleet import fleet_for

    keys = [*SIMULATING, "out", "device", "data.frame_deg"]
    request = make_request(source, None, keywords, keys, for_any_recogniser=True)
    out = path_at(request.config, "out")
    check_writable(out / "any")
    if request.source is None:
        write_examples(request.config, out)
    elif fleet := fleet_for(request.source, request.config):
        fleet.library(out)
    else:
        raise InputError(f"{request.source}: no STL, OBJ, PLY or glTF meshes are there")


def inspect(source: PathLike | None = None, **keywords: Any) -> dict[str, str]:
    """Say how the file at `source` is understood. With `output`, a PNG of it is written there."""
    from radarid.evaluation.report.inspection import inspect_file

    config = make_request(source, None, keywords, [*READING, "mesh", "output"], "input", for_any_recogniser=True).config
    if config.output and not config.output.lower().endswith(".png"):
        raise InputError(f"{config.output}: the picture is a PNG, so its name must end in .png")
    facts, picture = inspect_file(path_at(config, "input"), config)
    if config.output:
        check_replaceable(path_at(config, "output"), "picture")
        with staged(path_at(config, "output")) as [draft]:
            draft.write_bytes(picture.png)
    return facts
