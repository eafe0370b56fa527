"""`radarid evaluate`."""

from importlib import import_module

from radarid.cli.config import Config
from radarid.cli.models import open_checkpoint
from radarid.cli.results import finish, run_folder


def run(config: Config) -> None:
    checkpoint = open_checkpoint(config)
    out = run_folder(config, "evaluation")
    finish(config, out, import_module(f"radarid.cli.{config.recogniser}").evaluate(config, checkpoint))
