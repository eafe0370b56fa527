"""Labels, profiles and meshes as people really keep them."""

import base64
import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
import trimesh
from helpers import hum, write_site, write_wav

import radarid
from radarid import InputError
from radarid.constants import SPEED_OF_LIGHT
from radarid.hrrp.geometry import area_vectors
from radarid.io.meshes import MeshOptions, open_mesh
from radarid.io.options import ReadOptions
from radarid.io.profiles import open_profiles
from radarid.sources.recordings import labelled_recordings
from radarid.training import DopplerData, ProfileData

PROFILES = np.random.default_rng(0).random((5, 12)).round(4)
FREQUENCIES = 9e9 + 1e7 * np.arange(32)
STEP_M = SPEED_OF_LIGHT / (2 * 32e7)


@pytest.mark.parametrize(
    ("columns", "times"),
    [
        ("t_start,t_end", "0.5,1"),
        ("StartTime,EndTime", "0.5,1"),
        ("onset,offset", "0.5,1"),
        ("From,To", "0.5,1"),
        ("start (ms),duration_s", "500,0.5"),
        ("offset,duration", "0.5,0.5"),
    ],
)
def test_a_manifests_times_are_known_by_any_usual_name(columns, times, tmp_path):
    write_wav(tmp_path / "a.wav", hum("bird", 0))
    (tmp_path / "Manifest.CSV").write_text(f"File Name,label,{columns},total\na.wav,bird,{times},9\n")
    assert [(track.first, track.samples) for track in labelled_recordings(tmp_path)] == [(2000, 2000)]


@pytest.mark.parametrize(("columns", "cause"), [("debut,fin", "named start and end"), ("start_sample,x", "not a time")])
def test_times_that_are_not_understood_never_put_a_file_in_two_classes(columns, cause, tmp_path):
    write_wav(tmp_path / "a.wav", hum("bird", 0))
    (tmp_path / "manifest.csv").write_text(f"file,label,{columns}\na.wav,bird,0,1\na.wav,drone,1,1.5\n")
    with pytest.raises(InputError, match=cause):
        labelled_recordings(tmp_path)


def test_folders_that_differ_in_case_are_one_class_also_against_a_model(site, tmp_path):
    write_site(tmp_path / "train", 2)
    write_wav(tmp_path / "train/Drone/9.wav", hum("drone", 9))
    assert DopplerData(tmp_path / "train").classes == ["bird", "drone"]
    write_site(tmp_path / "test", 1, 70, ("BIRD", "Drone"))
    assert radarid.evaluate(site / "run", tmp_path / "test").metrics["class_accuracy"] == {"bird": 1, "drone": 1}


def test_copies_count_once_and_one_in_two_classes_is_refused(tmp_path, caplog):
    write_site(tmp_path, 3)
    shutil.copytree(tmp_path / "bird", tmp_path / "bird/backup")
    soundfile.write(tmp_path / "drone/louder.flac", 1.5 * hum("drone", 100) + 0.1, 4000)
    write_wav(tmp_path / "drone/same-start.wav", np.append(hum("drone", 100)[:5000], hum("drone", 7)[:1000]))
    assert len(DopplerData(tmp_path).tracks) == 7 and "4 copies" in caplog.text
    shutil.copy(tmp_path / "bird/1.wav", tmp_path / "drone/x.wav")
    with pytest.raises(InputError, match=r"x\.wav: .*copy of .*1\.wav in 'bird'"):
        DopplerData(tmp_path)


def test_one_slow_file_does_not_set_the_band_unasked(tmp_path):
    write_wav(write_site(tmp_path) / "bird/slow.wav", hum("bird", 9, rate=1000), 1000)
    with pytest.raises(InputError, match=r"slow\.wav: .*data\.max_hz=500"):
        DopplerData(tmp_path)
    assert DopplerData(tmp_path, max_hz=500).form.sample_rate == 1000


