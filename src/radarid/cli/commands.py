"""Each command: a call to the library, and what is printed about it."""

import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from radarid import api
from radarid.cli.terminal import show_report, show_table
from radarid.config.schema import Config
from radarid.evaluation.report.sections import Table
from radarid.sources.request import OF_ONE_CAPTURE, path_at

DEFAULT_OUT = {"train": "runs/${experiment}", "evaluate": "runs/evaluation"}


def _typed(*arguments: str) -> str:
    """A radarid command, as it can be pasted into the shell that this one came from."""
    beside = Path(sys.executable).with_name("radarid")
    return shlex.join(["radarid" if shutil.which("radarid") or not beside.exists() else str(beside), *arguments])


def _after_training(config: Config, recogniser: str) -> str:
    out = path_at(config, "out")
    predict = ["predict", f"checkpoint={out / 'model.ckpt'}", "output=labels.csv"]
    if config.data.path:
        stated = {"data.sample_rate": config.data.sample_rate, "data.range_step_m": config.data.range_step_m}
        keys = [f"{key}={value:.10g}" for key, value in stated.items() if value]
        pulses = vars(config.data.pulses)
        keys += [f"data.pulses.{key}={pulses[key]}" for key in OF_ONE_CAPTURE if pulses[key] is not None]
        return _typed(*predict, f"input={config.data.test_path or 'FOLDER'}", *keys)
    examples = out / "examples"
    label_examples = _typed(*predict, f"input={examples / 'test'}")
    if examples.exists():
        return label_examples
    return f"{_typed('simulate', f'experiment={recogniser}', f'out={examples}')} && {label_examples}"


def train(config: Config) -> None:
    model, report = api.train(config=config)
    if report:
        show_report(report, path_at(config, "out"))
        print(f"\nNext: {_after_training(config, model.kind)}")


def predict(config: Config) -> int:
    failures = api.write_predictions(config.checkpoint, config=config)
    return 1 if failures else 0


def evaluate(config: Config) -> None:
    show_report(api.evaluate(config.checkpoint, config=config), path_at(config, "out"))


def simulate(config: Config) -> None:
    api.simulate(config=config)
    out = path_at(config, "out")
    if config.data.path:
        keys = ["experiment=hrrp", f"data.path={out}"]
    else:
        keys = [f"experiment={config.recogniser}", f"data.path={out / 'train'}", f"data.test_path={out / 'test'}"]
    print(f"Next: {_typed('train', *keys)}")


def inspect(config: Config) -> None:
    path = path_at(config, "input")
    output = config.output or str(Path("runs", "inspect", f"{path.name}.png"))
    facts = api.inspect(config=replace(config, output=output))
    show_table(Table(str(path), ["", "Understood as"], [list(fact) for fact in facts.items()]))
    print(f"\nPicture: {output}")


def export(config: Config) -> None:
    api.export(config.checkpoint, config=config)
    print(f"Exported the model: {config.output}")
