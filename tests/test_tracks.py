"""Every target in the beam: detection, tracks, and what tables, fits and streams make of them."""

import io
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
import torch
from captures import TI_RANGE_STEP_M, write_ti
from cubes import KEYS, MODEL, RATE, Mover, beat, names_both, noise, simulate_cube
from helpers import QUICK_KEYWORDS, REAL, needs_real_data

import radarid
from radarid import InputError
from radarid.doppler import PulseFormat, PulseStream
from radarid.io.formats import read_contents
from radarid.io.options import PulseOptions, ReadOptions
from radarid.io.pulses import find_pulses
from radarid.signal.detection import FALSE_ALARMS_PER_LOOK, detect
from radarid.signal.following import Follower
from radarid.signal.gaps import FrameJoiner
from radarid.signal.pulses import PulseBlock
from radarid.signal.ranging import fmcw_cells
from radarid.sources.recordings import labelled_recordings, open_recording

PAIR = [Mover("bird", 8, 10, (3, 3)), Mover("drone", 24, 0, (-4, -4))]


@pytest.fixture(scope="module")
def model():
    return radarid.load(MODEL)


@pytest.fixture(scope="module")
def pair():
    return simulate_cube(PAIR, 1, 1.6, 32, receivers=4, wall_cell=16.3, wall_db=20)


def tones(rng, seconds, *targets, rate=1000, width=48):
    """Sweeps (pulses, 1, width) in noise. A target is a Doppler, an amplitude and a cell, which may vary in time."""
    time = np.arange(round(seconds * rate)) / rate
    sweeps = noise(rng, len(time), width)
    for hertz, amplitude, cell in targets:
        strength, cells = (one(time) if callable(one) else one + 0 * time for one in (amplitude, cell))
        sweeps += (strength * np.exp(2j * np.pi * hertz * time))[:, None] * beat(cells, width)
    return sweeps[:, None]


def courses_in(sweeps, rate=1000, times_s=None, **layout):
    follower = Follower(PulseFormat("fmcw", rate, sweeps.shape[2], receivers=sweeps.shape[1], **layout))
    times_s = np.arange(len(sweeps)) / rate if times_s is None else times_s
    pieces = follower.push(PulseBlock(torch.from_numpy(sweeps[:, None]), times_s)) + follower.flush()
    return sorted({piece.course for piece in pieces}, key=lambda course: course.number), pieces


@pytest.mark.parametrize(("receivers", "shared", "gain"), [(1, False, 1e-20), (4, False, 1), (4, True, 1e20)])
def test_false_alarms_keep_their_rate_at_any_level_and_whether_or_not_receivers_share_noise(receivers, shared, gain):
    sweeps = noise(np.random.default_rng(0), 400, 64, 1 if shared else receivers, 32) * np.ones((receivers, 1), "f")
    alarms = sum(map(len, detect(fmcw_cells(torch.from_numpy(sweeps) * gain))))
    assert alarms <= 4 * FALSE_ALARMS_PER_LOOK * 400
    tone = 0.5 * np.exp(2j * np.arange(64))[:, None, None] * beat(9.4, 32)
    found = detect(fmcw_cells(torch.from_numpy(sweeps[:20] + tone.astype(np.complex64)) * gain))
    assert [look[0].cell for look in found] == pytest.approx([9.4] * 20, abs=0.4)


def test_walls_rain_spurs_and_sidelobes_give_no_track():
    rng = np.random.default_rng(0)
    sweeps = tones(rng, 6, (0, 1000, 20.3), (2, 10, 30.0))
    rain = np.fft.ifft(np.fft.fft(noise(rng, 6000, 48), axis=0) * (abs(np.arange(6000) - 1200) < 300)[:, None], axis=0)
    sweeps[:, 0] += 10 * rain
    sweeps[::700] += 1000 * noise(rng, 9, 1, 48)  # another radar's chirp crosses ours
    assert courses_in(sweeps)[0] == []
    [course], _ = courses_in(tones(rng, 2, (200, 3000, 20.5)))
    assert course.cells_at(np.array([1000])) == pytest.approx(20.5, abs=0.1)
    assert len(courses_in(tones(rng, 1, (200, 3000, 1.5)))[0]) == 1  # whose sidelobes wrap round to the far end


