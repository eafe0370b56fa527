"""A model at a site: empty sky, other strengths, alarms and drift. The backgrounds are not those of the fit."""

import io
import json
import pickle
import sys
import warnings
from copy import copy, deepcopy
from itertools import islice

import numpy as np
import other_backgrounds
import pandas as pd
import pytest
import torch
from helpers import QUICK, QUICK_KEYWORDS, RATE, ROOT, hum, metrics_of, rows_of, write_wav
from helpers import radarid as command

import radarid
from radarid import InputError
from radarid.decision.options import DecisionOptions
from radarid.doppler import Scene, Stream, simulate
from radarid.doppler.simulation.targets import rod
from radarid.doppler.watch import EventRule

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the training recordings")
CLASSES = ("bird", "drone")
FLASH_HZ, BEAT_HZ = 80.0, 5.0


def target(kind, seed, seconds=3.0, snr_db=20, rate_hz=None):
    """A real return at unit power, from two rotor blades or from a wing, plus white noise."""
    rng = np.random.default_rng([seed, kind == "drone"])
    turns = (
        np.arange(round(seconds * RATE)) / RATE * (rate_hz or rng.uniform(0.8, 1.2) * BEAT_HZ * 16 ** (kind == "drone"))
    )
    if kind == "drone":
        reach = rng.uniform(2, 2.8) * np.cos(np.pi * (turns + rng.random()))
        echo = sum(rod(torch.tensor(side * reach), 1.0) for side in (1, -1)).numpy()
    else:
        echo = np.exp(1j * rng.uniform(20, 35) * np.sin(2 * np.pi * (turns + rng.random())))
    echo = (echo * np.exp(0.7j)).real
    return (echo - echo.mean()) / echo.std() + 10 ** (-snr_db / 20) * rng.standard_normal(len(echo))


def targets(seeds, classes=CLASSES, **sound):
    return [target(kind, seed, **sound) for kind in classes for seed in seeds], np.repeat(classes, len(seeds))


def fit(*data, **keywords):
    return radarid.fit(*data, sample_rate=RATE, **QUICK_KEYWORDS, **keywords)


def predict(model, signals, **keywords):
    return radarid.predict(model, signals, sample_rate=RATE, **keywords)


def sky(seed, seconds):
    """One site: wind over mains hum and noise."""
    wind, mains = (other_backgrounds.background(kind, 3, 400, RATE) for kind in ("wind", "hum"))
    mixed = (wind + 0.5 * mains)[seed * 100 * RATE :][: round(seconds * RATE)]
    return mixed + 0.5 * np.random.default_rng(seed).standard_normal(len(mixed))


def with_pass(background, kind, start_s, gain=3, **sound):
    signal, echo = background.copy(), gain * target(kind, 99, **sound)
    signal[round(start_s * RATE) :][: len(echo)] += echo
    return signal


@pytest.fixture(scope="module")
def model():
    return fit(*targets(range(20)))


@pytest.fixture(scope="module")
def at_site():
    return fit(*targets(range(20)), background=sky(0, 100))


@pytest.fixture(scope="module")
def checkpoint(at_site, tmp_path_factory):
    radarid.save(at_site, path := tmp_path_factory.mktemp("at_site") / "model.ckpt")
    return path


@pytest.mark.parametrize("kind", other_backgrounds.KINDS)
def test_empty_sky_is_unknown_with_a_reason_and_gives_no_drone(model, kind):
    found = predict(model, [other_backgrounds.background(kind, seed, 3, RATE) for seed in range(10)])
    assert (found.recordings.label == "unknown").mean() >= 0.9 and "drone" not in set(found.events.label)
    for table in (found.clips, found.recordings):
        assert ((table.label == "unknown") == (table.reason != "")).all()
    assert found.clips.score_drone.notna().all()


@pytest.mark.parametrize(("fitted_db", "tested_db"), [(20, 60), (20, -3), (0, 40)])
def test_one_fit_serves_far_weaker_and_far_stronger_targets(model, fitted_db, tested_db):
    model = model if fitted_db == 20 else fit(*targets(range(20), snr_db=fitted_db))
    signals, labels = targets(range(50, 60), snr_db=tested_db)
    assert (predict(model, signals).recordings.label == labels).mean() >= 0.9


