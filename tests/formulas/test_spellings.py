"""However a learner spells a cost, it is explained in the learner's names, and in the textbook's form."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from latex2mathml.converter import convert

import tinygrad_nn as tn
from tests.formulas.costs import draw_inputs, gradients_of, sigmoid
from tests.formulas.test_explain import assert_right

SHAPES = {"W": "n k", "w": "n", "X": "m n", "y": "labels:m k", "Y": "onehot:m k", "t": "unit:m"}
SPELLINGS = {}


def inputs_for(cost, seed=0, **sizes):
    shapes = {name: SHAPES[name] for name in inspect.signature(cost).parameters}
    return draw_inputs(shapes, seed, **{"m": 6, "n": 4, "k": 3} | sizes)


def gives(line):
    def register(cost):
        SPELLINGS[cost.__name__] = cost, line
        return cost

    return register


@gives("δz = e / total[:, None] − onehot(y)")
def picked_before_the_division(W, X, y):
    z = X.dot(W)
    e = np.exp(z)
    total = e.sum(1)
    return -np.mean(np.log(e[range(len(y)), y] / total))


@gives("δs = e / total − onehot(y)")
def picked_as_a_column(W, X, y):
    z = X @ W
    s = z - z.max()
    e = np.exp(s)
    right = e[range(len(y)), y].reshape(-1, 1)
    total = e.sum(1, keepdims=True)
    return -np.mean(np.log(right / total))


@gives("δz = p − onehot(y)")
def picked_after_the_logarithm(W, X, y):
    p = tn.softmax(z := X @ W)  # noqa: F841
    return -np.log(p)[range(len(y)), y].mean()


@gives("δz = p − onehot(y)ᵀ")
def labels_in_columns(W, X, y):
    z = W.T @ X.T
    p = np.exp(z) / np.exp(z).sum(0)
    return -np.log(p[y, np.arange(len(y))]).mean()


@gives("δz = p − onehot(y[0])")
def one_label(W, X, y):
    z = X[0] @ W
    p = np.exp(z) / np.exp(z).sum()
    return -np.log(p[y[0]])


@gives("δz = p − Yᵀ")
def targets_in_columns(W, X, Y):
    z = W.T @ X.T
    p = np.exp(z) / np.exp(z).sum(0)
    return -np.sum(Y.T * np.log(p)) / len(X)


@gives("δz = p − Y")
def targets_by_comparison(W, X, y):
    p = tn.softmax(z := X @ W)
    Y = y[:, None] == np.arange(z.shape[1])
    return -np.sum(Y * np.log(p)) / len(X)


@gives("p = softmax(z)")
def transposed_to_divide(W, X, Y):
    z = X @ W
    p = (np.exp(z).T / np.exp(z).sum(1)).T
    return -np.sum(Y * np.log(p)) / len(X)


@gives("δz = a1ᵀ − Y")
def transposed_to_shift(W, X, Y):
    z = X @ W
    e = np.exp(z.T - z.max(1))
    p = (e / e.sum(0)).T
    return -np.sum(Y * np.log(p)) / len(X)


@gives("δz = p − Y")
def tiled_to_divide(W, X, Y):
    z = X @ W
    p = np.exp(z) / np.tile(np.exp(z).sum(1), (z.shape[1], 1)).T
    return -np.sum(Y * np.log(p)) / len(X)


@gives("δ1 = h − t")
def minus_before_the_product(w, X, t):
    h = 1 / (1 + np.exp(-X @ w))
    return -(t @ np.log(h) + (1 - t) @ np.log(1 - h)) / len(X)


@gives("δ1 = h − t")
def power_of_e(w, X, t):
    h = 1 / (1 + np.e ** -X.dot(w))
    return -np.mean(t * np.log(h) + (1 - t) * np.log(1 - h))


@gives("δz = a1 − t")
def sigmoid_computed_twice(w, X, t):
    return -(t.dot(np.log(sigmoid(X @ w))) + (1 - t).dot(np.log(1 - sigmoid(X @ w)))) / len(X)


@gives("δz = a − Yᵀ")
def transposed_inside_and_outside(W, X, Y):
    a = sigmoid(W.T @ X.T)
    return -np.sum(np.log(a.T) * Y + np.log(1 - a).T * (1 - Y)) / len(X)


@gives("δz = a − Y")
def pythons_sum(W, X, Y):
    a = sigmoid(X @ W)
    return sum(sum(-Y * np.log(a) - (1 - Y) * np.log(1 - a))) / len(X)


@gives("Y = onehot(y)")
def rows_filled_in_a_loop(W, X, y):
    Y = np.zeros((len(X), W.shape[1]))
    for i in range(len(X)):
        Y[i][y[i]] = 1
    return np.sum((X @ W - Y) ** 2)


@gives("v = [0, w[1:]]")
def bias_left_out_of_the_penalty(w):
    v = np.r_[0, w[1:]]
    return v @ v


@gives("δz = h − t")
def gradient_by_a_loop(w, X, t):
    h = sigmoid(X.dot(w))
    J = -np.mean(t * np.log(h) + (1 - t) * np.log(1 - h))
    grad = np.zeros(len(w))
    for i in range(len(X)):
        grad[1:] += (h[i] - t[i]) * X[i, 1:]
    return J, grad


@gives("δz = h − t")
def gradient_that_leaves_the_graph(w, X, t):
    h = sigmoid(X.dot(w))
    grad = np.asarray_chkfinite(h - t) @ np.asarray_chkfinite(X)
    return -np.mean(t * np.log(h) + (1 - t) * np.log(1 - h)), grad


def cost_alone(cost):
    return lambda **inputs: result[0] if isinstance(result := cost(**inputs), tuple) else result


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_reads_as_in_a_textbook_and_is_right_at_other_sizes(name):
    cost, line = SPELLINGS[name]
    explanation = tn.explain(cost, **inputs_for(cost))
    assert line in str(explanation).splitlines()
    assert_right(gradients_of(explanation), cost_alone(cost), inputs_for(cost, 1, m=9, n=2, k=5))
    convert(explanation.latex)


def test_a_shift_drops_out_of_the_text_only_because_the_targets_sum_to_one():
    def cost(W, X, Y):
        z = X @ W
        s = z - z.max(1, keepdims=True)
        return (np.sum(np.log(np.exp(s).sum(1))) - np.sum(Y * s)) / len(X)

    inputs = inputs_for(cost)
    explanation = tn.explain(cost, **inputs)
    assert [formula.text for formula in explanation.backward] == [
        "δs = softmax(s) − Y",
        "∂J/∂W = Xᵀ @ δs / m",
    ]
    assert "each row of Y sums to 1" in explanation.notes
    assert_right(gradients_of(explanation), cost, inputs | {"Y": 3 * inputs["Y"]})


@pytest.mark.parametrize(
    "cost",
    [
        lambda W, X, w: np.sum(np.exp((X @ W - (X @ W).max(1, keepdims=True)) * w[0])),
        lambda W, X, w: np.sum(np.exp(np.maximum(0, (X @ W).max(1) - 100 + 200 * w[0]) / 100)),
    ],
)
def test_a_maximum_keeps_its_gradient_though_the_example_hides_it(cost):
    inputs = inputs_for(cost)
    gradients = gradients_of(tn.explain(cost, **inputs | {"w": np.zeros(4)}))
    assert_right(gradients, cost, inputs | {"w": np.ones(4)})


@pytest.mark.parametrize(
    "factor", [lambda x: x.sum(), lambda x: (x > 100).any(), lambda x: (x < -100).any(), np.ptp]
)
def test_a_value_that_leaves_the_graph_and_comes_back_is_refused(factor):
    def cost(w):
        return np.sum(w**2) * (1 + factor(np.asarray_chkfinite(w))), w

    with pytest.raises(TypeError, match="cannot follow the cost at"):
        tn.explain(cost, w=np.ones(3))


def test_labels_that_leave_the_graph_must_stay_as_they_were():
    def cost(W, X, y):
        marks = scipy.sparse.csr_matrix((np.ones(len(y)), (np.arange(len(y)), y)), (len(y), 3)).toarray()
        p = tn.softmax(z := X @ W)  # noqa: F841
        return -1 / len(y) * np.sum(marks * np.log(p))

    inputs = inputs_for(cost)
    explanation = tn.explain(cost, **inputs)
    assert explanation.backward[0].text == "δz = (p − marks) / 6"
    assert "y is as in the example" in explanation.notes
    assert_right(gradients_of(explanation), cost, inputs_for(cost, 1) | {"y": inputs["y"]})
    with pytest.raises(ValueError, match="hold only where"):
        gradients_of(explanation)(**inputs | {"y": (inputs["y"] + 1) % 3})


def test_labels_are_keys_by_their_values():
    def cost(w, y):
        return np.sum(w**2) * len(set(y)) * {0: 5}.get(y[0], 1)

    inputs = {"w": np.ones(2), "y": np.array([0, 1, 1, 0])}
    gradients = gradients_of(tn.explain(cost, **inputs))
    assert_right(gradients, cost, inputs)
    with pytest.raises(ValueError, match="hold only where"):
        gradients(**inputs | {"y": np.arange(4)})


def test_targets_that_are_filled_column_by_column_sum_to_one():
    def cost(W, X, y):
        Y = np.zeros((len(y), 3))
        for k in range(3):
            Y[:, k] = y == k
        return -np.sum(Y * np.log(tn.softmax(X @ W))) / len(y)

    assert tn.explain(cost, **inputs_for(cost)).backward[0].text == "δ1 = a1 − Y3"


def test_equal_values_with_different_names_keep_their_own_gradients():
    def cost(w):
        u = np.sin(w)
        v = np.sin(w)
        return np.sum(u) + np.sum(v * w)

    assert tn.explain(cost, w=np.ones(3)).wrt("v").backward[-1].text == "δv = w"


@pytest.mark.parametrize(
    ("cost", "line"),
    [
        (lambda W: np.sum((a := np.insert(W, 0, 1, axis=1)) * a), "a = [1, W]"),
        (lambda W: np.sum(1 / (1 + np.exp(-W * [3, 1, 2]))), "∂J/∂W = "),
    ],
)
def test_empty_pieces_and_lists_in_a_cost(cost, line):
    explanation = tn.explain(cost, **inputs_for(cost))
    assert line in str(explanation)
    assert_right(gradients_of(explanation), cost, inputs_for(cost, 1, n=7))


def test_a_cost_is_recorded_without_sympy():
    program = "import sys, tinygrad_nn.formulas.tracing; sys.exit('sympy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
