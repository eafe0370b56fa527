import shutil

import numpy as np
import pytest
import torch
import trimesh
from helpers import metrics_of, radarid, rows_of, scores_of

from radarid import InputError, load
from radarid.hrrp.profiles import resample, shifted
from radarid.sources import sweeps as simulated

SMALL = [
    "sweep.azimuth_deg=[10,30,0.5]",
    "sweep.elevation_deg=[0]",
    "radar.bins=64",
    "flights.frames=2",
    "flights.profiles=8",
]


def arrays_of(fleet, name="heavy/00.npz"):
    return dict(np.load(fleet / "test" / name))


def predicted(checkpoint, folder, **arrays):
    np.savez(folder / "a.npz", **arrays)
    radarid("predict", checkpoint=checkpoint, input=folder / "a.npz", output=folder / "l.csv")
    return rows_of(folder / "l.csv")


def test_the_built_in_aircraft_are_recognised_and_predict_agrees_with_the_module(fleet, tmp_path):
    assert metrics_of(fleet / "run")["accuracy"] >= 0.9
    arrays, model = arrays_of(fleet), load(fleet / "run")
    [row] = predicted(fleet / "run", tmp_path, **arrays)
    assert list(row)[:6] == ["file", "frame", "azimuth_deg", "label", "margin", "score_business-jet"]
    assert row["label"] == "heavy"
    scores = model(*(torch.tensor(arrays[key]) for key in ("profiles", "azimuth_deg", "elevation_deg")))
    np.testing.assert_allclose(scores_of([row])[0], scores, atol=1e-4)
    assert float(row["margin"]) == pytest.approx(float((-scores).exp().sort().values.diff()[0]), abs=1e-4)


def test_shifts_a_missing_aspect_and_another_range_step_are_all_borne(fleet, tmp_path):
    arrays = arrays_of(fleet)
    profiles, step_m = torch.tensor(arrays["profiles"]), float(arrays["range_step_m"])
    for changed in (
        arrays | {"profiles": shifted(profiles, 100 + 6 * torch.rand(len(profiles))).numpy()},
        {"profiles": arrays["profiles"]},
        arrays | {"profiles": resample(profiles, step_m, 0.2, 500).numpy(), "range_step_m": 0.2},
    ):
        assert [row["label"] for row in predicted(fleet / "run", tmp_path, **changed)] == ["heavy"]


def test_no_answer_comes_with_its_reason(fleet, tmp_path):
    arrays = arrays_of(fleet)
    for change, reason, scored in [
        ({"azimuth_deg": arrays["azimuth_deg"] + 120}, "does not cover", False),
        ({"elevation_deg": 45}, "does not cover", False),
        ({"profiles": 0 * arrays["profiles"]}, "no signal", False),
        ({"profiles": np.random.default_rng(0).rayleigh(size=(25, 324))}, "unlike every target", True),
    ]:
        [row] = predicted(fleet / "run", tmp_path, **arrays | change)
        assert row["label"] == "unknown" and reason in row["reason"] and bool(row["score_heavy"]) == scored
    with pytest.raises(InputError, match=r"a\.npz: has 300 range bins where the library has 324"):
        predicted(fleet / "run", tmp_path, profiles=arrays["profiles"][:, :300])
    assert rows_of(tmp_path / "l.csv") == [row]


def test_evidence_along_a_trajectory_outlasts_one_wrong_frame(fleet, tmp_path):
    parts = [dict(np.load(fleet / "train" / name / "00.npz")) for name in ("regional", "heavy")]
    parts[0]["profiles"][110:121] = parts[1]["profiles"][110:121]
    rows = predicted(fleet / "run", tmp_path, **parts[0])
    assert [row["frame"] for row in rows if row["label"] != "regional"] == ["10"]
    assert {row["track_label"] for row in rows} == {"regional"} == {rows_of(tmp_path / "l.recordings.csv")[0]["label"]}


def test_a_target_with_other_aspects_is_added_and_the_others_are_untouched(fleet, tmp_path):
    sweep = dict(np.load(fleet / "train/heavy/00.npz"))
    (tmp_path / "new" / "mirror").mkdir(parents=True)
    new = {"profiles": sweep["profiles"][:90, ::-1], "azimuth_deg": sweep["azimuth_deg"][:90] + 180}
    np.savez(tmp_path / "new/mirror/a.npz", **new)
    radarid("train", checkpoint=fleet / "run", data__path=tmp_path / "new", out=tmp_path)
    before, after = load(fleet / "run"), load(tmp_path)
    assert torch.equal(after.library.vectors[: len(before.library.vectors)], before.library.vectors)
    [row] = predicted(tmp_path, tmp_path, **{key: value[40:50] for key, value in new.items()})
    assert (row["label"], row["score_heavy"]) == ("mirror", "") and "heavy" in row["reason"]
    with pytest.raises(InputError, match="already"):
        radarid("train", checkpoint=tmp_path, data__path=tmp_path / "new", out=tmp_path)


def test_files_are_held_out_where_others_cover_their_aspects(fleet, tmp_path):
    for name in ("heavy", "regional"):
        (tmp_path / "in" / name).mkdir(parents=True)
        sweep = np.load(fleet / "train" / name / "00.npz")
        for index, rows in enumerate([slice(0, 120, 2), slice(1, None, 2)]):
            np.savez(
                tmp_path / "in" / name / f"{index}.npz",
                profiles=sweep["profiles"][rows],
                azimuth_deg=sweep["azimuth_deg"][rows],
            )
    radarid("train", experiment="hrrp", data__path=tmp_path / "in", out=tmp_path)
    figures = metrics_of(tmp_path)
    assert figures["tested_on"] == "held-out files" and 20 <= figures["frames"] < 30 and figures["accuracy"] > 0.9