def test_every_file_is_read_or_named_unless_it_is_paperwork(site, tmp_path, caplog):
    write_wav(tmp_path / "note.wav", hum("bird", 0))
    np.savetxt(tmp_path / "table.txt", np.column_stack([np.arange(6000) / 4000, hum("drone", 0)]))
    for name in ("README.md", "notes.txt", "weather.txt", "take.m4a"):
        (tmp_path / name).write_text("Recorded on the roof at 10, with 2 radars.\n" * 20)
    found = radarid.predict(site / "run", tmp_path).recordings
    assert found[["file", "label"]].values.tolist() == [["note.wav", "bird"], ["table.txt", "drone"]]
    assert "skipped take.m4a, weather.txt:" in caplog.text


def test_only_a_family_of_numbered_columns_holds_range_bins(tmp_path):
    table = pd.DataFrame(PROFILES).add_prefix("bin_").assign(range_m=5e3, snr_db=20, track2=1, azimuth_deg=range(5))
    table.to_csv(tmp_path / "a.csv", index=False)
    np.testing.assert_allclose(open_profiles(tmp_path / "a.csv").profiles, PROFILES, rtol=1e-6)


@pytest.mark.parametrize("padding_deg", [0, 170, np.nan])
def test_padding_counts_for_nothing_whatever_its_angles(padding_deg, fleet):
    model, frame = radarid.load(fleet / "run"), np.load(fleet / "test/heavy/00.npz")
    profiles = np.pad(frame["profiles"], ((3, 40), (0, 0)))
    azimuths = np.pad(frame["azimuth_deg"], (3, 40), constant_values=padding_deg)
    scores = model(frame["profiles"], frame["azimuth_deg"])
    torch.testing.assert_close(model(profiles, azimuths), scores, atol=1e-3, rtol=0)
    [row] = radarid.predict(model, profiles, azimuth_deg=azimuths).frames.itertuples()
    assert (row.score_heavy, row.azimuth_deg) == pytest.approx(
        (float(scores[1]), frame["azimuth_deg"].mean()), abs=1e-3
    )


def test_radians_are_converted_where_stated_and_refused_where_they_are_not(tmp_path):
    radians = np.deg2rad([0, 40, 80, 120, 160])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["profiles"], file["azimuth"], file["range_step"] = PROFILES, radians, 30
        file["azimuth"].attrs["units"], file["range_step"].attrs["units"] = "radians", "cm"
    track = open_profiles(tmp_path / "a.h5")
    assert [*track.azimuth_deg.tolist(), track.range_step_m] == pytest.approx([0, 40, 80, 120, 160, 0.3])
    for name in ("azimuth", "azimuth_deg"):
        np.savez(tmp_path / "a.npz", profiles=PROFILES, **{name: radians})
        with pytest.raises(InputError, match=r"radians.*azimuth_rad"):
            open_profiles(tmp_path / "a.npz")


def field(bins):
    return np.exp(-4j * np.pi * FREQUENCIES * bins * STEP_M / SPEED_OF_LIGHT)


def feko(theta, phi, vertical, horizontal, header=""):
    return "".join(
        f"#Frequency: {hertz:E}\n{header}#Incident Wave Direction: ({theta}, {phi})\n"
        '# "Theta" "Phi" "Re(Etheta)" "Im(Etheta)" "Re(Ephi)" "Im(Ephi)"\n'
        f"{theta} {phi} {a.real} {a.imag} {b.real} {b.imag}\n\n"
        for hertz, a, b in zip(FREQUENCIES, vertical, horizontal, strict=True)
    )


def seen(path, **options):
    """The azimuth, elevation and peak of a file's one profile."""
    track = open_profiles(path, ReadOptions(**options))
    return pytest.approx([float(track.azimuth_deg), float(track.elevation_deg), int(track.profiles.argmax()) - 16])


def test_a_solvers_angles_come_to_the_global_axes(tmp_path):
    (path := tmp_path / "a.ffe").write_text(feko(-80, 30, field(2), 0 * field(0)))
    assert seen(path) == [210, 10, 2]
    workplane = f"#Origin: (0, {-2 * STEP_M}, 0)\n#U-Vector: (0, 2, 0)\n#V-Vector: (-1, 0, 0)\n"
    path.write_text(feko(90, 0, field(2), 0 * field(0), workplane))
    assert seen(path) == [90, 0, 3]  # the origin adds to the way back alone


