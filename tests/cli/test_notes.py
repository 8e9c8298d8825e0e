import errno
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.data.sets import random_arrays, write_set
from tinygrad_nn import __version__, nn
from tinygrad_nn.cli import app
from tinygrad_nn.notes.claims import at_most
from tinygrad_nn.notes.lesson import LESSONS
from tinygrad_nn.notes.lessons import backprop, gates


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(app, ["notes", *args], catch_exceptions=False)


@pytest.fixture
def stub(monkeypatch):
    """Gives a lesson another `run`. Until then gates and backprop each make one claim, which holds."""

    def replace(lesson, run):
        monkeypatch.setattr(lesson, "run", run)
        monkeypatch.setattr(lesson, "DERIVATIONS", [])

    for lesson in gates, backprop:
        replace(lesson, lambda lab: lab.claim("chance", lab.rng.random(), at_most(1), control=("two", 2)))
    return replace


def results(folder):
    return json.loads((folder / "notes-report/results.json").read_text(), parse_constant=pytest.fail)


def test_a_real_lesson_from_start_to_report_on_a_terminal_without_greek(tmp_path):
    command = [sys.executable, "-c", "from tinygrad_nn.cli import main; main()", "notes", "backprop"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert "6 of 6 claims hold" in done.stdout and done.stdout.count(", measured ") == 6
    assert [path.name for path in tmp_path.iterdir()] == ["notes-report"]
    assert [list(row) for row in results(tmp_path)] == [["lesson", "claim", "expected", "measured", "ok"]] * 6

    page = (tmp_path / "notes-report/index.html").read_text(encoding="utf-8")
    assert all(part in page for part in ["<math", "<img", "loop_by_hand", "tn.explain", "Yann LeCun"])
    assert {link[:1] for link in re.findall(r'(?:src|href)="(?!data:)([^"]*)', page)} == {"#"}
    assert "<script" not in page and "url(" not in page


def test_list(notes, tmp_path):
    assert [line.split()[0] for line in notes("--list").stdout.splitlines()] == list(LESSONS)
    assert len(LESSONS) == 13 and not any(tmp_path.iterdir())


def test_the_seed_alone_decides_a_lessons_results(notes, stub, tmp_path):
    def measured(*args):
        assert notes(*args).exit_code == 0
        return results(tmp_path)[-1]["measured"]

    assert measured("backprop") == measured("backprop", "gates") != measured("backprop", "--seed", "1")


def test_a_lesson_that_raises_fails_and_the_others_still_run(notes, stub, tmp_path):
    def run(lab):
        lab.claim("<b>first</b> [red]", float("nan"), at_most(1), control=("two", 2))
        raise RuntimeError("<script>[/oops]")

    stub(gates, run)
    done = notes("gates", "backprop")
    assert done.exit_code == 1 and "<script>[/oops]" in done.stdout and "Failed: gates." in done.stdout
    assert [(row["lesson"], row["ok"]) for row in results(tmp_path)] == [("gates", False)] * 2 + [
        ("backprop", True)
    ]
    page = (tmp_path / "notes-report/index.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>first" not in page


def test_the_summary_of_a_run_with_an_error_gives_no_whole_total(notes, stub, tmp_path):
    stub(gates, lambda lab: 1 / 0)
    summary = "The run is incomplete: gates stopped with an error. Of the claims that were reached, 1 hold"
    printed = notes("gates", "backprop").stdout
    for text in printed, (tmp_path / "notes-report/index.html").read_text(encoding="utf-8"):
        assert summary in text and "1 of 1 claims hold" not in text


def test_list_and_version_load_no_lesson():
    def printed(option):
        code = "import sys; from tinygrad_nn.cli import app; app(standalone_mode=False); print(*sys.modules)"
        return subprocess.check_output([sys.executable, "-c", code, *option], encoding="utf-8").split()

    assert not {"matplotlib", "hypothesis", "scipy"} & set(printed(["notes", "--list"]))
    assert printed(["--version"])[:2] == ["tinygrad-nn", __version__]


def test_after_ctrl_c_it_goes_on_from_the_last_finished_stage(notes, stub):
    interruptions = [KeyboardInterrupt]

    def run(lab):
        for stage in "first", "second":
            lab.fit(stage, nn.SparseAutoencoder(3, 2), nn.SparseAutoencoder.cost, np.eye(3), max_iter=2)
            if interruptions:
                raise interruptions.pop()

    stub(gates, run)
    stopped, resumed = notes("gates"), notes("gates")
    assert stopped.exit_code == 130 and "same command" in stopped.stderr
    assert resumed.exit_code == 0 and re.findall(r"(\w+): reusing", resumed.stdout) == ["first"]
    assert notes("gates").exit_code == 0


@pytest.mark.parametrize(
    "args, message",
    [
        (["regularization"], "Did you mean 'regularisation'"),
        (["--out", "file"], "Cannot write the report to file"),
        (["--out", "file/below"], "Choose another folder"),
        (["--data", "absent"], "no folder absent"),
        (["--data", "empty"], "have no train-images-idx3-ubyte"),
        (["--data", "cut"], "cut short"),
        (["--data", "weights"], "not a MATLAB file"),
        (["--device", "abacus"], "abacus"),
        (["--device", "cuda", "--scheduler", "unused"], "not both"),
    ],
)
def test_bad_input_is_refused_before_any_lesson(notes, stub, tmp_path, args, message):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "empty").mkdir()
    (write_set(tmp_path / "cut", random_arrays()) / "t10k-labels-idx1-ubyte").write_bytes(b"\0\0\x08\x01\0")
    (write_set(tmp_path / "weights", random_arrays()) / "ex4weights.mat").write_text("<html>")
    done = notes("gates", *args)
    assert (done.exit_code, done.stdout) == (2, "") and message in done.stderr


@pytest.mark.parametrize(
    "name, content", [("index.html", "<p>Mine"), ("results.json", '[{"ok": 1}]'), ("results.json", "5")]
)
def test_a_file_that_is_not_ours_is_never_replaced(notes, stub, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    done = notes("gates", "--out", ".")
    assert done.exit_code == 2 and f"{name} was not written by tinygrad-nn" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]


@pytest.mark.parametrize("locked", ["report", "stages"])
def test_a_folder_without_permission_is_refused_after_one_attempt(notes, stub, tmp_path, monkeypatch, locked):
    """On Windows, `tempfile` takes a PermissionError for a name that is in use, and tries other names."""
    (tmp_path / "report/stages").mkdir(parents=True)
    attempts = []
    real_open = os.open

    def refusing_open(path, *args, **options):
        if Path(path).parent.name == locked:
            attempts.append(path)
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *args, **options)

    monkeypatch.setattr(os, "open", refusing_open)
    monkeypatch.setattr(tempfile, "_get_candidate_names", lambda: pytest.fail("tempfile chose the name."))
    done = notes("gates", "--out", "report")
    assert (done.exit_code, done.stdout, len(attempts)) == (2, "", 1)
    assert "Cannot write the report to report" in done.stderr


def test_other_files_in_the_folder_stay(notes, stub, tmp_path):
    (tmp_path / "stages").mkdir()
    (tmp_path / "stages/mine.safetensors").write_text("mine")
    assert [notes("gates", "--out", ".").exit_code for _ in range(2)] == [0, 0]
    assert {path.name for path in tmp_path.rglob("*")} == {
        "index.html",
        "results.json",
        "stages",
        "mine.safetensors",
    }