def test_a_class_that_looks_like_background_still_works():
    def room(seed):
        return np.random.default_rng(seed).standard_normal(2 * RATE)

    model = fit([*map(room, range(6)), *(hum(300, seed, 2) for seed in range(6))], ["empty"] * 6 + ["fan"] * 6)
    found = predict(model, [*map(room, range(50, 60)), *(hum(300, seed, 2) for seed in range(50, 60))])
    assert found.recordings.label.tolist() == ["empty"] * 10 + ["fan"] * 10


def test_a_recording_shorter_than_a_dwell_falls_back_to_its_clips(model):
    signal = target("drone", 50, 0.6)
    found = predict(model, signal)
    assert found.clips.label.tolist() == model.decide(signal.reshape(-1, 200)).names.tolist()
    assert found.events[["start_s", "end_s", "label"]].to_numpy().tolist() == [[0, 0.6, "drone"]]


@pytest.mark.parametrize("gap_s", [0.1, 0.5, 1.0, 1.3])
def test_a_dropout_neither_hides_a_target_nor_makes_one(model, gap_s):
    signals = np.stack([target("drone", 50, 5), target("bird", 50, 5), sky(1, 5)])
    signals[:, 2 * RATE : round((2 + gap_s) * RATE)] = 0
    clips = predict(model, signals).clips
    labels = clips[clips.reason != "no signal"].groupby("file").label.agg(set)
    assert labels.tolist() == [{"drone"}, {"bird"}, {"unknown"}]


def test_a_dwell_is_as_long_as_the_training_recordings_allow():
    assert fit(*targets(range(6), seconds=0.6)).dwell_clips == 12
    assert fit(*targets(range(6), seconds=0.2)).dwell is None
    with pytest.raises(InputError, match=r"data\.background can't be used"):
        fit(*targets(range(6), seconds=0.2), background=sky(0, 10))


def test_a_pass_gives_one_event_with_its_confidence_and_rate(at_site):
    signal = with_pass(with_pass(sky(1, 30), "drone", 8, rate_hz=FLASH_HZ), "bird", 20, rate_hz=BEAT_HZ)
    events = predict(at_site, signal).events
    assert events.label.tolist() == ["drone", "bird"] and events.confidence.between(0.5, 1).all()
    np.testing.assert_allclose(events[["start_s", "end_s"]], [[8, 11], [20, 23]], atol=0.8)
    assert events.rate_hz[0] == pytest.approx(FLASH_HZ, rel=0.02)
    assert min(abs(events.rate_hz[1] / (BEAT_HZ * times) - 1) for times in (1, 2)) < 0.03  # a real one has no sign


def test_a_faint_drone_is_found_where_its_clips_hear_the_wind_as_a_bird(at_site):
    signal = with_pass(sky(1, 9), "drone", 3, gain=0.45)
    assert (at_site.decide(signal.reshape(-1, 200)[60:120]).names == "bird").mean() > 0.5
    assert predict(at_site, signal).events.label.tolist() == ["drone"]


def test_events_overlap_when_a_drone_and_a_bird_are_both_there(model):
    events = predict(model, with_pass(target("bird", 51, 9), "drone", 3, gain=1)).events.set_index("label")
    np.testing.assert_allclose(events.loc[["bird", "drone"], ["start_s", "end_s"]], [[0, 9], [3, 6]], atol=0.8)


def test_one_of_many_classes_gives_one_event():
    pitches = range(200, 1800, 200)
    model = fit([hum(pitch, seed, 3) for pitch in pitches for seed in range(8)], np.repeat(pitches, 8))
    assert predict(model, [hum(pitch, 50) for pitch in pitches]).events.label.tolist() == list(map(str, pitches))


def test_the_rate_of_false_alarms_sets_the_threshold_for_events_alone():
    model = fit(*targets(range(20)), background=other_backgrounds.site(0, 3, RATE, spell_s=2))
    rates = (1e-6, 1, 1000)
    asked = [DecisionOptions(false_alarms_per_hour=rate) for rate in rates]
    thresholds = [EventRule.of(copy(model).operate(options), 0.5).threshold for options in asked]
    assert thresholds[0] > thresholds[1] >= thresholds[2] == 0
    signals = [with_pass(sky(1, 5), "drone", 1, gain) for gain in np.geomspace(0.3, 3, 12)]
    strict, _, lenient = (predict(model, signals, false_alarms_per_hour=rate) for rate in rates)
    assert len(strict.events) < len(lenient.events) and strict.clips.equals(lenient.clips)


