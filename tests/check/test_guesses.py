"""Each guess and each edit, on about the smallest problem that needs it."""

import numpy as np
import pytest

from tests.check.helpers import W, X, told, w

A, B, v = X[:3], X[2:], w / 3
CASES = []


def slip(cost, kind, words, **inputs):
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


@slip(
    steadied,
    "extra-derivative at z",
    "the softmax's derivative is applied once too often. Do not multiply by p * (1 - p):",
)
def softmax_slope_again(w):
    p = softmax(2 * w)
    return 2 * (p - np.eye(3)[0]) * p * (1 - p)


@slip(steadied, "missing-term at z", "one term of the cost is left out.")
def no_target(w):
    return 2 * softmax(2 * w)


@slip(
    lambda w: softmax(w) @ X[0],
    "missing-derivative at w",
    "the softmax's derivative is left out. Each output",
)
def no_softmax(w):
    return X[0]


def centred(w):
    y = (w - w.mean()) / np.sum(w**2)
    return y @ X[0]


@slip(centred, "missing-term at w", "the means and sums inside y are treated as constants.")
def constant_statistics(w):
    return X[0] / np.sum(w**2)


def two_uses(w):
    a = np.tanh(w)
    return a @ X[0] + np.sum(a**3) / 3


@slip(
    two_uses,
    "missing-derivative at w",
    "the tanh's derivative is left out of one of the terms that come back to a. Add the terms "
    "up first, and then multiply by 1 - a**2.",
)
def added_late(w):
    return X[0] / np.cosh(w) ** 2 + np.tanh(w) ** 2


@slip(
    lambda w: np.sum(np.log(1 + np.exp(w))),
    "wrong-operand at w",
    "w is used for the softplus's derivative. Multiply by sigmoid(w) in",
)
def logit_for_probability(w):
    return w


@slip(
    lambda w: np.tanh(w) @ X[0],
    "wrong-derivative at w",
    "the tanh's derivative is taken at tanh(w) in place of w. Multiply by 1 - tanh(w)**2 in",
)
def slope_at_the_result(w):
    return X[0] / np.cosh(np.tanh(w)) ** 2


@slip(
    lambda w: sigmoid(w) @ X[0],
    "missing-derivative at w",
    "the sigmoid's derivative is left out. Multiply by sigmoid(w) * (1 - sigmoid(w)).",
)
def no_slope(w):
    return X[0]


@slip(
    lambda w: np.maximum(w, w / 10) @ -X[0],
    "wrong-derivative at w",
    "the leaky ReLU's derivative is taken at the gradient in place of w.",
)
def mask_of_the_gradient(w):
    return np.where(X[0] < 0, 1, 0.1) * -X[0]


def bump(w):
    z = w + 1
    a = np.exp(np.sin(z))
    return a @ X[0]


@slip(
    bump,
    "missing-derivative at z",
    "the derivative of the function that makes a is left out. Multiply by its derivative at z.",
)
def no_bump(w):
    return X[0]


def linear(w):
    y = A @ w
    return y @ X[4]


@slip(
    linear,
    "extra-derivative at y",
    "the sigmoid's derivative is applied once too often. Do not multiply by y * (1 - y):",
)
def slope_on_a_linear_output(w):
    return A.T @ (X[4] * (A @ w) * (1 - A @ w))


@slip(linear, "transpose at w", "(unnamed) is transposed in the product.")
def untransposed(w):
    return A @ X[4]


def masked(A):
    return np.sum(A * B)


@slip(masked, "transpose at A", "it is transposed. Add or remove a .T.", A=A)
def transposed(A):
    return B.T


@slip(
    lambda W: np.sum(W * X[:3, :2]),
    "layout at W",
    'it is unrolled in one order and rolled up in the other. Use the same order, "C" or "F",',
    W=W,
)
def other_order(W):
    return X[:3, :2].T.reshape(3, 2)


@slip(
    lambda a, b: a @ b,
    "layout at a",
    "another gradient is returned in the place of a's. Return each",
    a=w,
    b=X[0],
)
def exchanged(a, b):
    return a, b


def unrolled(theta):
    first, second = theta[:4].reshape(2, 2), theta[4:]
    return np.sum(first**2) / 2 + np.sum(second**3) / 3


@slip(unrolled, "sign at second", "the sign is reversed.", theta=W.ravel())
def one_block(theta):
    return np.r_[theta[:4], -(theta[4:] ** 2)]


