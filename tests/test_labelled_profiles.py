import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch

import radarid
from radarid import InputError
from radarid.config.schema import Config
from radarid.estimators import ProfileClassifier
from radarid.hrrp.geometry import aspect_angles
from radarid.io.options import ReadOptions
from radarid.io.profiles import open_profiles
from radarid.sources.arrays import Arrays
from radarid.sources.trajectories import ProfileReader

RNG = np.random.default_rng(0)
CODES = RNG.permutation(np.arange(24) % 2)
LABELS = np.array(["007", "None"])[CODES]
SHAPES = np.array([np.isin(np.arange(32), peaks) for peaks in ([10, 12, 20], [8, 15, 16, 17, 25])])
PROFILES = (0.02 + SHAPES[CODES] + 0.03 * RNG.random((24, 32))).round(4)
DECIBELS = 20 * np.log10(PROFILES)
READER = ProfileReader(Config(recogniser="hrrp"))


def saved(path, **arrays):
    path.parent.mkdir(exist_ok=True)
    np.savez(path, **arrays)
    return path


def table(path, **columns):
    pd.DataFrame(PROFILES).add_prefix("bin").assign(**columns).to_csv(path, index=False)
    return path


def assert_classes(path, labels=LABELS):
    tracks = READER.labelled(path)
    assert {track.label for track in tracks} == set(labels)
    for label in set(labels):
        own = torch.cat([track.profiles for track in tracks if track.label == label])
        np.testing.assert_allclose(own, PROFILES[labels == label], rtol=1e-5)


@pytest.fixture(scope="module")
def model():
    return radarid.fit(DECIBELS, LABELS, experiment="hrrp", scale="dB")


