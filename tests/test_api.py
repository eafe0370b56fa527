"""The workflows from Python, on paths and on arrays."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from helpers import QUICK_KEYWORDS, RATE, ROOT, hum, metrics_of
from helpers import radarid as command

import radarid
from radarid import InputError
from radarid.config.effect import Effective
from radarid.config.keywords import with_keywords
from radarid.config.tree import experiment_config
from radarid.doppler import SRA, ComplexLogSpectrum, Evidence, Stream, simulate
from radarid.hrrp import SubspaceMatcher, align, range_profiles, scattered_field
from radarid.io.profiles import open_profiles
from radarid.sources.recordings import labelled_recordings, open_recording

CLIPS = torch.tensor(hum(600, 0)).float().view(-1, 200)


def signals_in(folder):
    files = sorted(folder.glob("*/*.wav"))
    return np.stack([soundfile.read(file, dtype="float32")[0] for file in files]), [file.parent.name for file in files]


def profiles_in(folder):
    """Arrays (files, profiles, ...) by their names, and each file's class."""
    files = sorted(folder.glob("*/*.npz"))
    keys = ("profiles", "azimuth_deg", "elevation_deg")
    return {key: np.stack([np.load(file)[key] for file in files]) for key in keys}, [file.parent.name for file in files]


@pytest.fixture
def nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.iterdir())


def test_recordings_as_arrays_a_folder_and_the_command_give_one_model(site, nothing_is_written, capsys):
    signals, labels = signals_in(site / "train")
    mixed = [4, 0, 5, 1, 2, 6, 3, 7]
    from_arrays = radarid.fit(list(torch.tensor(signals[mixed])), np.array(labels)[mixed], sample_rate=RATE)
    for model in (from_arrays, radarid.fit(site / "train")):
        assert torch.equal(model(CLIPS), radarid.load(site / "run")(CLIPS))
    assert capsys.readouterr() == ("", "")


def test_profiles_as_arrays_a_folder_and_the_command_give_one_model(fleet, nothing_is_written):
    arrays, labels = profiles_in(fleet / "train")
    rows = {key: np.concatenate(value) for key, value in arrays.items()}
    frames = profiles_in(fleet / "test")[0].values()
    for model in (
        radarid.fit(fleet / "train", experiment="hrrp"),
        radarid.fit(rows.pop("profiles"), np.repeat(labels, 240), **rows),
        radarid.fit(arrays.pop("profiles"), labels, experiment="hrrp", **arrays),
    ):
        assert torch.equal(model(*frames), radarid.load(fleet / "run")(*frames))


def test_a_saved_model_is_all_that_the_command_saves(site, tmp_path):
    model = radarid.fit(site / "train", miss_rate=0.1, unknown=False, channel=0, **QUICK_KEYWORDS)
    radarid.save(model, tmp_path / "new" / "a.ckpt")
    loaded = radarid.load(tmp_path / "new" / "a.ckpt")
    assert (loaded.threshold, loaded.rejects_unknown, loaded.record.reading["channel"]) == (model.threshold, False, 0)
    assert len(radarid.evaluate(loaded, site / "train").metrics["duplicates"]) == 8
    command("train", checkpoint=tmp_path / "new/a.ckpt", data__path=site / "test", out=tmp_path)
    assert torch.equal(radarid.load(tmp_path)(CLIPS), radarid.fit(site / "test", checkpoint=model)(CLIPS))
    assert model.record.summary["clips"] == {"bird": 120, "drone": 120}


