"""Each candidate and each edit, on about the smallest problem that needs it."""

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
    "The softmax's derivative is applied once too often. Do not multiply by p * (1 - p):",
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
    "The softmax's derivative is missing here. Each output",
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
    "The tanh's derivative is missing from one of the terms that come back to a. Add the terms "
    "up first, and then multiply by 1 - a**2.",
)
def added_late(w):
    return X[0] / np.cosh(w) ** 2 + np.tanh(w) ** 2


@mistake(
    lambda w: np.sum(np.log(1 + np.exp(w))),
    "wrong-operand at w",
    "The softplus's derivative is written as w. Multiply by sigmoid(w) instead.",
)
def logit_for_probability(w):
    return w


@mistake(
    lambda w: np.tanh(w) @ X[0],
    "wrong-derivative at w",
    "The tanh's derivative is evaluated at tanh(w) instead of w. Multiply by 1 - tanh(w)**2 instead.",
)
def slope_at_the_result(w):
    return X[0] / np.cosh(np.tanh(w)) ** 2


@mistake(
    lambda w: sigmoid(w) @ X[0],
    "missing-derivative at w",
    "The sigmoid's derivative is missing here. Multiply by sigmoid(w) * (1 - sigmoid(w)).",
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
    "The derivative of the function that computes a is missing here. Multiply by its derivative at z.",
)
def no_bump(w):
    return X[0]


def linear(w):
    y = A @ w
    return y @ X[4]


@mistake(
    linear,
    "extra-derivative at y",
    "The sigmoid's derivative is applied once too often. Do not multiply by y * (1 - y):",
)
def slope_on_a_linear_output(w):
    return A.T @ (X[4] * (A @ w) * (1 - A @ w))


@mistake(linear, "transpose at w", "The factor (unnamed) is transposed here.")
def untransposed(w):
    return A @ X[4]


def masked(A):
    return np.sum(A * B)


@mistake(masked, "transpose at A", "The gradient is transposed. Add or remove a .T.", A=A)
def transposed(A):
    return B.T


@mistake(
    lambda W: np.sum(W * X[:3, :2]),
    "layout at W",
    'The array is flattened in one order and reshaped in the other. Use the same order, "C" or "F",',
    W=W,
)
def other_order(W):
    return X[:3, :2].T.reshape(3, 2)


@mistake(
    lambda a, b: a @ b,
    "layout at a",
    "Another gradient is returned instead of a's. Return each",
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
    "The derivative of sin is missing here.",
)
def through_a_stack(w):
    return X[0] + X[1]


@mistake(lambda w: np.sum(np.where(w > 0, np.sqrt(w * (w > 0)), 0)), "sign at w", "The sign is reversed.")
def beside_a_dead_branch(w):
    return -0.5 * (w > 0) / np.sqrt(np.abs(w))


@mistake(
    lambda w: np.linalg.norm(w) + w[0],
    "wrong-derivative at w",
    "The derivative of the norm is divided by norm(w). Multiply it by that.",
)
def norm_squared(w):
    return w / (w @ w) + np.eye(3)[0]


def tied(U, V):
    h = np.sin(X @ U)
    return np.sum(np.sin(h @ V))


@mistake(
    tied,
    "wrong-operand at h",
    "This uses the transpose of U instead of V. Use V, as the forward pass does.",
    U=W,
    V=X[:2],
)
def tied_by_mistake(U, V):
    delta = np.cos(np.sin(X @ U) @ V)
    return X.T @ (delta @ U * np.cos(X @ U))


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
    (-1, "sign", "The path through h * 0.7 into h has the wrong sign."),
    (2, "scaled-term", "The path through h * 0.7 into h is multiplied by 2."),
    (1 / 2, "scaled-term", "The path through h * 0.7 into h is multiplied by 1/2."),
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


@mistake(running, "overwrite at w", "This uses = instead of +=, so only one iteration of the loop counts.")
def last_turn_alone(w):
    return np.cos(X[2] @ w) * X[2]


@mistake(
    lambda w: np.sin(w[[0, 0, 1]]) @ X[0],
    "overwrite at w",
    "This uses = instead of +=, so only one use of an entry",
)
def last_use_alone(w):
    return np.cos(w) * np.r_[X[0, 1:], 0]


for choose in (np.maximum, np.minimum):
    words = f"The mask of {choose.__name__} is missing."
    mistake(lambda w, f=choose: f(w, [0, 1, 0.5]) @ X[0], "missing-derivative at w", words)(lambda w: X[0])


@mistake(lambda w: np.sum(np.log(w**2 + 1e-5)), "sign at w", "The sign is reversed.")
def beside_a_guard(w):
    return -2 / w


# In the rest, the formula is one that no rule of the cost's has, so only an edit of it can name the mistake.


@mistake(cubes, "scale at w", "To correct it, use a sum instead of a mean.")
def mean_for_sum(w):
    return w**2 + np.mean(np.cos(w)) - np.cos(w) @ np.ones(3)


@mistake(cubes, "scale at w", "To correct it, use a mean instead of a sum.")
def sum_for_mean(w):
    return w**2 + np.sum(np.cos(w)) - np.cos(w) @ np.full(3, 1 / 3)


@mistake(cubes, "shape at w", "To correct it, sum over axis=0.")
def other_axis(w):
    return (w * w * np.triu(np.ones((3, 3))) / np.arange(1, 4)).sum(axis=1)


