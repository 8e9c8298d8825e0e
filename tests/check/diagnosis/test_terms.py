"""Mistakes in one term or one op of the backward pass."""

import numpy as np
import pytest

from tests.check.diagnosis.helpers import c, cubes, d, named, v
from tests.check.helpers import W, X
from tinygrad_nn.nn import functional as F

pair, square = v[:2], X[:2, :2]


@pytest.mark.parametrize(
    ("choose", "name"),
    [
        (lambda w: np.where(c > d, w, d), "where"),
        (lambda w: np.maximum(w, [-9, 9, -9]), "maximum"),
        (lambda w: np.minimum(w, [9, -9, 9]), "minimum"),
        (lambda w: np.clip(w, np.array([-9, 8, -9]), 9), "clip"),
    ],
)
def test_a_mask_that_is_left_out(choose, name):
    assert named(lambda w: cubes(choose(w)), lambda w: choose(w) ** 2) == (
        f"missing-derivative at w: The mask of {name} is missing."
    )


def test_a_column_of_ones_is_dropped_from_the_wrong_end():
    found = named(lambda W: np.sum(np.c_[np.ones(3), W * W] * X[:3]), lambda W: 2 * W * X[:3, :-1], W=W)
    assert found.startswith("layout at W: The wrong end of the gradient is dropped")


def test_the_maximum_of_each_row_is_treated_as_a_mean():
    found = named(lambda W: W.max(axis=1) @ c, lambda W: np.outer(c, [0.5, 0.5]), W=W)
    assert found.startswith("wrong-derivative at W: A max is treated as a mean.")


def test_a_linear_layers_weight_is_not_transposed():
    found = named(lambda w, U: F.linear(w, U) @ c[:2], lambda w, U: {"w": U @ c[:2]}, w=pair, U=square)
    assert found.startswith("transpose at w: The factor U is transposed.")


@pytest.mark.parametrize("order", ["FC", "CF"])
def test_a_reshape_between_two_matrices_is_undone_in_another_order(order):
    def by_hand(W):
        return np.cos(W) * wide.ravel(order[0]).reshape(4, 3, order=order[1])

    wide = X[1:].reshape(2, 6)
    found = named(lambda W: np.sum(np.sin(W).reshape(2, 6) * wide), by_hand, W=X[:4])
    assert found.startswith("layout at W: The gradient is reshaped in the other order.")


def test_a_factor_of_two_entries_is_left_out():
    found = named(lambda w, x: (w * x) @ c[:2], lambda w, x: {"w": c[:2]}, w=pair, x=d[:2])
    assert found == "missing-derivative at w: The factor x is missing."


def test_a_bias_is_summed_over_the_wrong_axis():
    found = named(lambda b: np.sum((square + b) * X[2:4, :2]), lambda b: X[2:4, :2].sum(axis=1), b=pair)
    assert found.startswith("shape at b: The gradient is summed over the wrong axis.")


@pytest.mark.parametrize(("factor", "words"), [(2, "2"), (1 / 2, "1/2"), (5, "m"), (1 / 5, "1/m")])
def test_a_factor_that_compounds_over_two_turns(factor, words):
    def cost(w, X):
        h = w
        for x in X[:2]:
            h = h + np.sin(h * x)
        return h.sum() / len(X)

    def by_hand(w, X):
        h, g = w, 1 / len(X)
        for x in X[:2]:
            g = g * (factor + np.cos(h * x) * x)
            h = h + np.sin(h * x)
        return g

    assert f"The path from h into the next h is multiplied by {words}." in named(cost, by_hand, w=v, X=X)


def test_a_term_of_minus_two_times_is_more_than_a_sign():
    found = named(lambda w: np.sin(w) @ c + w @ d, lambda w: np.cos(w) * c - 2 * d)
    assert found == "scaled-term at w: One term of the cost is multiplied by -2."


def test_a_skip_connection_in_a_loop_is_no_running_total():
    def cost(w):
        h = w
        for x in X[:2, :2]:
            h = h + np.sin(h * x)
        return h.sum()

    def by_hand(w):
        h = w + np.sin(w * c[:2])
        return np.cos(h * d[:2]) * d[:2] * np.cos(w * c[:2]) * c[:2]

    assert named(cost, by_hand, w=pair).startswith("missing-term at ")


def test_a_path_that_goes_straight_into_the_cost():
    found = named(lambda w: np.sum(w * c + np.sin(w)), lambda w: np.cos(w) + 0 * w)
    assert found.startswith("missing-term at w: The path through w × c into the cost is missing.")


@pytest.mark.parametrize("reduce", [np.sum, np.mean])
def test_the_second_of_two_examples_is_left_out_of_a_reduction(reduce):
    def by_hand(W):
        return np.cos(W) * np.array([[c[0]], [0]]) * reduce([1, 0, 0])

    found = named(lambda W: reduce(np.sin(W), axis=1) @ c[:2], by_hand, W=X[:2])
    assert found.startswith("missing-term at W: The last example is missing.")


def test_a_softmax_of_two_classes():
    found = named(lambda w: (np.exp(w) / np.exp(w).sum()) @ c[:2], lambda w: c[:2], w=pair)
    assert found.startswith("missing-derivative at w: The softmax's derivative is missing.")


def test_the_diagonal_of_a_step_with_no_name():
    found = named(lambda w: np.cumsum(np.sin(w)) @ c, lambda w: np.cos(w) * c)
    assert "Only the diagonal of this step's Jacobian is used." in found


def test_a_branch_that_is_not_taken_sends_nothing_though_it_is_not_a_number():
    found = named(
        lambda w: np.sum(np.where(w > 0, np.sqrt(w), 0)),
        lambda w: -0.5 * (w > 0) / np.sqrt(np.abs(w)),
        w=np.array([2.0, -2, 3]),
    )
    assert found.startswith("sign at w: The sign is reversed.")


def test_a_parameter_that_is_itself_a_term_is_left_out():
    assert named(lambda s: s + np.sin(s), lambda s: np.cos(s), s=0.4).startswith("missing-term at s:")
