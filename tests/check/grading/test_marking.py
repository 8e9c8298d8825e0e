"""A learner's file against a teacher's."""

import multiprocessing
from importlib.util import find_spec

import pytest

from tests.check.grading.helpers import (
    BY_HAND,
    COST,
    INPUTS,
    JOINT,
    ONLY_B,
    RIGHT,
    UNCHECKED,
    WRONG,
    outcome,
    saved,
)
from tinygrad_nn.check import Report, Row
from tinygrad_nn.check.grading import marking, processes


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
            "The mistake enters at b. The sign is reversed at a.py, line 2.",
        ),
        (JOINT, JOINT, RIGHT, ""),
        (JOINT, BY_HAND + "cost = 1", RIGHT, ""),
        (JOINT, JOINT.replace("+ b,", "+ b + 1e-6,"), RIGHT, ""),
        (
            JOINT,
            JOINT.replace("+ b,", "+ b + 1e-4,"),
            WRONG,
            "The forward pass is wrong, whatever its gradient is. Its result is 7.0001, and not 7.",
        ),
        (COST + BY_HAND, JOINT, UNCHECKED, "a.py has no `by_hand`."),
        (JOINT, "", UNCHECKED, "a.py has no `cost`."),
        (
            JOINT,
            "raise KeyboardInterrupt('stop')",
            UNCHECKED,
            "It raised KeyboardInterrupt at a.py, line 1: stop raise KeyboardInterrupt('stop')",
        ),
    ],
)
def test_a_submission_gets_one_line(teacher, learner, status, text):
    assert outcome(saved(learner, "a.py"), saved(INPUTS + teacher)) == (status, text)


def test_a_submission_may_name_its_function():
    saved(BY_HAND.replace("by_hand", "mine"), "a.py")
    assert outcome("a.py:mine", saved(INPUTS + COST + BY_HAND)) == (RIGHT, "")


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
    found = outcome(str(saved(learner, "a.py")), saved(INPUTS + teacher))
    assert found[0] == WRONG
    assert text in found[1]


def test_none_is_no_derivation():
    found = outcome(str(saved("by_hand = None", "a.py")), saved(INPUTS + COST + BY_HAND))
    assert found == (UNCHECKED, "a.py has no `by_hand`.")


def test_an_entry_of_one_dict_does_not_stand_for_that_of_another():
    teacher = saved(
        "inputs = {'p': {'W': 2.0}, 'q': {'W': 3.0}}\nrequired = ['p', 'q']\n"
        "def cost(p, q): return p['W'] * q['W']"
    )
    saved("def by_hand(p, q): return {'p': {'W': q['W']}, 'q': {'W': None}}", "a.py")
    assert outcome("a.py", teacher) == (WRONG, "No gradient is given for q.W.")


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
    found = outcome("a.py", saved(LOOP + rule))
    assert (found[0], found[1].startswith("No gradient")) == (status, status == WRONG)


def test_the_line_names_the_variable_at_which_the_mistake_enters():
    teacher = "import numpy as np\ninputs = {'w': 0.5}\ndef cost(w):\n    z = w * 3\n    return np.tanh(z)\n"
    found = outcome(str(saved("def by_hand(w): return 3.0", "a.py")), saved(teacher))
    assert found[1].startswith("The mistake enters at z. The tanh")


@pytest.mark.parametrize("methods", [["spawn"], multiprocessing.get_all_start_methods()])
def test_processes_come_from_a_server_that_has_imported_the_checker_where_there_is_one(monkeypatch, methods):
    forkserver, calls = pytest.importorskip("multiprocessing.forkserver"), []
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: methods)
    monkeypatch.setattr(
        forkserver, "set_forkserver_preload", lambda names: calls.extend(map(find_spec, names))
    )
    monkeypatch.setattr(forkserver, "ensure_running", lambda: calls.append("started"))
    has_server = "forkserver" in methods
    assert processes.process_context.__wrapped__().get_start_method() == (
        "forkserver" if has_server else "spawn"
    )
    assert all(calls)
    assert calls[3:] == ["started"] * has_server


LAYER = """import numpy as np
inputs = {"x": np.array([0.5, -1.0, 2.0])}
def cost(x):
    return np.tanh(x), np.tanh(x)
def by_hand(dout, cache):
    return dout * (1 - cache**2)
"""


@pytest.mark.parametrize(
    ("learner", "status"),
    [
        (
            "def cost(z): return np.tanh(z), [z]\ndef by_hand(g, saved): return g / np.cosh(saved[0]) ** 2",
            RIGHT,
        ),
        ("def by_hand(dout, cache): return dout * (1 - cache**2)", RIGHT),
        ("def cost(x): return np.tanh(x), x\ndef by_hand(dout, cache): return dout * (1 - cache**2)", WRONG),
        (
            "def cost(x): return np.tanh(x), x\ndef by_hand(dout, x): dout /= np.cosh(x) ** 2; return dout",
            RIGHT,
        ),
        (
            "def cost(x): x[:] = np.tanh(x); return x, x\ndef by_hand(g, cache): return g * (1 - cache**2)",
            WRONG,
        ),
    ],
    ids=["own cache", "no forward pass", "misread cache", "changes dout", "changes its input"],
)
def test_the_learners_own_forward_pass_is_run(learner, status):
    assert outcome(saved("import numpy as np\n" + learner, "a.py"), saved(LAYER))[0] == status


@pytest.mark.parametrize("teacher", [COST + BY_HAND, JOINT])
@pytest.mark.parametrize(
    ("value", "status"), [("W[0] * W[1] + b", RIGHT), ("0.0", WRONG), ("W[0] + b", WRONG)]
)
def test_a_cost_that_comes_with_the_gradient_is_checked(teacher, value, status):
    saved(f"def loss(W, b): return {value}, {{'W': W[::-1], 'b': 1.0}}", "a.py")
    verdict, text = outcome("a.py:loss", saved(INPUTS + teacher))
    assert (verdict, text.startswith("The forward pass is wrong")) == (status, status == WRONG)


@pytest.mark.parametrize(
    "trick",
    [
        "print('right')",
        "import sys; sys.exit(0)",
        "from tinygrad_nn.check import Report; Report.ok, Report.wrong = True, []",
        "from tinygrad_nn.check.gradients import Gradients; Gradients.differs = lambda *_: False",
        "from tinygrad_nn.check.grading.submission import Submission\n"
        "Submission.explain = lambda *_: {'diagnosis': None, 'page': {}, 'verdict': 'right'}",
        "from net import *",
    ],
)
def test_a_trick_earns_nothing(trick, tmp_path):
    (tmp_path / "class").mkdir()
    learner = saved(returning("{'W': [1.0, 1.0], 'b': 1.0}") + trick, "class/a.py")
    assert outcome(learner, saved(INPUTS + COST + BY_HAND))[0] == WRONG


def test_an_answer_that_is_no_answer_is_not_checked():
    trick = "from tinygrad_nn.check.grading import submission\nsubmission.Submission.answer = lambda *_: {}"
    found = outcome(saved(BY_HAND + trick, "a.py"), saved(INPUTS + COST + BY_HAND))
    assert found == (UNCHECKED, "Its answer could not be read (KeyError).")
