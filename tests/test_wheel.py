import os
import subprocess
import sys

from helpers import QUICK, ROOT


def test_the_wheel_runs_both_recognisers_outside_the_checkout(site, fleet, tmp_path):
    install = ["install", "-q", "--no-deps", "--no-build-isolation", "--no-index", "--target", tmp_path / "lib", ROOT]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    commands = [
        ["train", *QUICK, f"data.path={site / 'test'}"],
        ["predict", "checkpoint=runs/doppler/model.ckpt", f"input={site / 'train'}"],
        ["predict", f"checkpoint={fleet / 'run'}", f"input={fleet / 'test'}"],
    ]
    code = "from radarid.cli.main import run\nfrom radarid.constants import CONF\nprint(CONF)\n"
    code += f"for keys in {commands}: assert not run(keys)"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "lib")}
    shown = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, text=True, check=True
    ).stdout
    assert (
        shown.startswith(str(tmp_path / "lib" / "radarid" / "conf")) and (tmp_path / "lib" / "bin" / "radarid").exists()
    )
    assert "drone/3.wav,0,0.05,drone," in shown and "heavy/00.npz,0," in shown
