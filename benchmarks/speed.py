"""Time each feature beside its fastest fair peer: python benchmarks/speed.py [--cuda] [PART ...]"""

import sys
from importlib import import_module
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "src"))

import timing
import torch

PARTS = {
    "transform": "doppler",
    "sra": "doppler",
    "scores": "doppler",
    "resampler": "doppler",
    "matcher": "hrrp",
    "scattering": "hrrp",
}
PARTS |= {"predict": "commands", "train": "commands"}


def main(parts, device):
    print(timing.machine(device), timing.HEADER, sep="\n\n", flush=True)
    for part in parts:
        torch.manual_seed(0)
        getattr(import_module(PARTS[part]), part)(device)


if __name__ == "__main__":
    chosen = [argument for argument in sys.argv[1:] if argument != "--cuda"]
    if set(chosen) - set(PARTS):
        sys.exit(f"{__doc__}\nThe parts are {', '.join(PARTS)}")
    main(chosen or PARTS, "cuda" if "--cuda" in sys.argv else "cpu")
