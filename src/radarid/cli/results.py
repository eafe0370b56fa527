"""Save a run's folder all at once, and say how it went."""

import json
import shlex
import shutil
import sys
from pathlib import Path

from radarid.cli.config import Config
from radarid.cli.models import layout
from radarid.cli.terminal import show
from radarid.evaluation.report.page import Report
from radarid.io.atomic import check_writable, staged
from radarid.io.checkpoint import Checkpoint

FILES = ("config.yaml", "metrics.json", "report.html", "model.ckpt")  # the model takes its name last


def run_folder(config: Config, default: str) -> Path:
    """Where the run goes, checked before any work is done."""
    out = config.path("out") if config.out else Path("runs", default)
    for name in FILES:
        check_writable(out / name)
    return out


def _drop_large_statistics(checkpoint: Checkpoint, report: Report, limit_mb: float) -> None:
    size_mb = sum(tensor.nbytes for tensor in (checkpoint.statistics or {}).values()) / 2**20
    if size_mb > limit_mb:
        checkpoint.statistics = None
        report.warnings.append(
            f"To add recordings to this model later, fit it with fit.statistics_mb={size_mb + 1:.0f}."
        )


def typed(*arguments: str) -> str:
    """A radarid command, as it can be pasted into the shell that this one came from."""
    beside = Path(sys.executable).with_name("radarid")
    return shlex.join(["radarid" if shutil.which("radarid") or not beside.exists() else str(beside), *arguments])


def _next_command(config: Config, out: Path) -> str:
    def predict(source: object, *keys: str) -> str:
        return typed("predict", f"checkpoint={out / 'model.ckpt'}", f"input={source}", "output=labels.csv", *keys)

    if config.data.path:
        stated = (key for key in config.overrides if key.startswith(("data.sample_rate=", "data.range_step_m=")))
        return predict(config.data.test_path or "FOLDER", *stated)
    examples = out / "examples"
    if examples.exists():
        return predict(examples / "test")
    simulate = typed("simulate", f"experiment={config.recogniser}", f"out={examples}")
    return f"{simulate} && {predict(examples / 'test')}"


def finish(config: Config, out: Path, report: Report, checkpoint: Checkpoint | None = None) -> None:
    """Write the files, then print the results. A closed pipe thus loses nothing."""
    if checkpoint:
        checkpoint.reading = layout(config)
        _drop_large_statistics(checkpoint, report, config.fit.statistics_mb)
    texts = [config.yaml(), json.dumps(report.figures, indent=1, ensure_ascii=False) + "\n", report.html()]
    with staged(*(out / name for name in FILES[: 4 if checkpoint else 3])) as drafts:
        for draft, text in zip(drafts, texts, strict=False):
            draft.write_text(text, "utf-8", "backslashreplace")
        if checkpoint:
            checkpoint.write(drafts[-1])
    for table in report.headline:
        show(table)
    print(f"\n{report.verdict}", *report.warnings, *report.notes, f"Report: {out / 'report.html'}", sep="\n")
    if checkpoint:
        print(f"\nNext: {_next_command(config, out)}")