@pytest.mark.parametrize("run", ["site", "fleet"])
def test_the_data_frames_are_the_csv_files(run, request, tmp_path):
    root = request.getfixturevalue(run)
    command("predict", checkpoint=root / "run", input=root / "test", output=tmp_path / "a.csv")
    found = radarid.predict(radarid.load(root / "run"), root / "test", output=tmp_path / "b.csv")
    tables = {"": found.clips, ".events": found.events} if run == "site" else {"": found.frames}
    for suffix, table in (tables | {".recordings": found.recordings}).items():
        assert (tmp_path / f"a{suffix}.csv").read_text() == (tmp_path / f"b{suffix}.csv").read_text()
        written = pd.read_csv(tmp_path / f"a{suffix}.csv", keep_default_na=False, na_values={"rate_hz": ""})
        pd.testing.assert_frame_equal(table, written, check_dtype=False, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("run", ["site", "fleet"])
def test_a_report_has_the_figures_of_the_command_from_files_and_arrays(run, request, nothing_is_written):
    root = request.getfixturevalue(run)
    report, written = radarid.evaluate(root / "run", root / "test"), metrics_of(root / "run")
    assert report.metrics == written
    assert "data:image/png" in report._repr_html_() and "<body" not in report._repr_html_()
    if run == "site":
        from_arrays = radarid.evaluate(root / "run", *signals_in(root / "test"), sample_rate=RATE)
    else:
        arrays, labels = profiles_in(root / "test")
        from_arrays = radarid.evaluate(root / "run", arrays.pop("profiles"), labels, **arrays)
    assert from_arrays.metrics == written


def test_one_signal_is_labelled_in_every_form_that_it_comes_in():
    model, signal = radarid.load(ROOT / "checkpoints/drone-bird.ckpt"), simulate("drone", 3)
    expected = model(signal.view(-1, 800))[:, 1]
    for form in (signal, signal.numpy(), [signal], signal[None], torch.view_as_real(signal).numpy(), signal.tolist()):
        found = radarid.predict(model, form, sample_rate=16_000)
        np.testing.assert_allclose(found.clips.score_drone, expected, atol=1e-3)
        assert found.events[["start_s", "end_s", "label"]].values.tolist() == [[0, 1.5, "drone"]]


def test_a_bad_input_is_named_and_thresholds_hold_for_one_call(site):
    model, noise = radarid.load(site / "run"), np.random.default_rng(0).standard_normal(4000)
    with pytest.warns(UserWarning, match="signal 1: .*shorter than one clip"):
        found = radarid.predict(model, [noise, noise[:50], np.zeros(400)], sample_rate=RATE, unknown=False)
    assert found.recordings.file.tolist() == ["signal 0", "signal 2"] and len(found.failures) == 1
    assert found.clips.label.eq("unknown").tolist() == [False] * 20 + [True] * 2
    assert model.rejects_unknown and radarid.predict(model, noise, sample_rate=RATE).events.empty


def test_train_tests_on_held_out_groups_and_writes_only_when_asked(site, tmp_path):
    signals, labels = signals_in(site / "train")
    groups = [0, 1, 1, 1, 2, 3, 3, 3]
    model, report = radarid.train(signals, labels, groups=groups, sample_rate=RATE, **QUICK_KEYWORDS)
    assert (report.metrics["tested_on"], report.metrics["recordings"]) == ("held-out recordings", 6)
    radarid.fit(signals, labels, groups=groups, sample_rate=RATE, out=tmp_path, **QUICK_KEYWORDS)
    assert metrics_of(tmp_path) == report.metrics and torch.equal(radarid.load(tmp_path)(CLIPS), model(CLIPS))


def test_a_clash_of_names_goes_to_data_and_then_to_the_recognisers_own_group():
    groups = ["data", "model", "match", "radar", "sweep", "trainer.max_steps"]
    keywords = {"method": "paper", "polarisation": "VV", "window": "hann", "radar": {"bins": np.int64(64)}}
    config = with_keywords(experiment_config("hrrp"), keywords | {"max_steps": 3}, Effective(groups, "hrrp"))
    assert (config.match.method, config.model.method) == ("paper", "search")
    assert (config.data.polarisation, config.radar.polarisation) == ("VV", "HH")
    assert (config.radar.window, config.radar.bins) == ("hann", 64)
    assert config.trainer == {"max_steps": 3}
    config = with_keywords(
        experiment_config("doppler"), {"window": 32, "path": "${a}", "fast_time": 8}, Effective(groups, "doppler")
    )
    assert (config.model.window, config.data.path, config.data.pulses.fast_time) == (32, "${a}", 8)


SIGNALS = np.stack([hum("bird", 0), hum("drone", 1)])
WRONG_CALLS = {
    "Did you mean max_hz": lambda run: radarid.fit(SIGNALS, "ab", maxhz=1),
    "Give sample_rate": lambda run: radarid.predict(run, SIGNALS[0]),
    "sample_rate=0 is out of range": lambda run: radarid.predict(run, SIGNALS[0], sample_rate=0),
    "arrays need labels": lambda run: radarid.fit(SIGNALS, sample_rate=RATE),
    "labels has 3 values for 2": lambda run: radarid.fit(SIGNALS, [0, 1, 1], sample_rate=RATE),
    r"labels\[1\] must be one name": lambda run: radarid.fit(SIGNALS, [0, np.nan], sample_rate=RATE),
    "only one class": lambda run: radarid.fit(SIGNALS, [1, 1], sample_rate=RATE),
    "labels go with arrays": lambda run: radarid.fit(run, ["a"]),
    "give their folder": lambda run: radarid.predict(run, ["a.wav", "b.wav"], sample_rate=RATE),
    "arrays are taken as they are": lambda run: radarid.predict(run, SIGNALS, sample_rate=RATE, swap_iq=True),
    "data.max_hz has no effect": lambda run: radarid.predict(run, SIGNALS, sample_rate=RATE, max_hz=1000),
    "data.clip_ms has no effect": lambda run: radarid.predict(run, SIGNALS, sample_rate=RATE, data={"clip_ms": 9}),
    "match.search_deg has no effect": lambda run: radarid.fit(SIGNALS, [0, 1], sample_rate=RATE, search_deg=3),
    "test_path would go unused": lambda run: radarid.fit(run, test_path=run),
    "settings are kept": lambda run: radarid.fit(SIGNALS, ["bird", "drone"], checkpoint=run, clip_ms=20),
    "expected a fitted model": lambda run: radarid.save(torch.nn.Linear(1, 1), run / "a.ckpt"),
    "experiment=ren is none of": lambda run: radarid.fit(experiment="ren"),
}


@pytest.mark.parametrize("message", WRONG_CALLS)
def test_a_wrong_call_says_what_to_change(message, site):
    with pytest.raises(InputError, match=message):
        WRONG_CALLS[message](site / "run")


def test_a_decision_names_its_classes_and_keeps_its_length(site, fleet):
    clips = torch.stack([CLIPS[0] * 0, torch.tensor(hum("drone", 1)[:200]).float()])
    decisions = radarid.load(site / "run").decide(clips)
    assert len(decisions) == 3 and pickle.loads(pickle.dumps(decisions)).names.tolist() == ["unknown", "drone"]
    frame = np.load(fleet / "test/heavy/00.npz")["profiles"]
    matches = radarid.load(fleet / "run").decide(frame)
    assert len(matches) == 4 and matches.names == "heavy"


@pytest.mark.parametrize("run", ["site", "fleet"])
def test_a_state_dict_carries_the_thresholds(run, request):
    model = radarid.load(request.getfixturevalue(run) / "run")
    twin, plain = type(model).from_settings(model.settings()), copy.deepcopy(model.state_dict())
    model.threshold, model.rejects_unknown = 0.123456789, False
    twin.load_state_dict(model.state_dict())
    assert (twin.threshold, twin.rejects_unknown) == (0.123456789, False)
    twin.load_state_dict(plain)
    assert twin.threshold != 0.123456789 and twin.rejects_unknown
    inputs = [CLIPS] if run == "site" else [torch.rand(5, 324), torch.zeros(5)]
    assert torch.equal(twin(*inputs), model(*inputs))


def awkward_forms(x):
    """The same values as arrays of every layout, and as views that torch itself finds awkward."""
    array = x.numpy()
    read_only = array.copy()
    read_only.flags.writeable = False
    offset = torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)
    flagged = x.conj().resolve_conj().conj() if x.is_complex() else torch.complex(x, -x).conj().imag
    return [array, array[::-1].copy()[::-1], array.astype(array.dtype.newbyteorder()), read_only, offset, flagged]


