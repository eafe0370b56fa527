"""Save a run's folder all at once."""

import json
from pathlib import Path

from radarid.config.schema import Config
from radarid.config.tree import as_yaml
from radarid.decision.recogniser import Recogniser
from radarid.evaluation.report.page import Report
from radarid.io.atomic import check_writable, staged
from radarid.io.checkpoint import write_checkpoint

TEXT_FILES = ("config.yaml", "metrics.json", "report.html")
MODEL_FILE = "model.ckpt"


def check_run_folder(config: Config) -> None:
    """Find out before any work is done that the config's `out`, if it has one, can't be written."""
    for name in (*TEXT_FILES, MODEL_FILE) if config.out else ():
        check_writable(Path(config.out or "", name).expanduser())


def write_run_folder(config: Config, report: Report, model: Recogniser | None = None) -> None:
    """Write the files of a run to the config's `out`, if it has one. The `model` takes its name last."""
    if not config.out:
        return
    texts = [as_yaml(config), json.dumps(report.metrics, indent=1, ensure_ascii=False) + "\n", report.html()]
    names = TEXT_FILES if model is None else (*TEXT_FILES, MODEL_FILE)
    with staged(*(Path(config.out, name).expanduser() for name in names)) as drafts:
        for draft, text in zip(drafts, texts, strict=False):
            draft.write_text(text, "utf-8", "backslashreplace")
        if model is not None:
            write_checkpoint(model, drafts[-1])
