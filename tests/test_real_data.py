"""Figures on public recordings. They run where those lie beside the checkout, in shared/data."""

import numpy as np
import pytest
import torch
from helpers import REAL, metrics_of, needs_real_data, radarid, rows_of, scores_of

from radarid import InputError, evaluate, load, predict
from radarid.hrrp.profiles import shifted
from radarid.io.profiles import open_profiles
from radarid.sources.recordings import open_recording
from radarid.training.error_rates import detection_rates

pytestmark = needs_real_data
FILES = REAL / "user-files"


def trained(name, out, *extra):
    radarid("train", *extra, data__path=REAL / name / "train", data__test_path=REAL / name / "test", out=out)
    return metrics_of(out)


def test_drones_and_birds(tmp_path):
    figures = trained("drone-bird", tmp_path, "data.max_hz=2000", "data.positive=drone")
    assert figures["eer"] < 0.002 and figures["unknown_rate"] < 0.05 and figures["recording_accuracy"] >= 0.96
    radarid("predict", checkpoint=tmp_path, input=REAL / "drone-bird/test", output=tmp_path / "l.csv")
    rows = rows_of(tmp_path / "l.csv")
    is_drone = np.array([row["file"].startswith("drone/") for row in rows])
    assert detection_rates(np.diff(scores_of(rows))[:, 0], is_drone)["eer"] == pytest.approx(figures["eer"], abs=1e-5)
    tones = torch.sin(
        2 * torch.pi * (torch.linspace(30, 1970, 500)[:, None] * torch.arange(200) / 4000 + torch.rand(500, 1))
    )
    for clips in (torch.randn(500, 200), tones):
        assert (load(tmp_path).decide(clips).labels < 0).float().mean() > 0.9
    weak = evaluate(tmp_path, REAL / "drone-bird-0db/test").metrics
    assert weak["eer"] <= 0.09 and weak["recording_accuracy"] >= 0.88
    with pytest.warns(UserWarning, match="unlike the training"):
        assert set(predict(tmp_path, REAL / "traffic", channel=0).recordings.label) == {"unknown"}


def test_the_papers_recipe_on_drones_and_birds(tmp_path):
    assert (
        trained("drone-bird", tmp_path, "data.max_hz=2000", "experiment=ren2017", "fit.paper_splits=0")["eer"] <= 0.07
    )


def test_drones_and_birds_in_noise(tmp_path):
    figures = trained("drone-bird-0db", tmp_path, "data.max_hz=2000")
    assert figures["eer"] <= 0.093 and figures["recording_accuracy"] >= 0.88
    assert evaluate(tmp_path, REAL / "drone-bird/test").metrics["recording_accuracy"] >= 0.9


def test_rotor_tags(tmp_path):
    assert trained("rotor-tags", tmp_path, "data.sample_rate=5000")["accuracy"] >= 0.95
    with pytest.raises(InputError, match=r"\.mat: .*data\.sample_rate"):
        trained("rotor-tags", tmp_path)


def test_gestures_need_no_settings(tmp_path):
    assert trained("gestures", tmp_path)["recording_accuracy"] >= 0.96


def test_vehicles(tmp_path):
    root = REAL / "mstar-profiles"
    for path in root.glob("test/*/*.npz"):
        arrays = dict(np.load(path))
        arrays["profiles"] = shifted(
            torch.tensor(arrays["profiles"]), 6 * torch.rand(len(arrays["profiles"])) - 3
        ).numpy()
        (tmp_path / "jittered" / path.parent.name).mkdir(parents=True, exist_ok=True)
        np.savez(tmp_path / "jittered" / path.parent.name / path.name, **arrays)
    radarid("train", experiment="hrrp", data__path=root / "library", data__frame_deg=10, out=tmp_path)
    for folder, least in [(root / "test", 0.97), (root / "test-misaligned", 0.95), (tmp_path / "jittered", 0.96)]:
        radarid("evaluate", checkpoint=tmp_path, data__test_path=folder, out=tmp_path / "e")
        assert metrics_of(tmp_path / "e")["accuracy"] >= least


def test_users_recordings_need_no_options():
    table, workspace, bus = (open_recording(FILES / name) for name in ("bird4.csv", "bird4.mat", "bus-cw.wav"))
    assert (table.sample_rate, workspace.sample_rate, bus.sample_rate) == (10_000, 10_000, 44_100)
    np.testing.assert_allclose(next(table.blocks())[0], next(workspace.blocks())[0][1:])
    with pytest.raises(InputError, match=r"bird2-damaged\.mat: .*damaged"):
        open_recording(FILES / "bird2-damaged.mat")


def test_the_hfss_sphere_off_the_axis_moves_as_its_geometry_says():
    data = open_profiles(FILES / "hfss/HH_Spheres_ISAR2D.json")
    ranges_m, azimuth = (torch.arange(181) - 90) * data.range_step_m, data.azimuth_deg.deg2rad()
    found_m = ranges_m[(data.profiles * (ranges_m < -1)).argmax(1)]
    front_m = -(3 * azimuth.cos() + 5 * azimuth.sin() + 0.2)  # Ansys's model has it at (3, 5, 0), of radius 0.2
    assert (found_m - front_m).abs().max() < 0.6 * data.range_step_m


def test_the_feko_boat_is_long_from_ahead_and_one_flash_from_abeam():
    data = open_profiles(FILES / "boat.ffe")
    assert data.profiles.shape == (3, 150) and data.azimuth_deg.tolist() == [0, 45, 90]
    ahead, _, abeam = (
        float(np.ptp(np.flatnonzero(p > 0.2 * p.max()))) * data.range_step_m for p in data.profiles.numpy()
    )
    assert ahead > 10 and abeam < 3


def test_the_mstar_chip_has_its_shadow_beyond_the_tank():
    [profile] = open_profiles(FILES / "T72_HB03787.015").profiles
    assert abs(int(profile.argmax()) - 64) < 15 and profile[80:100].mean() < 0.8 * profile[20:40].mean()
