"""Signals as people really save them. Each gives the right samples, or a message that names the cause."""

import io
import json
import tarfile

import h5py
import numpy as np
import pandas as pd
import pytest
import sigmf
import soundfile
import torch
from helpers import REAL, hum, needs_real_data

from radarid import InputError
from radarid.config.schema import Config
from radarid.io.formats import sound_lengths
from radarid.io.options import ReadOptions
from radarid.io.pipe import raw_chunks
from radarid.signal.clips import Clipper
from radarid.sources.arrays import Arrays
from radarid.sources.recordings import RecordingReader, labelled_recordings, open_recording, open_recordings

X, Y = (np.round(hum("drone", seed, 0.5) * 9000).astype("i2") for seed in (0, 1))
IQ, TIME, PAIRS = X + 1j * Y, np.arange(2000) / 4000, np.column_stack([X, Y])
LSB = np.random.default_rng(0).integers(-1, 2, 2000).astype("i2")
GAP = np.where((np.arange(2000) >= 600) & (np.arange(2000) < 700), np.nan, 1)


def samples_of(path, **options):
    recording = open_recording(path, ReadOptions(**options))
    assert recording.sample_rate == 4000
    return np.concatenate(list(recording.numbers()))


def assert_same(found, expected):
    assert np.iscomplexobj(found) == np.iscomplexobj(expected)
    np.testing.assert_allclose(found / np.nanstd(found), expected / np.nanstd(expected), atol=1e-4)


def stereo(left, right):
    return lambda path: soundfile.write(path, np.column_stack([left, right]), 4000)


def table(columns, above="", **how):
    return lambda path: path.write_text(above + pd.DataFrame(columns).to_csv(index=False, **how), "utf-8")


def savetxt(header, delimiter=" "):
    return lambda path: np.savetxt(path, np.column_stack([TIME * 1e3, Y, X]), header=header, delimiter=delimiter)


def killed(marker, place, size, **how):
    """A sound file whose length, `place` bytes after `marker`, reads `size`."""

    def write(path):
        soundfile.write(path, X, 4000, **how)
        data = bytearray(path.read_bytes())
        data[data.index(marker) + place : data.index(marker) + place + len(size)] = size
        path.write_bytes(data)

    return write


def followed_by(tail):
    return lambda path: (soundfile.write(path, X, 4000), path.write_bytes(path.read_bytes() + tail))


def hdf5(**datasets):
    """Each dataset is a value, or a value and its attributes."""

    def write(path):
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, dataset in datasets.items():
                file[name], attributes = dataset if isinstance(dataset, tuple) else (dataset, {})
                for key, value in attributes.items():
                    file[name].attrs[key] = value

    return write


def linked(path):
    hdf5(x=X)(path.with_name("other.h5"))
    hdf5(echo=h5py.ExternalLink("other.h5", "x"), hidden=4000, fs=h5py.SoftLink("/hidden"), up=h5py.SoftLink("/"))(path)


