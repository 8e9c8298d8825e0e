"""Loading a file, and checking it alone."""

import sys
from pathlib import Path

import pytest

from tests.check.grading.helpers import BY_HAND, COST, INPUTS, JOINT, saved
from tests.check.helpers import refusal
from tinygrad_nn.capture.imports import Imports
from tinygrad_nn.check import diagnosis
from tinygrad_nn.check.grading import files

STARTER = "`tinygrad-nn new FILE` writes"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(diagnosis.messages, "right_formula", lambda *_: "")
    monkeypatch.setattr(files, "CASES", 1)


@pytest.mark.parametrize(
    ("target", "file", "name"),
    [
        ("a.py", "a.py", None),
        ("c:/a.py:f", "c:/a.py", "f"),
        ("c:/a.py", "c:/a.py", None),
        ("net", "net", None),
    ],
)
def test_a_target_may_name_a_function(target, file, name):
    assert files.parse(target) == (Path(file), name)


def test_a_file_is_loaded_seeded_and_can_import_its_neighbours():
    saved("VALUE = 7", "neighbour_of_net.py")
    path = saved(
        "import random, numpy, tinygrad_nn as tn\nfrom neighbour_of_net import VALUE\nx: int = 0\n"
        "draws = random.random(), numpy.random.rand(), tn.randomness.generator().random()"
    )
    with Imports(path).active():
        module = files.load(path)
        assert (module.VALUE, module.draws) == (7, files.load(path).draws)
        assert (sys.path[0], module.__file__) == (str(Path.cwd()), str(path.resolve()))
    assert module.__annotations__ == {"x": int}
    assert sys.modules[module.__name__].VALUE == 7


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("a.py", "\n  x = 1\n", "Syntax error at HERE: unexpected indent\n    x = 1"),
        ("a.py", "raise KeyError(1)", "Loading a.py raised KeyError at HERE: 1\n    raise KeyError(1)"),
    ],
)
def test_a_file_that_does_not_load(name, source, message):
    assert refusal(files.load, saved(source, name)) == message


@pytest.mark.parametrize("source", [b"x = '\xe9'", b"x = 1\0", "x = 1".encode("utf-16")])
def test_a_file_in_another_encoding(source):
    message = refusal(files.load, saved(source))
    assert message.startswith("net.py is not Python source in UTF-8 (")
    assert message.endswith("). Save it in UTF-8.")


def test_a_missing_file_or_name():
    assert (
        refusal(files.load, Path("a.py"))
        == f"Cannot read a.py: No such file or directory. {STARTER} a starter file."
    )
    advice = (
        f"A file needs cost, inputs, and by_hand unless cost returns (J, grad). {STARTER} one to start from."
    )
    for source, defined in [
        ("from os.path import join\nclass A: pass", "no function"),
        (BY_HAND, "by_hand (line 1)"),
    ]:
        message = refusal(files.check_alone, saved(source), None)
        assert message == f"net.py has no `cost`. It defines {defined}. {advice}"
    assert "no `by_hand`" in refusal(files.check_alone, saved(INPUTS + COST), None)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (COST + BY_HAND, None),
        (COST + BY_HAND.replace("by_hand", "mine") + "by_hand = 1", "mine"),
        (JOINT, None),
        (JOINT + "by_hand = 1", "cost"),
        (JOINT.replace("cost", "mine"), "mine"),
    ],
)
def test_the_forms_of_a_file_that_is_checked_alone(source, name):
    report = files.check_alone(saved(INPUTS + source), name).report
    assert sorted(row.hand for row in report.rows) == [1, 2, 3]