def test_every_scale_gives_the_same_amplitudes(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("profiles", data=DECIBELS).attrs["units"] = "dB"
    pd.DataFrame(DECIBELS).add_prefix("bin").add_suffix(" (dB)").to_csv(tmp_path / "a.csv")
    for path, scale in [
        (saved(tmp_path / "a.npz", profiles=DECIBELS), "DB"),
        (saved(tmp_path / "b.npz", profiles=PROFILES**2), "power"),
        (saved(tmp_path / "c.npz", profiles_db=DECIBELS), None),
        (saved(tmp_path / "d.npz", profiles_power=PROFILES**2), None),
        (tmp_path / "a.h5", None),
        (tmp_path / "a.csv", None),
    ]:
        np.testing.assert_allclose(open_profiles(path, ReadOptions(scale=scale)).profiles, PROFILES, rtol=1e-5)
    silent = saved(tmp_path / "e.npz", profiles_db=[[-np.inf, 0, 20], [0, 0, 0]])
    assert open_profiles(silent).profiles.tolist() == [[0, 1, 10], [0, 0, 0]]


@pytest.mark.parametrize(
    ("arrays", "scale", "message"),
    [
        ({"profiles": DECIBELS}, None, "data.scale=db"),
        ({"profiles": DECIBELS}, "power", "negative power"),
        ({"profiles": 1e4 * PROFILES}, "db", "too much for decibels"),
        ({"profiles": 1j * PROFILES}, "db", "would be ignored"),
        ({"profiles_db": DECIBELS}, "power", "the file states db"),
        ({"field": 1j * PROFILES, "frequencies_hz": 9e9 + 1e7 * np.arange(32)}, "db", "would be ignored"),
        ({"profiles": PROFILES}, "linear", "one of amplitude, power, db"),
    ],
)
def test_a_scale_that_cannot_be_right_is_refused(tmp_path, arrays, scale, message):
    with pytest.raises(InputError, match=message):
        radarid.inspect(saved(tmp_path / "a.npz", **arrays), scale=scale)


@pytest.mark.parametrize("experiment", ["doppler", "hrrp"])
def test_a_scale_is_refused_for_doppler_and_for_simulation(experiment):
    with pytest.raises(InputError, match=r"data\.scale has no effect"):
        radarid.fit(experiment=experiment, scale="db")


def test_rows_are_predicted_in_order_on_the_remembered_scale_unless_the_file_shows_its_own(model, tmp_path):
    for profiles in (DECIBELS, 1j * PROFILES):
        path = saved(tmp_path / "a.npz", profiles=profiles, labels=LABELS)
        assert radarid.predict(model, path, unknown=False).frames["label"].tolist() == LABELS.tolist()
    assert len(radarid.predict(model, path, frame_profiles=12).frames) == 2


def test_the_estimator_applies_its_scale_to_what_it_predicts():
    noisy = PROFILES + 0.1 * PROFILES[::-1, ::-1]
    on_powers = ProfileClassifier(scale="power").fit(PROFILES**2, LABELS).decision_function(noisy**2)
    on_amplitudes = ProfileClassifier().fit(PROFILES, LABELS).decision_function(noisy)
    np.testing.assert_allclose(on_powers, on_amplitudes, atol=1e-2)


def test_labels_read_alike_from_every_format(tmp_path):
    scipy.io.savemat(tmp_path / "cells.mat", {"set": {"profiles": PROFILES, "class": LABELS.astype(object)}})
    scipy.io.savemat(tmp_path / "chars.mat", {"profiles": PROFILES, "target": LABELS})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["profiles"], file["labels"] = PROFILES, LABELS.astype(object)
    with h5py.File(tmp_path / "v73.mat", "w") as file:
        file["profiles"], file["labels"] = PROFILES.T, np.uint16([list(f"{n:4}".encode()) for n in LABELS]).T
        file["labels"].attrs["MATLAB_class"] = np.bytes_("char")
    saved(tmp_path / "a.npz", profiles=PROFILES, y=LABELS.astype("S"))
    table(tmp_path / "a.csv", Label=LABELS)
    for path in tmp_path.iterdir():
        assert_classes(path)
    assert_classes(saved(tmp_path / "b.npz", profiles=PROFILES, y=CODES[:, None] * 1.0), CODES.astype(str))
    assert_classes(table(tmp_path / "b.csv", y=CODES), CODES.astype(str))


@pytest.mark.parametrize(
    ("labels", "message"),
    [(LABELS[:5], "each of its 24"), (LABELS.astype(object), "astype"), ([*LABELS[1:], ""], "23 has no label")],
)
def test_labels_that_cannot_be_used_are_refused(tmp_path, labels, message):
    with pytest.raises(InputError, match=message):
        READER.labelled(saved(tmp_path / "a.npz", profiles=PROFILES, labels=labels))


def test_only_labelled_rows_with_no_aspects_are_single_frames_in_several_groups(tmp_path):
    tracks = READER.labelled(saved(tmp_path / "a.npz", profiles=PROFILES, labels=LABELS))
    assert [track.frame_profiles for track in tracks] == [1] * 8 and len({track.group for track in tracks}) == 8
    path = saved(tmp_path / "b.npz", profiles=PROFILES, labels=np.sort(LABELS), azimuth_deg=np.zeros(24))
    for tracks in (READER.labelled(path), READER.open(path)):
        assert [len(track.frames(2.5)) for track in tracks] == [1, 1]
    assert {track.frame_profiles for track in READER.labelled(Arrays(PROFILES, LABELS))} == {1}
    assert {track.frame_profiles for track in READER.labelled(Arrays(PROFILES, "jet"))} == {None}


@pytest.mark.parametrize("labels", [LABELS, "prop"])
def test_labels_that_contradict_the_folder_are_refused(tmp_path, labels):
    saved(tmp_path / "prop/a.npz", profiles=PROFILES, label="Prop")
    saved(tmp_path / "jet/a.npz", profiles=PROFILES, labels=labels)
    with pytest.raises(InputError, match="is given as 'jet'"):
        READER.labelled(tmp_path)


@pytest.mark.parametrize(
    ("position", "attitude", "aspect"),
    [
        ((0, 9, 0), (180, 0, 0), (0, 0)),
        ((0, 9, 0), (0, 0, 0), (180, 0)),
        ((9, 0, 0), (0, 0, 0), (90, 0)),  # flying north, with the radar to the west and so on its left
        ((0, 9, 9), (90, 0, 0), (270, -45)),
        ((9, 0, 0), (270, 10, 0), (0, -10)),
        ((9, 0, 0), (0, 0, 30), (90, -30)),  # the left wing rises, and shows the radar its underside
        ((0, 9, 0), (180, 45, 90), (270 + 45, 0)),
    ],
)
def test_aspects_follow_from_position_and_attitude(position, attitude, aspect):
    azimuth, elevation = aspect_angles(torch.tensor(position).double(), *torch.tensor(attitude).double())
    assert ((float(azimuth) + 1) % 360 - 1, float(elevation)) == pytest.approx(aspect, abs=1e-9)


def test_every_form_of_a_track_gives_the_same_aspects(tmp_path):
    east, north, up = np.linspace(-3000, 3000, 24), np.full(24, 4000.0), np.full(24, 1000.0)
    position, ground = np.c_[east, north, up], np.hypot(east, north)
    polar = {"range_km": np.hypot(ground, up) / 1e3, "bearing_rad": np.arctan2(east, north)}
    for path in [
        table(tmp_path / "a.csv", x=east, y=north, z=up, heading_deg=90),
        table(tmp_path / "b.csv", **polar, altitude_ft=up / 0.3048, course=90),
        table(tmp_path / "c.csv", east_m=east, north_m=north, up_m=up, vx=200, vy=0),
        saved(tmp_path / "a.npz", profiles=PROFILES, position_m=position),
    ]:
        track = open_profiles(path)
        np.testing.assert_allclose(track.profiles, PROFILES, rtol=1e-5)
        np.testing.assert_allclose(track.azimuth_deg, np.rad2deg(np.arctan2(-north, -east)) % 360, atol=0.01)
        np.testing.assert_allclose(track.elevation_deg, -np.rad2deg(np.arctan2(up, ground)), atol=0.01)
    assert radarid.inspect(tmp_path / "a.csv")["Aspects"] == "worked out from the position and the heading"
    stated = open_profiles(saved(tmp_path / "b.npz", profiles=PROFILES, position_m=position, azimuth_deg=7))
    assert stated.azimuth_deg.tolist() == [7] * 24
    level = open_profiles(saved(tmp_path / "c.npz", profiles=PROFILES, position_m=position[:, :2]))
    assert level.has_azimuth and level.elevation_deg.isnan().all()


@pytest.mark.parametrize("position", [np.ones((24, 3)), RNG.random((24, 3))])
def test_positions_that_are_no_path_give_no_aspects(tmp_path, position):
    assert not open_profiles(saved(tmp_path / "a.npz", profiles=PROFILES, position_m=position)).has_azimuth
