"""No false alarm and no false pass, the forms that people's code takes, and bad input."""

import math
import pickle

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.helpers import INPUTS, W, X, slope, squares, verdict
from tinygrad_nn import check

st = check.strategies
rng = np.random.default_rng(1)


def relu_cost(W, b, v, X):
    z = X @ W + b
    return np.sum(np.maximum(z, 0) @ v)


def relu_by_hand(W, b, v, X):
    delta = (X @ W + b > 0) * v
    return {"z": delta, "W": X.T @ delta, "b": delta.sum(axis=0)}


def test_a_relu_net_passes():
    assert check.verify(relu_cost, relu_by_hand, inputs=st.inputs(W="n h", b="h", v="h", X="m n")).ok


@pytest.mark.parametrize("width", [2, 100])
def test_entries_on_a_kink_are_skipped_and_counted(width):
    inputs = {"W": rng.normal(size=(3, width)), "b": np.zeros(width), "v": np.ones(width), "X": X.copy()}
    inputs["X"][0] = 0
    report = check.compare(relu_cost, relu_by_hand, inputs=inputs)
    assert report.ok
    assert report.skipped == 2 * width
    assert "not smooth" in str(report)


def test_a_kink_excuses_no_other_entry():
    inputs = {"x": np.array([0.0, 1.0, -2.0])}
    assert (
        check.compare(lambda x: np.abs(x).sum(), lambda x: np.where(x >= 0, 1, -1), inputs=inputs).skipped
        == 1
    )
    assert not check.compare(lambda x: np.abs(x).sum(), lambda x: np.ones(3), inputs=inputs).ok


def test_a_step_is_not_blamed_on_the_derivation():
    report = check.compare(
        lambda x: np.sum(np.sign(x) + x), lambda x: np.ones(2), inputs={"x": np.array([0.0, 1])}
    )
    assert (report.ok, report.skipped) == (True, 1)


def test_float32_inputs_and_results_pass():
    inputs = {name: x.astype(np.float32) for name, x in INPUTS.items()}
    assert verdict(squares, slope, inputs).ok
    assert verdict(squares, lambda W, X: slope(W, X).astype(np.float32), inputs).ok
    assert verdict(lambda W, X: squares(W.astype(np.float32), X.astype(np.float32)), slope).ok
    assert not verdict(lambda W, X: squares(W.astype(np.float32), X), lambda W, X: 1.01 * slope(W, X)).ok


@pytest.mark.parametrize("constant", [1e6, 1e10, 1e14])
def test_a_large_constant_changes_no_verdict(constant):
    assert verdict(lambda W, X: squares(W, X) + constant, slope).ok
    assert verdict(lambda W, X: (squares(W, X) + constant) - constant, slope).ok
    assert (
        verdict(lambda W, X: squares(W, X) + constant, lambda W, X: 1.001 * slope(W, X)).diagnosis.kind
        == "scale"
    )


@pytest.mark.parametrize("offset", [0, 1])
def test_tiny_gradients_that_are_wrong_by_half_fail(offset):
    def cost(W, X):
        return offset + 1e-9 * squares(W, X)

    assert verdict(cost, lambda W, X: 1e-9 * slope(W, X)).ok
    assert verdict(cost, lambda W, X: 0.5e-9 * slope(W, X)).diagnosis.kind == "scale"


def test_a_missing_penalty_fails_at_a_tiny_lambda():
    def cost(W, X, lam):
        return squares(W, X) + lam / (2 * len(X)) * np.sum(W**2)

    for scale in (1, 10):
        report = check.compare(cost, slope, inputs={"W": W, "X": scale * X, "lam": 5e-6})
        assert report.diagnosis.kind == "missing-term"


def test_a_gradient_that_cancels_to_zero_passes():
    def cost(b, X):
        z = X + b
        return np.sum(np.tanh(z - z.mean(axis=0)) * X)

    inputs = st.inputs(b="n", X="m n")
    assert verdict(cost, lambda b, X: {"b": 0 * b}, inputs).ok
    assert not verdict(cost, lambda b, X: {"b": 1e-6 * b}, inputs).ok


