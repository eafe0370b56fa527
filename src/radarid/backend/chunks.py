"""Run a function over a batch in cache-sized pieces, one piece per core."""

import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, wraps
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

T = TypeVar("T")
GPU_CHUNKS = 128  # of a CPU core's chunks keep a GPU busy
_thread = threading.local()


def is_traced() -> bool:
    """Whether a compiler, exporter or `torch.func` transform is recording the ops."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()


def only_values_matter(x: Tensor) -> bool:
    """Whether `x` may leave torch's ops: no graph is being recorded and no gradient is wanted."""
    return not (
        is_traced()
        or (x.requires_grad and torch.is_grad_enabled())
        or torch.autograd.forward_ad.unpack_dual(x).tangent is not None
    )


def is_plain_cpu(x: Tensor) -> bool:
    """Whether NumPy and threads may work on `x`."""
    return x.is_cpu and only_values_matter(x)


def constant(build: Callable[..., T]) -> Callable[..., T]:
    """Cache a tensor that depends on hashable settings alone, such as a window."""
    cached = lru_cache(maxsize=64)(torch.inference_mode(False)(build))

    @wraps(build)
    def get(*settings: Any) -> T:
        return build(*settings) if is_traced() else cached(*settings)

    return get


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    # Freeing one large block makes glibc keep smaller ones, instead of faulting them in for each chunk.
    np.empty(30 << 20, np.uint8)
    started = threading.Barrier(workers)

    def go_serial(_: int) -> None:
        _thread.in_pool = True
        torch.get_num_threads()  # torch sets a thread up on first use, which would undo the next line
        torch.set_num_threads(1)
        started.wait()

    pool = ThreadPoolExecutor(workers, "radarid")
    list(pool.map(go_serial, range(workers)))
    torch.set_num_threads(workers)  # the workers also changed the default for future threads
    return pool


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def on_all_cores(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`function` of each item, without gradients, on as many threads as torch is allowed."""
    run = torch.no_grad()(function)
    items, workers = list(items), torch.get_num_threads()
    if workers == 1 or len(items) < 2 or getattr(_thread, "in_pool", False):
        return [run(item) for item in items]
    return list(_pool(workers).map(run, items))


def _even_rows(count: int, rows: int) -> int:
    """The size of equal pieces of about `rows`, as many for each core, unless they would be tiny."""
    cores = torch.get_num_threads()
    most = rows * max(1, cores // 4)  # many threads queue for Python's lock, unless each op runs longer
    pieces = math.ceil(count / (most * cores)) * cores
    return max(math.ceil(count / pieces), rows // 4)


def map_chunks(
    function: Callable[[Tensor], Tensor],
    batch: Tensor,
    rows: int,
    into: Callable[[Tensor, np.ndarray], Any] | None = None,
) -> Tensor:
    """`function(batch)`, for a function that treats rows apart. A CPU core takes `rows` at a time.

    `into` does the same as `function`, but writes to the array that it is given, which saves a copy.
    """
    if not is_traced() and batch.shape[0] == 0:  # an FFT of nothing raises
        return function(batch.new_zeros(1, *batch.shape[1:]))[:0]
    if not only_values_matter(batch):
        return function(batch)
    if not batch.is_cpu:
        parts = [function(part) for part in batch.split(GPU_CHUNKS * rows)]
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def values(chunk: Tensor) -> np.ndarray:
        with torch.inference_mode():  # its tensors are quicker, and leave as arrays, so callers never meet one
            return function(chunk).numpy(force=True)

    rows = _even_rows(len(batch), rows)
    if len(batch) <= rows:
        return torch.from_numpy(values(batch))
    batch, lock, results = batch.detach(), threading.Lock(), list[np.ndarray]()

    def run(start: int) -> None:
        if into and results:
            with torch.inference_mode():
                into(batch[start : start + rows], results[0][start : start + rows])
            return
        piece = values(batch[start : start + rows])
        with lock:
            if not results:  # NumPy asks for huge pages, which are much cheaper to touch
                results.append(np.empty((len(batch), *piece.shape[1:]), piece.dtype))
        results[0][start : start + rows] = piece

    on_all_cores(run, range(0, len(batch), rows))
    return torch.from_numpy(results[0])