def test_a_rate_of_false_alarms_needs_background(model):
    for call in (lambda **k: predict(model, sky(0, 2), **k), lambda **k: fit(*targets(range(4)), **k)):
        with pytest.raises(InputError, match=r"data\.background"):
            call(false_alarms_per_hour=1)
    old = radarid.load(ROOT / "tests/frozen/format1/doppler-real.ckpt")
    with pytest.raises(InputError, match="Fit anew"):
        radarid.fit(checkpoint=old, background=sky(0, 40), sample_rate=old.sample_rate)


def test_one_class_and_background_are_enough(tmp_path):
    for seed in range(8):
        write_wav(tmp_path / "train" / "drone" / f"{seed}.wav", 0.1 * target("drone", seed))
    write_wav(tmp_path / "sky" / "0.wav", 0.1 * sky(0, 60))
    keys = {"data__path": tmp_path / "train", "out": tmp_path / "run"}
    with pytest.raises(InputError, match="only one class"):
        command("train", *QUICK, **keys)
    command("train", *QUICK, data__background=tmp_path / "sky", decision__false_alarms_per_hour=30, **keys)
    model, figures = radarid.load(tmp_path / "run"), metrics_of(tmp_path / "run")
    assert model.classes == ["drone"] and model.false_alarms_per_hour == 30 and figures["passes_found"] == 1
    assert "minutes of background can show" in (tmp_path / "run" / "report.html").read_text("utf-8")
    assert predict(model, with_pass(sky(1, 20), "drone", 8)).events.label.tolist() == ["drone"]
    clips = torch.tensor(np.stack([target("drone", 50), sky(1, 3)])).view(2, -1, 200)
    assert model(clips).shape == (2, 60, 1)
    assert (model.decide(clips).labels == 0).float().mean(1).tolist() == pytest.approx([1, 0], abs=0.1)


def test_the_statistics_of_dwells_add_up(model, at_site):
    first, second = targets(range(20)), targets(range(30, 34))
    more = {"sample_rate": RATE, "checkpoint": model}
    added = radarid.fit(*second, **more)
    at_once = radarid.fit(first[0] + second[0], [*first[1], *second[1]], afresh=True, batch_size=33, **more)
    dwells = torch.tensor(np.stack([target("drone", 50, 1, 0), target("bird", 50, 1), sky(1, 1)])).float()
    for part in ("log_probabilities", "presence"):
        one, other, old = (getattr(each.dwell(dwells), part) for each in (added, at_once, model))
        torch.testing.assert_close(one, other, atol=2e-3, rtol=2e-3)
        assert (one - old).abs().max() > 0.02
    longer = radarid.fit(checkpoint=at_site, background=sky(2, 50), sample_rate=RATE)
    assert 3600 * longer.background_hours == pytest.approx(150, abs=1.5)


def test_a_rate_of_false_alarms_goes_with_the_background_that_set_it(at_site, caplog):
    earlier = copy(at_site).operate(DecisionOptions(false_alarms_per_hour=3))
    afresh = radarid.fit(*targets(range(30, 34)), checkpoint=earlier, afresh=True, sample_rate=RATE)
    assert afresh.false_alarms_per_hour is None and "rate of false alarms is dropped" in caplog.text


def test_deciding_on_dwells_leaves_no_tensor_on_the_cpu(at_site):
    for model in (deepcopy(at_site), radarid.load(ROOT / "checkpoints" / "drone-bird.ckpt")):
        dwells = torch.empty(3, 20 * model.clip_samples, dtype=model.form.dtype, device="meta")
        assert all(part.is_meta for part in model.to("meta").decide_dwell_batch(dwells))


