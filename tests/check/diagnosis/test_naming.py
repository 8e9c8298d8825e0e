"""The parts of a diagnosis that the catalogue does not reach, on the smallest problems that do."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.diagnosis.helpers import evidence
from tests.check.helpers import INPUTS, W, X, finding, gradients, slope, squares, told, w
from tinygrad_nn import check
from tinygrad_nn.capture.names import record
from tinygrad_nn.check.diagnosis import expressions, factors, known_derivatives, messages, repairs, search
from tinygrad_nn.check.diagnosis.evidence import Mistake
from tinygrad_nn.check.search import Example

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")


def test_a_factor_is_fitted_by_least_squares():
    assert factors.fitted(np.array([2.0, 1]), np.array([0.5, 0])) == 4
    assert [factors.fitted(w, basis) for basis in (w[:2], 0 * w)] == [None, None]
    assert factors.fitted(w * np.inf, w) is None
    assert factors.is_multiple(w * [1, 1, 1 + 1e-6], 1e-9 * w)
    assert not factors.is_multiple(w * [1, 1, 1 + 4e-6], w)
    assert not factors.is_multiple(0 * w, w)


SYMBOLS = {"m": 5.0, "2": 2.0, "lam": 0.7, "k": 11.0}


@pytest.mark.parametrize(
    ("factor", "words"),
    [
        (5, "m"),
        (1 / 5, "1/m"),
        (-2, "-2"),
        (-0.5, "-1/2"),
        (1.00009, "1"),
        (25, "m*m"),
        (0.07, "lam/(2*m)"),
        (1 / 0.7, "1/lam"),
        (0.7, "lam"),
        (38.5, "38.5"),  # three letters would match too much
        (5.0001, "5"),
        (16, "16"),
    ],
)
def test_a_factor_in_the_users_terms(factor, words):
    assert factors.in_words(factor, SYMBOLS) == words


def test_only_the_eight_likeliest_symbols_are_combined():
    symbols = dict(zip("abcdefghi", [3.0, 5, 7, 11, 13, 17, 19, 23, 29], strict=True))
    assert [factors.in_words(x, symbols) for x in (29, 3 * 23, 3 * 29)] == ["i", "a*h", "87"]


def test_the_symbols_come_likeliest_first():
    def cost(W, X, size, one, reg, rate, below):
        return np.sum(X @ W) / len(X) * 0.8 / 4.0 * -0.3 * 0.0

    inputs = INPUTS | {"size": 7, "one": 1, "reg": 3, "rate": 0.5, "below": -2.0}
    found = gradients(cost, lambda W: W, **inputs)
    expected = [("2", 2), ("reg", 3), ("rate", 0.5), ("size", 7), ("0.8", 0.8), ("0.3", 0.3)]
    assert list(factors.symbols_of(found).items()) == [("m", 5), *expected]
    found.case.given = Example(inputs, {"k": 2, "N": 5})
    assert list(factors.symbols_of(found).items()) == [("N", 5), *expected, ("k", 2)]
    found = gradients(lambda w, a, b: np.sum(w), lambda w: w, w=w, a=np.ones((6, 4)), b=np.ones((6, 3, 9)))
    assert factors.symbols_of(found) == {"m": 6, "2": 2}


@pytest.mark.parametrize(("text", "of"), known_derivatives.STANDARD.items())
def test_each_standard_derivative_is_that_of_its_activation(text, of):
    z = np.array([-1.5, 0.1, 0.5, 2])
    activation = {"sigmoid": tn.sigmoid, "tanh": tn.tanh, "ReLU": tn.relu}[of]
    argument = z if of.lower() in text or of == "ReLU" else activation(z)
    true = tn.grad(lambda z: activation(z).sum())(z)
    np.testing.assert_allclose(known_derivatives.computed(text, argument), true)


@pytest.mark.parametrize(
    ("f", "text"),
    [
        (lambda a, b: a.T[::-1], "a"),
        (lambda a, b: (a + 0.123456) * (b - 1), "(a + 0.123) × (b − 1)"),
        (lambda a, b: np.exp(a / b) @ -(a**2), "exp(…) @ (−…)"),
        (lambda a, b: -(a > b).astype(float), "−(a > b)"),
        (lambda a, b: (a >= b) * (a < b), "(a ≥ b) × (a < b)"),
        (lambda a, b: (a <= b) / b**2, "(a ≤ b) ÷ b ^ 2"),
        (lambda a, b: np.maximum(a - b, b), "maximum(a − b, b)"),
        (lambda a, b: a.sum() + np.abs(b).mean(), "sum(a) + mean(…)"),
        (lambda a, b: a * w, "a × w"),
        (lambda a, b: a * np.arange(w.size).reshape(w.shape), "a × …"),
    ],
)
def test_a_value_with_no_name_is_written_out(f, text):
    assert expressions.written(record(f, {"a": w, "b": w}).result) == text


def unfollowed(W, b, X, lam):
    z = np.asmatrix(X) * np.asmatrix(W)
    return np.sum(np.square(z + b)) / 2 + lam / 2 * np.sum(W[1:] ** 2)


@pytest.mark.parametrize(
    ("penalty", "text"),
    [
        (
            lambda W: 0 * W,
            "missing-term at W: {}The penalty's term lam * W is missing.",
        ),
        (
            lambda W: W,
            "extra-term at W: {}The bias is penalised too, by lam * W.",
        ),
    ],
)
def test_penalties_are_named_where_the_engine_cannot_follow(penalty, text):
    def by_hand(W, b, X, lam):
        return X.T @ (X @ W + b) + lam * penalty(W), (X @ W + b).sum(0)

    opening = "The gradient of b is right. The mistake enters at W. "
    assert told(unfollowed, by_hand, W=W, b=w[:2], X=X, lam=0.7) == text.format(opening)


def cubes(w):
    return np.sum(w**3)


@pytest.mark.parametrize(
    ("by_hand", "kind", "text"),
    [
        (
            lambda w: 0 * w,
            "missing-term",
            "The gradient is all zeros.",
        ),
        (lambda w: -3.0003 * w**2, "scale", "The gradient is multiplied by -1."),
    ],
)
def test_mistakes_in_a_small_formula(by_hand, kind, text):
    found = told(cubes, by_hand, w=w)
    assert found.startswith(f"{kind} at w: The mistake enters at w. ")
    assert finding(found).startswith(text)


def test_the_engines_own_fault_is_not_given_a_name():
    found = told(lambda w: np.sum(w * tn.detach(w)), None, w=w)
    assert found == "unknown at w: The engine's gradient of w disagrees with finite differences."


def test_a_large_gradient_that_the_engine_cannot_follow_is_only_located():
    found = told(lambda w: sum(w.tolist()), lambda w: 2 + 0 * w, w=np.ones(2001))
    assert found == "unknown at w: The mistake enters at w. No known mistake gives your numbers."


def test_a_mistake_that_fresh_inputs_do_not_show_is_not_named():
    found = told(lambda s: s * s, lambda s: 2 * s * (2 if s == 3 else 1), s=3.0)
    assert found == "unknown at s: The mistake enters at s. No known mistake gives your numbers."


def test_two_kinds_of_mistake_are_told_one_at_a_time():
    def cost(a, b, c):
        return np.sum(np.exp(np.exp(c) + b) * a)

    def by_hand(a, b, c):
        e = np.exp(np.exp(c) + b)
        return 2 * e, -e * a, e * a * np.exp(c) / 2

    assert told(cost, by_hand, a=w, b=w / 3, c=w / 4) == (
        "scale at a: The mistake enters at a. The gradient is multiplied by 2."
    )


def test_the_diagnosis_settles_which_convention_delta_follows():
    def cost(W, X):
        z = X @ W
        return np.sum(np.tanh(z + 2)) / len(X)

    def by_hand(W, X):
        return {"z": np.ones((5, 2)) / len(X)}

    inputs = {"W": W / 9, "X": X / 2}
    report = check.compare(cost, lambda W, X: {"z": (1 - np.tanh(X @ W + 2) ** 2) ** 2}, inputs=inputs)
    assert (report.diagnosis.kind, report.delta_factor) == ("extra-derivative", 5)
    assert check.compare(cost, by_hand, inputs=inputs).delta_factor == 1


def test_the_search_stops_at_its_time_limit(monkeypatch):
    monkeypatch.setattr(search, "SECONDS", 0)
    assert told(squares, lambda W, X: 2 * slope(W, X), **INPUTS).startswith("unknown at W")


def test_the_best_candidate_accounts_for_most_and_is_the_first_of_its_equals(monkeypatch):
    def reproducing(names):
        return Mistake(
            names, "", alter=lambda sample, b: (sample.hand if b.name in names else sample.true)[b]
        )

    def best(*options):
        monkeypatch.setattr(search, "candidates", lambda _: map(reproducing, options))
        return search.explanation_of(found).mistake.kind

    found = evidence(lambda a, b, c: np.stack([a, b, c]).sum(), lambda a, b, c: (a, b, c), a=w, b=w, c=w)
    assert best("bc", "a", "ab", "ac") == "ab"
    assert best("a", "ab", "abc", "cba") == "abc"


def test_the_right_formula_is_given_if_it_is_short(monkeypatch):
    def layer(W, X):
        z = X @ W
        return np.tanh(z)

    monkeypatch.setattr(repairs, "SECONDS", 0)

    def text():
        found = check.compare(layer, lambda dout: {"z": dout}, inputs=INPUTS).diagnosis.text
        return found.rpartition("\nThe right step")[2]

    assert text().startswith(":\n    ")
    assert "dout" in text()
    assert (
        "\nThe right step:\n    ∂J/∂W = "
        in check.compare(squares, lambda W, X: np.cos(W), inputs=INPUTS).verdict()
    )
    for limit in ("LONGEST_FORMULA", "LONGEST_PROGRAM"):
        with monkeypatch.context() as patch:
            patch.setattr(messages, limit, 1)
            assert text().endswith("that repairs this.")


def test_a_bias_units_entry_that_was_not_dropped():
    found = told(squares, lambda W, X: np.vstack([W[:1], slope(W, X)]), **INPUTS)
    assert found.startswith("shape at W")
    assert found.endswith("(4, 2). It still has the bias unit's entry along axis 0.")


def test_an_activation_with_no_names_around_it():
    found = told(lambda W, X: np.sum(np.tanh(X @ W) ** 2), lambda W, X: X.T @ (2 * np.tanh(X @ W)), **INPUTS)
    assert found.endswith("The tanh's derivative is missing.")


def test_a_sigmoid_whose_minus_sign_is_inside_the_product():
    def cost(W, X):
        a = 1 / (1 + np.exp(-X @ W))
        return np.sum(a**2) / 2

    def by_hand(slope):
        return lambda W, X: X.T @ ((a := 1 / (1 + np.exp(-X @ W))) * slope(a))

    def sigmoid_slope(z):
        return np.exp(-z) / (1 + np.exp(-z)) ** 2

    assert "The sigmoid's derivative is missing" in told(cost, by_hand(lambda a: 1), **INPUTS)
    assert "is evaluated at a instead of z" in told(cost, by_hand(sigmoid_slope), **INPUTS)
    assert "applied once too often" in told(cost, by_hand(lambda a: (a * (1 - a)) ** 2), **INPUTS)


@pytest.mark.parametrize("order", ["FF", "FC", "CF"])
def test_a_reshape_inside_the_cost_that_is_undone_in_another_order(order):
    def cost(W, X, v):
        return np.sum(np.tanh((X @ W).reshape(2, 5) * v))

    def by_hand(W, X, v):
        delta = v / np.cosh((X @ W).reshape(2, 5) * v) ** 2
        return X.T @ delta.ravel(order[0]).reshape((5, 2), order=order[1])

    assert told(cost, by_hand, **INPUTS, v=X[:, 0]).endswith("The gradient is reshaped in the other order.")


def test_a_sum_over_the_wrong_axis_of_a_square():
    def cost(b, X):
        return np.sum((X + b) ** 2 * X) / 2

    found = told(cost, lambda b, X: ((X + b) * X).sum(axis=1), b=w, X=X[:3])
    assert found.startswith("shape at")
    assert found.endswith("The gradient is summed over the wrong axis.")


@pytest.mark.parametrize(("rows", "which"), [(slice(1, None), "first"), (slice(-1), "last")])
def test_an_example_that_is_left_out(rows, which):
    found = told(squares, lambda W, X: X[rows].T @ X[rows] @ W / 5, **INPUTS)
    assert found.startswith("missing-term at")
    assert found.endswith(f"The {which} example is missing.")


def test_a_penalty_that_the_cost_does_not_have():
    found = told(squares, lambda W, X: slope(W, X) + np.sign(W) / 2, **INPUTS)
    assert "A penalty 1/2 * np.sign(W) is added." in found


def test_what_is_right_is_said_first():
    def cost(W, b, X):
        z = X @ W + b
        return np.sum(z**2) / 2

    found = told(
        cost, lambda W, b, X: {"z": X @ W + b, "b": (X @ W + b).sum(0), "W": 0 * W}, **INPUTS, b=w[:2]
    )
    assert found.startswith(
        "missing-term at W: δ for z and the gradient of b are right. The mistake enters at W."
    )


def test_the_cost_is_blamed_for_its_own_write():
    def cost(w):
        w *= 2
        return np.sum(w)

    assert "cost changes its input w at HERE:" in told(cost, lambda w: 2 + 0 * w, w=w)
