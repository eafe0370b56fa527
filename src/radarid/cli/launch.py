"""Hydra's entry point: compose a config for each job, and give it to a command."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from radarid.cli.overrides import as_input_error, for_hydra
from radarid.config.schema import Config
from radarid.config.tree import (
    GROUPS,
    LIGHTNING_GROUPS,
    UNGROUPED,
    choices_of,
    experiment_config,
    leaves,
    typed_tree,
    updated,
)
from radarid.constants import CONF
from radarid.errors import InputError
from radarid.progress import log

Command = Callable[[Config], int | None]


def _resolved(composed: DictConfig, default_out: str | None) -> dict[str, Any]:
    """The job's keys as plain values. Its folder is settled first, since loggers and callbacks refer to `out`."""
    job = HydraConfig.get()
    with open_dict(composed):
        composed.setdefault("experiment", job.runtime.choices.get("experiment") or "doppler")
        if job.mode == RunMode.MULTIRUN:
            composed.out = "${hydra:sweep.dir}/${hydra:sweep.subdir}"
        elif not composed.get("out"):
            composed.out = default_out if job.run.dir == "." else "${hydra:run.dir}"
    tree: Any = OmegaConf.to_container(composed, resolve=True)
    if job.mode == RunMode.MULTIRUN and tree.get("output") not in (None, "-"):
        tree["output"] = str(Path(tree["out"], Path(tree["output"]).name))  # or each job would replace the last one's
    return tree


def _typed(tree: dict[str, Any], overrides: Sequence[str]) -> Config:
    """The config of `tree`. A key counts as given if it is among the `overrides`, or a user's own file changed it."""
    ours = {*UNGROUPED, *GROUPS, *LIGHTNING_GROUPS}
    config = updated(Config(), {key: value for key, value in tree.items() if key in ours})
    is_built_in = config.experiment in choices_of("experiment")
    defaults = dict(leaves(typed_tree(experiment_config(config.experiment) if is_built_in else Config())))
    changed = {key for key, value in leaves(typed_tree(config)) if value != defaults[key]}
    typed = {override.partition("=")[0].lstrip("+") for override in overrides}
    typed = {key for key in typed if key.partition(".")[0] in ours}
    own_keys = {key: value for key, value in tree.items() if key not in ours}
    return replace(config, own_keys=own_keys, given=frozenset(changed | typed), typed=frozenset(typed))


class _Jobs:
    """Runs a command on each config that Hydra composes, and keeps how they went."""

    def __init__(self, command: Command, default_out: str | None) -> None:
        self.command = command
        self.default_out = default_out
        self.started = False
        self.status = 0
        self.error: Exception | None = None

    def run(self, composed: DictConfig) -> None:
        self.started = True
        job = HydraConfig.get()
        if job.mode == RunMode.MULTIRUN:
            log.info(f"\nRun {job.job.num}: {' '.join(job.overrides.task)}")
        try:
            config = _typed(_resolved(composed, self.default_out), job.overrides.task)
            self.status = self.command(config) or self.status
        except (InputError, OSError, OmegaConfBaseException) as error:
            if job.mode == RunMode.MULTIRUN:
                raise
            self.error = error  # Hydra would add a line that says which job failed


@contextmanager
def _command_line(arguments: Sequence[str]) -> Iterator[None]:
    """Hydra reads its arguments from `sys.argv`, and prints errors and exits unless it is told to raise them."""
    argv, full_error = sys.argv, os.environ.get("HYDRA_FULL_ERROR", "0")
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = [*argv[:1], *arguments], "1"
    try:
        yield
    finally:
        sys.argv, os.environ["HYDRA_FULL_ERROR"] = argv, full_error


def launch(command: Command, arguments: Sequence[str], default_out: str | None = None) -> int:
    """Run `command` as Hydra's `arguments` say: once, for each job of a sweep, or not at all. Gives the status."""
    OmegaConf.register_new_resolver("or_else", lambda value, default: value or default, replace=True)
    is_multirun = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"}.intersection(arguments))
    jobs = _Jobs(command, default_out)

    @hydra.main(str(CONF), "config", version_base="1.3")
    def main(composed: DictConfig) -> None:
        jobs.run(composed)

    try:
        with _command_line([for_hydra(argument, is_multirun) for argument in arguments]):
            main()
        if jobs.error:
            raise jobs.error
    except HydraException as error:
        raise as_input_error(error) from error
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    except ValueError as error:
        if jobs.started:
            raise
        raise InputError(str(error)) from error  # Hydra's word on flags that clash, or a number for a group
    return jobs.status
