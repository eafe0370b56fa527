import json
import re

import h5py
import numpy as np
import pytest
import scipy.io
import soundfile
from helpers import write_wav

from radarid import InputError
from radarid.io.formats import npy, sound
from radarid.io.options import ReadOptions
from radarid.signal import recording
from radarid.sources.recordings import labelled_recordings, open_recording

PAIRS = np.random.default_rng(0).integers(-100, 100, (600, 2))
IQ, TIME = PAIRS @ [1, 1j], np.arange(600) / 4000


def samples_of(path, **options):
    opened = open_recording(path, ReadOptions(**options))
    return np.concatenate([block for block, _ in opened.blocks()]), opened.sample_rate


def assert_reads(path, expected=IQ, **options):
    samples, rate = samples_of(path, **options)
    samples = samples - samples.mean()
    assert rate == 4000
    np.testing.assert_allclose(samples / samples.std(), (expected - expected.mean()) / expected.std(), atol=1e-5)


def write_sigmf(path, pairs=PAIRS, annotations=()):
    pairs.astype("<i2").tofile(path.with_suffix(".sigmf-data"))
    header = {"core:datatype": "ci16_le", "core:sample_rate": 4000, "core:version": "1.0.0"}
    path.write_text(
        json.dumps({"global": header, "captures": [{"core:sample_start": 0}], "annotations": list(annotations)})
    )


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("radar/echo", data=IQ).attrs["Sample Rate"] = 4000


def write_mat73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("capture").attrs["MATLAB_class"] = np.bytes_("struct")
        parts = np.rec.fromarrays(PAIRS.T.astype(float), names="real,imag")[None]
        for name, value in {"capture/iq": parts, "capture/Fs": [[4000.0]]}.items():
            file.create_dataset(name, data=value).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def cells(*values):
    array = np.empty(len(values), object)
    array[:] = values
    return array


STATED = {
    "a.WAV": lambda p: write_wav(p, IQ / 128),
    "a.flac": lambda p: soundfile.write(p, PAIRS.astype("i2"), 4000),
    "a.npz": lambda p: np.savez(p, signal=IQ, sample_rate=4000),
    "b.npz": lambda p: np.savez(p, Q=IQ.imag, I=IQ.real, t=TIME),
    "a.mat": lambda p: scipy.io.savemat(p, {"x": IQ, "copy": IQ, "fs": 4000, "note": "text"}),
    "struct.mat": lambda p: scipy.io.savemat(p, {"run": {"iq": PAIRS.T, "setup": {"fs_kHz": 4}}}),
    "cell.mat": lambda p: scipy.io.savemat(p, {"data": cells("drone", IQ), "time": TIME}),
    "v73.mat": write_mat73,
    "a.h5": write_hdf5,
    "a.sigmf-meta": write_sigmf,
    "timed.npy": lambda p: np.save(p, np.column_stack([TIME, PAIRS])),
}
UNSTATED = {
    "a.npy": lambda p: np.save(p, IQ),
    "pairs.npy": lambda p: np.save(p, PAIRS.astype(">i4")),
    "rows.npy": lambda p: np.save(p, PAIRS.T),
    "a.cs16": lambda p: PAIRS.astype("i2").tofile(p),
    "a.cu8": lambda p: (PAIRS + 128).astype("u1").tofile(p),
    "a.csv": lambda p: np.savetxt(p, PAIRS, "%d", ","),
    "complex.csv": lambda p: p.write_text("\n".join(f"{z.real}{z.imag:+}i" for z in IQ)),
}


@pytest.fixture(params=["whole", "in blocks"])
def either_way(request, monkeypatch):
    if request.param == "in blocks":
        for module, name in [(sound, "SHORT"), (npy, "SHORT"), (recording, "BLOCK")]:
            monkeypatch.setattr(module, name, 77)


@pytest.mark.parametrize("name", STATED)
def test_formats_that_state_a_rate(name, tmp_path, either_way):
    STATED[name](tmp_path / name)
    assert_reads(tmp_path / name)
    assert_reads(tmp_path / name, PAIRS @ [1j, 1], swap_iq=True, sample_rate=123)


@pytest.mark.parametrize("name", UNSTATED)
def test_formats_that_do_not(name, tmp_path, either_way):
    UNSTATED[name](tmp_path / name)
    assert_reads(tmp_path / name, sample_rate=4000)
    with pytest.raises(InputError, match=rf"{name}: .*data\.sample_rate"):
        samples_of(tmp_path / name)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "float32", "float64"])
