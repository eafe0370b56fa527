"""Remake the demo checkpoints from simulation: python checkpoints/make.py"""

from pathlib import Path

import radarid

HERE = Path(__file__).parent

if __name__ == "__main__":
    radarid.save(radarid.fit(statistics_mb=0), HERE / "drone-bird.ckpt")
    sweep = {"azimuth_deg": [-30, 30, 0.25], "elevation_deg": [0]}
    radarid.save(radarid.fit(experiment="hrrp", sweep=sweep), HERE / "aircraft.ckpt")
