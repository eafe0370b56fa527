import ast

import pytest
from helpers import ROOT

PACKAGE = ROOT / "src" / "radarid"
LEVELS = {"backend": 0.5, "decision": 0.7, "doppler": 1, "hrrp": 1, "io": 3, "sources": 3.3, "inference": 3.6}
LEVELS |= {"training": 4, "evaluation": 5, "cli": 6}
FIRST_ALLOWED_AT = {"scipy": 2, "sklearn": 2, "lightning": 4, "matplotlib": 5, "jinja2": 5, "hydra": 6, "rich": 6}
FIRST_ALLOWED_AT |= dict.fromkeys(["h5py", "pandas", "pymatreader", "sigmf", "soundfile", "trimesh"], 3)
FIRST_ALLOWED_AT |= {"omegaconf": 6}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".") for alias in node.names)


@pytest.mark.parametrize("layer", LEVELS)
def test_no_layer_imports_one_above_or_beside_it(layer):
    for path in (PACKAGE / layer).rglob("*.py"):
        for top, *rest in imports_of(path):
            if top == "radarid" and rest[0] != layer:
                assert LEVELS.get(rest[0], 0) < LEVELS[layer], path
            assert FIRST_ALLOWED_AT.get(top, 0) <= LEVELS[layer], path
