"""The GPU tests, then the GPU benchmarks: python benchmarks/gpu.py

It needs only torch with its Triton, torchaudio, NumPy, SciPy and pytest, and radarid need not be installed.
"""

import sys
from importlib.util import find_spec

import pytest
import speed
import timing
import torch

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device")
    status = pytest.main(["-q", str(timing.ROOT / "tests" / "test_cuda.py")])
    speed.main(["transform", "scores", "matcher", "sra", *["scattering"] * bool(find_spec("trimesh"))], "cuda")
    sys.exit(status)
