"""What `--help` shows. The keys and their meanings come from the config file itself."""

import re
from typing import NamedTuple

from radarid.constants import CONF

HYDRA = """
Hydra's own flags work too: --multirun (-m) with key=a,b, --cfg job, --config-dir, +key and ~key. See --hydra-help.
"""


class Command(NamedTuple):
    purpose: str
    examples: list[str]
    keys: str  # the top-level keys that it reads


COMMANDS = {
    "train": Command(
        "fit a model and test it",
        [
            "",
            "data.path=site/train data.test_path=site/test out=runs/site",
            "data.path=site/train data.background=site/empty decision.false_alarms_per_hour=1 out=runs/site",
            "-m data.path=site/train data.clip_ms=50,100 logger=csv",
            "experiment=hrrp data.path=library data.test_path=flights out=runs/fleet",
            "checkpoint=runs/site/model.ckpt data.path=site/april out=runs/site-april",
        ],
        "out checkpoint data model match decision fit radar sweep mesh flights",
    ),
    "predict": Command(
        "label files, or a live stream",
        [
            "checkpoint=runs/site/model.ckpt input=new/ output=labels.csv",
            "checkpoint=runs/site/model.ckpt input=- data.dtype=int16 data.sample_rate=48000",
            "checkpoint=runs/site/model.ckpt input=- data.dtype=int16 data.sample_rate=48000 table=events",
        ],
        "checkpoint input output table device batch_size data decision",
    ),
    "evaluate": Command(
        "test a fitted model on labelled data",
        ["checkpoint=runs/site/model.ckpt data.test_path=site/march out=runs/march"],
        "out checkpoint device batch_size data decision",
    ),
    "simulate": Command(
        "make a library of range profiles from meshes, or example recordings",
        ["experiment=hrrp data.path=meshes/ out=library", "out=examples"],
        "out device radar sweep mesh flights",
    ),
    "inspect": Command("show what is in a file, and draw it", ["input=capture.mat"], "input output data mesh"),
    "export": Command(
        "save a model as ONNX (.onnx) or for torch.export (.pt2)",
        ["checkpoint=runs/site/model.ckpt output=site.onnx"],
        "checkpoint output export decision",
    ),
}


def _lightning_groups() -> str:
    lines = ["\nLightning's config groups. Any of its Trainer's keys goes under trainer, as in trainer.devices=2.\n"]
    for group in ("trainer", "logger", "callbacks"):
        lines.append(f"  {group}={' | '.join(sorted(path.stem for path in (CONF / group).glob('*.yaml')))}\n")
    return "".join(lines)


def help_text(name: str) -> str:
    if name not in COMMANDS:
        listing = "\n".join(f"  {name:10}{command.purpose}" for name, command in COMMANDS.items())
        return f"usage: radarid COMMAND [key=value ...]\n\n{listing}\n\nradarid COMMAND --help shows examples and keys."
    command = COMMANDS[name]
    examples = "\n".join(f"  radarid {name} {example}".rstrip() for example in command.examples)
    sections = re.findall(r"^((\w+):.*\n(?: .*\n)*)", (CONF / "config.yaml").read_text("utf-8"), re.MULTILINE)
    keys = "".join(text for text, key in sections if key in command.keys.split())
    return (
        (
            f"radarid {name}: {command.purpose}\n\n{examples}\n\n"
            "experiment=doppler (the default) and hrrp need no tuning; ren2017 and lopez2015 follow the papers.\n"
            "Set any key below as key=value, with dots between levels.\n\n"
        )
        + keys
        + (_lightning_groups() if name == "train" else "")
        + HYDRA
    )