def mat73_cell(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["#refs#/a"], file["#refs#/b"] = (
            np.rec.fromarrays([X, Y], names="real,imag")[None],
            np.full((30, 1), 65, "u2"),
        )
        file["#refs#/b"].attrs["MATLAB_class"] = np.bytes_("char")
        file["data"] = np.array([[file["#refs#/b"].ref], [file["#refs#/a"].ref]], h5py.ref_dtype)
        file["fs"] = [[4000.0]]


def sigmf_meta(captures=({"core:sample_start": 0},), annotations=(), **facts):
    facts = {"datatype": "ci16_le", "sample_rate": 4000, "version": "1.2.0"} | facts
    facts = {f"core:{key}": value for key, value in facts.items()}
    return json.dumps({"global": facts, "captures": captures, "annotations": annotations})


def sigmf_with_headers(path):
    captures = [{"core:sample_start": 500 + start, "core:header_bytes": 6} for start in (0, 700)]
    notes = [{"core:sample_start": 600, "core:label": "bird"}, {"core:sample_start": 1300, "core:label": "drone"}]
    path.write_text(sigmf_meta(captures, notes, dataset="capture.dat", offset=500, trailing_bytes=4))
    path.with_name("capture.dat").write_bytes(
        b"header".join([b"", PAIRS[:700].tobytes(), PAIRS[700:].tobytes()]) + b"tail"
    )


def by_the_sigmf_package(path):
    PAIRS.astype(">f4").tofile(data := path.with_name("x.sigmf-data"))
    file = sigmf.SigMFFile(data_file=data, global_info={"core:datatype": "cf32_be", "core:sample_rate": 4000})
    file.add_capture(0)
    file.archive(str(path))


STATE_THEIR_RATE = {
    "equal.wav": (stereo(X, X), X),
    "softer-copy.wav": (stereo(X // 3, X), X),
    "dead.wav": (stereo(0 * X + 7, X), X),
    "hissing.wav": (stereo(X, LSB), X),
    "glitch.wav": (
        lambda p: soundfile.write(p, np.vstack([[1e9, 0], PAIRS[1:]]), 4000, "FLOAT"),
        np.append(1e9, IQ[1:]),
    ),
    "label.csv": (table({"time": TIME, "V": X, "Label": np.arange(2000) % 3}), X),
    "unnamed-label.csv": (table({"t": TIME, "a": X, "b": (TIME > 0.2) * 1}), X),
    "polar.csv": (table({"t": TIME, "Phase (°)": np.angle(IQ, True), "Amplitude (dB)": 20 * np.log10(abs(IQ))}), IQ),
    "unnamed-polar.npy": (lambda p: np.save(p, np.column_stack([TIME, abs(IQ), np.angle(IQ)])), IQ),
    "short.wav": (killed(b"data", 4, (400).to_bytes(4, "little")), X),
    "zero.wav": (killed(b"data", 4, bytes(4), subtype="PCM_24"), X),
    "short.rf64": (killed(b"ds64", 16, (400).to_bytes(8, "little")), X),
    "short.w64": (killed(b"data", 16, (424).to_bytes(8, "little")), X),
    "short.aiff": (killed(b"SSND", 4, (408).to_bytes(4, "big")), X),
    "chunk-after.wav": (followed_by(b"cue \x03\0\0\0abc\0JUNK\0\0\0\0"), X),
    "tag-after.wav": (followed_by(b"TAG" + bytes(125)), X),
    "savetxt.txt": (savetxt("time [ms] Q I"), IQ),
    "savetxt.csv": (savetxt("Flight 3\ntime_ms Q I", ","), IQ),
    "words.csv": (table({"Time (microseconds)": TIME * 1e6, "V": X}), X),
    "camel.csv": (table({"elapsedMillis": TIME * 1e3, "V": X}), X),
    "minutes.csv": (table({"time in minutes": TIME / 60, "V": X}), X),
    "unit-row.csv": (table({"milliseconds": TIME * 1e3, "Volts": X}, "x-axis,1\n"), X),
    "unit-twice.csv": (table({"ms": TIME * 1e3, "-": X}, "time_ms,signal\n"), X),
    "lost-times.csv": (table({"time": TIME * GAP, "V": X * GAP}), X * GAP),
    "rigol.csv": (
        table({"n": range(2000), "V": X}, "X,CH1,Start,Increment\nSequence,Volt,0,2.5e-4\n", header=False),
        X,
    ),
    "preamble.csv": (table({"CH1": X}, "Model,TDS\nSample Interval,0.00025\nRecord Length,2000\n\n"), X),
    "titled-rate.txt": (table({"V": X}, "Sample rate: 4 kHz\n"), X),
    "rows.csv": (lambda p: pd.DataFrame([TIME, Y, X], ["time", "Q", "I"]).to_csv(p, header=False), IQ),
    "integers.mat": (mat73_cell, IQ),
    "units.h5": (hdf5(iq=np.rec.fromarrays([X, Y], names="r,i"), fs=(4, {"units": "kHz"})), IQ),
    "scaled.h5": (hdf5(x=X, t=(np.arange(2000), {"scale_factor": 0.25, "units": np.bytes_("milliseconds")})), X),
    "filled.h5": (hdf5(x=(np.nan_to_num(X * GAP, nan=-9999), {"_FillValue": -9999}), fs=4000), X * GAP),
    "r-and-i.npz": (lambda p: np.savez(p, i=Y, r=X, fs=4000), IQ),
    "linked.h5": (linked, X),
    "headers.sigmf-meta": (sigmf_with_headers, IQ),
    "archive.sigmf": (by_the_sigmf_package, IQ),
}
LACK_A_RATE = {
    "quotes.csv": (table({"V": X * GAP}), {}, X * GAP),
    "na.csv": (table({"V": np.append(np.nan, X[1:])}, na_rep="NA"), {}, np.append(np.nan, X[1:])),
    "first-quotes.csv": (table({"V": np.append(np.nan, X[1:])}), {}, np.append(np.nan, X[1:])),
    "empty-cells.csv": (table({"I": X * GAP, "Q": Y * GAP}), {}, IQ * GAP),
    "blank-lines.csv": (lambda p: p.write_text("\n".join(map(str, X * GAP)).replace("nan", "")), {}, X * GAP),
    "double-spaced.csv": (lambda p: p.write_text("\n\n".join(map(str, X))), {}, X),
    "row.csv": (lambda p: p.write_text(";".join(f"{x / 8}".replace(".", ",") for x in X) + ";"), {}, X),
    "text.dat": (table({"I": X, "Q": Y}), {"dtype": "int16"}, IQ),
    "big.bin": (PAIRS.astype(">i2").tofile, {"dtype": "int16_be"}, IQ),
    "big.cf32": (PAIRS.astype(">f4").tofile, {"dtype": ">f4"}, IQ),
    "left-justified.bin": ((PAIRS.astype("i4") << 19).tofile, {"dtype": "int32"}, IQ),
    "paired-anyway.wav": (stereo(X, X), {"channel": [0, 1]}, X + 1j * X),
}


@pytest.mark.parametrize("name", STATE_THEIR_RATE)
def test_a_file_that_states_its_rate_needs_no_key(name, tmp_path):
    write, expected = STATE_THEIR_RATE[name]
    write(tmp_path / name)
    assert_same(samples_of(tmp_path / name), expected)


@pytest.mark.parametrize("name", LACK_A_RATE)
def test_any_other_is_read_with_its_keys(name, tmp_path):
    write, options, expected = LACK_A_RATE[name]
    write(tmp_path / name)
    assert_same(samples_of(tmp_path / name, sample_rate=4000, **options), expected)


def samples_of_array(values):
    (recording,) = RecordingReader(Config()).from_arrays(Arrays(values, sample_rate=4000))
    return np.concatenate(list(recording.numbers()))


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [(X, Y, IQ), (X, X, X), (X // 3, X, X), (0 * X + 7, X, X), (X, LSB, X)],
    ids=["iq", "equal", "softer-copy", "dead", "hissing"],
)
def test_two_columns_of_an_array_are_read_as_their_file_is(left, right, expected, tmp_path):
    stereo(left, right)(path := tmp_path / "a.wav")
    found = samples_of_array(soundfile.read(path)[0])
    assert_same(found, expected)
    assert_same(found, samples_of(path))


def test_unrelated_columns_are_refused_with_advice_for_arrays():
    with pytest.raises(InputError, match=r"signal 0: .*stronger.*one column.*complex array"):
        samples_of_array(np.column_stack([X, 9000 * np.sin(TIME * 30)]))


def halved(path):
    soundfile.write(path, np.tile(X, 40), 16_000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def declares_8_gib(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("x", (1, 1 << 30), "f8", chunks=(1, 1024))


IRREGULAR = np.where(np.random.default_rng(0).random(2000) < 0.03, np.nan, 1)
REFUSED = {
    "units.csv": (table({"t": TIME, "A (mV)": X, "B (V)": Y}), None, "units differ.*data.channel"),
    "names.csv": (table({"t": TIME, "voltage": X, "temperature": Y}), None, "names differ.*data.channel"),
    "probes.npy": (lambda p: np.save(p, np.column_stack([X, np.sin(TIME * 30)])), None, "stronger.*data.channel"),
    "phase.csv": (table({"t": TIME, "mag": abs(IQ), "phase": np.unwrap(np.angle(IQ))}), None, "phase_deg"),
    "ticks.csv": (table({"time (ticks)": TIME, "V": X}), None, "data.sample_rate"),
    "holes.csv": (table({"I": X * IRREGULAR, "Q": Y * IRREGULAR}), None, "lost samples or mere spacing"),
    "half.rf64": (halved, None, "truncated"),
    "half.w64": (halved, None, "truncated"),
    "half.ogg": (halved, None, "truncated"),
    "half.mp3": (halved, None, "truncated"),
    "big.bin": (PAIRS.astype(">i2").tofile, "int16", "byte order.*int16_be"),
    "little.bin": (PAIRS.astype("i4").tofile, "int32_be", "byte order.*=int32$"),
    "big.cf32": ((PAIRS / 7).astype(">f4").tofile, None, "byte order.*float32_be"),
    "unsigned.bin": ((PAIRS.astype(int) + 32768).astype("u2").tofile, "int16", "signedness.*uint16"),
    "signed.cu8": ((PAIRS // 64).astype("i1").tofile, None, "signedness.*=int8"),
    "dangling.h5": (hdf5(x=h5py.ExternalLink("gone.h5", "x")), None, "gone.h5, which is missing"),
    "huge.mat": (declares_8_gib, None, "8.0 GiB"),
    "huge.h5": (declares_8_gib, None, "8.0 GiB"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_settled_is_named_with_its_cause(name, tmp_path):
    write, dtype, cause = REFUSED[name]
    write(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        samples_of(tmp_path / name, dtype=dtype)


def test_a_wrapped_length_is_unwrapped_up_to_the_chunks_that_follow(tmp_path, monkeypatch):
    monkeypatch.setattr(sound_lengths, "WRAP", 1024)
    killed(b"data", 4, (4000 % 1024).to_bytes(4, "little"))(path := tmp_path / "a.wav")
    path.write_bytes(path.read_bytes() + b"LIST\4\0\0\0INFO")
    assert_same(samples_of(path), X)


def test_a_variable_rate_mp3_that_states_no_length_is_read_to_its_end(tmp_path):
    loud_then_faint = np.concatenate([0.2 * np.random.default_rng(0).standard_normal(16_000), np.zeros(80_000)])
    soundfile.write(path := tmp_path / "a.mp3", loud_then_faint, 16_000, bitrate_mode="VARIABLE", compression_level=0.1)
    data = path.read_bytes()
    path.write_bytes(data[data.index(data[:2], data.index(b"Xing") + 120) :])  # without the frame that holds the length
    assert soundfile.info(path).duration < 3 and open_recording(path).seconds == pytest.approx(6, abs=0.15)


def test_sigmf_annotations_count_from_the_offset_and_end_with_their_capture(tmp_path):
    sigmf_with_headers(tmp_path / "a.sigmf-meta")
    assert [(r.label, r.first, r.samples) for r in labelled_recordings(tmp_path)] == [
        ("bird", 100, 600),
        ("drone", 800, 1200),
    ]
    (tmp_path / "bird").mkdir()
    sigmf_with_headers(tmp_path / "bird" / "a.sigmf-meta")
    assert len(labelled_recordings(tmp_path, ReadOptions(dtype="int16", sample_rate=4000))) == 1


def test_each_recording_of_an_archive_keeps_its_own_metadata(tmp_path):
    with tarfile.open(tmp_path / "a.sigmf", "w") as archive:
        for name, meta, data in (
            ("one", sigmf_meta(), PAIRS),
            ("two", sigmf_meta(datatype="ri16_le", sample_rate=9), Y),
        ):
            for suffix, content in (("data", data.tobytes()), ("meta", meta.encode())):
                member = tarfile.TarInfo(f"{name}/{name}.sigmf-{suffix}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    (one, _), (two, _) = open_recordings(tmp_path / "a.sigmf", ReadOptions())
    assert (one.sample_rate, two.sample_rate, two.source[-11:]) == (4000, 9, "a.sigmf:two") and one.group != two.group
    assert np.array_equal(next(one.numbers()), IQ) and np.array_equal(next(two.numbers()), Y)


@pytest.mark.parametrize(
    ("data", "cause"), [(X.astype(">i2").tobytes(), "byte order"), (b"12,-5\n" * 99, "text")], ids=["swapped", "text"]
)
def test_a_pipe_is_checked_as_a_file_is(data, cause):
    with pytest.raises(InputError, match=cause):
        list(raw_chunks(io.BytesIO(data), ReadOptions(dtype="int16", raw_channels=1), False))


@pytest.mark.parametrize("rate", [4000, 10_000])
@pytest.mark.parametrize("wild", [1e8, -1e30])
def test_a_wild_first_sample_leaves_the_rest_of_the_recording(rate, wild):
    clean = hum("bird", 0, 1, rate).astype("f4")
    clipper = Clipper(rate, 4000, 200)
    spoilt = torch.cat([clipper.push(np.array([wild], "f4")), clipper.push(clean[1:], last=True)])
    error = (spoilt - Clipper(rate, 4000, 200).push(clean, True)).diff().abs().amax(1)
    assert (error[1:] > 1e-3).sum() <= (rate != 4000)  # the resampler leaks 1e-8 of it to the end of its block


@pytest.mark.parametrize("cell", ["#DIV/0!", "１．５"])
def test_a_bad_first_cell_is_not_taken_for_a_heading(cell, tmp_path):
    (path := tmp_path / "a.csv").write_text("\n".join(["volts", cell, *map(str, X)]), "utf-8")
    with pytest.raises(InputError, match=r"line 2: .* is not a number"):
        samples_of(path, sample_rate=4000)


@pytest.mark.parametrize("rate", ["NaN", "Infinity", "-1"])
def test_a_header_with_an_impossible_rate_states_none(rate, tmp_path):
    PAIRS.astype("<i2").tofile(tmp_path / "a.sigmf-data")
    facts = f'{{"global": {{"core:datatype": "ci16_le", "core:sample_rate": {rate}}}, "captures": []}}'
    (path := tmp_path / "a.sigmf-meta").write_text(facts)
    with pytest.raises(InputError, match=r"data\.sample_rate"):
        samples_of(path)


def test_a_file_that_is_cut_short_during_a_run_says_so(tmp_path):
    PAIRS.tofile(path := tmp_path / "a.cs16")
    recording = open_recording(path, ReadOptions(sample_rate=4000))
    path.write_bytes(path.read_bytes()[:1001])
    with pytest.raises(InputError, match=r"a\.cs16: it was cut short"):
        list(recording.blocks())


@needs_real_data
def test_the_public_awkward_files():
    folder = REAL / "awkward-files"
    real = "short-header.wav zero-header.wav dual-mono.wav with-label.csv milliseconds.csv row.csv scope.csv text.dat"
    iq = "savetxt.txt polar.csv int16-v73.mat units.h5 headers.sigmf-meta"
    for names, reference in ((real, "reference.wav"), (iq, "reference-iq.wav")):
        for name in names.split():
            rate = 4000 if name in ("row.csv", "text.dat") else None
            assert_same(samples_of(folder / name, sample_rate=rate), samples_of(folder / reference))
