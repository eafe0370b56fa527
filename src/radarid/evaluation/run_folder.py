"""Save a run's folder all at once."""

import json
from pathlib import Path

from radarid.config.schema import Config
from radarid.config.tree import as_yaml
from radarid.decision.recogniser import Recogniser
from radarid.evaluation.report.page import Report
from radarid.io.atomic import check_writable, staged
from radarid.io.checkpoint import note_replacement, write_checkpoint
from radarid.io.ownership import CONFIG_HEADING, check_replaceable

FILES = {"config": "config.yaml", "metrics": "metrics.json", "report": "report.html", "model": "model.ckpt"}


def _paths(out: str, with_model: bool) -> dict[str, Path]:
    """Each file of a run by its kind, once it is known that it may be written."""
    paths = {kind: Path(out, name).expanduser() for kind, name in FILES.items() if with_model or kind != "model"}
    for kind, path in paths.items():
        check_writable(path)
        check_replaceable(path, kind)
    return paths


def check_run_folder(config: Config, with_model: bool) -> None:
    """Find out before any work is done that the config's `out`, if it has one, can't be written."""
    if config.out:
        _paths(config.out, with_model)


def write_run_folder(config: Config, report: Report, model: Recogniser | None = None) -> None:
    """Write the files of a run to the config's `out`, if it has one. The `model` takes its name last."""
    if not config.out:
        return
    paths = _paths(config.out, model is not None)
    metrics = json.dumps(report.metrics, indent=1, ensure_ascii=False) + "\n"
    with staged(*paths.values()) as drafts:
        for draft, text in zip(drafts, [CONFIG_HEADING + as_yaml(config), metrics, report.html()], strict=False):
            draft.write_text(text, "utf-8", "backslashreplace")
        if model is not None:
            write_checkpoint(model, drafts[-1])
            note_replacement(paths["model"])
