"""The variable and the formula that a diagnosis points to."""

import functools

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.diagnosis.helpers import c, cubes, d, evidence, named, v
from tests.check.helpers import W, X, told, unplaced
from tinygrad_nn import check, formulas
from tinygrad_nn.capture.names import record
from tinygrad_nn.check.diagnosis import expressions, messages


def test_a_name_that_two_layers_share_is_told_apart_by_the_weights():
    def cost(U, V):
        a = c
        for weights in (U, V):
            z = weights @ a
            a = np.tanh(z)
        return a @ d

    def by_hand(U, V):
        a = np.tanh(U @ c)
        return np.outer(V.T @ d, c), np.outer(d, a)

    found = told(cost, by_hand, U=X[:3] / 2, V=X[2:] / 2)
    assert found.startswith("missing-derivative at V: The mistake enters at z, in the layer of V.")


def test_one_wrong_gradient_is_itself_the_place():
    def cost(w):
        z = w * c
        return z.sum()

    assert named(cost, lambda w: 2 * c).startswith("scale at w:")


def test_a_wrong_delta_is_itself_the_place():
    def cost(W, X):
        z = X @ W
        a = np.sin(z)
        return np.sum(a * X[:, :2])

    def by_hand(W, X):
        delta = -np.cos(X @ W) * X[:, :2]
        return {"z": delta, "W": X.T @ delta}

    assert named(cost, by_hand, W=W, X=X).startswith("sign at z:")


def test_a_function_with_no_name_changes_its_input():
    def by_hand(k, w):
        w *= k
        return w

    assert "Your function changes its input w at HERE:" in told(cubes, functools.partial(by_hand, 2), w=v)


@pytest.mark.parametrize(
    ("f", "text"),
    [
        (np.abs, "absolute(a)"),
        (lambda a: np.concatenate([a, -a]), "concatenate(a, −a, axis=0)"),
        (lambda a: np.maximum(0, a), "maximum(0, a)"),
        (lambda a: np.maximum(a, 0), "maximum(a, 0)"),
    ],
)
def test_an_op_is_written_under_numpys_name(f, text):
    assert expressions.written(record(lambda a: f(a), {"a": v}).result) == text


def test_the_right_formula_is_of_the_result_times_dout_and_each_line_is_indented(monkeypatch):
    def formula_for(cost, inputs, name):
        assert cost(**inputs) == pytest.approx(np.sin(v) @ inputs["dout"])
        return "first\nsecond"

    monkeypatch.setattr(formulas, "formula_for", formula_for)
    found = evidence(lambda w: np.sin(w), lambda dout: {"w": dout}, w=v)
    assert messages.right_formula(found, "w") == "\nThe right step:\n    first\n    second"


def rule_blamed(f, x):
    with pytest.raises(check.GradientError) as caught:
        check.gradcheck(f, x)
    return unplaced(caught.value.report.diagnosis.text).partition("\n")[2].replace(" (HERE)", "")


@tn.op(x=lambda g: 3 * g)
def doubled(x):
    return 2 * x


@tn.op(x=lambda g: -g)
def moved(x):
    return x + 1


def test_of_two_wrong_rules_the_last_is_blamed():
    found = rule_blamed(lambda x: moved(doubled(x)), v[:2])
    assert found == "The rule for x of moved is wrong: its sign is reversed."


def test_the_users_op_is_blamed_before_a_kink_in_the_librarys():
    found = rule_blamed(lambda x: np.floor(y := doubled(x)) * 0 + y, np.array([0.5, 0.3]))
    assert found.startswith("The rule for x of doubled is wrong")


@pytest.mark.parametrize("size", [1e-7, 1e4])
def test_a_rule_is_judged_relative_to_its_gradients_size(size):
    @tn.op(x=lambda g: size * g)
    def right(x):
        return size * x

    @tn.op(x=lambda g: 2 * size * g)
    def wrong(x):
        return size * x

    found = rule_blamed(lambda x: right(wrong(x) / size) / size, v)
    assert found == "The rule for x of wrong is wrong: it gives 2 times the right gradient."


def test_a_rule_that_rightly_gives_zero_is_not_blamed():
    @tn.op(x=lambda g: 0 * g)
    def flat(x):
        return 0 * x

    assert rule_blamed(lambda x: (y := moved(x)) + flat(y), v).startswith("The rule for x of moved")