def test_blades_with_no_body_line_are_detected():
    rng = np.random.default_rng(0)
    [course], _ = courses_in(tones(rng, 1, (0, lambda time: 0.5 * noise(rng, len(time)), 11.0), rate=8000), 8000)
    assert course.cells_at(np.array([4000])) == pytest.approx(11, abs=0.5)


def test_targets_keep_their_tracks_through_a_crossing_and_one_that_leaves_is_cut_off_there():
    crossing = (200, 3, lambda time: 4 + 7 * time), (-300, 1, lambda time: 34 - 7 * time)
    brief = 100, lambda time: 2.0 * ((time > 1.5) & (time < 2.5)), 43.0
    (one, two, three), _ = courses_in(tones(np.random.default_rng(0), 4, *crossing, brief))
    assert one.cells_at(np.array([0, 3999])) == pytest.approx([4, 32], abs=1)
    assert two.cells_at(np.array([0, 3999])) == pytest.approx([34, 6], abs=1)
    assert (three.first, three.stop) == (1250, 2750)


def test_a_lone_long_pause_ends_every_track_and_keeps_true_times():
    times_s = np.arange(2000) / 1000 + 7.0 * (np.arange(2000) >= 1010)
    (before, after), _ = courses_in(tones(np.random.default_rng(0), 2, (200, 2, 9.0)), times_s=times_s)
    assert (before.stop, after.first) == (1010, 1010)
    assert (before.clock.ends_s(np.array(1010)), after.clock.starts_s(np.array(1010))) == pytest.approx((1.01, 8.01))


def test_receivers_add_in_phase():
    rng, time = np.random.default_rng(0), np.arange(2000) / 1000
    own = np.exp(2j * np.pi * 210 * time)
    shares = []
    for receivers in (1, 4):
        bearing = np.exp(1j * np.outer(1 + time, np.arange(receivers)))  # which changes as the target crosses the beam
        echo = (0.5 * own[:, None] * bearing)[..., None] * beat(9.0, 32)
        _, pieces = courses_in(noise(rng, 2000, receivers, 32) + echo.astype(np.complex64))
        signal = (np.concatenate([piece.samples for piece in pieces]) * own.conj()).reshape(-1, 50)
        shares.append(signal.var(1).mean() / np.square(abs(signal.mean(1))).mean())
    assert shares[0] / shares[1] == pytest.approx(4, rel=0.2)