def test_saturated_units_pass():
    def cost(z, y):
        a = 1 / (1 + np.exp(-z))
        return -np.sum(y * np.log(a) + (1 - y) * np.log(1 - a))

    inputs = {"z": np.array([28.0, -30, 1]), "y": np.array([0.0, 1, 1])}
    assert check.compare(cost, lambda z, y: 1 / (1 + np.exp(-z)) - y, inputs=inputs).ok


def test_guards_against_zero_are_excused_on_either_side():
    inputs = {"p": np.array([1e-3, 0.5])}
    assert check.compare(lambda p: np.log(p + 1e-8).sum(), lambda p: 1 / p, inputs=inputs).ok
    assert check.compare(lambda p: np.log(p).sum(), lambda p: 1 / (p + 1e-8), inputs=inputs).ok
    assert not check.compare(lambda p: np.log(p + 0.01).sum(), lambda p: 1 / p, inputs=inputs).ok


@pytest.mark.parametrize("draw", [lambda shape: np.random.rand(*shape), lambda shape: rng.random(shape)])
def test_dropout_passes_with_the_randomness_pinned(draw):
    def cost(W, X):
        return np.sum((X @ W) ** 2 * (draw((5, 2)) > 0.5))

    assert verdict(cost, lambda W, X: 2 * X.T @ (X @ W * (draw((5, 2)) > 0.5))).ok
    assert verdict(cost, lambda W, X: 2 * X.T @ X @ W).diagnosis.kind == "missing-derivative"


def test_a_function_that_is_not_repeatable_says_so():
    with pytest.raises(check.CheckError, match="not repeatable"):
        verdict(lambda W, X: squares(W, X) + np.random.default_rng().random(), slope)


def with_matrices(W, X):
    z = np.matrix(X) * np.matrix(W)
    return np.sum(np.power(z, 2)) / (2 * len(X))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_finite_differences_decide_where_the_engine_cannot_follow():
    report = verdict(with_matrices, lambda W, X: {"W": slope(W, X), "z": X @ W})
    assert report.ok
    assert f"line {with_matrices.__code__.co_firstlineno + 1}" in str(report)
    assert "np.matrix cannot be recorded" in str(report)
    assert [row.checked for row in report.rows] == [True, False]
    assert verdict(with_matrices, lambda W, X: X.T @ X @ W).diagnosis.kind == "scale"


def test_a_term_that_slips_out_of_the_graph_is_not_blamed_on_the_derivation():
    def cost(W, X):
        return squares(W, X) + math.fsum(W.ravel().tolist())

    report = verdict(cost, lambda W, X: slope(W, X) + 1)
    assert report.ok
    assert "math.fsum" in str(report)
    assert not verdict(cost, slope).ok


def test_a_detached_value_is_reported():
    report = verdict(lambda W, X: np.sum(W * tn.detach(W)), lambda W, X: 2 * W)
    assert report.ok
    assert "cut out of the graph" in str(report)


@pytest.mark.parametrize(("factor", "words"), [(1, "whole cost"), (5, "one example's cost")])
def test_delta_may_follow_either_convention(factor, words):
    report = verdict(squares, lambda W, X: {"z": X @ W / 5 * factor, "W": slope(W, X)})
    assert (report.ok, report.delta_factor) == (True, factor)
    assert words in str(report)


