import ast
import sys

import pytest
from helpers import ROOT

PACKAGE = ROOT / "src" / "radarid"
ROWS = [  # from the bottom up. Nothing imports what is above or beside it
    ["errors", "constants"],
    ["ranges", "progress"],
    ["backend"],
    ["signal"],
    ["decision"],
    ["doppler", "hrrp"],
    ["io"],
    ["config"],
    ["sources"],
    ["inference"],
    ["training"],
    ["evaluation"],
    ["api"],
    ["estimators"],
    ["cli"],
]
LEVELS = {layer: level for level, row in enumerate(ROWS) for layer in row}
LOWEST_USER = {  # of each library
    "errors": ["torch", "numpy"],
    "progress": ["rich"],
    "backend": ["triton"],
    "doppler": ["torchaudio"],
    "io": ["h5py", "pandas", "pymatreader", "sigmf", "soundfile", "trimesh", "mapbox_earcut", "scipy"],
    "config": ["omegaconf"],
    "training": ["lightning", "hydra", "cloudpickle", "sklearn"],
    "evaluation": ["matplotlib", "jinja2"],
}
LIBRARY_LEVELS = {library: LEVELS[layer] for layer, libraries in LOWEST_USER.items() for library in libraries}


def imports_in(layer):
    """Each file of `layer`, with each dotted name that it imports."""
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    yield path, f"{getattr(node, 'module', '')}.{alias.name}".strip(".")


def test_every_part_of_the_package_has_a_layer():
    parts = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert parts - {"__init__"} == set(LEVELS)


@pytest.mark.parametrize("layer", LEVELS)
def test_no_layer_imports_one_above_or_beside_it(layer):
    for path, name in imports_in(layer):
        top, *rest = name.split(".")
        if top == "radarid":
            assert rest[0] == layer or LEVELS[rest[0]] < LEVELS[layer], path
        elif top not in sys.stdlib_module_names:
            assert LIBRARY_LEVELS[top] <= LEVELS[layer], path


def test_reading_a_file_runs_no_tracker_and_no_solver():
    assert not [(path, name) for path, name in imports_in("io") if "ranging" in name or "simulation" in name]
