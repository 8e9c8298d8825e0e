"""The δ of the output layer.

Backpropagation starts with the derivative of the cost with respect to the output layer’s pre-activation z.
For some pairs of cost and activation function, the derivative g′ of the activation cancels, and δ is simply a
− y. This holds for sigmoid or softmax outputs with cross-entropy, and for linear outputs with squared error.

With squared error on a sigmoid output, g′ does not cancel. It is nearly zero when the unit is saturated, so a
unit whose output is very wrong learns very slowly.
"""

from collections.abc import Callable

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn.check import strategies as st
from tinygrad_nn.notes.claims import at_least, at_most
from tinygrad_nn.notes.derivation import Derivation
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.measures import difference
from tinygrad_nn.notes.plain import (
    Array,
    descend,
    random_examples,
    sigmoid,
    sigmoid_derivative,
    softmax,
    tanh_derivative,
)

FORMULAS = [
    r"J = -\frac{1}{m} \sum [y \,\log\, a + (1 - y) \,\log(1 - a)] \;\Rightarrow\; \delta = a - y",
    r"J = -\frac{1}{m} \sum y \,\log\, a \text{ with softmax} \;\Rightarrow\; \delta = a - y",
    r"J = \frac{1}{2m} \sum \|a - y\|^2 \;\Rightarrow\; \delta = (a - y) \odot g'(z)",
    r"\sigma' = a (1 - a)",
    r"\tanh' = 1 - a^2",
]


# Here z is the input, so each formula returns ∂J/∂z itself, which is δ/m.
def logistic_cost(z: Array, Y: Array) -> Array:
    a = sigmoid(z)
    return -np.sum(Y * np.log(a) + (1 - Y) * np.log(1 - a)) / len(z)


def logistic_by_hand(z: Array, Y: Array) -> Array:
    delta = sigmoid(z) - Y  # cross-entropy cancels g′
    return delta / len(z)


def softmax_cost(z: Array, Y: Array) -> Array:
    a = softmax(z)
    return -np.sum(Y * np.log(a)) / len(z)


def softmax_by_hand(z: Array, Y: Array) -> Array:
    delta = softmax(z) - Y  # each row of Y sums to 1
    return delta / len(z)


def squared_error(g: Callable, derivative: Callable) -> tuple[Callable, Callable]:
    """Returns the cost and its gradient for the activation g. Its derivative is a function of a = g(z)."""

    def cost(z: Array, Y: Array) -> Array:
        a = g(z)
        return np.sum((a - Y) ** 2) / (2 * len(z))

    def by_hand(z: Array, Y: Array) -> Array:
        a = g(z)
        delta = (a - Y) * derivative(a)
        return delta / len(z)

    return cost, by_hand


sigmoid_cost, sigmoid_by_hand = squared_error(sigmoid, sigmoid_derivative)
INPUTS = st.inputs(z="m k", Y=st.one_hot("m k"))
A_MINUS_Y = "σ(z) − y", logistic_by_hand
WITH_SLOPE = "(σ(z) − y) ⊙ σ′", sigmoid_by_hand
DERIVATIONS = [
    Derivation(
        "δ = a − y for cross-entropy on sigmoid units", logistic_cost, logistic_by_hand, INPUTS, WITH_SLOPE
    ),
    Derivation("δ = a − y for cross-entropy on softmax", softmax_cost, softmax_by_hand, INPUTS, A_MINUS_Y),
    Derivation(
        "δ = (a − y) ⊙ σ′ for squared error on sigmoid units",
        sigmoid_cost,
        sigmoid_by_hand,
        INPUTS,
        A_MINUS_Y,
    ),
    Derivation(
        "δ = (a − y) ⊙ tanh′ for squared error on tanh units",
        *squared_error(np.tanh, tanh_derivative),
        INPUTS,
        WITH_SLOPE,
    ),
    Derivation(
        "δ = a − y for squared error on linear units",
        *squared_error(lambda z: z, lambda a: 1),
        INPUTS,
        A_MINUS_Y,
    ),
]


def recovery(cost: Callable[[Array, Array], Array]) -> Array:
    """Returns a unit’s output at each step of gradient descent. It starts at σ(6), and its target is 0."""
    path = descend(lambda z: tn.grad(cost)(z, np.zeros((1, 1))), [[6.0]], step=1, steps=599)
    return sigmoid(path).ravel()


def run(lab: Lab) -> None:
    z, Y = random_examples(lab.rng, 20)
    squared = tn.grad(sigmoid_cost)(z, Y)
    logistic = tn.grad(logistic_cost)(z, Y)
    with_derivative = sigmoid_by_hand(z, Y)
    without_derivative = logistic_by_hand(z, Y)
    lab.claim(
        "δ = a − y is wrong for squared error on sigmoid units (relative difference from the engine)",
        difference(without_derivative, squared),
        at_least(0.5),
        control=("with g′", difference(with_derivative, squared)),
    )
    lab.claim(
        "An extra factor g′ is wrong for cross-entropy (relative difference from the engine)",
        difference(with_derivative, logistic),
        at_least(0.5),
        control=("without g′", difference(without_derivative, logistic)),
    )

    paths = {"squared error": recovery(sigmoid_cost), "cross-entropy": recovery(logistic_cost)}
    slow, quick = (np.sum(path > 0.5) for path in paths.values())
    lab.claim(
        "With squared error, a saturated unit corrects a wrong output slowly (steps to fall below ½)",
        slow,
        at_least(300),
        control=("cross-entropy", quick),
    )
    lab.claim(
        "With cross-entropy, the same unit corrects its output quickly (steps to fall below ½)",
        quick,
        at_most(10),
        control=("squared error", slow),
    )
    lab.curves(
        "The unit’s output starts at 0.998, and its target is 0. Both costs use the same learning rate.",
        paths,
        xlabel="step of gradient descent",
        ylabel="output",
    )

    try:
        with tn.detect_anomaly():
            logistic_cost(tn.Tensor([[40.0]], requires_grad=True), np.zeros((1, 1)))
    except tn.AnomalyError as anomaly:
        lab.exhibit(
            "At z = 40, σ(z) rounds to 1, so the formula for the cost computes log 0. This is the error "
            "that tn.detect_anomaly raises. To avoid the problem, the library’s losses take the logit z, "
            "and not σ(z).",
            # The report may be shared, so it must not show a local path.
            text=str(anomaly).replace(__file__, "output_delta.py"),
        )
