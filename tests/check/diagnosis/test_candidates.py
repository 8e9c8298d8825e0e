"""Each candidate, on about the smallest problem that needs it."""

import numpy as np
import pytest

from tests.check.helpers import W, X, finding, told, w

A, B, v = X[:3], X[2:], w / 3
CASES = []


def mistake(cost, kind, words, **inputs):
    def add(by_hand):
        CASES.append(pytest.param(cost, by_hand, inputs or {"w": v}, kind, words, id=by_hand.__name__))

    return add


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    return np.exp(z) / np.exp(z).sum()


def cubes(w):
    return np.sum(w**3) / 3


def steadied(w):
    z = w * 2
    shifted = z - z.max()
    return np.log(np.exp(shifted).sum()) - shifted[0]


@mistake(
    steadied,
    "extra-derivative at z",
    "The softmax's derivative is applied once too often.",
)
def softmax_slope_again(w):
    p = softmax(2 * w)
    return 2 * (p - np.eye(3)[0]) * p * (1 - p)


@mistake(steadied, "missing-term at z", "One term of the cost is missing.")
def no_target(w):
    return 2 * softmax(2 * w)


@mistake(
    lambda w: softmax(w) @ X[0],
    "missing-derivative at w",
    "The softmax's derivative is missing.",
)
def no_softmax(w):
    return X[0]


def centred(w):
    y = (w - w.mean()) / np.sum(w**2)
    return y @ X[0]


@mistake(centred, "missing-term at w", "The means and sums inside y are treated as constants.")
def constant_statistics(w):
    return X[0] / np.sum(w**2)


def two_uses(w):
    a = np.tanh(w)
    return a @ X[0] + np.sum(a**3) / 3


@mistake(
    two_uses,
    "missing-derivative at w",
    "The tanh's derivative is missing from one of the terms that come back to a.",
)
def added_late(w):
    return X[0] / np.cosh(w) ** 2 + np.tanh(w) ** 2


@mistake(
    lambda w: np.sum(np.log(1 + np.exp(w))),
    "wrong-operand at w",
    "The softplus's derivative is written as w.",
)
def logit_for_probability(w):
    return w


@mistake(
    lambda w: np.tanh(w) @ X[0],
    "wrong-derivative at w",
    "The tanh's derivative is evaluated at tanh(w) instead of w.",
)
def slope_at_the_result(w):
    return X[0] / np.cosh(np.tanh(w)) ** 2


@mistake(
    lambda w: sigmoid(w) @ X[0],
    "missing-derivative at w",
    "The sigmoid's derivative is missing.",
)
def no_slope(w):
    return X[0]


@mistake(
    lambda w: np.maximum(w, w / 10) @ -X[0],
    "wrong-derivative at w",
    "The leaky ReLU's derivative is evaluated at the gradient instead of w.",
)
def mask_of_the_gradient(w):
    return np.where(X[0] < 0, 1, 0.1) * -X[0]


def bump(w):
    z = w + 1
    a = np.exp(np.sin(z))
    return a @ X[0]


@mistake(
    bump,
    "missing-derivative at z",
    "The derivative of the function that computes a is missing.",
)
def no_bump(w):
    return X[0]


def linear(w):
    y = A @ w
    return y @ X[4]


@mistake(
    linear,
    "extra-derivative at y",
    "The sigmoid's derivative is applied once too often.",
)
def slope_on_a_linear_output(w):
    return A.T @ (X[4] * (A @ w) * (1 - A @ w))


@mistake(linear, "transpose at w", "The factor A is transposed.")
def untransposed(w):
    return A @ X[4]


def masked(A):
    return np.sum(A * B)


@mistake(masked, "transpose at A", "The gradient is transposed.", A=A)
def transposed(A):
    return B.T


@mistake(
    lambda W: np.sum(W * X[:3, :2]),
    "layout at W",
    "The array is flattened in one order and reshaped in the other.",
    W=W,
)
def other_order(W):
    return X[:3, :2].T.reshape(3, 2)


@mistake(
    lambda a, b: a @ b,
    "layout at a",
    "Another gradient is returned instead of a's.",
    a=w,
    b=X[0],
)
def exchanged(a, b):
    return a, b


def unrolled(theta):
    first, second = theta[:4].reshape(2, 2), theta[4:]
    return np.sum(first**2) / 2 + np.sum(second**3) / 3


@mistake(unrolled, "sign at second", "The sign is reversed.", theta=W.ravel())
def one_block(theta):
    return np.r_[theta[:4], -(theta[4:] ** 2)]


@mistake(
    lambda w: np.r_[1.0, w * 2] @ X[:4, 0] + np.sum(np.c_[np.ones(3), A * w] * X[:4].T),
    "layout at w",
    "The wrong end of the gradient is dropped",
)
def wrong_end(w):
    return 2 * X[1:4, 0] + (X[:4].T[:, :-1] * A).sum(0)


@mistake(
    lambda w: np.sum(np.stack([np.sin(w), w]) * X[:2]),
    "missing-derivative at w",
    "The derivative of sin is missing.",
)
def through_a_stack(w):
    return X[0] + X[1]


@mistake(lambda w: np.sum(np.where(w > 0, np.sqrt(w * (w > 0)), 0)), "sign at w", "The sign is reversed.")
def beside_a_dead_branch(w):
    return -0.5 * (w > 0) / np.sqrt(np.abs(w))


@mistake(lambda w: np.sin(w).min(), "missing-derivative at w", "Every entry of a min gets δ.")
def all_of_a_minimum(w):
    return np.cos(w)


def recurrence(w):
    h = w
    for x in X[:3]:
        h = h * 0.7 + np.sin(h * x)
    return h.sum()


def with_the_direct_path_times(factor):
    def by_hand(w):
        h, g = w, 1
        for x in X[:3]:
            g = g * (0.7 * factor + np.cos(h * x) * x)
            h = h * 0.7 + np.sin(h * x)
        return g

    return by_hand


for factor, kind, words in [
    (-1, "sign", "The path through h × 0.7 into h has the wrong sign."),
    (2, "scaled-term", "The path through h × 0.7 into h is multiplied by 2."),
    (1 / 2, "scaled-term", "The path through h × 0.7 into h is multiplied by 1/2."),
    (1 / 0.7, "scaled-term", "The path from h into the next h is multiplied by 1/0.7."),
]:
    mistake(recurrence, f"{kind} at w", words)(with_the_direct_path_times(factor))


def running(w):
    total = 0
    for x in X[:3]:
        total = total + np.sin(w @ x)
    return total


@mistake(running, "missing-term at w", "One term of the cost is missing.")
def first_turn_left_out(w):
    return np.cos(X[1:3] @ w) @ X[1:3]


for choose in (np.maximum, np.minimum):
    words = f"The mask of {choose.__name__} is missing."
    mistake(lambda w, f=choose: f(w, [0, 1, 0.5]) @ X[0], "missing-derivative at w", words)(lambda w: X[0])


@mistake(lambda w: np.sum(np.log(w**2 + 1e-5)), "sign at w", "The sign is reversed.")
def beside_a_guard(w):
    return -2 / w


@pytest.mark.parametrize(("cost", "by_hand", "inputs", "kind", "words"), CASES)
def test_a_mistake_is_named(cost, by_hand, inputs, kind, words):
    heading, _, text = told(cost, by_hand, **inputs).partition(":")
    assert (heading, finding(text)[: len(words)]) == (kind, words)
