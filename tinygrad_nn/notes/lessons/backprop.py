"""Backpropagation at any depth.

A layer’s δ is the derivative of the cost with respect to that layer’s pre-activation z. The chain rule gives
it from the δ of the next layer: multiply that δ by the weight matrix, and then by the derivative of the
activation function. The gradient of a weight is the activation that it multiplies, times the δ of the unit
that it leads to.

The Coursera course loops over the examples, and stores the biases in column 0 of a matrix Θ. UFLDL processes
all the examples at once, and stores W and b separately. Both forms are the same algorithm.
"""

from collections.abc import Callable

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn.check import strategies as st
from tinygrad_nn.nn import functional as F
from tinygrad_nn.notes.claims import near
from tinygrad_nn.notes.derivation import Derivation
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.plain import (
    Array,
    as_thetas,
    cross_entropy,
    random_examples,
    sigmoid,
    sigmoid_derivative,
    tanh_derivative,
    with_bias,
)

FORMULAS = [
    r"z^{(l+1)} = a^{(l)} W^{(l)\top} + b^{(l)}",
    r"a^{(l+1)} = g(z^{(l+1)})",
    r"\delta^{(l)} = (\delta^{(l+1)} W^{(l)}) \odot g'(z^{(l)})",
    r"\frac{\partial J}{\partial W^{(l)}} = \frac{1}{m} \delta^{(l+1)\top} a^{(l)}",
    r"\frac{\partial J}{\partial b^{(l)}} = \frac{1}{m} \sum \delta^{(l+1)}",
]


def forward(W: list[Array], b: list[Array], X: Array, g: Callable) -> list[Array]:
    """Returns each layer’s activations, starting with the input. Hidden layers use g, and the last uses σ."""
    a = [X]
    z = []
    for layer in range(len(W)):
        z.append(a[-1] @ W[layer].T + b[layer])
        units = g if layer < len(W) - 1 else sigmoid
        a.append(units(z[-1]))
    return a


def backward(
    W: list[Array], a: list[Array], last_delta: Array, derivative: Callable
) -> dict[str, list[Array]]:
    """Returns every δ and gradient, given each layer’s input a, and g′ as a function of a."""
    m = len(last_delta)
    delta = [last_delta]
    for layer in range(len(W) - 1, 0, -1):
        delta.insert(0, delta[0] @ W[layer] * derivative(a[layer]))
    return {
        "z": delta,
        "W": [d.T @ inputs / m for d, inputs in zip(delta, a, strict=True)],
        "b": [d.sum(axis=0) / m for d in delta],
    }


def network(
    name: str, g: Callable, derivative: Callable, mistake: str, wrong_derivative: Callable
) -> Derivation:
    """Returns the derivation for a network with the hidden activation g and sigmoid outputs."""

    def cost(W: list[Array], b: list[Array], X: Array, Y: Array) -> Array:
        return cross_entropy(forward(W, b, X, g)[-1], Y)

    def with_derivative(derivative: Callable) -> Callable:
        def by_hand(W: list[Array], b: list[Array], X: Array, Y: Array) -> dict[str, list[Array]]:
            *a, h = forward(W, b, X, g)
            return backward(W, a, h - Y, derivative)

        return by_hand

    return Derivation(
        f"Backpropagation in a {name} network of any depth",
        cost,
        with_derivative(derivative),
        st.networks(lam=None),
        mistake=(mistake, with_derivative(wrong_derivative)),
        helpers=(forward, backward),
    )


def theta_cost(Theta1: Array, Theta2: Array, X: Array, Y: Array) -> Array:
    z2 = with_bias(X) @ Theta1.T
    a2 = sigmoid(z2)
    z3 = with_bias(a2) @ Theta2.T
    a3 = sigmoid(z3)
    return cross_entropy(a3, Y)


def loop_by_hand(Theta1: Array, Theta2: Array, X: Array, Y: Array) -> dict[str, Array]:
    Delta1 = np.zeros_like(Theta1)
    Delta2 = np.zeros_like(Theta2)
    for x, y in zip(X, Y, strict=True):
        a1 = np.r_[1, x]
        a2 = np.r_[1, sigmoid(Theta1 @ a1)]
        delta3 = sigmoid(Theta2 @ a2) - y
        delta2 = (Theta2.T @ delta3 * a2 * (1 - a2))[1:]  # the bias unit has no δ
        Delta1 += np.outer(delta2, a1)
        Delta2 += np.outer(delta3, a2)
    return {"Theta1": Delta1 / len(X), "Theta2": Delta2 / len(X)}