def test_a_folders_manifest_gives_the_labels(fleet, tmp_path):
    shutil.copytree(fleet / "test" / "heavy", tmp_path / "in" / "monday")
    (tmp_path / "in/manifest.csv").write_text("file,label\nmonday/00.npz,heavy\nmonday/01.npz,heavy\n")
    radarid("evaluate", checkpoint=fleet / "run", data__test_path=tmp_path / "in", out=tmp_path)
    assert (metrics_of(tmp_path)["recordings"], metrics_of(tmp_path)["class_accuracy"]) == (2, {"heavy": 1})


def test_the_scores_are_differentiable(fleet):
    arrays = arrays_of(fleet)
    profiles = torch.tensor(arrays["profiles"]).double()
    frames = torch.stack([profiles, profiles[:1].expand(25, -1)]).requires_grad_()
    model, azimuths = load(fleet / "run"), torch.tensor(arrays["azimuth_deg"])
    [gradient] = torch.autograd.grad(model(frames, azimuths)[:, 1].sum(), frames)
    assert gradient.isfinite().all()
    assert (model(frames + 1e-3 * gradient, azimuths)[:, 1] > model(frames, azimuths)[:, 1]).all()


def test_lopez2015_prints_both_tables_for_files(fleet, tmp_path, capsys):
    for name in ("heavy", "regional"):
        shutil.copytree(fleet / "train" / name, tmp_path / "in" / name)
    radarid("train", experiment="lopez2015", data__path=tmp_path / "in", data__test_path=tmp_path / "in", out=tmp_path)
    figures = metrics_of(tmp_path)
    assert len(figures["paper"]) == 6 and figures["paper"]["f2 at 0.85"]["accuracy"] == figures["accuracy"] == 1
    assert "Recognition rates with F1" in capsys.readouterr().out and len(figures["duplicates"]) == 2


@pytest.fixture
def meshes(tmp_path):
    (tmp_path / "meshes").mkdir()
    for name, places in {"long": [-6, 1, 6], "short": [-2, 0, 3]}.items():
        balls = [trimesh.creation.icosphere(2, 0.4).apply_translation([x, 0, x / 3]) for x in places]
        trimesh.util.concatenate(balls).export(tmp_path / "meshes" / f"{name}.stl")
    return tmp_path / "meshes"


@pytest.mark.parametrize("experiment", ["hrrp", "lopez2015"])
def test_meshes_alone_make_a_recogniser(experiment, meshes, tmp_path, capsys):
    radarid("train", *SMALL, experiment=experiment, data__path=meshes, flights__aspect_error_deg=2, out=tmp_path)
    shown, figures = "".join(capsys.readouterr()), metrics_of(tmp_path)
    assert "long: 12.8 m long" in shown and "simulated against simulated" in shown and figures["accuracy"] == 1
    if experiment == "lopez2015":
        assert list(figures["robustness"]) == ["0.0", "1.0", "2.0"] and figures["robustness"]["0.0"]["30.0"] == 1


def test_a_mesh_that_the_model_has_is_refused_before_it_is_simulated(fleet, meshes, tmp_path):
    (meshes / "long.stl").rename(meshes / "heavy.stl")
    with pytest.raises(InputError, match=r"heavy\.stl: .*already"):
        radarid("train", *SMALL, checkpoint=fleet / "run", data__path=meshes, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_simulation_resumes_and_never_replaces_other_data(meshes, tmp_path, monkeypatch):
    calls, swept = [], simulated.swept

    def counted(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return swept(*arguments)

    monkeypatch.setattr(simulated, "PART", 10)
    monkeypatch.setattr(simulated, "swept", counted)
    keys = {"experiment": "hrrp", "data__path": meshes, "out": tmp_path / "out"}
    with pytest.raises(KeyboardInterrupt):
        radarid("simulate", *SMALL, **keys)
    for _ in range(2):
        radarid("simulate", *SMALL, **keys)
        assert len(calls) == 1 + 2 * 4
    assert [path.name for path in (tmp_path / "out/long").iterdir()] == ["sweep.npz"]
    radarid("simulate", *SMALL, "radar.bins=80", **keys)
    assert np.load(tmp_path / "out/long/sweep.npz")["profiles"].shape == (40, 80)
    np.savez(tmp_path / "out/long/sweep.npz", profiles=np.ones((2, 9)))
    with pytest.raises(InputError, match="won't be replaced"):
        radarid("simulate", *SMALL, **keys)


def test_a_model_remembers_the_window_that_its_fields_were_tapered_with(tmp_path):
    frequencies_hz = 3e9 + 5e6 * np.arange(32)
    for name in "ab":
        (tmp_path / "library" / name).mkdir(parents=True)
        field = torch.randn(12, 32, dtype=torch.complex64).numpy()
        np.savez(
            tmp_path / "library" / name / "0.npz",
            field=field,
            frequencies_hz=frequencies_hz,
            azimuth_deg=np.arange(12) / 6,
        )
    radarid("train", "radar.window=none", experiment="hrrp", data__path=tmp_path / "library", out=tmp_path / "run")
    scores = []
    for keys in ([], ["radar.window=none"], ["radar.window=hamming"]):
        radarid("predict", *keys, checkpoint=tmp_path / "run", input=tmp_path / "library", output=tmp_path / "l.csv")
        scores.append(scores_of(rows_of(tmp_path / "l.csv")).tolist())
    assert scores[0] == scores[1] != scores[2]
