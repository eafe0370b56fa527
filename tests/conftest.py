"""Fixtures import what they need themselves, so that the GPU tests run where only torch is installed."""

import os

# Tests run side by side, and threads that spin while they wait would starve each other. Torch reads this as it loads.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A folder with train/, test/, and run/ fitted on them with default settings."""
    from helpers import radarid, write_site

    root = tmp_path_factory.mktemp("site")
    train, test = write_site(root / "train"), write_site(root / "test", 2, seed=50)
    radarid("train", data__path=train, data__test_path=test, out=root / "run")
    return root


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """The same for the built-in aircraft, seen from azimuths -30° to 30°."""
    from helpers import radarid

    root = tmp_path_factory.mktemp("fleet")
    sweep = ["sweep.azimuth_deg=[-30,30,0.25]", "sweep.elevation_deg=[0]", "flights.frames=4"]
    radarid("simulate", *sweep, experiment="hrrp", out=root)
    radarid("train", experiment="hrrp", data__path=root / "train", data__test_path=root / "test", out=root / "run")
    return root
