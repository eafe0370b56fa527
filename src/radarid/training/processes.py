"""Start the other processes of a fit on this machine.

Lightning would start each by running the caller's script again, or by forking, which is not safe once torch has
started its threads. These are fresh interpreters that are sent the job, and Lightning sees a cluster that someone
else has launched. Under torchrun or SLURM that is already so, and nothing is started here.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

import cloudpickle
import torch
from lightning import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.strategies import DDPStrategy

from radarid.errors import InputError

READY = b"ready\n"
EXIT_S = 30  # how long a helper gets to end by itself


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set `variables` for a while. If they stayed, the next fit would take its helpers to be running already."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def _start(local_rank: int, threads: int) -> subprocess.Popen[bytes]:
    own = {"LOCAL_RANK": str(local_rank), "OMP_NUM_THREADS": str(threads), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | own)


def _failure(helpers: list[subprocess.Popen[bytes]]) -> InputError | None:
    """What went wrong in the first of `helpers` that has failed."""
    for rank, helper in enumerate(helpers, 1):
        with suppress(subprocess.TimeoutExpired):
            if status := helper.wait(1):
                assert helper.stdout
                message = os.fsdecode(helper.stdout.read())
                return InputError(message or f"process {rank} of the fit ended early, with status {status}")
    return None


def _hand_over(job: bytes, helpers: list[subprocess.Popen[bytes]]) -> None:
    """Send each of `helpers` the `job`, and wait until it has it. Lightning would wait long for one that had died."""
    for rank, helper in enumerate(helpers, 1):
        assert helper.stdin and helper.stdout
        with suppress(BrokenPipeError), helper.stdin:
            helper.stdin.write(job)
        if helper.stdout.readline() != READY:
            raise InputError(f"process {rank} of the fit could not start")


def _leave_process_group() -> None:
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


@contextmanager
def helper_processes(trainer: Trainer, module: LightningModule, data: LightningDataModule) -> Iterator[None]:
    """While this lasts, the other local processes of `trainer` run `trainer.fit(module, data)` beside this one."""
    strategy = trainer.strategy
    cluster = getattr(strategy, "cluster_environment", None)
    if not isinstance(strategy, DDPStrategy) or cluster is None or cluster.creates_processes_externally:
        yield
        return
    strategy._launcher = None  # Lightning has no public way to say that its processes are seen to
    address = {"MASTER_ADDR": cluster.main_address, "MASTER_PORT": str(cluster.main_port)}
    ranks = {"NODE_RANK": str(cluster.node_rank()), "LOCAL_RANK": "0", "WORLD_SIZE": str(trainer.world_size)}
    threads = max(1, torch.get_num_threads() // strategy.num_processes)
    with _environment(address | ranks), ExitStack() as stack:
        stack.callback(_leave_process_group)
        helpers = []
        for local_rank in range(1, strategy.num_processes):
            helpers.append(stack.enter_context(_start(local_rank, threads)))
            stack.callback(helpers[-1].kill)
        _hand_over(cloudpickle.dumps((trainer, module, data)), helpers)  # it also takes classes from a script
        try:
            yield
            for helper in helpers:
                with suppress(subprocess.TimeoutExpired):
                    helper.wait(EXIT_S)
        except RuntimeError as error:  # which is how torch says that another process has gone
            raise _failure(helpers) or error from error


def serve() -> None:
    """Be a helper: take a job from standard input, and answer on standard output."""
    from radarid.backend.kernels import plain_spectrograms
    from radarid.training.trainer import quietly

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first process hears Ctrl-C, and ends the others
    with os.fdopen(os.dup(1), "wb", buffering=0) as answers, quietly(), plain_spectrograms():
        os.dup2(2, 1)  # whatever callbacks print is no answer
        trainer, module, data = pickle.load(sys.stdin.buffer)
        answers.write(READY)
        try:
            trainer.fit(module, datamodule=data)
        except InputError as error:
            answers.write(os.fsencode(str(error)))
            sys.exit(1)
        except RuntimeError as error:  # perhaps the first process has failed, and is saying why
            answers.write(os.fsencode(f"process {trainer.global_rank} of the fit failed: {error}"))
            sys.exit(1)
