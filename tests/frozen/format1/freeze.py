"""How the files beside this one were made, once, by the code of commit 57bd620. See README.md."""

import csv
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import soundfile
import torch

import radarid
from radarid.cli.main import run
from radarid.doppler import Scene, simulate

HERE = Path(__file__).resolve().parent
RATE = 1280
DOPPLER = {  # a name, to whether its signals are I/Q, and its keys
    "doppler": (True, ["model.components=4", "data.clip_ms=37.5"]),
    "doppler-real": (False, ["model.components=3", "model.phase_weight=0.3", "decision.miss_rate=0.2"]),
    "ren2017": (False, ["experiment=ren2017", "fit.paper_splits=0", "model.dims=[20,10]"]),
    "ren2017-iq": (True, ["experiment=ren2017", "fit.paper_splits=0"]),
}
PROFILES = {"hrrp": ["experiment=hrrp"], "lopez2015": ["experiment=lopez2015"]}
FLEET = ["sweep.azimuth_deg=[10,16,0.5]", "sweep.elevation_deg=[0]", "radar.bins=48", "radar.bandwidth_hz=80e6"]
FLEET += ["flights.frames=2", "flights.profiles=6", "flights.offset_bins=0", "flights.drift_bins=1"]


def recording(kind, seed, iq, rate=RATE):
    scene = Scene(sample_rate=rate, seconds=1.0, carrier_hz=1e9, snr_db=(5, 20), clutter_db=(-10, 0))
    signal = simulate(kind, seed + 1000 * (kind == "drone"), scene).numpy()
    return signal if iq else signal.real.copy()


def write_wav(path, signal, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    channels = np.column_stack([signal.real, signal.imag]) if np.iscomplexobj(signal) else signal
    soundfile.write(path, channels, rate, "FLOAT")


def freeze_doppler(name, iq, keys, scratch):
    for kind in ("bird", "drone"):
        for seed in range(12):
            rate = 2 * RATE if name == "doppler-real" and seed % 2 else RATE  # mixed rates switch the roll-off on
            write_wav(scratch / "train" / kind / f"{seed}.wav", recording(kind, seed, iq, rate), rate)
    run(["train", *keys, f"data.path={scratch / 'train'}", f"out={scratch}"])
    model = radarid.load(scratch)

    more = np.stack([recording(kind, 50, iq) for kind in ("bird", "drone")])
    for kind, signal in zip(("bird", "drone"), more, strict=True):
        write_wav(scratch / "more" / kind / "0.wav", signal)
    run(["train", f"checkpoint={scratch}", f"data.path={scratch / 'more'}", f"out={scratch / 'added'}"])

    size = model.clip_samples
    tone = np.exp(0.9j * np.arange(3 * size)) if iq else np.cos(0.9 * np.arange(3 * size))
    parts = [recording("bird", 70, iq)[: 15 * size], np.zeros(2 * size), recording("drone", 71, iq)[: 15 * size], tone]
    signal = np.concatenate(parts).astype(more.dtype)
    clips = torch.tensor(signal).view(-1, size)
    scores, probabilities, labels = model.decide(clips)

    write_wav(scratch / "new.wav", signal)
    run(["predict", f"checkpoint={scratch}", f"input={scratch / 'new.wav'}", f"output={scratch / 'labels.csv'}"])
    with (scratch / "labels.recordings.csv").open() as table:
        verdict = next(csv.DictReader(table))["label"]
    found = {"scores": scores, "probabilities": probabilities, "labels": labels, "verdict": verdict}
    return {"clips": clips, "more": more, "added_scores": radarid.load(scratch / "added")(clips)} | found


def freeze_profiles(keys, scratch):
    run(["simulate", "experiment=hrrp", *FLEET, f"out={scratch / 'data'}"])
    (scratch / "more").mkdir()
    (scratch / "data/train/wide-body").rename(scratch / "more/wide-body")
    run(["train", *keys, f"data.path={scratch / 'data/train'}", f"out={scratch}"])
    run(["train", f"checkpoint={scratch}", f"data.path={scratch / 'more'}", f"out={scratch / 'added'}"])

    files = [np.load(path) for path in sorted(scratch.glob("data/test/*/*.npz"))]
    profiles = torch.tensor(np.stack([file["profiles"] for file in files]))
    azimuth_deg = torch.tensor(np.stack([file["azimuth_deg"] for file in files]))
    profiles[1] = 0
    profiles[3] = torch.rand(profiles[3].shape, generator=torch.Generator().manual_seed(0))
    azimuth_deg[5] += 90
    model = radarid.load(scratch)
    _, _, labels, reasons = model.decide(profiles, azimuth_deg)
    more = {f"more_{key}": value for key, value in np.load(scratch / "more/wide-body/00.npz").items()}
    found = {"scores": model(profiles, azimuth_deg), "labels": labels, "reasons": reasons}
    added = {"added_scores": radarid.load(scratch / "added")(profiles, azimuth_deg)}
    return {"profiles": profiles, "azimuth_deg": azimuth_deg} | found | more | added


if __name__ == "__main__":
    if any(HERE.glob("*.ckpt")):
        sys.exit("These checkpoints are frozen, and are never made again.")
    for name in [*DOPPLER, *PROFILES]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            scratch = Path("run")
            if name in DOPPLER:
                arrays = freeze_doppler(name, *DOPPLER[name], scratch)
            else:
                arrays = freeze_profiles(PROFILES[name], scratch)
            shutil.copyfile(scratch / "model.ckpt", HERE / f"{name}.ckpt")
            np.savez_compressed(HERE / f"{name}.npz", **{key: np.asarray(value) for key, value in arrays.items()})
