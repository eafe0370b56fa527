"""Hydra as its users know it."""

from dataclasses import replace

import pandas as pd
import pytest
from helpers import QUICK, ROOT, configs_of, metrics_of, radarid
from lightning import Trainer
from omegaconf import OmegaConf

from radarid import InputError, load
from radarid.cli.help import COMMANDS
from radarid.config.schema import Config
from radarid.config.tree import choices_of, experiment_config, known_keys, leaves, typed_tree
from radarid.training.trainer import make_trainer

AWKWARD = ["2024_01_05", "flights (new), day=2", "Vögel", "it's", "1e3", "C:\\data\\", "[a]"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config_of(*arguments):
    [config] = configs_of(arguments)
    return config


def test_the_yaml_has_every_key_with_the_default_of_its_dataclass():
    written = {key for key, _ in leaves(OmegaConf.to_container(OmegaConf.load(ROOT / "conf/config.yaml")))}
    assert set(known_keys()) - written == {"experiment"}
    assert typed_tree(config_of()) == typed_tree(Config())


@pytest.mark.parametrize("name", choices_of("experiment"))
def test_every_experiment_is_the_same_from_python(name):
    config = config_of(f"experiment={name}")
    assert typed_tree(config) == typed_tree(experiment_config(name))
    assert (config.recogniser == "hrrp") == (name in ("hrrp", "lopez2015"))
    assert ("paper" in (config.model.method, config.match.method)) == name[-1].isdigit()


@pytest.mark.parametrize(
    ("choice", "processes", "loggers", "bar"),
    [
        ("trainer=cpu", 1, 0, True),
        ("trainer=ddp_cpu", 2, 0, True),
        ("logger=csv", 1, 1, True),
        ("callbacks=none", 1, 0, False),
        ("trainer.enable_progress_bar=false", 1, 0, False),
    ],
)
def test_the_groups_build_a_trainer(choice, processes, loggers, bar):
    trainer = make_trainer(config_of(choice, "out=run"))
    assert (trainer.world_size, len(trainer.loggers), bool(trainer.progress_bar_callback)) == (processes, loggers, bar)


def test_a_users_strategy_timeout_and_callbacks_reach_the_trainer():
    trainer = make_trainer(
        config_of(
            "trainer=ddp_cpu",
            "trainer.strategy._target_=lightning.pytorch.strategies.DDPStrategy",
            "trainer.strategy.timeout={_target_:datetime.timedelta,seconds:77}",
            "trainer.callbacks=[{_target_:lightning.pytorch.callbacks.Timer}]",
            "+callbacks.mine._target_=lightning.pytorch.callbacks.LambdaCallback",
        )
    )
    assert isinstance(trainer, Trainer) and trainer.strategy._timeout.seconds == 77
    assert {"Timer", "LambdaCallback"} < {type(callback).__name__ for callback in trainer.callbacks}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("flags", [[], ["-m"]])
def test_paths_and_names_arrive_as_typed(name, flags, tmp_path):
    (tmp_path / name).mkdir()
    config = config_of(*flags, f"data.path={name}", f"data.positive={name}", f"out={name}/x", "logger=csv")
    out = f"{name}/x/0" if flags else f"{name}/x"
    assert (config.data.path, config.data.positive, config.out, config.logger["csv"]["save_dir"]) == (
        name,
        name,
        out,
        out,
    )


def test_hydras_own_grammar_still_works():
    config = config_of("out=runs/${radar.bins}", "radar.bins=20", "input='a b'", "data.variable=[I,Q]", "mesh.nose=-y")
    assert (config.out, config.input, config.data.variable, config.mesh.nose) == ("runs/20", "a b", ["I", "Q"], "-y")


def test_keys_are_added_and_deleted():
    config = config_of("+site=roof", "out=runs/${site}", "+trainer.max_time=00:01:00:00", "~trainer.num_nodes")
    assert (config.out, config.own_keys) == ("runs/roof", {"site": "roof"})
    assert "max_time" in config.trainer and "num_nodes" not in config.trainer
    assert config_of("experiment=lopez2015", "~flights.offset_bins").flights == Config().flights


def test_a_users_own_config_folder_counts_as_given(tmp_path):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    (tmp_path / "mine/experiment/roof.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /logger: csv\ndata:\n  channel: 1\n"
    )
    config = config_of("--config-dir", "mine", "experiment=roof")
    assert (config.experiment, config.data.channel, list(config.logger)) == ("roof", 1, ["csv"])
    assert config.is_given("data.channel") and not config.is_given("data.variable")


def test_cfg_job_prints_the_config_and_runs_nothing(tmp_path, capsys):
    assert radarid("train", "data.clip_ms=20", "--cfg", "job") == 0
    assert OmegaConf.create(capsys.readouterr().out).data.clip_ms == 20 and not list(tmp_path.iterdir())


def test_a_multirun_leaves_a_model_and_its_logged_figures_in_each_folder(site, tmp_path):
    radarid("train", "-m", *QUICK, "data.clip_ms=50,100", "logger=csv", data__path=site / "train")
    runs = sorted(path.parent for path in tmp_path.glob("multirun/*/*/*/model.ckpt"))
    assert [load(run).clip_samples for run in runs] == [200, 400]
    for run, clips in zip(runs, (240, 120), strict=True):
        logged = pd.read_csv(run / "logs/version_0/metrics.csv").max()
        assert (logged["fit/clips"], logged["test/accuracy"]) == (clips, metrics_of(run)["accuracy"])


def test_a_sweep_over_paths_gives_each_run_its_own_output(site, tmp_path):
    inputs = f"input={site / 'train/bird'},{site / 'test/drone'}"
    radarid("predict", "--multirun", inputs, checkpoint=site / "run", out="sweep", output="labels.csv")
    assert [set(pd.read_csv(tmp_path / f"sweep/{n}/labels.csv").label) for n in (0, 1)] == [{"bird"}, {"drone"}]


def test_a_run_is_repeated_from_its_own_config(site):
    saved = config_of("--config-path", str(site / "run"), "--config-name", "config", "out=again")
    assert replace(saved.data, path=None, test_path=None) == Config().data
    assert (saved.data.path, saved.out) == (str(site / "train"), "again")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.maxhz=1", "Did you mean data.max_hz"),
        ("+data.maxhz=1", "Did you mean data.max_hz"),
        ("clip_ms=1", "Did you mean data.clip_ms"),
        ("data.clip_ms", "data.clip_ms"),
        ("data.clip_ms=long", "data.clip_ms: .*long"),
        ("data.clip_ms=50,100", "multirun"),
        ("data.max_hz=nan", "data.max_hz=nan is out of range"),
        ("data.pulses.kind=sonar", "data.pulses.kind=sonar .*fmcw"),
        ("decision.miss_rate=1", "decision.miss_rate=1.0 .*fraction"),
        ("model.windows=[16,10]", "multiple of 4"),
        ("flights.frames=0", "flights.frames=0"),
        ("sweep.elevation_deg=[95]", "from -90 to 90"),
        ("trainer=3", "must be a string"),
        ("logger=paper", "csv"),
        ("out=${nowhere}", "nowhere"),
    ],
)
def test_a_wrong_override_gets_one_line(override, message):
    with pytest.raises(InputError, match=message) as raised:
        config_of(override)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_in_help_are_valid(command, capsys):
    radarid(command, "--help")
    shown = capsys.readouterr().out
    assert all(configs_of(example.split()) and example in shown for example in COMMANDS[command].examples)
