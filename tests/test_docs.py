import re

import pytest
from helpers import ROOT, configs_of

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_python_examples_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL)), names)
    assert names["costs"].shape == (5,) and names["evidence"].verdict().label == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-") for title in re.findall(r"#+ (.*)", path.read_text("utf-8"))
            ]
    for keys in re.findall(r"(?:radarid \w+|train\.py) ((?:[\w.]+=[^\s`]+ ?)+)", text):
        assert configs_of(keys.split())
