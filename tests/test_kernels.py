"""The Triton kernels without a GPU. Triton picks its mode at import, so each test has a process of its own."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

pytest.importorskip("triton", "3.8")  # earlier interpreters fail on loops under NumPy 2.5


def interpret():
    from kernel_checks import CHECKS

    for check in CHECKS:
        torch.manual_seed(0)
        check("cpu")


def compile_for_hopper():
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver

    from radarid.backend.kernels import MAX_FRAMES, butterflies, cadence, spectrogram, subspace

    def compile_only(kernel, grid, *arguments, **sizes):
        binary = kernel.warmup(*arguments, grid=grid, **sizes | {"num_stages": 1})
        assert "sm_90" in binary.asm["ptx"] and binary.asm["cubin"]
        assert binary.metadata.shared <= 227 * 1024  # what one block of an H100 may use

    target = GPUTarget("cuda", 90, 32)
    driver.set_active(
        SimpleNamespace(get_current_target=lambda: target, get_current_device=int, get_current_stream=int)
    )
    for module in (butterflies, cadence, spectrogram, subspace):
        module.launch = compile_only
    clips = torch.zeros(1, 200, dtype=torch.complex64)
    butterflies.ascending(clips.real[:, :7])
    spectrogram.over_time(spectrogram.normalise(clips), 8, 2, 0.1, True)
    cadence.magnitudes(spectrogram.complex_log(clips, 8, 4, 7, 0.3, True))
    cadence.projected(clips[None, :, :MAX_FRAMES].expand(1, 99, -1), torch.zeros(99 * MAX_FRAMES, 3))
    cadence.projected(clips[None, :, :49], torch.zeros(49, 200))
    subspace.eigh_descending(torch.eye(100, dtype=torch.float64)[None])
    subspace.captured(torch.zeros(1, 1, 100, 324), torch.ones(1).long(), torch.zeros(100, 5, 324))


@pytest.mark.parametrize("call", ["interpret", "compile_for_hopper"])
def test_kernels(call, tmp_path):
    mode = {"TRITON_INTERPRET": str(int(call == "interpret")), "TRITON_CACHE_DIR": str(tmp_path)}
    env = os.environ | mode | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", f"import test_kernels; test_kernels.{call}()"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