def test_raw_samples_with_a_partial_last_frame(dtype, tmp_path):
    (tmp_path / "a.bin").write_bytes(PAIRS.astype(dtype).tobytes() + b"\x01")
    assert_reads(tmp_path / "a.bin", dtype=dtype, sample_rate=4000)


def table(columns=("time", "I", "Q"), separator=",", decimal=".", header=None):
    values = {"time": TIME, "I": IQ.real / 8, "Q": IQ.imag / 8, "": np.arange(600), "ms": TIME * 1e3}
    rows = [separator.join(f"{values[name][row]:g}".replace(".", decimal) for name in columns) for row in range(600)]
    return "\n".join([separator.join(header or columns), *rows]) + "\n"


TABLES = {
    "clean": table(),
    "semicolons": table(separator=";", decimal=","),
    "tabs": table(separator="\t"),
    "tabs and decimal commas": table(separator="\t", decimal=","),
    "spaces": table(separator="  "),
    "padded": table(separator=", "),
    "byte-order mark": "\ufeff" + table(),
    "CRLF": table().replace("\n", "\r\n"),
    "title": "Flight 12, 5 January 2024\n\n" + table(),
    "padded title": "Flight 12,,\nGain,20,\n,,\n" + table(),
    "empty rows": "\n" + table().replace("\n", "\n,,\n\n", 300) + "\n\n",
    "upper case": table().upper(),
    "swapped": table(("Q", "time", "I")),
    "index": table(("", "time", "I", "Q")),
    "milliseconds": table(("ms", "I", "Q"), header=("Time (ms)", "ch1", "ch2")),
    "units row": table(("ms", "I", "Q"), header=("Time", "I", "Q\nms", "V", "V")),
    "no header": table().partition("\n")[2],
    "quoted": "\n".join('"' + line.replace(";", '","') + '"' for line in table(separator=";", decimal=",").split()),
    "text column": table().replace("\n", ",ok\n"),
    "trailing separator": table().replace("\n", ",\n"),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_as_people_save_them(name, tmp_path):
    (tmp_path / "a.csv").write_bytes(TABLES[name].encode())
    assert_reads(tmp_path / "a.csv")


def test_one_column_with_decimal_commas_needs_its_header(tmp_path):
    path, text = tmp_path / "a.csv", table(("I",), decimal=",")
    path.write_text(text)
    assert_reads(path, IQ.real, sample_rate=4000)
    path.write_text(text.partition("\n")[2])
    with pytest.raises(InputError, match="decimal comma"):
        samples_of(path, sample_rate=4000)


def test_a_first_row_that_counts_is_data_under_a_header(tmp_path):
    (tmp_path / "a.csv").write_text("I,Q\n0,1\n" + "3,-4\n-5,2\n" * 20)
    assert samples_of(tmp_path / "a.csv", sample_rate=4000)[0][:2].tolist() == [1j, 3 - 4j]


def test_a_nan_keeps_its_place_in_time(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.where(np.arange(600) == 5, np.nan, IQ.real))
    assert np.isnan(samples_of(tmp_path / "a.csv", sample_rate=4000)[0]).nonzero()[0].tolist() == [5]


def test_keys_choose_among_candidates(tmp_path):
    scipy.io.savemat(path := tmp_path / "a.mat", {"left": IQ.real, "right": IQ.imag, "fs": 4000})
    with pytest.raises(InputError, match=r"left.*right.*data\.variable"):
        samples_of(path)
    assert_reads(path, IQ.imag, variable="Right")
    assert_reads(path, variable=["left", "right"])
    write_wav(path := tmp_path / "a.wav", np.column_stack([PAIRS[::-1], PAIRS]) / 128)
    with pytest.raises(InputError, match=r"4 series.*data\.channel"):
        samples_of(path)
    assert_reads(path, channel=[2, 3])
    assert_reads(path, IQ.real, channel=2)


def cut(write):
    def damage(path):
        write(path)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    return damage


BROKEN = {
    "cut.wav": (cut(STATED["a.WAV"]), "truncated"),
    "cut.flac": (cut(STATED["a.flac"]), "damaged|truncated"),
    "cut.npy": (cut(UNSTATED["a.npy"]), "damaged"),
    "cut.npz": (cut(STATED["a.npz"]), "damaged"),
    "cut.mat": (cut(STATED["a.mat"]), "damaged"),
    "cut.h5": (cut(write_hdf5), "damaged"),
    "text.wav": (lambda p: p.write_text("hello " * 50), "damaged"),
    "empty.wav": (lambda p: p.touch(), "empty"),
    "pickled.npy": (lambda p: np.save(p, cells({}, 1)), "damaged"),
    "integers.cf32": (lambda p: PAIRS.astype("i2").tofile(p), "not float32"),
    "untyped.bin": (lambda p: PAIRS.tofile(p), r"data\.dtype"),
    "pulses.npy": (lambda p: np.save(p, np.ones((64, 600))), r"data\.pulses\.kind"),
    "gap.csv": (lambda p: p.write_text("\n".join(np.delete(table().split(), range(200, 230)))), "uneven"),
    "typo.csv": (lambda p: p.write_text(table() + "0.15,oops,1\n"), "line 602: 'oops'"),
    "first.csv": (lambda p: p.write_text(table().replace("\n0,", "\nDIV/0,", 1)), "line 2: 'DIV/0'"),
    "brackets.csv": (lambda p: p.write_text(re.sub(r"-([\d.]+)", r"(\1)", table())), "is not a number"),
    "minus.csv": (lambda p: p.write_text(re.sub(r"-([\d.]+)", r"\1-", table())), "is not a number"),
    "error.csv": (lambda p: p.write_text(table() + "#DIV/0!,1,1\n0.15025,1,1\n"), "line 602"),
    "wide.csv": (lambda p: p.write_text(table(), "utf-16"), "UTF-8"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_bad_file_is_named_with_its_cause(name, tmp_path):
    write, cause = BROKEN[name]
    write(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}: .*({cause})"):
        samples_of(tmp_path / name, sample_rate=4000)


def test_folders_pass_over_what_is_not_data(tmp_path):
    for name in ("a/deep/take10.WAV", "a/deep/take2.wav", "b/x.wav"):
        write_wav(tmp_path / name, IQ)
    for name in ("a/.DS_Store", "a/._x.wav", "a/README", "b/README.txt", "b/notes.md", "README.md"):
        (tmp_path / name).write_text("not data")
    write_sigmf(tmp_path / "b" / "y.sigmf-meta")
    found = [(item.label, item.source.rsplit("/")[-1]) for item in labelled_recordings(tmp_path)]
    assert found == [("a", "take2.wav"), ("a", "take10.WAV"), ("b", "x.wav"), ("b", "y.sigmf-meta")]


def described(data):
    return [(item.label, item.first, item.samples) for item in data]


def test_a_manifest_gives_stretches_and_groups(tmp_path):
    for name in "abc":
        write_wav(tmp_path / "in" / f"{name}.wav", IQ)
    rows = "Site 1\n\nLabel;FILE;Start (s);end;group\nbird;in/a.wav;0;0,05;\n;;;;\n"
    rows += "Drone;in\\a.wav;0,05;;\ndrone;in/b.wav;;;x\nbird;in/c.wav;;;X\n"
    (path := tmp_path / "list.csv").write_text(rows)
    data = labelled_recordings(path)
    assert described(data) == [("bird", 0, 200), ("Drone", 200, 400), ("drone", 0, 600), ("bird", 0, 600)]
    assert data[0].group == data[1].group != data[2].group == data[3].group
    np.testing.assert_allclose(next(data[1].blocks())[0], IQ[200:])
    for row, cause in [
        ("bird;gone.wav", "line 9: no such file"),
        ("bird;in/a.wav;soon", "line 9: 'soon'"),
        ("bird;in/a.wav;0;9", "not a stretch"),
    ]:
        path.write_text(rows + row)
        with pytest.raises(InputError, match=cause):
            labelled_recordings(path)


def test_a_manifest_tells_a_comment_from_a_file_named_with_a_hash(tmp_path):
    for name in ("#1.wav", "2.wav"):
        write_wav(tmp_path / name, IQ)
    (tmp_path / "manifest.csv").write_text("file,label\n# Monday\n#1.wav,bird\n#2.wav,kite\n2.wav,drone\n")
    assert [item.label for item in labelled_recordings(tmp_path)] == ["bird", "drone"]


def test_sigmf_annotations_give_labels(tmp_path):
    notes = [
        {"core:sample_start": a, "core:sample_count": n, "core:label": label}
        for label, a, n in [("bird", 0, 250), ("drone", 300, 300)]
    ]
    write_sigmf(tmp_path / "a.sigmf-meta", annotations=notes)
    assert described(labelled_recordings(tmp_path)) == [("bird", 0, 250), ("drone", 300, 300)]