@mistake(cubes, "layout at w", "To correct it, start the slice one place earlier.")
def late_slice(w):
    return w * np.r_[w, 1.0][1:]


@mistake(cubes, "layout at w", "To correct it, start the slice one place later.")
def early_slice(w):
    return w * np.r_[1.0, w][:-1]


@mistake(cubes, "layout at w", "To correct it, do not flip the array.")
def flipped(w):
    return w * w[::-1]


@mistake(cubes, "layout at w", "To correct it, exchange tail and head.")
def joined_backwards(w):
    head, tail = w[:1], w[1:]
    return w * np.concatenate([tail, head])


@mistake(cubes, "overwrite at w", "To correct it, add with += or np.add.at instead of assigning.")
def assigned(w):
    g = np.outer(np.ones(1), w**2 - np.cos(w))
    g[0, :] = np.cos(w)
    return g[0]


@mistake(cubes, "overwrite at w", "To correct it, use np.add.at, since += counts a repeated index only once.")
def repeated_index(w):
    g = np.zeros((1, 3))
    g[0, [0, 0, 1, 2]] += np.r_[w[0] ** 2 - np.cos(w[0]), np.cos(w[0]), w[1:] ** 2]
    return g[0]


@mistake(cubes, "extra-term at w", "To correct it, reset total to zero after each use.")
def never_reset(w):
    total, g = 0, []
    for x in w:
        total = total + x**2
        g.append(total * 1)
    return np.array(g)


def branching(w):
    cut = X[:3, 0].min()
    return sum(np.sin(w @ x) for x in X[:3] if 0 * w[0] + x[0] > cut)


@mistake(
    branching,
    "missing-derivative at w",
    "To correct it, skip this on the iterations that the cost's `if` or `max` leaves out.",
)
def unconditional(w):
    g = 0
    for x in X[:3]:
        g = g + np.cos(w @ x) * x
    return g


@mistake(cubes, "sign at w", "To correct it, subtract in the other order.")
def backwards(w):
    return np.exp(1 - np.log(w**2)) * np.e


@mistake(cubes, "scaled-term at w", "To correct it, remove the constant factor 2.")
def stray_two(w):
    return np.exp(2 * np.log(w**2))


@mistake(cubes, "extra-derivative at w", "To correct it, remove the factor w * (1 - w).")
def stray_slope(w):
    return np.exp(w * (1 - w) * np.log(w**2))


@mistake(lambda A: np.sum(np.exp(A)), "transpose at A", "To correct it, transpose exp(A / 2).", A=A[:2, :2])
def stray_transpose(A):
    return np.exp(A / 2) * np.exp(A.T / 2)


@mistake(
    lambda A, B: np.sum(A * np.sin(B @ X[:3])),
    "transpose at A",
    "To correct it, exchange the product's factors.",
    A=A,
    B=B,
)
def commuted(A, B):
    return np.sin(X[:3] @ B)


@mistake(cubes, "wrong-operand at w", "To correct it, use b instead of a.")
def aliased(w):
    a = np.cos(w)
    b = np.negative(w)  # noqa: F841
    return np.abs(a) * np.sqrt(a**2)


@mistake(cubes, "wrong-derivative at w", "To correct it, use 1 - rest instead of rest.")
def complement(w):
    rest = 1 - w * w
    return np.abs(rest)


@mistake(cubes, "wrong-operand at w", "To correct it, use exp(logs) instead of logs.")
def no_exp(w):
    logs = np.log(np.abs(w))
    return np.abs(logs) * np.sqrt(np.square(logs))


@mistake(
    lambda w: np.sum(np.sin(w / 3)) * 3,
    "wrong-operand at w",
    "To correct it, compute z as the cost computes it.",
)
def another_forward_pass(w):
    z = w / 7
    return np.cos(z)


@mistake(cubes, "extra-term at w", "To correct it, remove the term cos(w) on one iteration of the loop.")
def one_turn_too_many(w):
    g = w**2 - np.cos(w)
    for _ in range(2):
        g = np.cos(w) + g
    return g


@mistake(cubes, "missing-derivative at w", "To correct it, divide by size too.")
def no_divisor(w):
    size = np.cosh(w)  # noqa: F841
    return np.abs(w) * np.hypot(w, w * np.sinh(w))


for f in (sigmoid, np.tanh):
    words = f"To correct it, use {f.__name__}(x) instead of x."
    add = mistake(lambda w, x, f=f: w @ np.square(f(x)), "wrong-operand at w", words, w=v, x=X[0])
    add(lambda w, x: np.square(x))


def with_a_term_to_undo(undone):
    def by_hand(w):
        c = np.cosh(w)  # noqa: F841
        return np.array([w * w, np.hypot(1, np.sinh(w))]).T @ np.array([1, undone])

    return by_hand


mistake(cubes, "missing-term at w", "To correct it, add c.")(with_a_term_to_undo(-1))
mistake(cubes, "missing-term at w", "To correct it, subtract c.")(with_a_term_to_undo(1))


@pytest.mark.parametrize(("cost", "by_hand", "inputs", "kind", "words"), CASES)
def test_a_mistake_is_named(cost, by_hand, inputs, kind, words):
    heading, _, text = told(cost, by_hand, **inputs).partition(":")
    assert (heading, finding(text)[: len(words)]) == (kind, words)