def test_the_convention_excuses_nothing_else():
    def two_layers(theta, X):
        W = theta.reshape(3, 2)
        z = X @ W
        u = 2 * z
        return np.mean(u**2)

    def wrong(key_values):
        return verdict(
            two_layers, lambda theta, X: key_values(X @ theta.reshape(3, 2), X), {"theta": W.ravel(), "X": X}
        ).wrong

    assert wrong(lambda z, X: {"u": 2 * z, "z": 4 * z, "W": X.T @ z * 0.8}) == []
    assert wrong(lambda z, X: {"u": 2 * z, "z": 4 * z, "W": X.T @ z * 4}) == ["W"]
    assert wrong(lambda z, X: {"u": 2 * z, "z": 0.8 * z}) == ["z"]
    assert wrong(lambda z, X: {"z": 1.6 * z, "W": X.T @ z * 0.8}) == ["z"]
    assert verdict(
        lambda W, X: np.sum(z := X @ W) + np.sum(z), lambda W, X: {"z": np.full((5, 2), 10.0)}
    ).wrong == ["z"]


@pytest.mark.parametrize(
    "form",
    [
        lambda g: g,
        lambda g: (g,),
        lambda g: (g, None),
        lambda g: [g],
        lambda g: {"dW": g},
        lambda g: {"W": g.tolist()},
    ],
)
def test_each_form_of_result(form):
    assert verdict(squares, lambda W, X: form(slope(W, X))).ok
    assert verdict(squares, lambda W, X: form(-slope(W, X))).wrong == ["W"]


def test_nested_inputs_and_lists_of_locals():
    def cost(layers, X):
        zs, a = [], X
        for layer in layers:
            zs.append(a @ layer["W"])
            a = 2 * zs[-1]
        return np.sum(a)

    def by_hand(layers, X):
        last = np.full((5, 2), 2.0)
        first = 2 * last @ layers[1]["W"].T
        return {"zs": [first, last], "layers": [{"dW": X.T @ first}, {"dW": X.T @ X @ X.T @ last}]}

    report = verdict(cost, by_hand, {"layers": [{"W": np.eye(3)}, {"W": W}], "X": X})
    assert [(row.name, row.ok) for row in report.rows] == [
        ("zs[1]", True), ("layers[1].W", False), ("zs[0]", True), ("layers[0].W", True),
    ]  # fmt: skip


@pytest.mark.parametrize("arrange", [lambda z: z, lambda z: z.T, list, lambda z: z[-1]])
def test_the_delta_of_a_variable_in_a_loop_over_examples(arrange):
    def cost(W, X):
        total = 0
        for x in X:
            z = x @ W
            total += z @ z / 2
        return total / len(X)

    assert verdict(cost, lambda W, X: {"z": arrange(X @ W)}).ok
    assert not verdict(cost, lambda W, X: {"z": arrange(X @ W + 1)}).ok


def test_a_layer_pair_needs_no_wrapper():
    def forward(x, w):
        return x.dot(w), (x, w)

    def backward(dout, cache):
        x, w = cache
        return dout.dot(w.T), x.T.dot(dout)

    inputs = st.inputs(x="N D", w="D M")
    assert verdict(forward, backward, inputs).ok
    assert verdict(lambda x, w: x @ w, lambda x, w, dout: backward(dout, (x, w)), inputs).ok
    assert verdict(forward, lambda g, saved: backward(g, (saved[0], -saved[1])), inputs).wrong == ["x"]


def test_whole_numbers_tensors_and_renamed_arguments():
    assert verdict(
        lambda x, n: np.sum(x**n), lambda x, n: n * x ** (n - 1), {"x": np.array([1, 2]), "n": 3}
    ).ok
    assert verdict(lambda x, y: x * y, lambda a, b: (b, a), {"x": 2, "y": 3.0}).ok
    assert verdict(
        lambda x: x.exp().sum(), lambda x: x.exp(), {"x": tn.Tensor([1.0, 2.0], requires_grad=True)}
    ).ok
    assert verdict(lambda w: w[0] * w[1], lambda w: np.array([w[1], w[0]]), {"w": [1.0, 2.0]}).ok
    with tn.no_grad():
        assert check.compare(squares, slope, inputs=INPUTS).rows[0].engine_ok