@slip(
    lambda w: np.r_[1.0, w * 2] @ X[:4, 0] + np.sum(np.c_[np.ones(3), A * w] * X[:4].T),
    "layout at w",
    "the wrong end is dropped",
)
def wrong_end(w):
    return 2 * X[1:4, 0] + (X[:4].T[:, :-1] * A).sum(0)


@slip(
    lambda w: np.sum(np.stack([np.sin(w), w]) * X[:2]),
    "missing-derivative at w",
    "the derivative of sin is left out.",
)
def through_a_stack(w):
    return X[0] + X[1]


@slip(lambda w: np.sum(np.where(w > 0, np.sqrt(w * (w > 0)), 0)), "sign at w", "the sign is reversed.")
def beside_a_dead_branch(w):
    return -0.5 * (w > 0) / np.sqrt(np.abs(w))


@slip(
    lambda w: np.linalg.norm(w) + w[0],
    "wrong-derivative at w",
    "the derivative of the norm is divided by norm(w). Multiply it by that.",
)
def norm_squared(w):
    return w / (w @ w) + np.eye(3)[0]


def tied(U, V):
    h = np.sin(X @ U)
    return np.sum(np.sin(h @ V))


@slip(tied, "wrong-operand at h", "U, transposed, is used in place of V. Use V.", U=W, V=X[:2])
def tied_by_mistake(U, V):
    delta = np.cos(np.sin(X @ U) @ V)
    return X.T @ (delta @ U * np.cos(X @ U))


@slip(lambda w: np.sin(w).min(), "missing-derivative at w", "every entry of a min gets δ.")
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
    (-1, "sign", "the path through h * 0.7 into h has the wrong sign."),
    (2, "scaled-term", "the path through h * 0.7 into h is multiplied by 2."),
    (1 / 2, "scaled-term", "the path through h * 0.7 into h is multiplied by 1/2."),
    (1 / 0.7, "scaled-term", "the path from h into the next h is multiplied by 1/0.7."),
]:
    slip(recurrence, f"{kind} at w", words)(with_the_direct_path_times(factor))


def running(w):
    total = 0
    for x in X[:3]:
        total = total + np.sin(w @ x)
    return total


@slip(running, "missing-term at w", "one term of the cost is left out.")
def first_turn_left_out(w):
    return np.cos(X[1:3] @ w) @ X[1:3]


@slip(running, "overwrite at w", "= is written for +=, so that only one turn of the loop counts.")
def last_turn_alone(w):
    return np.cos(X[2] @ w) * X[2]


@slip(
    lambda w: np.sin(w[[0, 0, 1]]) @ X[0],
    "overwrite at w",
    "= is written for +=, so that only one use of an entry",
)
def last_use_alone(w):
    return np.cos(w) * np.r_[X[0, 1:], 0]


for choose in (np.maximum, np.minimum):
    words = f"the mask of {choose.__name__} is left out."
    slip(lambda w, f=choose: f(w, [0, 1, 0.5]) @ X[0], "missing-derivative at w", words)(lambda w: X[0])


@slip(lambda w: np.sum(np.log(w**2 + 1e-5)), "sign at w", "the sign is reversed.")
def beside_a_guard(w):
    return -2 / w


# In the rest, the formula is one that no rule of the cost's has, so only an edit of it can name the slip.


@slip(cubes, "scale at w", "the mean is a sum.")
def mean_for_sum(w):
    return w**2 + np.mean(np.cos(w)) - np.cos(w) @ np.ones(3)


@slip(cubes, "scale at w", "the sum is a mean.")
def sum_for_mean(w):
    return w**2 + np.sum(np.cos(w)) - np.cos(w) @ np.full(3, 1 / 3)


@slip(cubes, "shape at w", "the sum runs over axis=0.")
def other_axis(w):
    return (w * w * np.triu(np.ones((3, 3))) / np.arange(1, 4)).sum(axis=1)


@slip(cubes, "layout at w", "the slice starts one place earlier.")
def late_slice(w):
    return w * np.r_[w, 1.0][1:]


@slip(cubes, "layout at w", "the slice starts one place later.")
def early_slice(w):
    return w * np.r_[1.0, w][:-1]


@slip(cubes, "layout at w", "nothing is flipped.")
def flipped(w):
    return w * w[::-1]


@slip(cubes, "layout at w", "tail and head change places.")
def joined_backwards(w):
    head, tail = w[:1], w[1:]
    return w * np.concatenate([tail, head])


