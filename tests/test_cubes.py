import io
import itertools
import tracemalloc

import h5py
import numpy as np
import pytest
import scipy.io
from captures import A121_STEP_M, TI_RANGE_STEP_M, ti_words, write_a121, write_ti
from helpers import REAL, needs_real_data

from radarid import InputError
from radarid.io.contents import Contents, OnDisk
from radarid.io.folders import files_under
from radarid.io.formats import npy, read_contents
from radarid.io.options import PulseOptions, ReadOptions
from radarid.io.pipe import pulse_blocks
from radarid.io.pulses import find_pulses, holds_pulses
from radarid.io.signals import find_signal

RATE, WIDTH = 4000, 64
ALL_AXES = ["frame", "pulse", "transmitter", "receiver", "fast", "iq"]


def noise(*shape):
    return np.random.default_rng(0).standard_normal((*shape, 2)) @ [1, 1j]


def echo(cell, transmitters=1, receivers=1):
    antennas = np.arange(transmitters * receivers).reshape(transmitters, receivers, 1)
    return np.exp(2j * np.pi * cell * np.arange(WIDTH) / WIDTH + 0.37j * cell * antennas)


def turning(pulses, cycles):
    return np.exp(2j * np.pi * cycles * np.arange(pulses))[:, None, None, None]


def scene(pulses=96, transmitters=1, receivers=1):
    """Whole-numbered sweeps with a peak of 8,000: a moving target, clutter and noise."""
    clutter = sum(10 * echo(cell, transmitters, receivers) for cell in (5.2, 14.3, 27.6))
    sweeps = turning(pulses, 0.11) * echo(20.4, transmitters, receivers) + clutter
    sweeps = sweeps + 0.3 * noise(*sweeps.shape)
    return sweeps * 8000 / np.abs(sweeps).max()


def options(sample_rate=RATE, **keys):
    outer = {key: keys.pop(key) for key in list(keys) if key in ReadOptions.__dataclass_fields__}
    return ReadOptions(sample_rate, pulses=PulseOptions(**keys), **outer)


def opened(source, **keys):
    given = options(**keys)
    contents = Contents({"samples": source}) if isinstance(source, np.ndarray) else read_contents(source, given)
    return find_pulses(contents, given)


def holds(pulses, expected):
    samples = pulses.block(0, pulses.total).samples.numpy()
    return samples.shape == expected.shape and np.allclose(samples, expected, atol=0.8, rtol=0)


def as_parts(values):
    return np.stack([values.real, values.imag], -1)


@pytest.mark.parametrize("order", list(itertools.permutations(range(6)))[::103])
def test_axes_come_in_any_order_and_blocks_start_anywhere(order):
    sweeps = scene(40, 2, 3)
    cube = as_parts(sweeps.reshape(5, 8, 2, 3, WIDTH)).transpose(order)
    pulses = opened(cube, kind="fmcw", axes=[ALL_AXES[axis] for axis in order], frame_rate=100)
    assert (pulses.total, pulses.form.pulse_rate, pulses.form.frame_pulses) == (40, RATE, 8)
    for start, stop in [(0, 40), (3, 5), (7, 10), (5, 33), (8, 8), (40, 40)]:
        block, numbers = pulses.block(start, stop), np.arange(start, stop)
        np.testing.assert_allclose(block.samples, sweeps[start:stop], atol=0.01)
        np.testing.assert_allclose(block.times_s, numbers // 8 / 100 + numbers % 8 / RATE)


def test_every_format_holds_a_cube(tmp_path, monkeypatch):
    monkeypatch.setattr(npy, "SHORT", 0)
    monkeypatch.setattr(npy, "MOST_MAPPED", 999)
    sweeps, keys = scene(receivers=2), {"kind": "fmcw", "axes": ["ADC samples", "Rx", "chirps"]}
    cube = sweeps[:, 0].T
    records = np.rec.fromarrays([cube.real.round(), cube.imag.round()], [("real", "i2"), ("imag", "i2")])
    np.save(tmp_path / "fortran.npy", np.asfortranarray(cube))
    np.save(tmp_path / "records.npy", records)
    np.savez(tmp_path / "parts.npz", I=cube.real, Q=cube.imag)
    scipy.io.savemat(tmp_path / "a.mat", {"radar": {"cube": cube, "attitude": np.eye(3), "image": np.eye(20)}})
    with h5py.File(tmp_path / "records.h5", "w") as file:
        file["cube"] = records
    assert [holds(opened(path, **keys), sweeps) for path in tmp_path.iterdir()] == [True] * 5
    np.testing.assert_allclose(opened(tmp_path / "records.npy", **keys).block(5, 9).samples, sweeps[5:9], atol=0.8)
    assert holds(opened(cube, swap_iq=True, **keys), sweeps.imag + 1j * sweeps.real)


def test_axes_of_length_one_may_be_lost_or_added(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"cube": scene()[:, 0].T})
    assert holds(opened(tmp_path / "a.mat", kind="fmcw", axes=["fast", "receiver", "pulse"]), scene())
    assert holds(opened(scene(), kind="fmcw", axes=["pulse", "fast"]), scene())
    assert holds(opened(scene(300), kind="fmcw"), scene(300))
    with pytest.raises(InputError, match="one name for each axis"):
        opened(scene(receivers=4)[:, 0], kind="fmcw", axes=["frame", "pulse", "receiver", "fast"])