def test_each_call_gets_fresh_copies_and_numpy_is_put_back():
    def by_hand(W, X):
        X *= 2
        return slope(W, X) / 4

    before = X.copy()
    assert verdict(squares, by_hand).ok
    assert np.array_equal(X, before)
    assert np.__class__.__name__ == "module"


def test_an_example_is_redrawn_so_that_zeros_hide_nothing():
    inputs = {"W": np.zeros((3, 2)), "X": X}
    assert check.compare(squares, lambda W, X: 2 * slope(W, X), inputs=inputs).ok
    assert not verdict(squares, lambda W, X: 2 * slope(W, X), inputs).ok


def test_probabilities_are_redrawn_inside_their_range():
    def cost(p):
        p = np.clip(p, 1e-12, 1 - 1e-12)
        return np.sum(np.log(p) + np.log(1 - p))

    assert verdict(cost, lambda p: 1 / p - 1 / (1 - p), {"p": np.array([0.01, 0.5, 0.99])}).examples == 5


def test_one_wrong_entry_of_a_large_gradient_is_found():
    inputs = {"W": rng.normal(size=(300, 200)), "X": rng.normal(size=(4, 300))}

    def by_hand(W, X):
        g = slope(W, X)
        g[7, 9] *= 1.01
        return g

    assert check.compare(squares, slope, inputs=inputs).rows[0].directions == 8
    assert check.compare(squares, by_hand, inputs=inputs).wrong == ["W"]


def test_a_nan_gradient_is_wrong():
    assert verdict(squares, lambda W, X: slope(W, X) * np.nan).wrong == ["W"]


def test_the_report_in_a_notebook_and_through_pickle():
    report = verdict(lambda p: p["<b>"] ** 2, lambda p: {"p": {"<b>": 0.0}}, {"p": {"<b>": 1.0}})
    assert "<b>" not in report._repr_html_()
    assert "&lt;b&gt;" in report._repr_html_()
    assert str(pickle.loads(pickle.dumps(check.GradientError(report)))) == str(report)


def raises(W, X):
    return 1 // 0


def not_scalar(W, X):
    return X @ W


def not_a_number(W, X):
    bad = np.log(-(W**2))
    return np.sum(bad)


def returns_nothing(W, X):
    pass


@pytest.mark.parametrize(
    ("cost", "by_hand", "culprit", "offset", "words"),
    [
        (raises, slope, raises, 1, "ZeroDivisionError"),
        (squares, raises, raises, 1, "ZeroDivisionError"),
        (not_scalar, slope, not_scalar, 1, "must be a scalar"),
        (not_a_number, slope, not_a_number, 1, "is NaN"),
        (returns_nothing, slope, returns_nothing, 0, "returned nothing"),
        (squares, returns_nothing, returns_nothing, 0, "returned nothing"),
    ],
)
@pytest.mark.parametrize("inputs", [INPUTS, st.inputs(W="n k", X="m n")])
def test_a_broken_function_is_pointed_at(cost, by_hand, culprit, offset, words, inputs):
    with pytest.raises(check.CheckError, match=words) as caught:
        verdict(cost, by_hand, inputs)
    assert f"test_compare.py, line {culprit.__code__.co_firstlineno + offset}" in str(caught.value)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ({}, "no gradients"),
        ({"W": None}, "no gradients"),
        ((), "no gradients"),
        ({"W9": W}, "an input or a variable. The known names are W, X, z"),
        ((W, X, W), "3 gradients for W, X"),
        ({"W": "text"}, "not an array"),
    ],
)
def test_a_result_that_cannot_be_checked_is_never_a_pass(result, words):
    with pytest.raises(check.CheckError, match=words):
        verdict(squares, lambda W, X: result)


@pytest.mark.parametrize(
    ("inputs", "words"), [({"W": W}, "needs X"), (INPUTS | {"Z": W}, "has Z"), ([W, X], "must be a dict")]
)
def test_inputs_that_do_not_fit(inputs, words):
    with pytest.raises(check.CheckError, match=words):
        verdict(squares, slope, inputs)
