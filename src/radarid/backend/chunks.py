"""Run a function over a batch in cache-sized pieces, one piece per core."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, wraps
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from radarid.backend.tensors import as_array

T = TypeVar("T")
Result = TypeVar("Result", bound=Tensor | tuple[Tensor, ...])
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


def _each(function: Callable[..., Any], *results: Any) -> Any:
    """`function` of `results` that are single arrays, or of each place in results that are tuples."""
    return tuple(map(function, *results)) if isinstance(results[0], tuple) else function(*results)


def map_chunks(function: Callable[..., Result], *batches: Tensor, rows: int) -> Result:
    """`function(*batches)`, for a function that treats rows apart. A CPU core takes `rows` at a time.

    The batches have as many rows as each other. The function gives a tensor, or a plain tuple of them.
    """
    if not is_traced() and batches[0].shape[0] == 0:  # an FFT of nothing raises
        one_row = function(*(batch.new_zeros(1, *batch.shape[1:]) for batch in batches))
        return _each(lambda result: result[:0], one_row)
    if not all(only_values_matter(batch) for batch in batches):
        return function(*batches)
    if batches[0].is_cpu:
        return _each(torch.from_numpy, _map_on_cores(function, batches, _even_rows(len(batches[0]), rows)))
    chunks = zip(*(batch.split(GPU_CHUNKS * rows) for batch in batches), strict=True)
    results = [function(*chunk) for chunk in chunks]
    return results[0] if len(results) == 1 else _each(lambda *parts: torch.cat(parts), *results)


def _map_on_cores(function: Callable[..., Any], batches: Sequence[Tensor], rows: int) -> Any:
    """The same as NumPy arrays, which large results are cheaper to write to, since NumPy asks for huge pages."""
    count = len(batches[0])
    lock = threading.Lock()
    outputs: list[Any] = []  # filled by whichever chunk finishes first

    def chunk_at(start: int) -> Any:
        with torch.inference_mode():  # its tensors are quicker, and leave as arrays, so callers never meet one
            return _each(as_array, function(*(batch[start : start + rows] for batch in batches)))

    def fill(start: int) -> None:
        chunk = chunk_at(start)
        with lock:
            if not outputs:
                outputs.append(_each(lambda part: np.empty((count, *part.shape[1:]), part.dtype), chunk))
        _each(lambda whole, part: np.copyto(whole[start : start + rows], part), outputs[0], chunk)

    if count <= rows:
        return chunk_at(0)
    on_all_cores(fill, range(0, count, rows))
    return outputs[0]
