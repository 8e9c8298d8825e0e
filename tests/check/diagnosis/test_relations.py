"""Wrong numbers that are the right ones in another size, order or shape."""

import numpy as np
import pytest

from tests.check.diagnosis.helpers import c, cubes, d, named, v
from tests.check.helpers import W, X, gradients, told
from tinygrad_nn.check.diagnosis import factors
from tinygrad_nn.check.search import Example


def affine(W, b):
    z = X @ W + b
    return np.sum(np.sin(z))


def test_a_sign_in_every_gradient_enters_where_they_meet():
    def by_hand(W, b):
        delta = -np.cos(X @ W + b)
        wanted = X.T @ delta
        return wanted, delta.sum(axis=0)

    assert named(affine, by_hand, W=W, b=v[:2]).startswith("sign at z: The sign is reversed.")


def test_gradients_that_change_places_enter_at_one_of_them():
    def cost(a, b, e):
        z = a * c + b * d + e * X[3]
        return np.sum(z * X[2])

    found = named(cost, lambda a, b, e: (X[2] * d, X[2] * X[3], X[2] * c), a=v, b=v / 2, e=v / 3)
    assert found == ("layout at e: Another gradient is returned instead of e's.")


def test_a_block_of_an_unrolled_vector_is_not_said_to_be_transposed():
    def cost(theta):
        U, b = theta[:4].reshape(2, 2), theta[4:]
        return np.sum(U * X[:2, :2]) + b @ c[:2]

    found = named(cost, lambda theta: np.r_[X[:2, :2].ravel("F"), c[:2]], theta=W.ravel())
    assert found.startswith("layout at U: The array is flattened in one order and reshaped in the other.")


@pytest.mark.parametrize("size", [1, 1e-3])
def test_a_penalty_with_another_rate_on_some_entries_is_not_called_left_out(size):
    def cost(w):
        return size * (w @ c + np.sum(w**2) / 2)

    found = named(cost, lambda w: size * (c - 0.5 * w * [1, 1, 0] + w * [0, 0, 1]))
    assert found.startswith("unknown at w")


def test_a_gradient_of_two_entries_in_anothers_place():
    found = told(lambda a, b: a @ c + b @ d[:2], lambda a, b: {"a": d[:2], "b": d[:2]}, a=v, b=v[:2])
    assert found.endswith("It is the gradient of b.")


def test_one_number_is_not_taken_for_anothers_gradient():
    found = told(lambda a, s: a @ c + s * s, lambda a, s: {"a": c.sum()[None], "s": 2 * s}, a=v, s=v[:1])
    assert found.endswith("It has been summed over every axis.")


def test_a_row_of_biases_that_is_not_summed():
    found = told(lambda b: np.sum(np.sin(X + b)), lambda b: np.cos(X + b), b=v[None])
    assert found.endswith("It has not been summed over axis 0.")


@pytest.mark.parametrize("name", ["lam", "decay"])
def test_a_whole_penalty_is_likelier_than_a_width_that_equals_it(name):
    found = gradients(lambda w, **_: cubes(w), lambda w: w, w=v, width=7, **{name: 7})
    assert factors.in_words(7, factors.symbols_of(found)) == name


def test_only_constants_that_are_no_ratio_of_sizes_are_symbols():
    found = gradients(lambda w: np.sum(w / 0.8 * 0.25 * 0.4 * (1 / 3)), lambda w: w, w=v)
    assert factors.constants_in(found.case.replay) == [0.8, 0.4]


def test_the_commonest_size_of_the_data_is_m():
    found = gradients(lambda w, a, b: np.sum(w), lambda w: w, w=v, a=np.ones((6, 4)), b=np.ones((6, 9)))
    found.case.given = Example(found.case.inputs, {"k": 9, "n": 4, "N": 6})
    assert list(factors.symbols_of(found))[:2] == ["N", "2"]