def test_arrays_and_awkward_views_work_wherever_a_tensor_does(fleet, recwarn):
    doppler, library = radarid.load(ROOT / "checkpoints/drone-bird.ckpt"), radarid.load(fleet / "run")
    clips, frames, features = simulate("bird", 0).view(-1, 800)[:4], torch.rand(2, 5, 324), torch.randn(40, 6)
    labels, faces = np.arange(40) % 2, np.array([[0, 1, 2]], np.uint32)
    for function, x in [
        (doppler, clips),
        (lambda x: doppler.decide(x).scores, torch.view_as_real(clips)),
        (lambda x: Stream(doppler).push(x).scores, clips.flatten()),
        (ComplexLogSpectrum(32), clips),
        (ComplexLogSpectrum(32), clips.real.clone()),
        (lambda x: SRA((2, 2)).fit(x, labels).distances(x), features),
        (lambda x: SubspaceMatcher().fit(x).curves(x), frames),
        (lambda x: library.decide(x, x[..., 0], x[..., 1]).costs, frames),
        (lambda x: library.on_grid(x, 0.2), frames),
        (align, frames),
        (range_profiles, clips),
        (lambda x: scattered_field(x, faces, [3e9], x[0], x[1]), torch.rand(3, 3)),
        (lambda x: torch.tensor(Evidence().add(x, labels).means()), features.softmax(1)),
    ]:
        for form in awkward_forms(x):
            torch.testing.assert_close(function(form), function(x), atol=2e-3, rtol=1e-3)
    assert not recwarn


def test_every_kind_of_track_pickles(site, fleet):
    for recording in (labelled_recordings(site / "train")[0].between(9, 99), open_recording(site / "test/bird/0.wav")):
        twin = pickle.loads(pickle.dumps(recording))
        assert twin.label == recording.label and np.array_equal(next(twin.blocks())[0], next(recording.blocks())[0])
    sweep = open_profiles(fleet / "train/heavy/00.npz")
    assert pickle.loads(pickle.dumps(sweep)).fingerprint() == sweep.fingerprint()
