"""A whole class against an assignment with several functions: the marks, the limits and the files."""

import csv
import json
import multiprocessing
import re
from pathlib import Path

import nbformat
import pytest
from typer.testing import CliRunner

from tests.check.grading.helpers import marks_of
from tinygrad_nn.check.grading import processes
from tinygrad_nn.cli import app

SLIP = "dout * cache * (1 - cache)", "dout * cache"
SECRET = "x @ w + b + 0 * 31337"  # only the reference has this


def run(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


@pytest.fixture
def solution(tmp_path, monkeypatch):
    """Writes the reference, and returns the source of a right submission."""
    monkeypatch.chdir(tmp_path)
    Path("teacher").mkdir()
    assert run("new", "teacher/ref.py", "--assignment").exit_code == 0
    source = Path("teacher/ref.py").read_text(encoding="utf-8")
    Path("teacher/ref.py").write_text(source.replace("x @ w + b", SECRET), encoding="utf-8")
    return source.partition("# `inputs`")[0]


def hand_in(name, source):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(source if isinstance(source, bytes) else source.encode())
    return name


def scores(target, **options):
    return [mark.score for mark in marks_of(target, Path("teacher/ref.py"), **options)]


def grade(*args):
    return run("check", *args, "--against", "teacher/ref.py")


@pytest.mark.parametrize(
    ("line", "seconds", "reason"),
    [
        ("return dout * * cache", 60, "SyntaxError"),
        ("raise ValueError('no')", 60, "raised ValueError at a.py, line 28: no"),
        ("import os; os._exit(0)", 60, "Its process ended with status 0."),
        ("while True: print('x' * 1000)", 3, "It exceeded the time limit of 3 s."),
        ("kept = [np.ones(10**7) for _ in range(12)]; sum(range(10**10))", 60, "It used more than 0.5 GB"),
    ],
    ids=["syntax error", "exception", "crash", "flood", "memory"],
)
def test_one_broken_function_costs_only_its_own_points(line, seconds, reason, solution, monkeypatch):
    monkeypatch.setattr(processes, "MOST_MEMORY", 5e8)
    hand_in("a.py", solution.replace(f"return {SLIP[0]}", line))
    marks = marks_of("a.py", Path("teacher/ref.py"), seconds)
    assert [mark.score for mark in marks] == [4, 0, 3]
    assert reason in marks[1].text
    assert multiprocessing.active_children() == []


def test_a_notebook_with_training_and_missing_data(solution):
    cells = ["%matplotlib inline\n!rm -r .", "X = open('data.csv')", solution, "while True:\n    pass"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    assert scores(hand_in("Doe_123_hw (1).ipynb", nbformat.writes(notebook))) == [4, 3, 3]


def test_a_folder_as_a_platform_hands_it_out(solution):
    folder = "Ann Müller_77_assignsubmission_file_"
    layers, loss = solution.split("def squared_loss")
    hand_in(f"{folder}/hw/nets/layers.py", layers.replace("\n", "\r\n").encode("utf-8-sig"))
    hand_in(f"{folder}/hw/nets/loss.py", f"from .layers import np\ndef squared_loss{loss}")
    for copy in "__MACOSX/hw/layers.py", "hw/.ipynb_checkpoints/layers-checkpoint.py":
        hand_in(f"{folder}/{copy}", solution.replace(*SLIP))
    assert scores(folder) == [4, 3, 3]

    hand_in(f"{folder}/old.py", layers.replace(*SLIP))
    first, *_ = marks_of(folder, Path("teacher/ref.py"))
    assert first.verdict == "unchecked"
    assert "old.py" in first.text
    assert "layers.py" in first.text


def test_a_submission_changes_no_file(solution):
    hand_in("a.py", f"{solution}open('a.py', 'w').write('')\nnp.save('weights.npy', 1)\n")
    before = Path("a.py").read_bytes()
    assert scores("a.py") == [4, 3, 3]
    assert (Path("a.py").read_bytes(), Path("weights.npy").exists()) == (before, False)


def test_the_spreadsheet_the_pages_and_the_summary(solution):
    names = ["=SUM(1,2).py", "Müller.py", "müller .py", "müller_.py"]
    for name, source in zip(names, [solution, *[solution.replace(*SLIP)] * 2, ""], strict=True):
        hand_in(f"class/{name}", source)
    result = grade(*(f"class/{name}" for name in names), "--out", "marks")
    assert result.exit_code == 2
    assert re.search(r"class/Müller.py +7 of 10\n  sigmoid_backward  wrong: ", result.stdout)
    assert "The most common mistakes:\n    2 sigmoid_backward: " in result.stderr

    assert (
        Path("marks/grades.csv").read_bytes().startswith(b"\xef\xbb\xbfsubmission,total,dense_backward (4),")
    )
    with open("marks/grades.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["submission"] for row in rows] == ["'" + names[0], *names[1:]]
    assert [row["total"] for row in rows] == ["10", "7", "7", "0"]
    assert sorted(path.name for path in Path("marks").glob("*.html")) == sorted(row["page"] for row in rows)
    assert not Path("marks/results.json").exists()

    Path("marks/grades.csv").write_text("edited", encoding="utf-8")
    assert "exists already" in grade("class/Müller.py", "--out", "marks").stderr
    assert Path("marks/grades.csv").read_text(encoding="utf-8") == "edited"


def test_gradescopes_results(solution):
    grade(hand_in("submission/layers.py", solution.replace(*SLIP)).partition("/")[0], "--out", "results")
    results = json.loads(Path("results/results.json").read_text(encoding="utf-8"))
    assert (results["score"], results["test_output_format"]) == (7, "text")
    assert [[test[key] for key in ("name", "score", "max_score", "status")] for test in results["tests"]] == [
        ["dense_backward", 4, 4, "passed"],
        ["sigmoid_backward", 0, 3, "failed"],
        ["squared_loss", 3, 3, "passed"],
    ]


@pytest.mark.parametrize("level", ["where", None, "repair"])
@pytest.mark.parametrize("has_forward", [True, False])
def test_every_output_tells_as_much_as_reveal_allows(level, has_forward, solution):
    source = solution.replace("dout.sum(axis=0)", "-dout.sum(axis=0)")
    hand_in("a.py", source if has_forward else source.replace("def dense_forward", "def other"))
    options = ["--reveal", level] if level else []
    shown, as_json = grade("a.py", *options, "--out", "out"), grade("a.py", *options, "--json")
    texts = {path.name: path.read_text("utf-8") for path in Path("out").iterdir()}
    for name, text in (texts | {"terminal": shown.output, "json": as_json.stdout}).items():
        assert "a.py, line 19" in text, name
        assert ("sign is reversed" in text) == (level != "where"), name
        assert ("dout, dout.sum(axis=0)" in text) == (level == "repair"), name
        assert "31337" not in text, name
    assert (r"\u2207result @ w\u1d40" in texts["a_py.html"]) == (level == "repair" and has_forward)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"points": 4', '"point": 4', "list of dicts with the keys"),
        ('"points": 4', '"points": -4', "must be a number, 0 or more"),
        ("x.T @ dout", "2 * x.T @ dout", "dense_backward: "),
        ("assignment = [", "assignment = []\n_ = [", "lists no function"),
        ('st.inputs(x="m n")', "{'x': np.ones(2), 'f': dense_forward}", "inputs has f"),
    ],
)
def test_a_reference_that_cannot_be_used(old, new, words, solution):
    reference = Path("teacher/ref.py")
    reference.write_text(reference.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    result = grade(hand_in("a.py", solution))
    assert result.exit_code == 2
    assert words in result.stderr


def test_inputs_that_hold_the_teachers_code_are_refused(solution):
    source = "def g(w): return w * w\ninputs = {'w': 2.0, 'g': g}\ndef cost(w, g): return g(w)"
    Path("teacher/ref.py").write_text(source, encoding="utf-8")
    assert "cannot hold this file's own code" in grade(hand_in("a.py", solution)).stderr
