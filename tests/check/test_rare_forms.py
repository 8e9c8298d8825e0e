"""Costs, derivations and files in forms that few people write, and what is said of them."""

import math
import sys

import numpy as np
import pytest

from tests.check.grading.helpers import RIGHT, UNCHECKED, WRONG, outcome
from tests.check.helpers import INPUTS, W, X, case, gradients, refusal, table, w
from tinygrad_nn import check, nn
from tinygrad_nn.check import diagnosis
from tinygrad_nn.check.gradients import divisors
from tinygrad_nn.check.grading import files
from tinygrad_nn.check.user_code import described
from tinygrad_nn.check.verdict import WHOLE_COST

st = check.strategies


@pytest.fixture(autouse=True)
def no_formula(monkeypatch):
    monkeypatch.setattr(diagnosis.messages, "right_formula", lambda *_: "")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_pointed_at_where_it_is_made_and_not_where_it_is_used():
    def cost(w):
        column = np.matrix(w).T
        z = w * column
        return z.sum()

    (note,) = table(cost, w=w).notes
    assert "column = np.matrix(w).T\nProducts of np.matrix cannot be recorded." in note


def test_a_helpers_variable_is_known_by_name_where_the_engine_cannot_follow():
    def doubled(w):
        inner = 2 * w
        return inner + 1

    def cost(w):
        return math.fsum(doubled(w).tolist())

    report = table(cost, lambda w: {"w": np.full(3, 2.0), "inner": np.ones(3)}, w=w)
    assert [(row.name, row.checked) for row in report.rows] == [("w", True), ("inner", False)]


def test_one_number_with_no_engine_and_no_derivation_still_gets_its_slope():
    (row,) = table(lambda s: math.fsum((s * s).tolist()), s=np.array([3.0])).rows
    assert (row.hand, row.engine, row.numeric) == (None, None, pytest.approx(6))


def looped(W, X):
    total = 0
    for x in X:
        z = x @ W
        total += np.sum(z**2) / 2
    return total


def test_a_loop_of_one_turn_may_give_its_delta_as_a_list():
    report = table(looped, lambda W, X: {"z": [X[0] @ W]}, W=W, X=X[:1])
    assert (report.ok, report.rows[0].name) == (True, "z[0]")


def test_a_loops_wrong_deltas_are_rows_if_they_could_be_either():
    found = gradients(looped, lambda W, X: {"z": -X @ W}, W=W, X=X[:2])
    np.testing.assert_allclose(found.hand(found.claims[0]), -X[:2] @ W)


def test_a_loops_wrong_deltas_may_be_matrices_along_the_last_axis():
    batches = np.stack([X, 2 * X, 3 * X])
    found = gradients(looped, lambda W, X: {"z": np.moveaxis(-X @ W, 0, -1)}, W=W, X=batches)
    np.testing.assert_allclose(found.hand(found.claims[0]), -batches @ W)


def test_a_delta_that_fits_no_loop_is_held_against_one_turn():
    (row,) = table(looped, lambda W: {"z": np.ones(4)}, **INPUTS).rows
    assert (row.ok, row.shape) == (False, (2,))


def test_one_examples_delta_may_be_as_wide_as_another_divisor():
    def cost(v, X, T):
        z = v * X.sum()
        return np.sum(z) / len(X) / len(T)

    found = gradients(cost, lambda v: {"z": v}, v=np.ones(7), X=X, T=np.ones(7))
    assert found.factors == [1, 5, 7]


@pytest.mark.parametrize("given", [0, 1])
def test_the_number_of_layers_is_no_m_whichever_layers_gradient_is_given(given):
    def cost(Ws, X):
        z = X * Ws[0] * Ws[1]
        return np.sum(z**2) / 2

    def by_hand(Ws, X):
        z = X * Ws[0] * Ws[1]
        return {"z": 2 * z, "Ws": [z * X * Ws[1 - i] if i == given else None for i in range(2)]}

    assert table(cost, by_hand, Ws=[w, 2 * w], X=w).wrong == ["z"]


def test_m_is_an_int_where_the_cost_divides_by_twice_it():
    assert [type(m) for m in divisors(case(lambda X: np.sum(X) / 10, X=X).replay)] == [int, int]


def test_there_is_no_convention_to_choose_without_a_delta():
    assert gradients(lambda w: np.sum(w) / 2, lambda w: w, w=w).factors == [1]


def test_the_table_takes_the_convention_that_the_diagnosis_finds():
    def cost(W, X):
        z = X @ W
        return np.sum(1 / (1 + np.exp(-z))) / len(X)

    def by_hand(W, X):
        return {"z": np.full((5, 2), 1 / len(X))}

    assert table(cost, by_hand, **INPUTS).delta_factor == 5
    report = check.compare(cost, by_hand, inputs=INPUTS)
    assert (report.diagnosis.kind, report.delta_factor) == ("missing-derivative", 1)
    assert report.notes == [WHOLE_COST]


def test_a_variable_is_as_near_as_the_result_that_is_a_view_of_it():
    def layer(w):
        z = 2 * w
        out = z[::-1]
        return out, None

    report = table(layer, lambda dout: {"z": dout[::-1], "out": dout}, w=w)
    assert [row.name for row in report.rows] == ["z", "out"]


def test_a_module_may_be_given_nothing_but_none():
    class Prior(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(1, 1)

        def forward(self, mask):
            return self.layer.weight**2

    assert check.gradcheck(Prior(), None).ok


def test_a_function_is_called_by_its_whole_name():
    def dX(X):
        return X

    assert described(dX).startswith("dX (")


def test_one_hot_may_be_a_single_vector():
    assert sorted(st.example(st.one_hot("3"))) == [0, 0, 1]


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def save(name, source):
        (tmp_path / name).write_text(source, "latin-1")
        return tmp_path / name

    return save


def test_a_syntax_error_whose_line_cannot_be_quoted_still_has_its_place(saved):
    message = refusal(files.load, saved("net.py", "# coding: latin-1\nreturn 'é'\n"))
    assert message.splitlines()[0] == "Syntax error at HERE: 'return' outside function"


SQUARE = 'inputs = {"s": 3.0}\ndef cost(s):\n    return s * s\n'


def test_naming_the_cost_does_not_make_it_its_own_derivation(saved):
    assert "has no `by_hand`" in refusal(files.check_alone, saved("net.py", SQUARE), "cost")


@pytest.mark.parametrize(("error", "status"), [(0.5e-6, RIGHT), (1.5e-6, WRONG)])
def test_a_submissions_own_cost_must_match_to_one_part_in_a_million(saved, error, status):
    learner = saved("net.py", f"def cost(s):\n    return s * s + {9 * error}, 2 * s\n")
    assert outcome(learner, saved("reference.py", SQUARE))[0] == status


def test_a_submission_that_needs_equal_sizes_earns_nothing_and_is_shown_its_line(saved):
    reference = saved(
        "reference.py",
        'from tinygrad_nn.check import strategies\ninputs = strategies.inputs(A="m n")\n'
        "def cost(A):\n    return A.sum()\n",
    )
    learner = saved("net.py", "def by_hand(A):\n    return 1 + 0 * (A @ A)\n")
    verdict, text = outcome(learner, reference)
    assert verdict == UNCHECKED and "ValueError" in text and "(A @ A)" in text