@slip(cubes, "overwrite at w", "it adds, with += or np.add.at, where now it assigns.")
def assigned(w):
    g = np.outer(np.ones(1), w**2 - np.cos(w))
    g[0, :] = np.cos(w)
    return g[0]


@slip(cubes, "overwrite at w", "np.add.at is used: += counts a repeated index once.")
def repeated_index(w):
    g = np.zeros((1, 3))
    g[0, [0, 0, 1, 2]] += np.r_[w[0] ** 2 - np.cos(w[0]), np.cos(w[0]), w[1:] ** 2]
    return g[0]


@slip(cubes, "extra-term at w", "total starts from zero again after each use.")
def never_reset(w):
    total, g = 0, []
    for x in w:
        total = total + x**2
        g.append(total * 1)
    return np.array(g)


def branching(w):
    cut = X[:3, 0].min()
    return sum(np.sin(w @ x) for x in X[:3] if 0 * w[0] + x[0] > cut)


@slip(
    branching,
    "missing-derivative at w",
    "this is skipped on the turns of the loop that the cost's `if` or `max` leaves out.",
)
def unconditional(w):
    g = 0
    for x in X[:3]:
        g = g + np.cos(w @ x) * x
    return g


@slip(cubes, "sign at w", "the difference is taken the other way.")
def backwards(w):
    return np.exp(1 - np.log(w**2)) * np.e


@slip(cubes, "scaled-term at w", "the constant factor 2 is left out.")
def stray_two(w):
    return np.exp(2 * np.log(w**2))


@slip(cubes, "extra-derivative at w", "the factor w * (1 - w) is left out.")
def stray_slope(w):
    return np.exp(w * (1 - w) * np.log(w**2))


@slip(lambda A: np.sum(np.exp(A)), "transpose at A", "exp(A / 2) is transposed.", A=A[:2, :2])
def stray_transpose(A):
    return np.exp(A / 2) * np.exp(A.T / 2)


@slip(
    lambda A, B: np.sum(A * np.sin(B @ X[:3])),
    "transpose at A",
    "the product's factors change places.",
    A=A,
    B=B,
)
def commuted(A, B):
    return np.sin(X[:3] @ B)


@slip(cubes, "wrong-operand at w", "b is used in place of a.")
def aliased(w):
    a = np.cos(w)
    b = np.negative(w)  # noqa: F841
    return np.abs(a) * np.sqrt(a**2)


@slip(cubes, "wrong-derivative at w", "1 - rest is used in place of rest.")
def complement(w):
    rest = 1 - w * w
    return np.abs(rest)


@slip(cubes, "wrong-operand at w", "exp(logs) is used in place of logs.")
def no_exp(w):
    logs = np.log(np.abs(w))
    return np.abs(logs) * np.sqrt(np.square(logs))


@slip(lambda w: np.sum(np.sin(w / 3)) * 3, "wrong-operand at w", "z is computed as the cost computes it.")
def another_forward_pass(w):
    z = w / 7
    return np.cos(z)


@slip(cubes, "extra-term at w", "the term cos(w) is left out on one turn of the loop.")
def one_turn_too_many(w):
    g = w**2 - np.cos(w)
    for _ in range(2):
        g = np.cos(w) + g
    return g


@slip(cubes, "missing-derivative at w", "it is divided by size too.")
def no_divisor(w):
    size = np.cosh(w)  # noqa: F841
    return np.abs(w) * np.hypot(w, w * np.sinh(w))


for f in (sigmoid, np.tanh):
    words = f"{f.__name__}(x) is used in place of x."
    add = slip(lambda w, x, f=f: w @ np.square(f(x)), "wrong-operand at w", words, w=v, x=X[0])
    add(lambda w, x: np.square(x))


def with_a_term_to_undo(undone):
    def by_hand(w):
        c = np.cosh(w)  # noqa: F841
        return np.array([w * w, np.hypot(1, np.sinh(w))]).T @ np.array([1, undone])

    return by_hand


slip(cubes, "missing-term at w", "c is added.")(with_a_term_to_undo(-1))
slip(cubes, "missing-term at w", "c is subtracted.")(with_a_term_to_undo(1))


@pytest.mark.parametrize(("cost", "by_hand", "inputs", "kind", "words"), CASES)
def test_a_slip_is_named(cost, by_hand, inputs, kind, words):
    heading, _, text = told(cost, by_hand, **inputs).partition(":")
    assert (heading, text.partition(" if ")[2][: len(words)]) == (kind, words)
