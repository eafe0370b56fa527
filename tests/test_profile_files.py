import json

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch
import trimesh

from radarid import InputError
from radarid.constants import SPEED_OF_LIGHT
from radarid.io.folders import files_under
from radarid.io.meshes import MeshOptions, open_mesh
from radarid.io.options import ReadOptions
from radarid.io.profiles import ProfileFiles, open_profiles, write_profiles

PROFILES, AZIMUTHS = np.random.default_rng(0).random((5, 12)).round(4), np.arange(5.0)
FREQUENCIES = 9e9 + 1e7 * np.arange(32)
STEP_M = SPEED_OF_LIGHT / (2 * 32e7)


def field(bins):
    return np.exp(-4j * np.pi * FREQUENCIES * bins * STEP_M / SPEED_OF_LIGHT)


def peaks(path, **options):
    data = open_profiles(path, ReadOptions(**options))
    assert data.range_step_m == pytest.approx(STEP_M)
    return dict(zip(data.azimuth_deg.tolist(), (data.profiles.argmax(1) - 16).tolist(), strict=True))


def sweep():
    """A point 3 bins beyond the origin at azimuth 0, and 5 nearer at azimuth 10."""
    values = np.concatenate([field(3), field(-5)])
    return pd.DataFrame(
        {
            "Freq (GHz)": np.tile(FREQUENCIES, 2) / 1e9,
            "Angle": np.repeat([0, 10], 32),
            "Re": values.real,
            "Im": values.imag,
        }
    )


def test_profiles_read_alike_from_every_format(tmp_path):
    arrays = {"profiles": PROFILES, "azimuth_deg": AZIMUTHS, "range_step_m": 0.3}
    np.savez(tmp_path / "a.npz", **arrays | {"profiles": PROFILES * np.exp(1j * PROFILES)})
    scipy.io.savemat(tmp_path / "a.mat", {"flight": arrays})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(arrays)
    table = pd.DataFrame(PROFILES).add_prefix("bin").assign(Azimuth_Deg=AZIMUTHS, range_step_m=0.3)
    table.iloc[:, ::-1].to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    pd.DataFrame(PROFILES).assign(azimuth_deg=AZIMUTHS, range_step_m=0.3).to_csv(tmp_path / "b.csv", index=False)
    table.assign(**{"Time (ms)": 40 * AZIMUTHS, "Pulse no.": 1 + AZIMUTHS}).to_csv(tmp_path / "c.csv", index=False)
    for path in tmp_path.iterdir():
        data = open_profiles(path)
        np.testing.assert_allclose(data.profiles, PROFILES, rtol=1e-6, err_msg=path.name)
        assert (data.azimuth_deg.tolist(), data.range_step_m) == (AZIMUTHS.tolist(), 0.3)


def test_profiles_with_no_step_or_angles_survive_being_saved(tmp_path):
    np.savez(tmp_path / "a.npz", profiles=PROFILES)
    write_profiles(open_profiles(tmp_path / "a.npz"), tmp_path / "b.npz")
    again = open_profiles(tmp_path / "b.npz")
    assert again.range_step_m is None and not again.has_azimuth


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"data": PROFILES}, "no array named 'profiles'"),
        ({"profiles": PROFILES.T, "azimuth_deg": AZIMUTHS}, "transposed"),
        ({"profiles": PROFILES * [[1], [1], [np.nan], [1], [1]]}, "profile 2 has NaN"),
        ({"profiles": PROFILES, "azimuth_deg": [0, np.nan, 2, 3, 4]}, "azimuth_deg is NaN"),
        ({"profiles": 20 * np.log10(PROFILES)}, "decibels"),
        ({"field": field(1), "frequencies_hz": FREQUENCIES, "velocity_mps": 9.0}, "pulse_interval_s"),
    ],
)
def test_a_bad_file_of_profiles_is_named_with_its_cause(arrays, cause, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=rf"a\.npz: .*{cause}"):
        open_profiles(tmp_path / "a.npz")


def test_stepped_frequency_samples_are_compensated(tmp_path):
    moved = field(4 + 150 * 2e-4 * np.arange(32) / STEP_M)
    np.savez(
        tmp_path / "a.npz",
        field=moved[None],
        frequencies_hz=FREQUENCIES,
        azimuth_deg=[7],
        velocity_mps=150,
        pulse_interval_s=2e-4,
    )
    assert peaks(tmp_path / "a.npz") == {7: 4}


def test_a_table_of_fields_in_any_order_or_form(tmp_path):
    path, table = tmp_path / "a.csv", sweep()
    values = table.Re + 1j * table.Im
    polar = table.iloc[:, :2].assign(magnitude_db=0.0, phase_deg=np.angle(values, True))
    for form in (table, table.sample(frac=1, random_state=0), polar):
        form.to_csv(path, index=False)
        assert peaks(path) == {0: 3, 10: -5}
    table.iloc[:, :2].assign(HH_re=table.Re, HH_im=table.Im, VV_re=table.Re, VV_im=-table.Im).to_csv(path, index=False)
    assert peaks(path, polarisation="vv") == {0: -3, 10: 5}
    uneven = table.assign(**{"Freq (GHz)": np.tile(np.geomspace(9, 12, 32), 2)})
    for form, cause in [
        (pd.read_csv(path), r"data\.polarisation"),
        (table.drop(columns="Im"), "no phase"),
        (uneven, "uneven"),
        (table[1:], "once"),
    ]:
        form.to_csv(path, index=False)
        with pytest.raises(InputError, match=cause):
            open_profiles(path)


