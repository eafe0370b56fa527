"""Leave each target out of a library in turn, and count how often its frames are unknown."""

import argparse
from pathlib import Path

import radarid
from radarid.io.folders import labelled_files
from radarid.io.profiles import open_profiles


def fit_without(absent, library, frame_deg):
    """A model of all the other targets in the folder `library`."""
    tracks = [open_profiles(file).labelled(label) for file, label in labelled_files(library) if label != absent]
    profiles, azimuths, elevations = zip(*(track.tensors for track in tracks), strict=True)
    labels = [track.label for track in tracks]
    return radarid.fit(profiles, labels, azimuth_deg=azimuths, elevation_deg=elevations, frame_deg=frame_deg)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--frame-deg", type=float, default=2.5)
    parser.add_argument("--scales", type=float, nargs="*", default=[1.0], help="of the default decision.max_cost")
    given = parser.parse_args()
    print("| Left out |", " | ".join(f"Its frames at {s:g}× | The others'" for s in given.scales), "|")
    print("|---" * (1 + 2 * len(given.scales)) + "|")
    for absent in sorted({label for _, label in labelled_files(given.test)}):
        model, cells = fit_without(absent, given.library, given.frame_deg), []
        for scale in given.scales:
            frames = radarid.predict(model, given.test, max_cost=scale * model.threshold).frames
            own, unknown = frames.file.str.startswith(f"{absent}/"), frames.label == "unknown"
            cells += [f"{unknown[own].mean():.0%}", f"{unknown[~own].mean():.1%}"]
        print("|", " | ".join([absent, *cells]), "|")
