import os
import shutil
import signal
import subprocess
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import COMMAND, QUICK, ROOT, hum, metrics_of, radarid, rows_of, scores_of, shell, write_site, write_wav

from radarid import InputError, load
from radarid.evaluation import run_folder
from radarid.evaluation.outcome import results_of
from radarid.inference import workers
from radarid.sources.recordings import labelled_recordings
from radarid.training.error_rates import detection_rates


def test_the_built_in_data_are_recognised(tmp_path, capsys):
    radarid("train", out=tmp_path)
    assert metrics_of(tmp_path)["accuracy"] > 0.9
    assert {path.name for path in tmp_path.iterdir()} == {"model.ckpt", "metrics.json", "report.html", "config.yaml"}
    assert "radarid predict checkpoint=" in capsys.readouterr().out


def test_predict_evaluate_train_and_the_module_agree(site, tmp_path):
    for seed, kind in enumerate(["bird", "drone", "drone"]):
        mixture = hum("bird", seed) * 0.6 + hum("drone", seed + 5) * (0.55 + 0.05 * seed)
        write_wav(tmp_path / "in" / kind / f"{seed}.wav", mixture)
    write_wav(tmp_path / "in/drone/mislabelled.wav", hum("bird", 9))  # so that no model can be free of errors
    checkpoint = site / "run/model.ckpt"
    assert (
        radarid("predict", checkpoint=checkpoint, input=tmp_path / "in", output=tmp_path / "l.csv", batch_size=7) == 0
    )
    radarid("evaluate", checkpoint=checkpoint, data__test_path=tmp_path / "in", out=tmp_path / "e")
    rows, figures = rows_of(tmp_path / "l.csv"), metrics_of(tmp_path / "e")
    assert list(rows[1].items())[:3] == [("file", "bird/0.wav"), ("start_s", "0.05"), ("end_s", "0.1")]
    assert list(rows[1])[3:6] == ["label", "score_bird", "score_drone"]
    truth, scores = np.array([row["file"].split("/")[0] for row in rows]), scores_of(rows)
    assert figures["eer"] == pytest.approx(detection_rates(scores[:, 1] - scores[:, 0], truth == "drone")["eer"])
    assert figures["accuracy"] == pytest.approx(np.mean(truth == [row["label"] for row in rows]))
    clips = torch.tensor(hum("bird", 0) * 0.6 + hum("drone", 5) * 0.55).view(-1, 200)
    np.testing.assert_allclose(load(site / "run/model.ckpt")(1e6 * (clips + 3)), scores[:30], atol=1e-3)
    assert metrics_of(site / "run")["accuracy"] == 1


def test_predict_sums_evidence_names_bad_files_and_labels_the_rest(site, tmp_path, capsys):
    write_wav(
        tmp_path / "good.wav", np.concatenate([hum("bird", 1, 1, 8000), np.zeros(8000), hum("drone", 2, 2, 8000)]), 8000
    )
    write_wav(tmp_path / "slow.wav", hum("bird", 1), 2000)
    write_wav(tmp_path / "iq.wav", hum("bird", 1) + 1j * hum("bird", 2))
    for _ in range(2):  # its own tables are not taken for recordings
        assert radarid("predict", checkpoint=site / "run", input=tmp_path, output=tmp_path / "l.csv") == 1
        errors = capsys.readouterr().err
        assert errors.count("error:") == 2 and "slow.wav: sampled at 2000 Hz" in errors and "data.channel=0" in errors
    rows = rows_of(tmp_path / "l.csv")
    assert {(row["label"], row["score_bird"]) for row in rows[20:40]} == {("unknown", "")}
    assert [list(row.values())[1:4] for row in rows_of(tmp_path / "l.events.csv")] == [
        ["0", "1", "bird"],
        ["2", "4", "drone"],
    ]
    assert [row["label"] for row in rows_of(tmp_path / "l.recordings.csv")] == ["drone"]
    with pytest.raises(InputError, match="did not write this"):
        radarid("predict", checkpoint=site / "run", input=tmp_path, output=tmp_path / "good.wav")


