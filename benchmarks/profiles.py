"""Range profiles away from the library's own conditions, beside a nearest-neighbour match with a shift search.

python benchmarks/profiles.py FOLDER, which holds the public sets
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import torch

import radarid
from radarid.hrrp.geometry import wrap_deg
from radarid.hrrp.profiles import unit_energy
from radarid.io.folders import labelled_files
from radarid.io.profiles import open_profiles
from radarid.training.probes import in_noise

FRAME_DEG, STEP_M, PEER_REACH_DEG = 10, 0.2, 10


def read(folder):
    return [open_profiles(file).labelled(label) for file, label in labelled_files(folder)]


def arrays(tracks):
    profiles, azimuths, elevations = zip(*(track.tensors for track in tracks), strict=True)
    return list(profiles), {"azimuth_deg": azimuths, "elevation_deg": elevations, "range_step_m": STEP_M}


def fit(library):
    profiles, keys = arrays(library)
    return radarid.fit(profiles, [track.label for track in library], frame_deg=FRAME_DEG, **keys)


def first_frames(model, test):
    profiles, keys = arrays(test)
    return radarid.predict(model, profiles, **keys).frames.query("frame == 0")


def highest(frames, prefix="score_"):
    return frames.filter(regex=f"^{prefix}").fillna(-np.inf).idxmax(axis=1).str.removeprefix(prefix).to_numpy()


def nearest_neighbour(library, frame):
    """The target whose nearest profiles, at any shift and at nearby azimuths, correlate best with the frame's."""
    spectra, sums = torch.fft.rfft(unit_energy(frame.profiles)).conj()[:, None], {}
    for label in {track.label for track in library}:
        rows = [
            track.profiles[wrap_deg(track.azimuth_deg - frame.azimuth_deg.mean()).abs() <= PEER_REACH_DEG]
            for track in library
            if track.label == label
        ]
        if len(rows := torch.cat(rows)):
            sums[label] = torch.fft.irfft(spectra * torch.fft.rfft(unit_energy(rows))).amax((1, 2)).sum()
    return max(sums, key=sums.get, default=None)


def case(name, model, library, test, with_peer=True):
    frames, truth = first_frames(model, test), np.array([track.label for track in test])
    is_sure = (frames.filter(regex="^p_").max(axis=1) >= 0.9).to_numpy()
    sure = f"{np.mean(highest(frames)[is_sure] == truth[is_sure]):.1%} of {is_sure.sum()}" if is_sure.any() else "none"
    peer = f"{np.mean([nearest_neighbour(library, one) == one.label for one in test]):.1%}" if with_peer else ""
    shares = (f"{np.mean(labels == truth):.1%}" for labels in (highest(frames), frames.label))
    print("|", " | ".join([name, str(len(test)), *shares, sure, peer]), "|", flush=True)


def changed(test, change):
    return [track.holding(*change(*track.tensors)) for track in test]


def vehicles(root):
    library, test, rng = read(root / "library"), read(root / "test"), torch.Generator().manual_seed(1)
    model = fit(library)
    case("As measured", model, library, test)
    case("Moved by up to 3 bins and 5°", model, library, read(root / "test-misaligned"))
    for snr_db in (10, 5):
        noisy = changed(test, lambda rows, *angles, db=snr_db: (in_noise(rows[None], db, rng)[0], *angles))
        case(f"In noise at {snr_db} dB", model, library, noisy)
    case("Azimuths 15° off", model, library, changed(test, lambda rows, az, el: (rows, az + 15, el)))

    def widened(rows, *angles):
        wide = rows.quantile(0.25) * torch.randn(len(rows), 128, dtype=torch.complex64, generator=rng).abs()
        start = int(torch.randint(65, (), generator=rng))
        wide[:, start : start + 64] = rows
        return wide, *angles

    case("Anywhere in a window twice as wide", model, library, changed(test, widened), with_peer=False)
    unknown, right = [], []
    for absent in model.classes:
        labels = first_frames(fit([track for track in library if track.label != absent]), test).label
        for track, label in zip(test, labels, strict=True):
            (unknown if track.label == absent else right).append(
                label == ("unknown" if track.label == absent else track.label)
            )
    caught, kept = np.mean(unknown), np.mean(right)
    return f"With each vehicle left out in turn: {caught:.1%} of its frames unknown, {kept:.1%} of the others' right"


def measured_frames_added(library, test):
    """Two test sectors of each class in turn go into the library. Gives how the other frames fare, in points."""
    changes, before = [], highest(first_frames(fit(library), test)) == [track.label for track in test]
    for label in sorted({track.label for track in test}):
        moved = [index for index, track in enumerate(test) if track.label == label][2::4]
        rest = [index for index in range(len(test)) if index not in moved]
        after = highest(first_frames(fit(library + [test[index] for index in moved]), test))
        changes.append(100 * (np.mean([after[index] == test[index].label for index in rest]) - before[rest].mean()))
    return f"With two measured sectors of one class added, the rest change by {np.round(changes, 1)} points"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    root = Path(sys.argv[1])
    print("| Case | Frames | Highest score | Labelled | Right at p ≥ 0.9 | Nearest neighbour |\n" + "|---" * 6 + "|")
    notes = [vehicles(root / "mstar-profiles")]
    for name in ("mstar-elevations", "mstar-variants", "simulated-vs-measured"):
        library, test = read(root / name / "library"), read(root / name / "test")
        case(f"`{name}`", fit(library), library, test)
    notes.append(measured_frames_added(library, test))
    print("", *notes, sep="\n")