def test_evaluate_reports_alarms_and_what_unfamiliar_classes_were_called(at_site):
    signals = [with_pass(sky(1, 4), "drone", 0), sky(2, 4), target("bird", 50), hum(1500, 0)]
    labels = ["drone", "drone", "bird", "<whistle>"]
    report = radarid.evaluate(at_site, signals, labels, sample_rate=RATE, background=with_pass(sky(3, 36), "drone", 9))
    figures = report.metrics
    assert (figures["passes_found"], figures["time_to_detect_s"], figures["recordings"]) == (0.5, 1.0, 3)
    assert figures["false_alarms_per_hour"] == pytest.approx(100)
    assert figures["unfamiliar"]["<whistle>"] == {"verdicts": {"unknown": 1}, "clips": {"unknown": 30}, "events": {}}
    assert figures["unfamiliar"]["background"]["events"] == {"drone": 1}
    assert "<whistle>" not in report.html() and json.dumps(figures)
    assert radarid.evaluate(at_site, background=sky(3, 9), sample_rate=RATE).metrics["false_alarms_per_hour"] == 0


def test_predict_says_when_much_of_a_run_is_unlike_training(model, at_site):
    with warnings.catch_warnings(action="error"):
        predict(model, targets(range(50, 53))[0])
        predict(at_site, sky(1, 20))
    for each, signal in ((model, sky(1, 20)), (at_site, other_backgrounds.background("rain", 0, 20, RATE))):
        with pytest.warns(UserWarning, match="unlike the training recordings"):
            predict(each, signal)


@pytest.mark.parametrize("event_s", [0.5, 2])
@pytest.mark.parametrize("chunk", [333, 2000, 50_000])
def test_a_stream_gives_the_events_and_verdict_of_the_file(at_site, chunk, event_s):
    signal = with_pass(with_pass(sky(1, 12.3), "drone", 2, seconds=6), "bird", 10, seconds=2.3)
    whole, stream = predict(at_site, signal, event_s=event_s, batch_size=37), Stream(at_site, event_s=event_s)
    parts = [stream.push(part) for part in np.split(signal, range(chunk, len(signal), chunk))] + [stream.flush()]
    events = [event for part in parts for event in part.events if event.is_over]
    rows = [(event.start / 20, event.stop / 20, event.confidence, event.rate_hz) for event in events]
    np.testing.assert_allclose(rows, whole.events.drop(columns=["file", "label"]), rtol=1e-3)
    assert len(rows) == 2 and at_site.classes[stream.verdict().label] == whole.recordings.label[0]
    # The dwell that lies around a clip of a file is the last whole one 14 clips later.
    live, in_file = np.concatenate([part.names for part in parts]), whole.clips.label.to_numpy()
    assert ((live[20:] == "unknown") == (in_file[6:-14] == "unknown")).mean() > 0.98


@pytest.mark.parametrize("start_s", [4.0, 4.1, 4.26, 4.45])
def test_an_alarm_comes_within_a_second_and_a_half_of_a_strong_target(at_site, start_s):
    stream = Stream(at_site)
    for chunk in with_pass(sky(1, 8), "drone", start_s, gain=6).reshape(-1, 200):
        if any(at_site.classes[event.label] == "drone" for event in stream.push(chunk).events):
            break
    assert 0 < stream.seconds - start_s <= 1.5


@pytest.mark.parametrize("kind", ["drone", "sky"])
def test_a_streams_memory_is_flat(at_site, kind):
    stream, chunk, sizes = Stream(at_site), target("drone", 50, 20) if kind == "drone" else sky(1, 20), []
    for _ in range(2):
        for _ in range(10):
            stream.push(chunk)
        sizes.append(len(pickle.dumps(stream)))
    assert sizes[1] - sizes[0] < 400  # bytes, over 4,000 clips