@pytest.mark.parametrize("size", [7, 100, 5000])
def test_a_tone_runs_on_unbroken_over_closed_gaps_in_pieces_of_any_size(size):
    pulses = np.arange(30, 1000)
    recorded = np.exp(0.7j * (pulses + 11.3 * (pulses // 64))) + 0.01 * noise(np.random.default_rng(0), 970)
    joiner = FrameJoiner(64, first=30)
    joined = np.concatenate([joiner.push(recorded[at : at + size], at + size >= 970) for at in range(0, 970, size)])
    assert np.angle(joined[1:] / joined[:-1]) == pytest.approx(np.full(969, 0.7), abs=0.06)


def test_events_name_a_bird_and_a_weaker_drone(model):
    assert sum(names_both(model, seed, 0) for seed in range(10)) >= 8


def test_a_cube_with_no_target_gives_no_event_and_says_why(model):
    found = radarid.predict(model, simulate_cube([], 0, 1.0)[0], **KEYS)
    assert found.events.empty and set(found.clips.reason) == {"no target detected"}
    [row] = found.recordings.itertuples()
    assert (row.label, row.reason, row.seconds) == ("unknown", "no target detected", 1) and np.isnan(row.track)


def test_a_stream_gives_the_scores_and_ranges_of_the_whole_in_blocks_of_any_size(model, pair):
    whole = radarid.predict(model, pair[0], **KEYS).clips
    stream = PulseStream(model, PulseFormat("fmcw", RATE, 32, receivers=4))
    news = [one for start in range(0, len(pair[0]), 1234) for one in stream.push(pair[0][start : start + 1234])]
    news += stream.flush()
    assert set(whole.track) == {1, 2}
    for track, rows in whole.groupby("track"):
        own = [one for one in news if one.track == track]
        scores = torch.cat([one.decisions.scores for one in own])
        np.testing.assert_allclose(scores, rows[["score_bird", "score_drone"]], atol=0.02)
        clips = np.arange(len(rows))
        np.testing.assert_allclose(own[0].timeline.ranges(clips, clips + 1)[1], rows.range_cell, atol=1e-3)
    with pytest.raises(InputError, match=r"expected pulses \(count, 1, 4, 32\)"):
        stream.push(pair[0][:, 0])


def as_ti(path, sweeps, frame_pulses, period, lanes=2):
    """A capture with two transmitters, which has only the first `frame_pulses` of each `period`."""
    kept = sweeps[np.arange(len(sweeps)) % period < frame_pulses]
    samples = np.stack([kept, kept * np.exp(2j)], 1)
    return write_ti(path, samples, RATE, frame_pulses, period / RATE, lanes)


@pytest.mark.parametrize(("frame_pulses", "period", "lanes"), [(128, 128, 2), (128, 160, 4), (900, 3200, 2)])
def test_a_ti_capture_gets_the_labels_of_its_plain_signals_at_true_times(
    model, pair, frame_pulses, period, lanes, tmp_path
):
    config = as_ti(tmp_path / "a.bin", pair[0], frame_pulses, period, lanes)
    found = radarid.predict(model, tmp_path / "a.bin", config=config)
    assert found.recordings.sort_values("range_m").label.tolist() == ["bird", "drone"]
    assert set(found.events.label) == {"bird", "drone"}
    for (_, rows), (_, cells) in zip(
        found.clips.sort_values("range_m").groupby("track", sort=False), pair[1], strict=True
    ):
        middles = ((rows.start_s + rows.end_s) / 2 * RATE).astype(int)
        np.testing.assert_allclose(rows.range_m, TI_RANGE_STEP_M * cells[middles], atol=0.5)
        assert rows.end_s.max() > 1.44
    if period > 2 * frame_pulses:  # each frame holds one clip, and no rate is measured across them
        assert sorted(set(found.clips.start_s)) == pytest.approx(0.2 * np.arange(8))
        assert (found.clips.end_s - found.clips.start_s).tolist() == pytest.approx([0.05] * 16)
        assert found.events.rate_hz.isna().all()


def test_frames_too_short_for_a_clip_are_refused_and_a_fit_on_them_takes_their_length(model, tmp_path):
    for seed in range(8):
        name, hertz = [("slow", 900), ("fast", 3000)][seed % 2]
        (tmp_path / name).mkdir(exist_ok=True)
        sweeps = tones(np.random.default_rng(seed), 1, (hertz, 2, 5.0), rate=RATE, width=16)
        config = as_ti(tmp_path / name / f"{seed}.bin", sweeps, 128, 640)
    with pytest.raises(InputError, match=r"7\.bin: its frames last 8 ms and have long gaps"):
        radarid.predict(model, config.with_suffix(".bin"), config=config)
    own = radarid.fit(tmp_path, config=config, centre=False, **QUICK_KEYWORDS)
    assert own.clip_samples == 128 and own.dwell is None and str(tmp_path) not in str(own.record.reading)
    found = radarid.predict(own, tmp_path, config=config).recordings
    assert found.label.tolist() == ["fast"] * 4 + ["slow"] * 4


def test_a_pipe_of_pulses_gives_the_events_of_the_file(model, pair, tmp_path, monkeypatch):
    config = as_ti(tmp_path / "a.bin", pair[0], 128, 160)
    radarid.write_predictions(model, tmp_path / "a.bin", config=config, output=tmp_path / "l.csv")
    of_file = pandas.read_csv(tmp_path / "l.events.csv")
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO((tmp_path / "a.bin").read_bytes())))
    radarid.write_predictions(model, "-", config=config, output=tmp_path / "l.csv")  # which replaces its own tables
    live = pandas.read_csv(tmp_path / "l.events.csv").dropna(subset="end_s").sort_values("track", ignore_index=True)
    assert len(live) == 2
    pandas.testing.assert_frame_equal(live.drop(columns="file"), of_file.drop(columns="file"), atol=0.01)


def test_a_labelled_cube_gives_its_strongest_track_on_the_files_own_clock(tmp_path):
    late = 200, lambda time: 6.0 * (time > 1.5), 9.0
    np.save(tmp_path / "a.npy", tones(np.random.default_rng(0), 4, (-300, 1, 30.0), late)[:, 0])
    (tmp_path / "manifest.csv").write_text("file,label,start,end\na.npy,late,1,3\n")
    [recording] = labelled_recordings(tmp_path, ReadOptions(sample_rate=1000, pulses=PulseOptions("fmcw")))
    [(samples, _)] = pickle.loads(pickle.dumps(recording)).blocks()
    assert np.isnan(samples).tolist() == [True] * 250 + [False] * 1750
    assert np.fft.fftfreq(1500, 1e-3)[abs(np.fft.fft(samples[500:])).argmax()] == 200
    folder = recording.open.spool.folder
    del recording
    assert not folder.exists()


def test_empty_cubes_are_a_background_of_their_own_length(model):
    figures = radarid.evaluate(model, background=[simulate_cube([], 0, 1.5)[0]], **KEYS).metrics
    assert (figures["false_alarms"], 3600 * figures["background_hours"]) == (0, pytest.approx(1.5))


def test_a_track_shorter_than_a_clip_keeps_a_row():
    signals = [
        np.exp(1j * (1 + index % 2) * np.arange(2000)) + noise(np.random.default_rng(index), 2000) for index in range(8)
    ]
    slow = radarid.fit(signals, ["a", "b"] * 4, sample_rate=1000, clip_ms=1000, centre=False, **QUICK_KEYWORDS)
    brief = tones(np.random.default_rng(0), 4, (100, lambda time: 2.0 * (abs(time - 2) < 0.12), 9.0))
    [row] = radarid.predict(slow, brief, pulses=KEYS["pulses"], sample_rate=1000).recordings.itertuples()
    assert (row.track, row.label, row.reason) == (1, "unknown", "shorter than a clip")


@pytest.mark.parametrize("lanes", [2, 4])
def test_the_lanes_of_a_lone_echo_are_told_from_the_samples(lanes, tmp_path):
    for seed in range(12):
        sweeps, _ = simulate_cube(
            [Mover("bird", 3.3 + seed)][: seed % 2], seed, 0.016, 64, 4, 5.2 + seed, 20 - 99 * (seed % 2)
        )
        options = ReadOptions(pulses=PulseOptions(config=str(as_ti(tmp_path / "a.bin", sweeps, 128, 128, lanes))))
        assert f"{lanes} lanes" in find_pulses(read_contents(tmp_path / "a.bin", options), options).notes[0]


def test_inspect_lists_the_tracks(pair, tmp_path):
    config = as_ti(tmp_path / "a.bin", pair[0][:8000], 128, 160)
    facts = radarid.inspect(tmp_path / "a.bin", config=config, output=tmp_path / "a.png")
    assert facts["Antennas"] == "2 transmitting, 4 receiving" and facts["Tracks"] == "2"
    assert facts["Frames"].startswith("128 pulses every 10 ms") and (tmp_path / "a.png").stat().st_size > 10_000


@needs_real_data
def test_an_a121_file_is_one_hands_iq_signal_at_its_true_length():
    recording = open_recording(REAL / "user-files" / "a121-tap.h5")
    assert (recording.iq, recording.sample_rate, recording.samples) == (True, 1000, 4512 * 16)
    assert recording.seconds == pytest.approx(79.54, abs=0.01)


def test_keys_for_pulses_are_used_or_refused_and_a_file_may_name_its_own_axes(model, pair, tmp_path):
    np.savez(tmp_path / "a.npz", echoes=fmcw_cells(torch.from_numpy(pair[0][:4000, 0])), axes="pulse,range", prf=RATE)
    found = radarid.predict(model, tmp_path / "a.npz", range_step_m=2.0).recordings
    assert found.track.tolist() == [1, 2] and found.range_m.tolist() == pytest.approx(2 * found.range_cell)
    with pytest.raises(InputError, match=r"data\.sample_rate=32000 would be ignored"):
        radarid.predict(model, tmp_path / "a.npz", sample_rate=2 * RATE)
    with pytest.raises(InputError, match=r"data\.range_step_m has no effect without pulses"):
        radarid.predict(model, pair[1][0][0], sample_rate=RATE, range_step_m=2.0)