@pytest.mark.parametrize("way", ["labels", "scales", "attribute", "npz", "mat"])
def test_a_file_that_names_its_axes_needs_no_key(way, tmp_path):
    cells, names = noise(6, 10, 20), ["frames", "slow_time", "range_bin"]
    numbers = {"prf_khz": 2.0, "frame_period_ms": 20.0, "range_step_m": 0.3}
    path = tmp_path / f"a.{way if way in ('npz', 'mat') else 'h5'}"
    if way == "npz":
        np.savez(path, cube=cells, dims=names, **numbers)
    elif way == "mat":
        scipy.io.savemat(path, {"cube": cells, "axes": np.array(names, object), **numbers})
    else:
        with h5py.File(path, "w") as file:
            file["cube"] = cells
            file.attrs.update(numbers | ({"axes": ", ".join(names)} if way == "attribute" else {}))
            for axis, name, length in zip(file["cube"].dims, names, cells.shape, strict=True):
                if way == "labels":
                    axis.label = name
                elif way == "scales":
                    axis.attach_scale(file.create_dataset(name, data=np.arange(length)))
    assert holds_pulses(read_contents(path, ReadOptions()), ReadOptions())
    pulses = opened(path, sample_rate=None)
    form = pulses.form
    assert (form.kind, form.pulse_rate, form.frame_pulses, form.range_step_m) == ("range", 2000, 10, 0.3)
    assert pulses.block(10, 11).times_s == pytest.approx([0.02]) and holds(pulses, cells.reshape(60, 1, 1, 20))
    with pytest.raises(InputError, match="names its axes"):
        opened(path, axes=["pulse", "frame", "range"])


def test_frames_have_gaps_only_if_something_says_so():
    axes = ["frame", "pulse", "range"]
    assert "data.pulses.frame_rate" in opened(noise(6, 10, 20), axes=axes).notes[0]
    assert opened(noise(6, 10, 20), axes=axes, frame_rate=399).form.frame_pulses is None


@pytest.mark.parametrize("shape", [(64, 4, 2000), (5000, 4, 2), (4000, 16, 6), (50, 64, 2, 4, 64, 2)])
def test_a_cube_with_no_names_gets_advice_that_fits_it(shape):
    contents = Contents({"cube": np.broadcast_to(np.float32(1), shape)})
    assert not holds_pulses(contents, ReadOptions())
    for find, keys in ((find_signal, {}), (find_pulses, {"kind": "fmcw"})):
        with pytest.raises(InputError, match=rf"{shape[-1]}\) has {len(shape)} axes.*pulses\.axes=") as caught:
            find(contents, options(**keys))
    example = str(caught.value).partition("axes=[")[2].partition("]")[0].split(",")
    assert find_pulses(contents, options(kind="fmcw", axes=example)).total


