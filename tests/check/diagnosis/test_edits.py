"""Mistakes in formulas that match no rule of the cost's, which only an edit of the derivation names."""

import numpy as np
import pytest

from tests.check.diagnosis.helpers import c, cubes, d, named, v
from tests.check.helpers import X, told

pair = v[:2]


@pytest.mark.parametrize(
    ("by_hand", "text"),
    [
        (
            lambda w, k: np.exp(k * np.log(w**2)),
            "scaled-term at w: To correct it, remove the constant factor k.",
        ),
        (
            lambda w, k: np.exp((w @ w) * np.log(w**2)),
            "unknown at w: To correct it, remove the factor w @ w.",
        ),
        (
            lambda w, k: np.exp(np.log(w**2) * c[:2]),
            "unknown at w: To correct it, remove the factor (unnamed).",
        ),
    ],
)
def test_only_a_fixed_number_is_called_a_constant_factor(by_hand, text):
    assert named(lambda w, k: cubes(w), by_hand, w=pair, k=np.array(1.7)) == text


def test_an_edit_on_both_turns_of_a_loop_is_not_said_to_be_on_one():
    def by_hand(w):
        g = w**2
        for x in (c, d):
            g = g + np.cos(w * x)
        return g

    assert named(cubes, by_hand) == "extra-term at w: To correct it, remove the term cos(w * x)."


def test_a_stale_name_that_is_used_twice():
    def by_hand(w):
        stale = np.cos(w)
        fresh = np.negative(w)  # noqa: F841
        return np.abs(stale) * np.sqrt(stale**2)

    assert named(cubes, by_hand, w=pair) == "wrong-operand at w: To correct it, use fresh instead of stale."


def test_a_slice_that_is_assigned_one_place_early():
    last_three = np.eye(4, 3, -1)

    def by_hand(w):
        padded = np.zeros(4)
        padded[:3] = w
        return w * (padded @ last_three)

    assert named(cubes, by_hand) == "layout at w: To correct it, start the slice one place later."


def test_rows_that_are_stacked_in_the_wrong_order():
    def by_hand(w):
        square, other = w * w, np.cos(w)
        return np.array([1.0, 0]) @ np.stack([other, square])

    assert named(cubes, by_hand) == "layout at w: To correct it, exchange other and square."


def test_an_assignment_by_rows_and_columns_that_should_add():
    def by_hand(w):
        g = np.diag(w**2 - np.cos(w))
        g[[0, 1, 2], [0, 1, 2]] = np.cos(w)
        return g @ np.ones(3)

    assert (
        named(cubes, by_hand)
        == "overwrite at w: To correct it, add with += or np.add.at instead of assigning."
    )


def test_a_total_that_is_not_reset_between_two_turns():
    def by_hand(w):
        total, g = 0, []
        for x in w:
            total = total + x**2
            g.append(total * 1)
        return np.array(g)

    assert (
        named(cubes, by_hand, w=pair) == "extra-term at w: To correct it, reset total to zero after each use."
    )


@pytest.mark.parametrize("turns", [2, 8])
def test_a_turn_that_the_cost_skips(turns):
    rows = np.linspace(c, d, turns)

    def cost(w):
        return sum(np.sin(w @ x) for i, x in enumerate(rows) if 0 * w[0] + i > 0)

    def by_hand(w):
        g = 0
        for x in rows:
            g = g + np.cos(w @ x) * x
        return g

    assert named(cost, by_hand).startswith(
        "missing-derivative at w: To correct it, skip this on the iterations"
    )


def test_the_first_of_two_operands_is_transposed():
    def cost(A, B, C):
        return np.sum(A * np.hypot(B.T, C))

    found = named(cost, lambda B, C: {"A": np.hypot(B, C)}, A=X[:2, :2], B=X[1:3, :2], C=X[3:, :2])
    assert found == "transpose at A: To correct it, transpose B."


def test_a_wrong_operand_after_a_constant():
    def by_hand(w):
        square, other = 2 * w * w, np.cos(w)  # noqa: F841
        return 0.5 * other

    assert named(cubes, by_hand) == "wrong-operand at w: To correct it, use square instead of other."


def test_a_link_that_is_missing_after_a_product():
    def by_hand(w):
        size = np.cosh(w)  # noqa: F841
        return np.diag(np.abs(w)) @ np.hypot(w, w * np.sinh(w))

    assert named(cubes, by_hand) == "missing-derivative at w: To correct it, divide by size too."


def test_a_function_that_is_forgotten_on_a_formula():
    def by_hand(w, k):
        return np.hypot(k, np.log(np.abs(w)) * 2)

    found = named(lambda w, k: cubes(w), by_hand, w=v, k=np.array(0.0))
    assert found == "wrong-operand at w: To correct it, use exp((log(…) * 2)) instead of (log(…) * 2)."


def test_an_edit_may_mend_one_gradient_and_leave_another_wrong():
    found = told(
        lambda a, b: cubes(a) + cubes(b), lambda a, b: (np.exp(2 * np.log(a**2)), np.exp(b) + d), a=v, b=c
    )
    assert found.endswith(
        "remove the constant factor 2. That does not account for b. Correct it, and check again."
    )


@pytest.mark.parametrize("k", [c, 2.0])
def test_an_edit_beside_a_gradient_that_is_a_constant(k):
    found = named(lambda a, b: cubes(a) + np.sum(b * k), lambda a, b: (np.exp(2 * np.log(a**2)), k), a=v, b=k)
    assert found == "scaled-term at a: To correct it, remove the constant factor 2."


def test_an_edit_that_would_spoil_a_right_gradient_is_not_advised():
    found = named(
        lambda a, b, x: np.sum(a * np.exp(x)) + np.sum(b * 2 * x),
        lambda a, b, x: {"a": np.exp(doubled := 2 * x), "b": doubled},
        a=v,
        b=d,
        x=c,
    )
    assert "remove the constant factor 2" not in found
    assert found.partition(":")[0].endswith(" at a")


def test_no_branch_is_blamed_where_the_cost_has_none():
    def by_hand(w):
        g = 0
        for x in X[:3]:
            g = g + np.cos(w @ x) * x
        return g

    assert "the cost's `if`" not in named(lambda w: np.sin(X[2] @ w), by_hand)


def test_a_value_with_no_name_is_not_advised():
    def by_hand(w):
        stale = np.cos(w)
        return np.negative(w) * 0 + np.abs(stale) * np.sqrt(stale**2)

    assert "None" not in named(cubes, by_hand)


def test_a_derivation_that_cannot_be_recorded_is_not_edited():
    def by_hand(w):
        assert type(w) is np.ndarray
        return np.exp(w) + d

    assert named(lambda w: np.tanh(w) @ c, by_hand).endswith("No known mistake gives your numbers.")