def last_example_only(Theta1: Array, Theta2: Array, X: Array, Y: Array) -> dict[str, Array]:
    return {name: Delta / len(X) for name, Delta in loop_by_hand(Theta1, Theta2, X[-1:], Y[-1:]).items()}


SIGMOID_NETWORK = network("sigmoid", sigmoid, sigmoid_derivative, "without g′", lambda a: 1)
DERIVATIONS = [
    Derivation(
        "Backpropagation by the course’s loop over the examples",
        theta_cost,
        loop_by_hand,
        st.inputs(Theta1="h n+1", Theta2="k h+1", X="m n", Y=st.one_hot("m k")),
        mistake=("= in place of +=", last_example_only),
    ),
    SIGMOID_NETWORK,
    network("tanh", np.tanh, tanh_derivative, "σ′ in place of tanh′", sigmoid_derivative),
]


def on_the_engine(W: list[Array], b: list[Array], X: Array, Y: Array) -> tuple[tn.Tensor, list[Array]]:
    """Returns a sigmoid network’s cost, and ∂J/∂z for each layer. A named tensor retains its gradient."""
    a = tn.Tensor(X, name="X")
    zs = []
    for layer, (weights, biases) in enumerate(zip(W, b, strict=True), 1):
        weight = tn.Tensor(weights, requires_grad=True, name=f"W{layer}")
        bias = tn.Tensor(biases, requires_grad=True, name=f"b{layer}")
        z = F.linear(a, weight, bias).named(f"z{layer + 1}")
        a = tn.sigmoid(z).named(f"a{layer + 1}")
        zs.append(z)
    total = F.binary_cross_entropy_with_logits(z, tn.Tensor(Y, name="Y"), reduction="sum")
    J = total.named("total") / len(X)
    J.named("J").backward()
    return J, [z.grad for z in zs]


def run(lab: Lab) -> None:
    m = 7
    X, Y = random_examples(lab.rng, m)
    W = list(lab.rng.normal(size=(5, 3, 3)))
    b = list(lab.rng.normal(size=(5, 3)))

    def furthest(ratios: Array) -> float:
        return max(ratios.flat, key=lambda ratio: abs(ratio - m))

    ratios = np.divide(SIGMOID_NETWORK.by_hand(W, b, X, Y)["z"], on_the_engine(W, b, X, Y)[1])
    lab.claim(
        f"In each of five layers, δ is m times ∂J/∂z (the ratio that is furthest from m = {m})",
        furthest(ratios),
        near(m, 1e-6),
        control=("δ of the mean cost", furthest(ratios / m)),
    )

    # The first two layers again, in the course's form.
    W, b = W[:2], b[:2]
    Theta1, Theta2 = as_thetas(W, b)
    separate = SIGMOID_NETWORK.by_hand(W, b, X, Y)
    vectorised = as_thetas(separate["W"], separate["b"])
    lab.equal(
        "The loop that accumulates Δ gives the same gradients as the vectorised form (relative difference)",
        loop_by_hand(Theta1, Theta2, X, Y),
        vectorised,
        within=1e-12,
        control=("= in place of +=", last_example_only(Theta1, Theta2, X, Y)),
    )
    gradients = tn.grad(theta_cost, argnums=(0, 1))
    lab.equal(
        "Storing the biases in column 0 of Θ gives the same gradients as storing W and b separately "
        "(relative difference)",
        gradients(Theta1, Theta2, X, Y),
        vectorised,
        within=1e-12,
        control=(
            "biases in the last column",
            gradients(*map(np.column_stack, zip(W, b, strict=True)), X, Y),
        ),
    )

    J, _ = on_the_engine([W[0][:2, :2], W[1][:1, :2]], [b[0][:2], b[1][:1]], X[:2, :2], np.eye(2, 1))
    lab.drawing(
        "This is the computation graph of a 2-2-1 network for m = 2 examples. The gradient of each z is δ/m.",
        tn.draw(J),
        "drawing wide",
    )
