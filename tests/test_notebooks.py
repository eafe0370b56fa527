import pytest
from helpers import ROOT

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")


def test_each_notebook_runs_and_draws():
    """They share a kernel, since starting one and importing torch takes longer than any of them."""
    notebooks = {path.stem: nbformat.read(path, 4) for path in sorted(ROOT.glob("notebooks/*.ipynb"))}
    together = nbformat.v4.new_notebook()
    for name, notebook in notebooks.items():
        for cell in [nbformat.v4.new_code_cell("%reset -f"), *notebook.cells]:
            cell.id = f"{name}-{len(together.cells)}"
            together.cells.append(cell)
    cells = nbclient.execute(together, cwd=ROOT / "notebooks", timeout=200).cells
    for name in notebooks:
        outputs = [output for cell in cells if cell.id.startswith(name) for output in cell.get("outputs", [])]
        assert any("image/png" in output.get("data", {}) for output in outputs), name
