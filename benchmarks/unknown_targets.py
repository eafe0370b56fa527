"""Leave each target out of a library in turn, and count how often its frames are unknown."""

import argparse
from pathlib import Path

import torch

from radarid.inference.frames import frames_of, match
from radarid.io.folders import labelled_files
from radarid.io.profiles import open_profiles
from radarid.training.hrrp import fit


def targets_in(folder):
    targets = {}
    for file, label in labelled_files(folder):
        targets.setdefault(label, []).append(open_profiles(file))
    return targets


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--frame-deg", type=float, default=2.5)
    parser.add_argument("--scales", type=float, nargs="*", default=[1.0], help="of the default decision.max_cost")
    given = parser.parse_args()
    library, test = targets_in(given.library), targets_in(given.test)
    print("| Left out |", " | ".join(f"Its frames at {s:g}× | The others'" for s in given.scales), "|")
    print("|---" * (1 + 2 * len(given.scales)) + "|")
    for absent in test:
        rest = {name: parts for name, parts in library.items() if name != absent}
        model = fit(rest, given.frame_deg, trainer={"enable_progress_bar": False}).model
        frames = [
            (name, f) for name, parts in test.items() for part in parts for f in frames_of(model, part, None, 256)
        ]
        own, default, cells = torch.tensor([name == absent for name, _ in frames]), model.threshold, []
        for scale in given.scales:
            model.threshold = scale * default
            unknown = (match(model, [frame for _, frame in frames]).labels < 0).float()
            cells += [f"{unknown[own].mean():.0%}", f"{unknown[~own].mean():.1%}"]
        print("|", " | ".join([absent, *cells]), "|")
