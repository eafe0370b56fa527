"""Clocks, peak memory, this machine's limits, and the table that shows them."""

import platform
import re
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import torch

ROOT = Path(__file__).parents[1]
RADARID = [sys.executable, "-c", "from radarid.cli.main import main; main()"]
HEADER = "| Work | radarid | Fastest peer | Its time | Ratio | Limit | Over the limit | Peak MB |\n" + "|---" * 8 + "|"


def _once(function):
    start = time.perf_counter()
    function()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def race(functions, rounds=3, least_s=0.3):
    """The best time of each function. They take turns, so that a slow spell of the machine hits them all."""
    best = dict.fromkeys(functions, float("inf"))
    for _ in range(rounds):
        for name, function in functions.items():
            spent = 0.0
            while spent < least_s:
                seconds = _once(function)
                best[name], spent = min(best[name], seconds), spent + seconds
    return best


def _status_mb(key):
    return int(re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_mb(function, device="cpu"):
    """How far memory rises during a call. On a CPU this needs Linux."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return (torch.cuda.max_memory_allocated() - before) / 2**20
    if sys.platform != "linux":
        return None
    import ctypes

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_mb("VmRSS")
    function()
    return _status_mb("VmHWM") - before


def process(command, stdin=None):
    """The seconds and peak megabytes of a whole process. A small go-between keeps ours out of its count."""
    watcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); subprocess.run(sys.argv[1:], check=True);"
        "print('\\n', time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    watched = [sys.executable, "-c", watcher, *map(str, command)]
    done = subprocess.run(watched, stdin=stdin, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return tuple(map(float, done.stdout.split()[-2:]))


@cache
def peaks(device):
    """Measured bytes a second of a large copy, counting both directions, and float32 operations a second."""
    source = torch.ones(1 << 26, device=device)
    target, matrix = torch.zeros_like(source), torch.rand(2048, 2048, device=device)
    best = race({"copy": lambda: target.copy_(source), "product": lambda: matrix @ matrix})
    return 2 * source.nbytes / best["copy"], 2 * 2048**3 / best["product"]


def limit(moved_bytes, operations, device="cpu"):
    """The least time that the work could take here, and what sets it."""
    bandwidth, arithmetic = peaks(device)
    return max((moved_bytes / bandwidth, "memory"), (operations / arithmetic, "arithmetic"))


@cache
def tensor_core_rate():
    """Operations a second at float32's precision, which takes three half-precision products."""
    matrix = torch.rand(8192, 8192, device="cuda").half()
    return 2 * 8192**3 / 3 / race({"product": lambda: matrix @ matrix})["product"]


def shown(seconds):
    unit, scale = next(((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= s), ("ns", 1e-9))
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def row(work, times, bound=None, memory_mb=None):
    """Print one line. `times` has "radarid", and each peer by name."""
    ours, peers = times["radarid"], {name: seconds for name, seconds in times.items() if name != "radarid"}
    peer = min(peers, key=peers.get, default=None)
    cells = [work, shown(ours), *([peer, shown(peers[peer]), f"{peers[peer] / ours:.2f}×"] if peer else ["", "", ""])]
    cells += [f"{shown(bound[0])}, {bound[1]}", f"{ours / bound[0]:.1f}×"] if bound else ["", ""]
    print("|", " | ".join([*cells, "" if memory_mb is None else f"{memory_mb:.0f}"]), "|", flush=True)


def machine(device):
    name = (
        torch.cuda.get_device_name() if device == "cuda" else f"{platform.machine()}, {torch.get_num_threads()} threads"
    )
    bandwidth, arithmetic = peaks(device)
    return f"{name}; torch {torch.__version__}; {bandwidth / 1e9:.0f} GB/s; {arithmetic / 1e9:.0f} GFLOP/s"
