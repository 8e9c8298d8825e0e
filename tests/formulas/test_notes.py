"""Each cost of the notes, against its derivation by hand: the numbers, and the length of the text."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.formulas.costs import COSTS, draw_inputs, gradients_of, sigmoid
from tinygrad_nn import check
from tinygrad_nn.capture.names import entries

LAYERS = "z2 = X @ W1.T + b1; a2 = {}(z2); z3 = a2 @ W2.T + b2; "
SIGMOID_LAYERS = LAYERS.format("σ") + "a3 = σ(z3); "
UFLDL = (
    "; W2 = δ3.T @ a2 / m + lam * W2; b2 = δ3.sum(0) / m; W1 = δ2.T @ X / m + lam * W1; b1 = δ2.sum(0) / m"
)
SPARSE = "; δ2 = (δ3 @ W2 + beta * (-rho / r + (1 - rho) / (1 - r))) * a2 * (1 - a2)" + UFLDL
# The forward pass and the backward pass. In the second, an input's name stands for its gradient.
BY_HAND = {
    "logistic_units": (
        SIGMOID_LAYERS,
        "δ3 = a3 - Y; δ2 = δ3 @ W2 * a2 * (1 - a2)" + UFLDL.replace("lam", "lam / m"),
    ),
    "softmax_units": (
        LAYERS.format("tanh") + "a3 = softmax(z3)",
        "δ3 = a3 - Y; δ2 = δ3 @ W2 * (1 - a2**2)" + UFLDL,
    ),
    "squared_error": (SIGMOID_LAYERS, "δ3 = (a3 - Y) * a3 * (1 - a3); δ2 = δ3 @ W2 * a2 * (1 - a2)" + UFLDL),
    "tanh_output": (
        LAYERS.format("tanh") + "a3 = tanh(z3)",
        "δ3 = (a3 - Y) * (1 - a3**2); δ2 = δ3 @ W2 * (1 - a2**2)" + UFLDL,
    ),
    "bias_columns": (
        "a1 = c_[ones(m), X]; h = σ(a1 @ Theta1.T); a2 = c_[ones(m), h]; a3 = σ(a2 @ Theta2.T)",
        "δ3 = a3 - Y; δ2 = δ3 @ Theta2[:, 1:] * h * (1 - h); "
        "Theta2 = (δ3.T @ a2 + lam * unbiased(Theta2)) / m; "
        "Theta1 = (δ2.T @ a1 + lam * unbiased(Theta1)) / m",
    ),
    "sparse_autoencoder": (SIGMOID_LAYERS + "r = a2.mean(0)", "δ3 = (a3 - X) * a3 * (1 - a3)" + SPARSE),
    "linear_decoder": (LAYERS.format("σ") + "r = a2.mean(0)", "δ3 = z3 - X" + SPARSE),
    "softmax_regression": ("P = softmax(X @ theta.T)", "theta = (P - Y).T @ X / m + lam * theta"),
    "fine_tuning": (
        "a1 = σ(X @ W[0].T + b[0]); a2 = σ(a1 @ W[1].T + b[1]); P = softmax(a2 @ theta.T)",
        "δ3 = P - Y; δ2 = δ3 @ theta * a2 * (1 - a2); δ1 = δ2 @ W[1] * a1 * (1 - a1); "
        "theta = δ3.T @ a2 / m + lam * theta; "
        "W = δ1.T @ X / m, δ2.T @ a1 / m; b = δ1.sum(0) / m, δ2.sum(0) / m",
    ),
}
WORDS = {
    "σ": sigmoid,
    "tanh": np.tanh,
    "softmax": lambda z: np.exp(z) / np.exp(z).sum(1, keepdims=True),
    "unbiased": lambda theta: np.c_[np.zeros(len(theta)), theta[:, 1:]],
    "c_": np.c_,
    "ones": np.ones,
}


@functools.cache
def explained(name):
    cost, shapes = COSTS[name]
    return tn.explain(cost, **draw_inputs(shapes, 0, m=4, n=3, h=4, k=3, d=3))  # ties must not confuse it


@pytest.mark.parametrize("name", BY_HAND)
@given(seed=st.integers(0, 2**32 - 1), sizes=st.fixed_dictionaries(dict.fromkeys("mnhkd", st.integers(1, 6))))
def test_source_agrees_with_the_hand_formula(name, seed, sizes):
    inputs = draw_inputs(COSTS[name][1], seed, **sizes)
    by_hand = {**WORDS, **inputs, "m": sizes["m"]}
    for statements in BY_HAND[name]:
        exec(statements, by_hand)
    derived = dict(entries(gradients_of(explained(name))(**inputs)))
    expected = dict(entries({key: by_hand[key] for key in inputs if by_hand[key] is not inputs[key]}))
    assert expected
    for path, gradient in expected.items():
        np.testing.assert_allclose(derived[path], gradient, rtol=1e-7, atol=1e-11, strict=True)


@pytest.mark.parametrize("name", BY_HAND)
def test_text_is_at_most_twice_as_long_as_the_hand_formula(name):
    derived = "; ".join(formula.text for formula in explained(name).backward)
    assert len(derived) <= 2 * len(BY_HAND[name][1])


def test_a_sigmoid_network_reads_as_in_the_notes():
    assert [formula.text for formula in explained("logistic_units").backward] == [
        "δ3 = a3 − Y",
        "δ2 = (δ3 @ W2) ⊙ a2 ⊙ (1 − a2)",
        "∂J/∂W2 = (δ3ᵀ @ a2 + lam · W2) / m",
        "∂J/∂b2 = Σ(δ3, axis=0) / m",
        "∂J/∂W1 = (δ2ᵀ @ X + lam · W1) / m",
        "∂J/∂b1 = Σ(δ2, axis=0) / m",
    ]
    assert explained("logistic_units").notes == ["m = len(X)", "δ = m · ∂J/∂z"]


def test_source_passes_verify_at_other_sizes():
    s = check.strategies
    inputs = s.inputs(W1="h n", b1="h", W2="k h", b2="k", X="m n", Y=s.one_hot("m k"), lam=s.positive())
    check.verify(COSTS["softmax_units"][0], gradients_of(explained("softmax_units")), inputs=inputs)
