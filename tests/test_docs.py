import re

import pytest
from helpers import ROOT, configs_of

import radarid

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL))


@pytest.mark.filterwarnings("ignore:::lightning")
def test_the_python_examples_run(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, folder in {"checkpoints": ROOT / "checkpoints", "site": site, "new": site / "test"}.items():
        (tmp_path / name).symlink_to(folder)
    names = {}
    exec(examples_in("docs/python.md"), names)
    assert names["costs"].shape == (5,) and names["evidence"].verdict().label == 1
    exec(examples_in("docs/alarms.md"), names)
    assert (
        110 < names["modulation_rate"](names["signal"], 16_000) < 390
    )  # two or three blades, 60 to 120 times a second
    exec(examples_in("docs/tracks.md"), names)
    assert names["track"] == 1 and names["cells"] == pytest.approx(9, abs=0.1)
    for page in ("README.md", "docs/hydra-and-lightning.md"):
        (tmp_path / "site.ckpt").unlink()
        exec(examples_in(page), {})
        assert radarid.load("site.ckpt").sample_rate == 4000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-").replace(",", "")
                for title in re.findall(r"#+ (.*)", path.read_text("utf-8"))
            ]
    for keys in re.findall(r"(?:radarid \w+|train\.py) ((?:[\w.]+=[^\s`]+ ?)+)", text):
        assert configs_of(keys.split())