def test_many_small_files_give_the_same_rows_on_every_core(site, tmp_path, monkeypatch, capsys):
    shutil.copytree(site / "train", tmp_path / "in")
    (tmp_path / "in/bird/2.wav").write_text("not sound")
    radarid("predict", checkpoint=site / "run", input=tmp_path / "in", output=tmp_path / "one.csv")
    monkeypatch.setattr(workers, "LEAST_FILES", 2)
    monkeypatch.setattr(workers, "GROUP_FILES", 1)
    assert radarid("predict", checkpoint=site / "run", input=tmp_path / "in", output=tmp_path / "all.csv") == 1
    np.testing.assert_allclose(*(scores_of(rows_of(tmp_path / name)) for name in ("one.csv", "all.csv")), atol=1e-3)
    assert rows_of(tmp_path / "one.events.csv") == rows_of(tmp_path / "all.events.csv")
    assert capsys.readouterr().err.count("2.wav: can't be read") == 2


def test_without_test_data_recordings_are_held_out_and_then_all_are_fitted(site, tmp_path, capsys):
    radarid("train", *QUICK, data__path=site / "train", out=tmp_path)
    figures = metrics_of(tmp_path)
    assert (figures["recordings"], figures["duplicates"], figures["selection"]["clips"]["bird"]) == (2, {}, 120)
    radarid("train", *QUICK, data__path=write_site(tmp_path / "one", 1), out=tmp_path)
    assert metrics_of(tmp_path)["accuracy"] is None and "untested" in capsys.readouterr().out


def test_how_files_were_read_carries_over_but_their_rate_does_not(tmp_path):
    for seed, kind in enumerate(["bird", "drone"]):
        (tmp_path / "in" / kind).mkdir(parents=True)
        np.save(tmp_path / "in" / kind / "a.npy", np.column_stack([hum("bird", 9), hum(kind, seed)]))
    radarid("train", *QUICK, data__path=tmp_path / "in", data__channel=1, data__sample_rate=4000, out=tmp_path)
    radarid(
        "evaluate", checkpoint=tmp_path, data__test_path=tmp_path / "in", data__sample_rate=4000, out=tmp_path / "e"
    )
    assert metrics_of(tmp_path / "e")["accuracy"] == 1
    with pytest.raises(InputError, match=r"data\.sample_rate"):
        radarid("evaluate", checkpoint=tmp_path, data__test_path=tmp_path / "in", out=tmp_path / "e")