def test_a_file_with_both_polarisations_gives_the_one_asked_for(tmp_path):
    (path := tmp_path / "a.ffe").write_text(feko(90, 0, field(2), field(5) / 9) + feko(90, 0, field(6) / 9, field(-7)))
    assert [seen(path, polarisation=name) for name in ("VV", "HH", "HV")] == [[0, 0, 2], [0, 0, -7], [0, 0, 6]]
    with pytest.raises(InputError, match=r"both polarisations.*data\.polarisation"):
        open_profiles(path)
    table = np.zeros(
        32, [("values_block_0", complex, (2,)), ("IWaveTheta", float), ("IWavePhi", float), ("Freq", float)]
    )
    table["values_block_0"], table["Freq"], table["IWaveTheta"] = np.c_[field(1), field(4)], FREQUENCIES, -100
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["df/table"] = table
        file["df/table"].attrs["values_block_0_kind"] = np.bytes_(b"(lp0\nVHH\np1\naVVV\np2\na.")
    (path := tmp_path / "a.json").write_text(json.dumps({"monostatic_file": "data.h5", "frequency_units": "Hz"}))
    assert seen(path, polarisation="VV") == [180, -10, 4]


def area_of(path):
    mesh = open_mesh(path, MeshOptions())
    return float(area_vectors(mesh.vertices[mesh.faces]).norm(dim=-1).sum())


@pytest.mark.parametrize("first", range(4))
def test_a_concave_polygon_keeps_its_notch(first, tmp_path):
    for corners, area in [([(0, 0), (2, 1), (0, 2), (1, 1)], 1), ([(0, 0), (3, 0), (3, 1), (1, 1), (1, 3), (0, 3)], 5)]:
        count, points = len(corners), "".join(f"{x} 7 {z}\n" for x, z in corners)
        ring = np.roll(np.arange(count), first)
        vertices = "".join(f"v {line}\n" for line in points.splitlines())
        (tmp_path / "a.obj").write_text(f"{vertices}f {' '.join(f'{index - count}//1' for index in ring)}\n")
        header = f"ply\nformat ascii 1.0\nelement vertex {count}\n" + "".join(f"property float {c}\n" for c in "xyz")
        header += "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
        (tmp_path / "a.ply").write_text(f"{header}{points}{count} {' '.join(map(str, ring))}\n")
        assert [area_of(tmp_path / name) for name in ("a.obj", "a.ply")] == pytest.approx([area, area])


def test_gltf_fans_and_instances_are_all_there(tmp_path):
    arrays = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 0], [5, 0, 0], [1, 1, 1], [2, 2, 2]], "f4")
    instancing = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 1, "SCALE": 2}}}
    tree = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "extensions": instancing}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "mode": 6}]}],
        "accessors": [
            {"bufferView": 0, "byteOffset": 12 * start, "componentType": 5126, "count": count, "type": "VEC3"}
            for start, count in ((0, 4), (4, 2), (6, 2))
        ],
        "bufferViews": [{"buffer": 0, "byteLength": 96}],
        "buffers": [{"uri": "data:application/octet-stream;base64," + base64.b64encode(arrays).decode()}],
    }
    (path := tmp_path / "a.gltf").write_text(json.dumps(tree))
    assert area_of(path) == pytest.approx(1 + 4) and open_mesh(path, MeshOptions()).size_m == [7, 2, 0]


def test_a_mesh_that_is_too_small_or_cannot_be_read_is_not_left_out_in_silence(tmp_path):
    for name in "ab":
        trimesh.creation.box([40, 30, 9]).export(tmp_path / f"{name}.stl")
    with pytest.raises(InputError, match=r"a\.stl: .*one range bin.*mesh\.unit"):
        ProfileData(tmp_path, unit="mm")
    (tmp_path / "a.step").touch()
    assert ProfileData(tmp_path).classes == ["a", "b"]
    (tmp_path / "c.STEP").touch()
    with pytest.raises(InputError, match=r"c\.STEP: .*Export it"):
        ProfileData(tmp_path)