def test_many_series_are_not_compared_pair_by_pair():
    reads = []

    def counted(values):
        return OnDisk(values.shape, values.dtype, lambda slices: reads.append(1) or values[slices])

    with pytest.raises(InputError, match="200 series"):
        find_signal(Contents({f"x{i}": counted(row) for i, row in enumerate(noise(200, 100))}), options())
    assert len(reads) <= 400


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"axes": ["pulse", "rx", "fast"]}, r"data\.pulses\.kind=fmcw"),
        ({"axes": ["pulse", "rx", "range"], "kind": "fmcw"}, "range cells"),
        ({"axes": ["pulse", "colour", "range"]}, "'colour' is not one of"),
        ({"axes": ["pulse", "chirp", "range"]}, "two of them are pulse"),
        ({"axes": ["frame", "rx", "range"]}, "one must be pulse"),
        ({"axes": ["pulse", "iq", "range"]}, "two real numbers"),
        ({"axes": ["pulse", "tx", "range"], "transmitters": 2}, "transmitter axis has 4"),
        ({"axes": ["frame", "pulse", "range"], "transmitters": 3}, "don't divide"),
        ({"axes": ["frame", "pulse", "range"], "frame_rate": 2000}, "a frame starts every 0.5 ms"),
        ({"kind": "range", "fast_time": 64}, "fast_time has no effect"),
        *(
            ({"axes": ["pulse", "rx", "range"], key: 2 - (key == "axis")}, f"{key} has no effect")
            for key in ("axis", "stacked", "skip", "receivers", "lanes", "frame_rate", "chirp_samples", "channel")
        ),
    ],
)
def test_keys_that_do_not_fit_a_cube_are_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        opened(noise(96, 4, 64), **keys)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_transmitters_that_take_turns_are_named_and_separated(count):
    sweeps = scene(96, count)
    for stored, keys in ((sweeps.reshape(-1, WIDTH), {"axis": 0}), (sweeps.ravel(), {"fast_time": WIDTH})):
        with pytest.raises(InputError, match=rf"Set data\.pulses\.transmitters={count},"):
            opened(stored, kind="fmcw", **keys)
        pulses = opened(stored, kind="fmcw", transmitters=count, **keys)
        assert pulses.form.pulse_rate == RATE / count and holds(pulses, sweeps)
        assert opened(stored, kind="fmcw", transmitters=1, **keys).total == 96 * count


@pytest.mark.parametrize("cycles", [0, 0.11, 1 / 4, 1 / 3, 1 / 2])
def test_one_transmitter_and_no_padding_are_left_alone(cycles):
    target, clutter = turning(96, cycles) * echo(20.4), 10 * (echo(5.2) + echo(20.4) + echo(27))
    for sweeps in (target, target.real, target + clutter, noise(96, 1, 1, WIDTH), 0 * target):
        pulses = opened(sweeps.ravel(), kind="fmcw", fast_time=WIDTH)
        assert holds(pulses, sweeps) and not pulses.notes


def test_a_series_may_hold_several_receivers():
    sweeps, keys = scene(96, 2, 3), {"kind": "fmcw", "fast_time": WIDTH, "receivers": 3, "transmitters": 2}
    assert holds(opened(sweeps.ravel(), **keys), sweeps)
    pulses = opened(sweeps.swapaxes(2, 3).ravel(), axes=["pulse", "tx", "fast", "rx"], **keys)
    assert holds(pulses, sweeps) and pulses.form.pulse_rate == RATE
    with pytest.raises(InputError, match="fast_time"):
        opened(as_parts(sweeps.ravel()), kind="fmcw", axes=["pulse", "rx", "fast"])
    with pytest.raises(InputError, match="Start with pulse"):
        opened(sweeps.ravel(), axes=["fast", "rx", "pulse"], **keys)


@pytest.mark.parametrize("padding", [np.zeros(1), np.zeros(37), np.full(150, 7.0), np.zeros(128), 99 * noise(23)])
def test_padding_is_skipped(padding):
    pulses = opened(np.r_[padding, scene().ravel()], kind="fmcw", fast_time=WIDTH)
    assert holds(pulses, scene()) and pulses.notes == (
        f"skipped {len(padding)} samples of padding before the first pulse",
    )


def test_a_short_last_pulse_and_blanked_samples_are_not_padding():
    pulses = opened(scene().ravel()[:-23], kind="fmcw", fast_time=WIDTH)
    assert holds(pulses, scene()[:-1]) and "last 41 samples" in pulses.notes[0]
    blanked = scene() * (np.arange(WIDTH) >= 3)
    for padding in (0, 20):
        assert holds(opened(np.r_[np.zeros(padding), blanked.ravel()], kind="range", fast_time=WIDTH), blanked)