def test_names_stay_text_and_duplicates_are_pointed_out(tmp_path, capsys):
    train = write_site(tmp_path / "train", 2, classes=("<img src=x>[red]$_{$", "=1+1"))
    write_wav(tmp_path / "test" / "=1+1" / "<i>copy%s.wav", 0.5 * hum("drone", 100) + 0.1)
    radarid("train", *QUICK, data__path=train, data__test_path=tmp_path / "test", out=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<img src=x>" not in page and "<i>" not in page and "&lt;i&gt;copy" in page and "duplicate" in page
    assert "http" not in page.replace("http-equiv", "").partition("base64")[0]
    assert "[red]" not in capsys.readouterr().err
    assert list(metrics_of(tmp_path)["duplicates"].values()) == [str(train / "=1+1" / "0.wav")]
    radarid("predict", checkpoint=tmp_path, input=tmp_path / "test", output=tmp_path / "l.csv")
    for name in ("l.csv", "l.events.csv", "l.recordings.csv"):
        assert {(row["file"], row["label"]) for row in rows_of(tmp_path / name)} == {("'=1+1/<i>copy%s.wav", "'=1+1")}


def test_a_test_recording_is_opened_once_for_its_scores_and_its_fingerprint(site):
    recording = labelled_recordings(site / "train")[0]
    opener = Mock(wraps=recording.open)
    assert results_of(load(site / "run"), [replace(recording, open=opener)])[0].copy_of and opener.call_count == 1


def cut_short(path):
    path.write_bytes(path.read_bytes()[:5000])


def leave_only_a_mesh(root):
    for folder in list(root.iterdir()):
        shutil.rmtree(folder)
    (root / "jet.stl").touch()


FAULTS = {
    "meshes": (leave_only_a_mesh, [], "data: .*experiment=hrrp"),
    "profiles": (lambda root: np.savez(root / "bird/p.npz", profiles=np.eye(40)), [], "p.npz: .*experiment=hrrp"),
    "missing folder": (shutil.rmtree, [], "data: no such folder"),
    "empty class": (lambda root: (root / "kite").mkdir(), [], "kite: the folder is empty"),
    "single class": (lambda root: shutil.rmtree(root / "bird"), [], "data: only one class"),
    "truncated": (lambda root: cut_short(root / "bird/1.wav"), [], "1.wav: truncated"),
    "too short": (
        lambda root: write_wav(root / "bird/s.wav", hum("bird", 0, 0.02)),
        [],
        "s.wav: 20 ms is shorter than one clip",
    ),
    "no rate": (lambda root: np.save(root / "bird/n.npy", hum("bird", 0)), [], "n.npy: .*data.sample_rate"),
    "mixed kinds": (
        lambda root: write_wav(root / "bird/iq.wav", hum("bird", 0) + 1j * hum("bird", 2)),
        [],
        "iq.wav.*data.channel",
    ),
    "silent class": (
        lambda root: write_wav(root / "kite/0.wav", np.zeros(4000)),
        [],
        "0.wav: class 'kite' has 0 clips",
    ),
    "reserved name": (lambda root: (root / "bird").rename(root / "unknown"), [], "another name"),
    "mistyped key": (str, ["data.maxhz=1"], "Did you mean data.max_hz"),
    "mistyped value": (str, ["data.clip_ms=long"], "data.clip_ms"),
    "negative value": (str, ["data.max_hz=-5"], "data.max_hz=-5"),
    "mistyped trainer key": (str, ["trainer.devises=2"], "devises"),
    "mistyped experiment": (str, ["experiment=ren"], "ren2017"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_failed_fit_says_why_and_leaves_the_earlier_run(name, site, tmp_path):
    (damage, keys, message), out = FAULTS[name], shutil.copytree(site / "run", tmp_path / "run")
    damage(shutil.copytree(site / "train", tmp_path / "data"))
    with pytest.raises(InputError, match=message):
        radarid("train", *keys, data__path=tmp_path / "data", out=out)
    assert {p.name: p.read_bytes() for p in out.iterdir()} == {p.name: p.read_bytes() for p in (site / "run").iterdir()}


def test_a_failure_while_writing_leaves_the_earlier_run(site, tmp_path, monkeypatch):
    def full_disk(model, path):
        path.write_bytes(b"half")
        raise OSError("disk full")

    out = shutil.copytree(site / "run", tmp_path / "run")
    monkeypatch.setattr(run_folder, "write_checkpoint", full_disk)
    with pytest.raises(OSError, match="disk full"):
        radarid("train", *QUICK, data__path=site / "test", out=out)
    assert {p.name: p.read_bytes() for p in out.iterdir()} == {p.name: p.read_bytes() for p in (site / "run").iterdir()}


def test_an_error_is_one_line_and_a_status(site, tmp_path):
    (tmp_path / "model.ckpt").write_text("not a model")
    done = shell("predict", checkpoint=tmp_path / "model.ckpt", input=site / "test")
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert "model.ckpt: the checkpoint is damaged" in done.stderr


def test_two_processes_give_the_model_of_one(tmp_path):
    data = write_site(tmp_path / "data", 3)
    write_wav(data / "drone" / "0-long.wav", hum("drone", 9, 60))  # so that one process has more batches
    keys = [*QUICK, "model.sample_clips=500", "batch_size=1000", f"data.path={data}"]
    keys.append(f"data.background={write_wav(tmp_path / 'sky.wav', hum(50, 0, 40))}")
    radarid("train", *keys, out=tmp_path / "one")
    keys += [f"out={tmp_path / 'two'}", "trainer.accelerator=cpu", "trainer.devices=2"]
    subprocess.run([COMMAND[0], ROOT / "train.py", *keys], check=True, timeout=200)
    one, two = load(tmp_path / "one"), load(tmp_path / "two")
    clips = torch.tensor(hum(600, 0)).view(-1, 200)
    torch.testing.assert_close(two(clips), one(clips), rtol=1e-3, atol=1e-3)
    dwell = clips[: one.dwell_clips].float().view(1, -1)
    torch.testing.assert_close(two.dwell(dwell), one.dwell(dwell), rtol=1e-2, atol=1e-2)
    assert metrics_of(tmp_path / "two")["selection"]["clips"] == {"bird": 90, "drone": 1290}


def test_recordings_are_added_without_the_old_files(site, tmp_path):
    radarid("train", checkpoint=site / "run/model.ckpt", data__path=site / "test", out=tmp_path)
    assert metrics_of(tmp_path)["selection"]["clips"] == {"bird": 180, "drone": 180}
    assert load(tmp_path).settings() == load(site / "run").settings()


@pytest.mark.parametrize("ending", ["closed input", "closed output", "interrupt"])
def test_a_pipe_gets_each_decision_at_once_and_ends_quietly(site, ending):
    keys = [f"checkpoint={site / 'run'}", "input=-", "data.dtype=int16", "data.sample_rate=4000"]
    raw = (hum("drone", 3) * 20_000).astype("<i2").tobytes()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*COMMAND, "predict", *keys], **pipes, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        os.write(process.stdin.fileno(), raw[:401])
        assert process.stdout.readline().startswith(b"file,")
        assert process.stdout.readline().startswith(b"-,0,0.05,drone,")
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            if ending == "closed output":
                process.stdout.close()
            os.write(process.stdin.fileno(), raw[401:])
            process.stdin.close()
        assert process.wait(60) == (141 if ending == "closed output" else 0) and process.stderr.read() == b""


def test_ren2017_prints_its_tables_and_draws_its_plots(tmp_path, capsys):
    for seed in range(8):
        write_wav(tmp_path / "in" / (kind := ["bird", "drone"][seed % 2]) / f"{seed}.wav", hum(kind, seed, 2))
    radarid("train", experiment="ren2017", data__path=tmp_path / "in", fit__paper_splits=2, out=tmp_path)
    table, page = metrics_of(tmp_path)["paper"], (tmp_path / "report.html").read_text("utf-8")
    assert len(table) == 8 and all(rates["eer"] < 0.1 for method in table.values() for rates in method.values())
    assert all(set(method) == {"by clip", "by recording"} for method in table.values())
    assert "Cepstrogram" in capsys.readouterr().out and "Eigen-spectra" in page and "Error against dimension" in page
    model = load(tmp_path)
    assert torch.equal(model(clips := torch.randn(3, 200)), -model.classifier.sra.distances(model.embed(clips)).log())
    write_wav(tmp_path / "more/bird/0.wav", hum("bird", 20))  # one class is too few for the tables, but can be added
    radarid("train", experiment="ren2017", checkpoint=tmp_path, data__path=tmp_path / "more", out=tmp_path)
    assert metrics_of(tmp_path)["selection"]["clips"] == {"bird": 190, "drone": 160}


def test_inspect_says_what_it_found_and_draws_it(site, fleet, tmp_path, capsys):
    for path, fact in [(site / "test/bird/0.wav", "4000 Hz"), (fleet / "test/heavy/00.npz", "25 of 324 bins")]:
        radarid("inspect", input=path, output=tmp_path / "a.png")
        assert fact in capsys.readouterr().out and (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
