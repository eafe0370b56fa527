"""Nothing of a user's is lost or given away, and no key is ignored."""

import errno
import io
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, QUICK, QUICK_KEYWORDS, ROOT, hum, metrics_of, overrides, rows_of, write_wav
from helpers import radarid as command

import radarid
from radarid import InputError
from radarid.cli.main import main
from radarid.inference import workers
from radarid.sources.recordings import RecordingReader


@pytest.mark.parametrize(
    ("name", "keys", "own"),
    [
        ("predict", ["input=SITE/test", "output=labels.csv"], "labels.csv"),
        ("predict", ["input=SITE/test", "output=labels.csv"], "labels.events.csv"),
        ("predict", ["input=-", "data.dtype=int16", "data.sample_rate=4000", "output=take.wav"], "take.wav"),
        ("evaluate", ["data.test_path=SITE/test", "out=."], "config.yaml"),
        ("evaluate", ["data.test_path=SITE/test", "out=."], "report.html"),
        ("train", ["data.path=SITE/test", "out=."], "model.ckpt"),
        ("export", ["output=mine.onnx"], "mine.onnx"),
        ("inspect", ["input=SITE/test/bird/0.wav", "output=photo.png"], "photo.png"),
    ],
)
def test_a_users_own_file_is_never_replaced(name, keys, own, site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(own).write_text(content := "file,start_s,end_s,label\na.wav,0,1,drone\n")
    with pytest.raises(InputError, match=f"{own}: radarid did not write this"):
        command(name, *(key.replace("SITE", str(site)) for key in keys), checkpoint=site / "run")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(own, content)]


def test_radarids_own_files_are_replaced_and_a_model_is_not_replaced_in_silence(site, tmp_path, capsys):
    shutil.copy(ROOT / "tests/frozen/format1/hrrp.ckpt", tmp_path / "model.ckpt")
    for _ in range(2):
        command("train", *QUICK, data__path=site / "train", out=tmp_path)
        command("export", checkpoint=tmp_path, output=tmp_path / "a.pt2")
    assert capsys.readouterr().err.count(f"Replacing the model at {tmp_path / 'model.ckpt'}") == 2
    with pytest.raises(InputError, match="did not write this as its clips"):
        command("predict", checkpoint=site / "run", input=site / "test", output=tmp_path / "model.ckpt")


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL])
def test_a_live_runs_rows_are_on_disk_as_they_are_decided(ending, site, tmp_path):
    keys = overrides(
        checkpoint=site / "run", input="-", data__dtype="int16", data__sample_rate=4000, output=tmp_path / "l.csv"
    )
    heed_hangups = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    with subprocess.Popen([*COMMAND, "predict", *keys], stdin=subprocess.PIPE, preexec_fn=heed_hangups) as process:
        # More than a pipe holds, so this returns only once the first of it has been decided.
        process.stdin.write((hum("drone", 3, 200) * 20_000).astype("<i2").tobytes())
        process.send_signal(ending)
        process.wait(60)
    assert {row["label"] for row in rows_of(tmp_path / "l.csv")[:100]} == {"drone"}


def test_a_checkpoint_names_no_folder(site, fleet):
    for root in (site, fleet):
        stored = (root / "run/model.ckpt").read_bytes()
        assert root.name.encode() not in stored and b"train/" not in stored
    assert "0.wav" in radarid.load(site / "run").record.fingerprints.values()


@pytest.mark.parametrize(
    ("name", "run", "key"),
    [
        ("evaluate", "fleet", "match.search_deg=20"),
        ("evaluate", "site", "table=events"),
        ("predict", "site", "data.background=sky"),
        ("evaluate", "site", "data.max_hz=500"),
        ("predict", "site", "data.frame_deg=5"),
        ("predict", "site", "model.shrinkage=1"),
        ("export", "site", "decision.miss_rate=0.1"),
        ("train", "fleet", "flights.snr_db=3"),
        ("train", "fleet", "fit.afresh=true"),
    ],
)
def test_a_key_that_would_be_ignored_is_refused(name, run, key, request, tmp_path):
    root = request.getfixturevalue(run)
    needs = {
        "evaluate": {"data__test_path": root / "test", "out": tmp_path},
        "predict": {"input": root / "test"},
        "export": {"output": tmp_path / "a.pt2"},
        "train": {"data__path": root / "test", "out": tmp_path},
    }
    with pytest.raises(InputError, match=f"{key.partition('=')[0]} has no effect"):
        command(name, key, checkpoint=root / "run", **needs[name])


def test_a_key_that_repeats_the_model_or_changes_no_result_is_let_through(site, capsys):
    assert not command("predict", "data.max_hz=2000", "trainer=cpu", checkpoint=site / "run", input=site / "test")
    assert "warning: trainer has no effect" in capsys.readouterr().err


