"""Mistakes in the derivative of an activation."""

import numpy as np
import pytest

from tests.check.diagnosis.helpers import c, d, named, sigmoid, v
from tests.check.helpers import X
from tinygrad_nn.nn import functional as F

A = X[:3]


@pytest.mark.parametrize(
    ("used", "text"),
    [(sigmoid, "sigmoid(w)"), (np.tanh, "np.tanh(w)"), (np.sign, "np.sign(w)"), (np.exp, "np.exp(w)")],
)
def test_a_misremembered_slope_is_quoted(used, text):
    found = named(lambda w: np.sin(w) @ c, lambda w: c * used(w), w=np.array([4.0, -1, 2]))
    assert found.startswith(f"wrong-derivative at w: The derivative of sin is written as {text}.")


@pytest.mark.parametrize("layer", [lambda w: A @ w, lambda w: A @ w + 0 * d, lambda w: F.linear(w, A)])
def test_a_function_of_a_layers_result_is_an_activation(layer):
    def cost(w):
        z = layer(w)
        a = z * np.sin(z)
        return a @ c

    found = named(cost, lambda w: A.T @ (c * np.sin(A @ w)))
    assert found.startswith("wrong-derivative at z: One part of an activation's derivative is missing.")


def test_a_constant_factor_is_not_called_another_derivative():
    def cost(w):
        z = A @ w
        a = z**2
        return a @ c + np.sin(w) @ d

    found = named(cost, lambda w: A.T @ (c * (A @ w)) + np.cos(w) * d)
    assert found.startswith("scaled-term at w: ")
    assert found.endswith("is multiplied by 1/2.")


def test_one_of_three_terms_is_added_too_late():
    def cost(w):
        a = np.tanh(w)
        return a @ c + (a * d).sum() + np.mean(a * X[2])

    found = named(cost, lambda w: c + (d + X[2] / 3) / np.cosh(w) ** 2)
    assert "The tanh's derivative is missing from one of the terms that come back to a." in found


def test_an_activation_that_only_makes_a_mask_is_passed_over():
    found = named(lambda w: np.sum(sigmoid(w) * (np.tanh(w) > -c - 9)), lambda w: 1 + 0 * w)
    assert found.startswith("missing-derivative at w: The sigmoid's derivative is missing.")


def test_a_learnt_slope_still_makes_a_leaky_relu():
    found = named(
        lambda w, s: np.where(w > 0, w, s * w) @ c[:2],
        lambda w, s: {"s": np.minimum(w, 0) @ c[:2], "w": c[:2]},
        w=np.array([2.0, -2]),
        s=0.2,
    )
    assert found.startswith("missing-derivative at w: The leaky ReLU's derivative is missing.")


def test_ends_with_no_names_are_written_in_brackets():
    found = named(lambda w: (w * d) ** 3 @ c, lambda w: 3 * (w * d) ** 6 * c * d)
    assert "The derivative of power is evaluated at ((w × d) ^ 3) instead of (w × d)." in found


def test_a_function_with_no_name_at_all():
    found = named(lambda w: np.exp(np.sin(w)) @ c, lambda w: c)
    assert "The derivative of the function that computes this value is missing." in found


@pytest.mark.parametrize(("turns", "name"), [(1, "a[1]"), (2, "a[i]")])
def test_an_index_is_given_only_if_there_is_one_turn(turns, name):
    def cost(w):
        a = [w]
        for _ in range(turns):
            a.append(np.tanh(A @ a[-1]))
        return a[-1] @ c

    def by_hand(w):
        a, g = [w], c
        for _ in range(turns):
            a.append(np.tanh(A @ a[-1]))
        for each in a[:0:-1]:
            g = A.T @ (g * (1 - each))
        return g

    found = named(cost, by_hand)
    assert found.endswith(f"The tanh's derivative is written as 1 - {name}.")


def test_a_slope_applied_to_a_layer_with_no_name():
    found = named(lambda w: (X[:2] @ w) @ c[:2], lambda w: X[:2].T @ (c[:2] * (1 - (X[:2] @ w) ** 2)))
    assert "The tanh's derivative is applied once too often." in found


def test_a_slope_applied_to_a_named_value_beside_another_branch():
    def scaled(w):
        return w * d

    def cost(w, u):
        y = scaled(w)
        other = A @ u
        return y @ c + other @ d

    def by_hand(w, u):
        return c * d * (1 - (w * d) ** 2), A.T @ d

    assert named(cost, by_hand, w=v, u=c).startswith("extra-derivative at y: The tanh's derivative")


def test_a_single_neurons_slope_is_applied_twice():
    def cost(w):
        z = w @ c
        return np.tanh(z)

    found = named(cost, lambda w: c / np.cosh(w @ c) ** 4)
    assert found.startswith("extra-derivative at z: The tanh's derivative is applied once too often.")


def test_a_leaky_relus_slope_squared_is_only_another_slope():
    def cost(w):
        z = w * 2
        return np.maximum(z, z / 10) @ c

    found = named(cost, lambda w: 2 * c * np.where(w > 0, 1, 0.01), w=np.array([2.0, -2, 3]))
    assert found.startswith("wrong-derivative at z: One part of an activation's derivative is wrong.")
