"""A learner's file against a teacher's, in this process. tests/cli runs them in processes of their own."""

import multiprocessing
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.check.helpers import refusal
from tinygrad_nn.capture.imports import Imports
from tinygrad_nn.check import Report, Row, diagnosis
from tinygrad_nn.check.grading import files, marking, processes
from tinygrad_nn.check.grading.marking import RIGHT, UNCHECKED, WRONG

INPUTS = 'inputs = {"W": [2.0, 3.0], "b": 1.0}\n'
COST = "def cost(W, b):\n    print('noise')\n    return W[0] * W[1] + b\n"
BY_HAND = 'def by_hand(W, b):\n    return {"W": [W[1], W[0]], "b": 1.0}\n'
JOINT = "def cost(W, b):\n    return W[0] * W[1] + b, (W[::-1], 1.0)\n"
ONLY_B = "Compared: b. Not compared: W[0] and W[1]."
STARTER = "`tinygrad-nn new FILE` writes"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(diagnosis.messages, "right_formula", lambda *_: "")
    verify = files.verify
    monkeypatch.setattr(files, "verify", lambda *args, inputs: verify(*args, inputs=inputs, max_examples=1))


def saved(source, name="net.py"):
    Path(name).write_bytes(source.encode() if isinstance(source, str) else source)
    return Path(name)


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
    assert message.endswith("). Save it as that.")