def test_a_rate_is_refused_if_no_input_uses_it_and_a_header_contradicts_it(site, tmp_path):
    write_wav(tmp_path / "a.wav", hum("bird", 0))
    assert len(radarid.predict(site / "run", tmp_path, sample_rate=4000).recordings) == 1
    for call in (
        lambda **k: radarid.predict(site / "run", tmp_path, **k),
        lambda **k: radarid.fit(site / "train", **k),
    ):
        with pytest.raises(InputError, match=r"\.wav: states a rate of 4000 Hz.*data\.sample_rate=8000"):
            call(sample_rate=8000)
    np.save(tmp_path / "b.npy", hum("bird", 1, rate=8000))
    assert radarid.predict(site / "run", tmp_path, sample_rate=8000).recordings.seconds.tolist() == [1.5, 1.5]


def test_adding_keeps_a_miss_rate_only_while_it_holds_and_shows_no_old_error(tmp_path, capsys):
    def recordings(seeds, noise):
        pairs = [(kind, 2 * seed + n) for n, kind in enumerate(("bird", "drone")) for seed in seeds]
        return [hum(kind, seed, noise=noise) for kind, seed in pairs], [kind for kind, _ in pairs]

    model = radarid.fit(*recordings(range(5), 0.1), sample_rate=4000, miss_rate=0.05, **QUICK_KEYWORDS)
    assert radarid.fit(*recordings(range(5, 10), 0.1), sample_rate=4000, checkpoint=model).threshold == model.threshold
    harder = recordings(range(10, 15), 0.6)
    with pytest.raises(InputError, match="Fit anew"):
        radarid.fit(*harder, sample_rate=4000, checkpoint=model, miss_rate=0.05)
    added, report = radarid.train(*harder, sample_rate=4000, checkpoint=model, out=tmp_path)
    assert added.threshold is None and "threshold was dropped" in str(report) and "Cross-validated" not in report.html()
    assert "chosen" not in metrics_of(tmp_path)["selection"]
    with pytest.raises(InputError, match="Fit anew"):
        added.operate_at(miss_rate=0.05)


def failure_of(capsys, *arguments):
    """The one message of a command that must end with status 1."""
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    [message] = [line for line in capsys.readouterr().err.splitlines() if line.startswith("error: ")]
    assert ended.value.code == 1
    return message


@pytest.fixture
def own_signals(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)


@pytest.mark.parametrize(
    "key",
    [
        "batch_size=1000000000",
        "decision.event_s=1e12",
        "data.clip_ms=1e308",
        "data.sample_rate=1e300",
        "data.frame_deg=1e-9",
        "data.raw_channels=1000000000",
        "flights.frames=1000000000",
        "trainer.devices=100000",
        "fit.paper_splits=1000000000",
    ],
)
def test_an_absurd_value_gets_one_message(key, capsys, own_signals, tmp_path):
    assert key.partition("=")[0] in failure_of(capsys, "train", key, f"out={tmp_path}")


def test_a_full_disk_gets_one_message_and_a_retry_works(site, tmp_path, capsys, monkeypatch, own_signals):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    keys = overrides(checkpoint=site / "run", input=site / "test")
    assert "/dev/full: No space" in failure_of(capsys, "predict", *keys, "output=/dev/full")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "l.csv: No space" in failure_of(capsys, "predict", *keys, f"output={tmp_path / 'l.csv'}")
    assert not list(tmp_path.iterdir()) and not command("predict", *keys, output=tmp_path / "l.csv")


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="workers are forked on Linux alone")
def test_a_killed_worker_gets_one_message(site, tmp_path, capsys, monkeypatch, own_signals):
    parent = os.getpid()
    monkeypatch.setattr(workers, "LEAST_FILES", 2)
    monkeypatch.setattr(
        RecordingReader, "open", lambda *_: os.getpid() != parent and os.kill(os.getpid(), signal.SIGKILL)
    )
    keys = overrides(checkpoint=site / "run", input=site / "test", output=tmp_path / "l.csv", device="cpu")
    assert "worker process was killed" in failure_of(capsys, "predict", *keys) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("encoding", ["cp1252", "cp437"])
def test_help_and_results_print_on_a_console_that_is_not_utf8(encoding, fleet, tmp_path, monkeypatch, own_signals):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    for name, other in (("heavy", "重"), ("regional", "b")):
        shutil.copytree(fleet / "train" / name, tmp_path / "in" / other)
    paths = overrides(data__path=tmp_path / "in", data__test_path=tmp_path / "in", out=tmp_path)
    for arguments in (["train", "--help"], ["train", "experiment=lopez2015", *paths]):
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        assert ended.value.code == 0
    assert b"Recognition rates with F2" in console.buffer.getvalue()