def test_a_series_that_starts_in_mid_sweep_is_refused_with_the_remedy():
    series = scene().ravel()[40:-24]
    with pytest.raises(InputError, match=r"data\.pulses\.skip=24,"):
        opened(series, kind="fmcw", fast_time=WIDTH)
    assert holds(opened(series, kind="fmcw", fast_time=WIDTH, skip=24), scene()[1:-1])
    assert opened(series, kind="fmcw", fast_time=WIDTH, skip=0).total == 95


def test_a_block_takes_no_more_memory_from_a_longer_cube(tmp_path):
    peaks = []
    for frames in (2, 20):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file["cube"] = np.ones((64, frames, 4000, 2), np.int16)
        tracemalloc.start()
        opened(tmp_path / "a.h5", axes=["range", "frame", "pulse", "iq"]).block(3000, 5000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def ti_capture(tmp_path, sweeps, lanes=2, edits=()):
    """The path of a capture, and the keys that read it."""
    config = write_ti(tmp_path / "a.bin", sweeps, RATE, 32, 0.02, lanes)
    for old, new in edits:
        assert old in config.read_text()
        config.write_text(config.read_text().replace(old, new))
    return tmp_path / "a.bin", {"config": str(config), "sample_rate": None}


@pytest.mark.parametrize("lanes", [2, 4])
@pytest.mark.parametrize(("transmitters", "receivers"), [(2, 4), (1, 1), (3, 2)])
def test_a_ti_capture_needs_only_its_config(lanes, transmitters, receivers, tmp_path, caplog):
    sweeps = scene(96, transmitters, receivers)
    path, keys = ti_capture(tmp_path, sweeps, lanes)
    pulses = opened(path, **keys)
    assert holds(pulses, sweeps) and pulses.states_rate and f"{lanes} lanes" in pulses.notes[0]
    assert (pulses.form.pulse_rate, pulses.form.range_step_m) == pytest.approx((RATE, TI_RANGE_STEP_M))
    assert pulses.block(31, 33).times_s == pytest.approx([31 / RATE, 0.02])
    assert files_under(tmp_path) == [path] and not caplog.records


@pytest.mark.parametrize("lanes", [2, 4])
def test_ti_captures_as_they_come(lanes, tmp_path):
    sweeps = scene(96, 2, 4)
    path, keys = ti_capture(tmp_path, sweeps, lanes)
    words, lost = ti_words(sweeps, lanes), sweeps.copy()
    lost[0, 0] = 0
    header = np.random.default_rng(0).integers(-999, 999, 90)
    for stored, expected, note in [
        (ti_words(1j * sweeps.conj(), lanes), sweeps, "took Q before I"),
        (np.r_[np.zeros(74), words], sweeps, "skipped 37 samples"),
        (np.r_[header, words], sweeps, "skipped 45 samples"),
        (words[:-5000], sweeps[:91], "the last frame has 27 of its 32"),
        (ti_words(lost, lanes), lost, "as lost"),
    ]:
        stored.astype("<i2").tofile(path)
        pulses = opened(path, **keys)
        assert holds(pulses, expected) and note in " ".join(pulses.notes), note


def test_what_a_config_says_about_the_words(tmp_path):
    sweeps = scene(96, 1, 4)
    real = [("adcCfg 2 1", "adcCfg 2 0"), ("-1 0 1 1 1", "-1 1 1 1 1")]
    for edits, words, expected in [
        ([("adcCfg 2 1", "adcCfg 1 1")], ti_words(sweeps, 2) & 0x3FFF, sweeps),
        ([("adcbufCfg -1 0 1 1 1", "")], ti_words(sweeps, 4), sweeps),
        ([("-1 0 1 1 1", "0 1 0 1")], ti_words(sweeps.swapaxes(2, 3), 2), sweeps),
        ([*real, ("A simulated capture", "Platform:xWR16xx")], sweeps.real.round(), sweeps.real),
        ([*real, ("A simulated capture", "Platform:xWR14xx")], sweeps.real.round().swapaxes(2, 3), sweeps.real),
    ]:
        path, keys = ti_capture(tmp_path, sweeps, edits=edits)
        words.astype("<i2").tofile(path)
        assert holds(opened(path, **keys), expected), edits
    with pytest.raises(InputError, match=r"data\.pulses\.lanes=2"):
        opened(ti_capture(tmp_path, sweeps, edits=real)[0], **keys)


@pytest.mark.parametrize("lanes", [2, 4])
def test_receivers_that_see_the_same_are_not_padding(lanes, tmp_path):
    sweeps = scene().repeat(4, 2)
    path, keys = ti_capture(tmp_path, sweeps, lanes)
    path.write_bytes(path.read_bytes()[:-4])
    assert holds(opened(path, **keys), sweeps[:-1])


def test_noise_takes_its_layout_from_the_key_or_the_platform(tmp_path):
    sweeps = noise(32, 1, 4, WIDTH)
    sweeps *= 8000 / np.abs(sweeps).max()
    path, keys = ti_capture(tmp_path, sweeps, 4)
    assert "only noise" in opened(path, **keys).notes[0] and holds(opened(path, lanes=4, **keys), sweeps)
    ti_capture(tmp_path, sweeps, 4, [("A simulated capture", "Platform:xWR14xx")])
    assert holds(opened(path, **keys), sweeps)


def test_a_config_may_be_saved_in_many_ways(tmp_path):
    path, keys = ti_capture(tmp_path, scene(96, 2))
    form, text = opened(path, **keys).form, (tmp_path / "a.cfg").read_text()
    for spelling in [
        "\ufeff" + text[text.index("channelCfg") :].replace("\n", " % so\r\n"),
        text.upper().replace(" ", "\t "),
        text.replace("32 0 20.0", "32 0 64 20.0"),
        text.replace("frameCfg 0 1 32", "chirpCfg 2 2 0 0 0 0 0 1\nchirpCfg 3 3 0 0 0 0 0 2\nframeCfg 0 3 16"),
    ]:
        (tmp_path / "a.cfg").write_bytes(spelling.encode())
        assert opened(path, **keys).form == form


@pytest.mark.parametrize(
    ("old", "new", "keys", "cause"),
    [
        ("OutputMode 1", "OutputMode 3", {}, "advanced frames"),
        ("sensorStart", "bpmCfg -1 1 0 1", {}, "bpmCfg"),
        ("-1 0 1 0", "-1 1 1 0", {}, "headers"),
        ("chirpCfg 1 1 0", "profileCfg 1 77 9 2 50 0 0 9 1 64 900\nchirpCfg 1 1 1", {}, "different profiles"),
        ("chirpCfg 1 1 0 0 0 0", "chirpCfg 1 1 0 0 0 5", {}, "varies"),
        ("chirpCfg 1", "% 1", {}, "chirp 1, which no chirpCfg"),
        ("frameCfg", "%", {}, "no frameCfg"),
        ("20.000000", "20,0", {}, "line 11: '20,0'"),
        ("20.000000", "2", {}, "a frame starts every 2 ms"),
        ("adcCfg 2 1", "adcCfg 2 0", {}, "disagree"),
        ("", "", {"transmitters": 3}, "contradicts"),
        ("", "", {"sample_rate": 100}, "contradicts"),
        ("", "", {"kind": "range"}, "implies fmcw"),
        ("", "", {"dtype": "float32"}, "holds int16"),
        ("", "", {"axis": 0}, "no effect"),
        ("", "", {"lanes": 4}, "don't fit"),
        ("", "", {"config": "missing.cfg"}, "no such file"),
    ],
)
def test_what_a_config_rules_out_is_refused(old, new, keys, cause, tmp_path):
    path, usual = ti_capture(tmp_path, scene(32, 2, 2), edits=[(old, new)])
    with pytest.raises(InputError, match=cause):
        opened(path, **usual | keys)


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(1001)


@pytest.mark.parametrize("stream", ["two lanes", "four lanes", "raw"])
def test_a_pipe_gives_the_pulses_of_the_file_as_they_arrive(stream, tmp_path):
    sweeps = scene(96, 2, 4)
    path, keys = ti_capture(tmp_path, sweeps, 4 if stream == "four lanes" else 2)
    if stream == "raw":
        as_parts(sweeps).round().astype("<i2").tofile(path)
        keys = {"kind": "fmcw", "fast_time": WIDTH, "dtype": "int16", "receivers": 4, "transmitters": 2}
    path.write_bytes(bytes(4 * 37) + path.read_bytes()[:-8])
    pipe, filed = Trickle(path.read_bytes()), opened(path, **keys)
    form, blocks = pulse_blocks(pipe, options(**keys))
    assert form == filed.form and pipe.tell() == 0
    taken = []
    for block in blocks:
        taken.append(block)
        assert sum(len(one.times_s) for one in taken) == (pipe.tell() - 4 * 37) // (4 * sweeps[0].size)
    assert len(taken) > 40
    np.testing.assert_allclose(np.concatenate([block.samples for block in taken]), sweeps[:-1], atol=0.8)
    np.testing.assert_array_equal(np.concatenate([block.times_s for block in taken]), filed.block(0, 95).times_s)


def test_a_pipe_is_checked_as_a_file_is():
    given = options(kind="fmcw", fast_time=WIDTH, dtype="float32")
    with pytest.raises(InputError, match="transmitters=2"):
        list(pulse_blocks(io.BytesIO(scene(96, 2).astype(np.complex64).tobytes()), given)[1])
    assert not list(pulse_blocks(io.BytesIO(), given)[1])
    with pytest.raises(InputError, match="fast_time"):
        pulse_blocks(io.BytesIO(), options(kind="fmcw"))


FRAMES = (100 * noise(5, 8, 6)).round()


@pytest.mark.parametrize("session", ["session", "sessions/session_0"])
def test_an_a121_file_needs_no_key(session, tmp_path):
    starts_us = np.array([0, 10_000, 21_000, 30_500, 60_000])
    write_a121(tmp_path / "a.h5", FRAMES, (starts_us - 15_000) % 2**32, session)
    assert holds_pulses(read_contents(tmp_path / "a.h5", ReadOptions()), ReadOptions())
    pulses = opened(tmp_path / "a.h5", sample_rate=None)
    form = pulses.form
    assert (form.kind, form.pulse_rate, form.frame_pulses) == ("range", 2000, 8) and not pulses.notes
    assert (form.first_range_m, form.range_step_m) == pytest.approx((40 * A121_STEP_M, 4 * A121_STEP_M))
    assert holds(pulses, FRAMES.reshape(40, 1, 1, 6))
    assert pulses.block(0, 40).times_s == pytest.approx((starts_us[:, None] / 1e6 + np.arange(8) / 2000).ravel())


def test_a121_modes(tmp_path):
    path, ticks = tmp_path / "a.h5", [0, 4900, 8000, 13_000, 16_000]
    write_a121(path, FRAMES, ticks, continuous_sweep_mode=True)
    assert opened(path).form.frame_pulses is None and np.allclose(np.diff(opened(path).block(0, 40).times_s), 5e-4)
    write_a121(path, FRAMES, ticks, sweep_rate=None)
    assert opened(path).form.pulse_rate == 8000 and "highest" in opened(path).notes[0]
    write_a121(path, FRAMES[:, :1], np.arange(5) * 10_000, sweep_rate=None)
    assert opened(path).form.pulse_rate == pytest.approx(100) and opened(path).form.frame_pulses is None
    write_a121(path, FRAMES, ticks, subsweeps=[2, 4])
    with pytest.raises(InputError, match=r"data\.variable.*subsweep_1"):
        opened(path)
    second = opened(path, variable="subsweep_1")
    assert holds(second, FRAMES[..., 2:].reshape(40, 1, 1, 4)) and second.form.first_range_m == 140 * A121_STEP_M


@needs_real_data
def test_a_real_a121_recording_has_its_true_length():
    pulses = opened(REAL / "user-files" / "a121-tap.h5", sample_rate=None)
    block = pulses.block(0, pulses.total)
    assert block.samples.shape == (4512 * 16, 1, 1, 6) and block.samples[0, 0, 0, 0] == 601 + 661j
    assert block.times_s[-1] == pytest.approx(79.523756 + 0.015) and np.diff(block.times_s).min() > 0.999e-3
    assert (pulses.form.pulse_rate, pulses.form.frame_pulses) == (1000, 16)
