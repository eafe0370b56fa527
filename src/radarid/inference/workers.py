"""Share small files among processes. Opening them and formatting their rows is Python, which threads can't share."""

import ctypes
import multiprocessing
import signal
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, TypeVar

import torch

from radarid.errors import InputError

T = TypeVar("T")
SMALL_BYTES, GROUP_BYTES, GROUP_FILES, LEAST_FILES = 16 << 20, 4 << 20, 64, 128
PR_SET_PDEATHSIG = 1
_work: Any = None  # forked workers inherit it, so that the model isn't pickled


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process hears Ctrl-C, and ends the workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # or a killed command would leave it behind
    torch.set_num_threads(1)


def _do(group: list[Path]) -> list[Any]:
    return list(_work(group))


def _size(file: Path) -> int:
    try:
        return (file.with_suffix(".sigmf-data") if file.suffix == ".sigmf-meta" else file).stat().st_size
    except OSError:  # reading it will say what is wrong
        return 0


def _groups(files: Sequence[Path], sizes: Sequence[int], cores: int) -> Iterator[list[Path]]:
    """Groups shrink towards the end, so that all cores finish together."""
    group, held = list[Path](), 0
    for done, (file, size) in enumerate(zip(files, sizes, strict=True)):
        most = min(GROUP_FILES, max(GROUP_FILES // 8, (len(files) - done) // cores))
        if group and (len(group) >= most or held + size > GROUP_BYTES):
            yield group
            group, held = [], 0
        group.append(file)
        held += size
    yield group


def over_files(work: Callable[[Sequence[Path]], Iterator[T]], files: Sequence[Path], on_cpu: bool) -> Iterator[T]:
    """`work(files)`, in order. Many small files are done in groups, on every core."""
    global _work
    cores, sizes = torch.get_num_threads(), list(map(_size, files))
    many_small = max(sizes, default=0) <= SMALL_BYTES and (
        len(files) >= LEAST_FILES or sum(sizes) > 2 * cores * GROUP_BYTES
    )
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon  # elsewhere it is not safe
    if not (on_cpu and many_small and cores > 1 and may_fork):
        yield from work(files)
        return
    _work = work
    groups = list(_groups(files, sizes, cores))
    pool = ProcessPoolExecutor(min(cores, len(groups)), multiprocessing.get_context("fork"), _start_worker)
    try:
        with warnings.catch_warnings(action="ignore"):  # about forking beside idle threads, which workers don't use
            ahead = deque(pool.submit(_do, group) for group in groups[: 2 * cores])
        for group in groups[2 * cores :]:
            ahead.append(pool.submit(_do, group))
            yield from ahead.popleft().result()
        for future in ahead:
            yield from future.result()
    except BrokenProcessPool as error:
        raise InputError("a worker process was killed, perhaps for lack of memory. Nothing was replaced") from error
    finally:
        pool.shutdown(cancel_futures=True)