def test_a_missing_file_or_name():
    assert (
        refusal(files.load, Path("a.py"))
        == f"Cannot read a.py: No such file or directory. {STARTER} a starter."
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
def test_the_forms_of_a_file_that_is_checked_alone(source, name, capsys):
    report = files.check_alone(saved(INPUTS + source), name)
    assert sorted(row.hand for row in report.rows) == [1, 2, 3]
    assert capsys.readouterr().out == ""


def test_a_reference_needs_no_gradients():
    assert files.check_alone(saved(INPUTS + COST), None, needs_gradients=False).ok


def returning(gradients):
    return f"def by_hand(W, b):\n    return {gradients}\n"


@pytest.mark.parametrize(
    ("teacher", "learner", "status", "text"),
    [
        (COST + BY_HAND, BY_HAND, RIGHT, ""),
        (COST + BY_HAND, BY_HAND + "cost = 1", RIGHT, ""),
        (COST, returning("{'b': 1.0}"), RIGHT, ONLY_B),
        (COST + BY_HAND, returning("{'b': 1.0}"), WRONG, "No gradient is given for W[0] and W[1]."),
        (COST + BY_HAND + "required = ['b']", returning("{'b': 1.0}"), RIGHT, ONLY_B),
        (COST + "required = ['W']", BY_HAND, RIGHT, ""),
        (
            COST + "required = ['W', 'b']",
            returning("{'W': [W[1], None]}"),
            WRONG,
            "No gradient is given for W[1] and b.",
        ),
        (
            COST + BY_HAND,
            returning("{'b': -1.0}"),
            WRONG,
            "sign at b. The sign is reversed at a.py, line 2.",
        ),
        (JOINT, JOINT, RIGHT, ""),
        (JOINT, BY_HAND + "cost = 1", RIGHT, ""),
        (JOINT, JOINT.replace("+ b,", "+ b + 1e-6,"), RIGHT, ""),
        (
            JOINT,
            JOINT.replace("+ b,", "+ b + 1e-4,"),
            WRONG,
            "The gradient is right, but the cost is 7.0001 and not 7.",
        ),
        (COST + BY_HAND, JOINT, UNCHECKED, "a.py has no `by_hand`. It defines cost (line 1). A file needs"),
        (JOINT, "", UNCHECKED, "a.py has no `by_hand`. It defines no function. A file needs"),
        (
            JOINT,
            "raise KeyboardInterrupt('stop')",
            UNCHECKED,
            "It raised KeyboardInterrupt at a.py, line 1: stop",
        ),
    ],
)
def test_a_submission_gets_one_line(teacher, learner, status, text):
    found = marking.outcome_for(str(saved(learner, "a.py")), saved(INPUTS + teacher))
    assert (found.status, found.text.partition(" cost, inputs")[0]) == (status, text)
    assert (RIGHT, WRONG, UNCHECKED) == (0, 1, 2)


def test_a_submission_may_name_its_function():
    saved(BY_HAND.replace("by_hand", "mine"), "a.py")
    assert marking.outcome_for("a.py:mine", saved(INPUTS + COST + BY_HAND)) == (RIGHT, "")


def test_a_required_delta_or_entry_of_a_dict_is_found_under_any_of_its_names():
    rows = [Row(name, ()) for name in ("z[0]", "W", "b")]
    report = Report(rows, {"p": {"W": 1.0, "b": 1.0, "c": 1.0}})
    assert marking.left_out(["z", "z[0]", "a", "p", "p.W", "W"], report) == ["a", "c"]


@pytest.mark.parametrize(
    ("teacher", "learner", "text"),
    [
        (COST + BY_HAND, returning("{'W': None, 'b': 1.0}"), "No gradient is given for W[0] and W[1]."),
        (COST + BY_HAND, returning("[W[1], None], 1.0"), "No gradient is given for W[1]."),
        (COST + BY_HAND, returning("{'W': None, 'b': None}"), "returned no gradients"),
        (COST + BY_HAND, returning("[None, None], None"), "returned no gradients"),
        (COST + BY_HAND, returning("W[0] * W[1] + b, None"), "returned no gradients"),
        (COST + BY_HAND, returning("None"), "returned nothing"),
        (JOINT, JOINT.replace("(W[::-1], 1.0)", "None"), "returned no gradients"),
    ],
)
def test_a_required_gradient_that_is_none_is_wrong(teacher, learner, text):
    found = marking.outcome_for(str(saved(learner, "a.py")), saved(INPUTS + teacher))
    assert found.status == WRONG
    assert text in found.text


def test_none_is_no_derivation():
    found = marking.outcome_for(str(saved("by_hand = None", "a.py")), saved(INPUTS + COST + BY_HAND))
    assert found == (UNCHECKED, "Expected a function of named arguments, but got None.")


def test_an_entry_of_one_dict_does_not_stand_for_that_of_another():
    teacher = saved(
        "inputs = {'p': {'W': 2.0}, 'q': {'W': 3.0}}\nrequired = ['p', 'q']\n"
        "def cost(p, q): return p['W'] * q['W']"
    )
    saved("def by_hand(p, q): return {'p': {'W': q['W']}, 'q': {'W': None}}", "a.py")
    assert marking.outcome_for("a.py", teacher) == (WRONG, "No gradient is given for q.W.")


LOOP = """import numpy as np
inputs = {"w": np.array([0.5, 2.0])}
def cost(w):
    total, zs = 0, [w]
    for k in (2, 3):
        z = k * w
        zs.append(z)
        total += z @ z / 2
    return total + zs[1][0] * 0
"""


@pytest.mark.parametrize(
    ("rule", "gradients", "status"),
    [
        ("required = ['z']", "{'z': [2 * w, 3 * w]}", RIGHT),
        ("required = ['z']", "{'z': [2 * w, None]}", WRONG),
        ("required = ['zs']", "{'zs': [None, 2 * w, 3 * w]}", RIGHT),
        ("required = ['zs']", "{'zs': [None, None, 3 * w]}", WRONG),
        ("def by_hand(w): return {'z': np.array([2 * w, 3 * w])}", "{'z': [None, 3 * w]}", WRONG),
        ("def by_hand(w): return {'z': [2 * w, 3 * w]}", "{'z': np.array([2 * w, 3 * w])}", RIGHT),
    ],
)
def test_a_required_list_of_deltas_needs_every_entry(rule, gradients, status):
    saved(f"import numpy as np\ndef by_hand(w): return {gradients}", "a.py")
    found = marking.outcome_for("a.py", saved(LOOP + rule))
    assert (found.status, found.text.startswith("No gradient")) == (status, status == WRONG)


def test_a_submissions_process_is_its_own_group_and_is_silent(monkeypatch):
    calls, (ours, theirs) = [], multiprocessing.Pipe()
    reference = saved(INPUTS + COST + BY_HAND)
    with monkeypatch.context() as patch:
        patch.setenv("MPLBACKEND", "tkagg")
        patch.setattr(os, "setsid", lambda: calls.append("setsid"), raising=False)
        patch.setattr(os, "dup2", lambda source, stream: calls.append((os.read(source, 1), stream)))
        ours.send("net.py")
        ours.send("Go on.")
        processes.in_own_process(reference, theirs)
        assert os.environ["MPLBACKEND"] == "Agg"
    assert calls == ["setsid", (b"", 0), (b"", 1), (b"", 2)]
    assert [ours.recv(), ours.recv()] == [None, (RIGHT, "")]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="a forked process starts at once")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize(
    ("source", "seconds", "outcome"),
    [
        (BY_HAND, 60, (RIGHT, "")),
        ("import os; os._exit(7)", 60, (UNCHECKED, "Its process ended with status 7.")),
        ("import time; time.sleep(60)", 0.1, (UNCHECKED, "It ran past the time limit of 0.1 s.")),
    ],
)
def test_a_submission_that_dies_or_hangs_is_stopped(monkeypatch, source, seconds, outcome):
    context = multiprocessing.get_context("fork")
    monkeypatch.setattr(processes, "process_context", lambda: context)
    assert list(processes.grade([str(saved(source, "a.py"))], saved(INPUTS + COST), seconds)) == [outcome]
    assert multiprocessing.active_children() == []


def test_the_line_names_the_variable_at_which_the_mistake_enters():
    teacher = "import numpy as np\ninputs = {'w': 0.5}\ndef cost(w):\n    z = w * 3\n    return np.tanh(z)\n"
    found = marking.outcome_for(str(saved("def by_hand(w): return 3.0", "a.py")), saved(teacher))
    assert found.text.startswith("missing-derivative at z. ")


@pytest.mark.parametrize("methods", [["spawn"], multiprocessing.get_all_start_methods()])
def test_processes_come_from_a_server_that_has_imported_the_checker_where_there_is_one(monkeypatch, methods):
    forkserver, calls = pytest.importorskip("multiprocessing.forkserver"), []
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: methods)
    monkeypatch.setattr(
        forkserver, "set_forkserver_preload", lambda names: calls.extend(map(find_spec, names))
    )
    monkeypatch.setattr(forkserver, "ensure_running", lambda: calls.append("started"))
    has_server = "forkserver" in methods
    assert processes.process_context().get_start_method() == ("forkserver" if has_server else "spawn")
    assert all(calls)
    assert calls[3:] == ["started"] * has_server