def test_feko_keeps_only_backscatter_in_the_polarisation_asked_for(tmp_path):
    blocks = [
        f"#Frequency: {hertz:E}\n#Incident Wave Direction: ( 8.0E+001, 3.0E+001)\n"
        '#  "Theta" "Phi" "Re(Etheta)" "Im(Etheta)" "Re(Ephi)" "Im(Ephi)"\n'
        f" 80 30 {a.real} {a.imag} {b.real} {b.imag}\n 80 31 1 0 1 0\n"
        for hertz, a, b in zip(FREQUENCIES, field(2) / 10, field(-7), strict=True)
    ]
    (path := tmp_path / "a.ffe").write_text("##File Type: Far field\n** a comment\n" + "\n".join(blocks))
    assert (peaks(path), peaks(path, polarisation="VV")) == ({30: -7}, {30: 2})
    assert open_profiles(path).elevation_deg.tolist() == [10]


def write_hfss(folder, name, bins, **changes):
    columns = [("values_block_0", complex, (1,)), ("IWaveTheta", float), ("IWavePhi", float), ("Freq", float)]
    table = np.zeros(32, columns)
    table["values_block_0"][:, 0] = field(bins)
    table["Freq"] = FREQUENCIES / 1e6
    with h5py.File(folder / f"{name}_data.h5", "w") as file:
        file["df/table"] = table
    path = folder / f"{name}_a.json"
    path.write_text(json.dumps({"monostatic_file": f"{name}_data.h5", "frequency_units": "MHz"} | changes, indent=1))
    return path


def test_an_hfss_export_is_read_after_a_move_and_its_faults_are_named(tmp_path):
    path = write_hfss(tmp_path, "HH", 2, monostatic_file="C:\\Users\\me\\HH_data.h5")
    assert peaks(path) == {0: 2} and files_under(tmp_path, ProfileFiles(None)) == [path]
    (tmp_path / "HH_data.h5").write_text("cut short")
    with pytest.raises(InputError, match=r"HH_a\.json: .*HH_data\.h5: can't be read"):
        open_profiles(path)
    with pytest.raises(InputError, match=r"HH_a\.json: frequency_units must be"):
        open_profiles(write_hfss(tmp_path, "HH", 2, frequency_units=None))
    path.write_text("// edited\n" + path.read_text())
    with pytest.raises(InputError, match=r"HH_a\.json: line 1 is not valid JSON"):
        open_profiles(path)


def test_an_hfss_export_counts_once(tmp_path):
    write_hfss(tmp_path, "HH", 1)
    write_hfss(tmp_path, "VV", 6)
    (tmp_path / "settings.json").write_text("{}")
    assert [peaks(path) for path in files_under(tmp_path, ProfileFiles("VV"))] == [{0: 6}]
    with pytest.raises(InputError, match=r"data\.polarisation"):
        files_under(tmp_path, ProfileFiles(None))


def test_an_mstar_chip_runs_away_from_the_radar(tmp_path):
    fields = "PhoenixHeaderLength= 00256\nNumberOfColumns= 16\nNumberOfRows= 24\n"
    fields += "TargetAz= 12.5\nMeasuredDepression= 17\nRangePixelSpacing= 0.2"
    header = f"\n[PhoenixHeaderVer01.04]\n{fields}\nRadarPosition= bottom\n[EndofPhoenixHeader]".encode().ljust(256)
    image = np.zeros((2, 24, 16), ">f4")
    image[0, 20, 8] = 1
    (path := tmp_path / "chip.015").write_bytes(header + image.tobytes())
    data = open_profiles(path)
    assert (int(data.profiles.argmax()), data.azimuth_deg.tolist(), data.range_step_m) == (3, [12.5], 0.2)
    path.write_bytes(header + image.tobytes()[:-4])
    with pytest.raises(InputError, match="truncated"):
        open_profiles(path)


@pytest.mark.parametrize("suffix", [".stl", ".obj", ".PLY", ".glb"])
def test_meshes_come_to_metres_and_our_axes(suffix, tmp_path):
    nose_down_y = trimesh.creation.cone(1000, 9000).apply_transform(
        trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0])
    )
    nose_down_y.apply_scale([1, 1, 2]).export(path := tmp_path / f"a{suffix}", suffix[1:].lower())
    mesh = open_mesh(path, MeshOptions("mm", "-y", "+x"), 100)
    assert mesh.size_m == pytest.approx([9, 4, 2])
    torch.testing.assert_close(mesh.vertices[mesh.vertices[:, 0].argmax()].float(), torch.tensor([4.5, 0, 0]))
    with pytest.raises(InputError, match="millimetres"):
        open_mesh(path, MeshOptions(), 100)
    for content in (b"", path.read_bytes()[:90]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"a{suffix}: "):
            open_mesh(path, MeshOptions())