class Recorder(io.RawIOBase):
    """A pipe that gives half a second at a time, and calls `between` before each."""

    def __init__(self, signal, between=lambda seconds: None):
        self.chunks, self.between = enumerate(signal.astype(np.float32).reshape(-1, RATE // 2)), between

    def readable(self):
        return True

    def readinto(self, buffer):
        for index, chunk in islice(self.chunks, 1):
            self.between(index / 2)
            buffer[: chunk.nbytes] = chunk.tobytes()
            return chunk.nbytes
        return 0


def live(monkeypatch, recorder, **keys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(recorder)))
    return command("predict", input="-", data__dtype="float32", data__sample_rate=RATE, **keys)


@pytest.mark.parametrize("stopped_s", [None, 7])
def test_a_live_run_writes_each_event_as_it_starts_and_ends(checkpoint, tmp_path, monkeypatch, stopped_s):
    def between(seconds):
        seen[seconds] = rows_of(tmp_path / "l.events.csv") if seconds else []
        if seconds == stopped_s:
            raise KeyboardInterrupt

    seen, signal = {}, with_pass(sky(1, 14), "drone", 4, seconds=4)
    for _ in range(2):  # it replaces its own tables
        live(monkeypatch, Recorder(signal, between), checkpoint=checkpoint, output=tmp_path / "l.csv")
    start, end = rows_of(tmp_path / "l.events.csv")
    assert (seen[3.5], seen[5.5]) == ([], [start]) and start["end_s"] == ""
    assert start["start_s"] == end["start_s"] and float(end["end_s"]) == pytest.approx(stopped_s or 8, abs=0.8)
    assert stopped_s or seen[11] == [start, end]


def test_a_key_prints_events_in_place_of_clips(checkpoint, tmp_path, monkeypatch, capsys):
    signal = with_pass(sky(1, 10), "drone", 4)
    live(monkeypatch, Recorder(signal), checkpoint=checkpoint, table="events")
    from_pipe = pd.read_csv(io.StringIO(capsys.readouterr().out))
    keys = {"checkpoint": checkpoint, "input": write_wav(tmp_path / "a.wav", signal), "table": "events"}
    command("predict", **keys)
    from_file = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(from_file) == ["file", "start_s", "end_s", "label", "confidence", "rate_hz"] and len(from_file) == 1
    pd.testing.assert_frame_equal(
        from_pipe.dropna().iloc[:, 1:].reset_index(drop=True), from_file.iloc[:, 1:], rtol=1e-3
    )
    with pytest.raises(InputError, match="table=events"):
        command("predict", output=tmp_path / "l.csv", **keys)


@pytest.mark.parametrize(("suffix", "iq"), [(".pt2", False), (".onnx", False), (".onnx", True)])
def test_an_export_decides_on_whole_dwells(at_site, tmp_path, suffix, iq):
    if iq:
        model = radarid.load(ROOT / "checkpoints" / "drone-bird.ckpt")
        returns = [simulate(kind, 0, Scene(seconds=1, snr_db=(15, 15))) for kind in CLASSES]
        dwells = torch.view_as_real(torch.stack([*returns, torch.randn_like(returns[0]), 0 * returns[0]]))
    else:
        model = at_site
        dwells = torch.tensor(np.stack([*targets([50], seconds=1)[0], sky(1, 1), np.zeros(RATE)])).float()
    dwells[1, 800:1600] = torch.nan
    radarid.export(model, tmp_path / f"a{suffix}", dwell=True, decisions=True)
    if suffix == ".onnx":
        session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "a.onnx")
        found = session.run(["scores", "probabilities", "labels"], {"dwells": dwells.numpy()})
    else:
        found = torch.export.load(tmp_path / "a.pt2").module()(dwells)
    assert found[2].tolist() == [0, 1, -1, -1]
    for exported, own in zip(found, model.decide_dwells(dwells), strict=True):
        np.testing.assert_allclose(exported, own, atol=2e-2, rtol=5e-2)


def test_a_pt2_gives_decisions_at_a_threshold_only_when_asked(tmp_path):
    model = radarid.load(ROOT / "tests/frozen/format1/ren2017.ckpt")
    clips = torch.tensor(np.load(ROOT / "tests/frozen/format1/ren2017.npz")["clips"]).float()
    radarid.export(model, tmp_path / "a.pt2", decisions=True, false_alarm_rate=0.6)
    labels = torch.export.load(tmp_path / "a.pt2").module()(clips)[2]
    assert labels.tolist() != model.decide(clips).labels.tolist()
    assert labels.tolist() == model.operate_at(false_alarm_rate=0.6).decide(clips).labels.tolist()
    with pytest.raises(InputError, match="no statistics of dwells"):
        radarid.export(model, tmp_path / "b.pt2", dwell=True)
