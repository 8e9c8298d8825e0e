"""Where pygraphviz has no wheel, the package is installed without it."""

import subprocess
import sys

import pytest

import tinygrad_nn as tn
from tinygrad_nn.viz import picture

NOTES = """
import sys
sys.modules["pygraphviz"] = None
from tinygrad_nn.cli import main
main()
"""


@pytest.fixture
def result(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setattr(picture, "_load_pygraphviz", picture._load_pygraphviz.__wrapped__)
    return (tn.Tensor(2.0, requires_grad=True) ** 2).named("square")


def test_a_picture_says_what_to_install_and_writes_no_file(result, tmp_path):
    with pytest.raises(ImportError, match="pip install pygraphviz"):
        tn.draw(result, tmp_path / "graph.svg")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["graph.html", "graph.dot"])
def test_pages_and_dot_files_are_still_written(result, tmp_path, name):
    tn.draw(result, tmp_path / name)
    assert "square" in (tmp_path / name).read_text(encoding="utf-8")


def test_the_notes_still_run_and_their_report_says_what_to_install(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", NOTES, "notes", "gates", "--out", tmp_path], capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert "pip install pygraphviz" in (tmp_path / "index.html").read_text(encoding="utf-8")
