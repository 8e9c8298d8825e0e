"""The δ of the output layer.

Backpropagation starts from the derivative of the cost with respect to the output layer’s z. When the cost
suits the output unit, the unit’s slope g′ cancels and δ is simply a − y. That is so for logistic units and
softmax with cross-entropy, and for linear units with squared error. Squared error on a sigmoid keeps g′,
which is nearly zero where the unit is saturated: the more confidently wrong the unit is, the more slowly it
learns.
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
    sigmoid_slope,
    softmax,
    tanh_slope,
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


def squared_error(g: Callable, slope: Callable) -> tuple[Callable, Callable]:
    """The cost and its gradient, for units g whose slope is a function of their activation."""

    def cost(z: Array, Y: Array) -> Array:
        a = g(z)
        return np.sum((a - Y) ** 2) / (2 * len(z))

    def by_hand(z: Array, Y: Array) -> Array:
        a = g(z)
        delta = (a - Y) * slope(a)
        return delta / len(z)

    return cost, by_hand


sigmoid_cost, sigmoid_by_hand = squared_error(sigmoid, sigmoid_slope)
INPUTS = st.inputs(z="m k", Y=st.one_hot("m k"))
A_MINUS_Y = "σ(z) − y", logistic_by_hand
WITH_SLOPE = "(σ(z) − y) ⊙ σ′", sigmoid_by_hand
DERIVATIONS = [
    Derivation("δ = a − y for logistic units", logistic_cost, logistic_by_hand, INPUTS, WITH_SLOPE),
    Derivation("δ = a − y for softmax", softmax_cost, softmax_by_hand, INPUTS, A_MINUS_Y),
    Derivation("δ = (a − y) ⊙ σ′ for squared error", sigmoid_cost, sigmoid_by_hand, INPUTS, A_MINUS_Y),
    Derivation(
        "δ = (a − y) ⊙ tanh′ for squared error", *squared_error(np.tanh, tanh_slope), INPUTS, WITH_SLOPE
    ),
    Derivation(
        "δ = a − y for squared error on linear units",
        *squared_error(lambda z: z, lambda a: 1),
        INPUTS,
        A_MINUS_Y,
    ),
]


def recovery(cost: Callable[[Array, Array], Array]) -> Array:
    """The output, step by step, of a unit that should say 0 and starts at σ(6)."""
    path = descend(lambda z: tn.grad(cost)(z, np.zeros((1, 1))), [[6.0]], step=1, steps=599)
    return sigmoid(path).ravel()


def run(lab: Lab) -> None:
    z, Y = random_examples(lab.rng, 20)
    squared = tn.grad(sigmoid_cost)(z, Y)
    logistic = tn.grad(logistic_cost)(z, Y)
    with_slope = sigmoid_by_hand(z, Y)
    without_slope = logistic_by_hand(z, Y)
    lab.claim(
        "a − y is wrong for squared error on σ (relative difference from the engine)",
        difference(without_slope, squared),
        at_least(0.5),
        control=("with g′", difference(with_slope, squared)),
    )
    lab.claim(
        "An extra g′ is wrong for cross-entropy (relative difference from the engine)",
        difference(with_slope, logistic),
        at_least(0.5),
        control=("without g′", difference(without_slope, logistic)),
    )

    paths = {"squared error": recovery(sigmoid_cost), "cross-entropy": recovery(logistic_cost)}
    slow, quick = (np.sum(path > 0.5) for path in paths.values())
    lab.claim(
        "With squared error, a saturated wrong output learns slowly (steps to cross ½)",
        slow,
        at_least(300),
        control=("cross-entropy", quick),
    )
    lab.claim(
        "With cross-entropy it learns at once (steps to cross ½)",
        quick,
        at_most(10),
        control=("squared error", slow),
    )
    lab.curves(
        "A unit that should say 0 starts at 0.998. Both costs take steps of the same size.",
        paths,
        xlabel="step of gradient descent",
        ylabel="output",
    )

    try:
        with tn.detect_anomaly():
            logistic_cost(tn.Tensor([[40.0]], requires_grad=True), np.zeros((1, 1)))
    except tn.AnomalyError as anomaly:
        lab.exhibit(
            "At z = 40, σ(z) rounds to 1 and the cost as written takes log 0. This is what tn.detect_anomaly "
            "says of it, and why the library’s losses take z and not σ(z).",
            # A page to hand out names no local folder.
            text=str(anomaly).replace(__file__, "output_delta.py"),
        )
