import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def outputs_of(name, folder):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(ROOT / "examples" / name, as_version=4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_the_tutorial_repairs_its_network_and_learns_the_digits(tmp_path):
    outputs = outputs_of("tutorial.ipynb", tmp_path)
    printed = "".join(output.get("text") or output["data"]["text/plain"] for output in outputs)
    broken, _, repaired = printed.partition("+   dz = dout @ W2.T * a * (1 - a)")
    assert "loss 0.125" in broken
    assert "loss 0.000" in repaired
    assert float(re.search(r"([\d.]+)% of the test images", repaired)[1]) > 88
    assert any("image/svg+xml" in output.get("data", {}) for output in outputs)


def test_the_notebook_runs_and_shows_pictures_and_formulas(tmp_path):
    shown = [output.get("data", {}) for output in outputs_of("seeing.ipynb", tmp_path)]
    assert sum("image/svg+xml" in data for data in shown) == 3
    assert any(r"\delta_{2} &=" in data.get("text/latex", "") for data in shown)


def test_the_script_makes_each_picture_in_the_docs(tmp_path, monkeypatch):
    folder = ROOT / "docs" / "images"
    monkeypatch.setattr(sys, "argv", ["make.py", str(tmp_path)])
    runpy.run_path(str(folder / "make.py"), run_name="__main__")
    made = {path.name for path in tmp_path.iterdir()}
    assert "overview.png" in made
    assert all((folder / name).exists() for name in made)
