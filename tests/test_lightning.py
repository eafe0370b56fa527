"""Lightning as its users know it."""

import subprocess
import sys

import pandas as pd
import pytest
import torch
from helpers import QUICK, QUICK_KEYWORDS, hum, metrics_of
from helpers import radarid as command
from lightning import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities import rank_zero_only

import radarid
from radarid import InputError
from radarid.training import DopplerData, DopplerFit, ProfileData, ProfileFit

CLIPS = torch.tensor(hum(600, 0)).float().view(-1, 200)
pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


@pytest.mark.parametrize("run", ["site", "fleet"])
def test_a_users_own_trainer_fits_once_logs_and_checkpoints(run, request, tmp_path):
    root = request.getfixturevalue(run)
    module, data = (DopplerFit(), DopplerData) if run == "site" else (ProfileFit(), ProfileData)
    trainer = Trainer(accelerator="cpu", logger=CSVLogger(tmp_path), min_epochs=2, enable_progress_bar=False)
    trainer.fit(module, data(root / "train"))
    inputs = CLIPS if run == "site" else torch.rand(5, 324)
    saved = trainer.checkpoint_callback.best_model_path
    for model in (module.model, radarid.load(saved), type(module).load_from_checkpoint(saved).model):
        assert torch.equal(model(inputs), radarid.load(root / "run")(inputs))
    logged = pd.read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")
    assert logged["fit/clips" if run == "site" else "fit/profiles"].tolist() == [240 if run == "site" else 1200]


def test_a_data_module_gives_its_batches_without_a_trainer(site):
    batches = DopplerData(site / "train", clip_ms=100, batch_size=50).train_dataloader()
    assert len(batches) == 3 and [tuple(batch.clips.shape) for batch in batches] == [(50, 400), (50, 400), (20, 400)]


def test_callbacks_and_loggers_are_taken_as_objects(site, tmp_path):
    steps = []
    callback = LambdaCallback(on_train_batch_end=lambda trainer, *_: steps.append(trainer.global_step))
    radarid.fit(site / "train", callbacks=[callback], logger=CSVLogger(tmp_path), batch_size=100, **QUICK_KEYWORDS)
    assert steps == [1, 2, 3] and "fit/error" in pd.read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")


@pytest.mark.parametrize("limit", [{"limit_train_batches": 1}, {"limit_train_batches": 0.25}, {"max_steps": 1}])
def test_a_pass_that_is_cut_short_has_seen_every_class(limit, site):
    model = radarid.fit(site / "train", batch_size=60, trainer=limit, **QUICK_KEYWORDS)
    assert model.record.summary["clips"] == {"bird": 30, "drone": 30} and len(model.record.fingerprints) == 2


@pytest.mark.parametrize(
    ("run", "keys", "message"),
    [
        ("site", ["trainer.limit_train_batches=0"], "nothing was fitted.*limit_train_batches"),
        ("site", ["trainer.limit_train_batches=0.1"], "trainer: .*limit_train_batches"),
        ("site", ["trainer.fast_dev_run=true", "batch_size=9"], "'drone' has no clips.*ended the pass early"),
        ("site", ["trainer.precision=bf16-mixed"], "full precision"),
        ("site", ["+callbacks.mine._target_=no.such.Callback"], "trainer: .*no.such.Callback"),
        ("fleet", ["trainer.limit_train_batches=2"], "'narrow-body' was not reached.*limit_train_batches"),
    ],
)
def test_a_trainer_that_cannot_fit_says_why(run, keys, message, request, tmp_path):
    own = QUICK if run == "site" else ["experiment=hrrp"]
    with pytest.raises(InputError, match=message):
        command("train", *own, *keys, data__path=request.getfixturevalue(run) / "test", out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_lone_process_writes_its_results_whatever_its_slurm_rank(fleet, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "1")
    monkeypatch.setattr(rank_zero_only, "rank", 1)  # as Lightning sets it on import
    keys = {"data__path": fleet / "train", "data__test_path": fleet / "test", "out": tmp_path}
    command("train", experiment="hrrp", logger="csv", **keys)
    assert metrics_of(tmp_path) == metrics_of(fleet / "run") and (tmp_path / "logs/version_0/metrics.csv").exists()


UNGUARDED_SCRIPT = """
import os, sys
import lightning, radarid

print("the script runs")
site, fleet, out = sys.argv[1:]

class FailsInTheHelper(lightning.Callback):
    def on_train_start(self, trainer, module):
        if trainer.global_rank:
            raise radarid.InputError("a.wav: can't be read")

try:
    radarid.fit(site, trainer="ddp_cpu", callbacks=[FailsInTheHelper()], windows=[16])
except radarid.InputError as error:
    print(error)
radarid.save(radarid.fit(fleet, experiment="hrrp", accelerator="cpu", devices=2), out)
print("LOCAL_RANK" in os.environ)
"""


def test_several_processes_start_without_the_callers_script_and_fail_with_one_message(site, fleet, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    arguments = [sys.executable, tmp_path / "script.py", site / "train", fleet / "train", tmp_path / "a.ckpt"]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=200)
    assert done.stdout.splitlines() == ["the script runs", "a.wav: can't be read", "False"], done.stderr
    frame = torch.rand(5, 324)
    torch.testing.assert_close(
        radarid.load(tmp_path / "a.ckpt")(frame), radarid.load(fleet / "run")(frame), atol=1e-3, rtol=0
    )
