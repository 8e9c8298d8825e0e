"""Neurons as logic gates.

A linear classifier can have a curved decision boundary if its features include products of the inputs.
However, even a small image has millions of such products. A neural network instead learns the few features
that it needs.

One sigmoid neuron with large weights acts as a logic gate, and its output can be the input of another gate.
XNOR is one of the simplest functions that need a hidden layer. It is not linearly separable: no straight line
has (0, 0) and (1, 1) on one side, and (0, 1) and (1, 0) on the other.
"""

from collections.abc import Sequence

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import optim
from tinygrad_nn.check import strategies as st
from tinygrad_nn.notes import ex4
from tinygrad_nn.notes.claims import at_most, exactly, near
from tinygrad_nn.notes.derivation import Derivation
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.lessons.backprop import theta_cost
from tinygrad_nn.notes.measures import largest_difference
from tinygrad_nn.notes.plain import Array, cross_entropy, sigmoid, with_bias
from tinygrad_nn.viz.plots import plot_surface

FORMULAS = [
    r"h = \sigma(b + w_1 x_1 + w_2 x_2)",
    r"\sigma(z) = \frac{1}{1 + e^{-z}}",
    r"\frac{\partial J}{\partial W} = \frac{1}{m} (h - y)^\top X",
]

CORNERS = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
AND, OR, NOT, NOR = (-30, 20, 20), (-10, 20, 20), (10, -20), (10, -20, -20)
XNOR = [AND, NOR], [OR]
XNOR_TRUTH = [1, 0, 0, 1]
AND_TRUTH = [0, 0, 0, 1]


def cost(W: Array, b: Array, X: Array, Y: Array) -> Array:
    z = X @ W.T + b
    h = sigmoid(z)
    return cross_entropy(h, Y)


def by_hand(W: Array, b: Array, X: Array, Y: Array) -> dict[str, Array]:
    m = len(X)
    delta = sigmoid(X @ W.T + b) - Y
    return {"z": delta, "W": delta.T @ X / m, "b": delta.sum(axis=0) / m}


def wrong_sign(W: Array, b: Array, X: Array, Y: Array) -> dict[str, Array]:
    return {name: -gradient for name, gradient in by_hand(W, b, X, Y).items()}


NEURONS = Derivation(
    "The gradient of sigmoid neurons",
    cost,
    by_hand,
    st.inputs(W="k n", b="k", X="m n", Y=st.one_hot("m k")),
    mistake=("y − h in place of h − y", wrong_sign),
)
DERIVATIONS = [NEURONS]


def circuit(x: Array, *layers: Sequence[Sequence[int]]) -> Array:
    """Returns the output of layers of gates. Each gate is given as its bias and then its weights."""
    for gates in layers:
        x = tn.sigmoid(with_bias(x) @ np.transpose(gates))
    return x.ravel()


def learn(lab: Lab, truth: list[int], *widths: int) -> list[float]:
    """Trains from five random initialisations, and returns the best run’s cost at each iteration."""
    Y = np.c_[truth].astype(float)

    def attempt() -> list[float]:
        net = ex4.random_network(lab.rng, *widths, epsilon=1)
        return optim.minimize(lambda: ex4.cost(net, CORNERS, Y), net, max_iter=60).history

    return min((attempt() for _ in range(5)), key=lambda history: history[-1])


def run(lab: Lab) -> None:
    pixel = tn.Tensor(np.arange(50 * 50))
    lab.claim(
        "A 50×50 image has 3,126,250 quadratic features, one for each pair of pixels i ≤ j",
        np.sum(pixel[:, None] <= pixel),
        exactly(3_126_250),
        control=("without the squares", np.sum(pixel[:, None] < pixel)),
    )

    for name, weights, inputs, truth in (
        ("AND", AND, CORNERS, AND_TRUTH),
        ("OR", OR, CORNERS, [0, 1, 1, 1]),
        ("NOT", NOT, [[0], [1]], [1, 0]),
        ("NOR", NOR, CORNERS, [1, 0, 0, 0]),
    ):
        lab.equal(
            f"One neuron with the weights {weights} computes {name} (largest error)",
            circuit(inputs, [weights]),
            truth,
            within=1e-4,
            control=("without its bias", circuit(inputs, [(0, *weights[1:])])),
            measure=largest_difference,
        )
    lab.equal(
        "An OR gate whose inputs are AND and NOR computes XNOR (largest error)",
        circuit(CORNERS, *XNOR),
        XNOR_TRUTH,
        within=1e-4,
        control=("AND in place of OR", circuit(CORNERS, [AND, NOR], [AND])),
        measure=largest_difference,
    )

    alone = learn(lab, XNOR_TRUTH, 2, 1)
    hidden = learn(lab, XNOR_TRUTH, 2, 4, 1)
    lab.claim(
        "A single neuron cannot learn XNOR: its minimum cost is log 2, as for a random guess (final cost)",
        alone[-1],
        near(np.log(2), 1e-3),
        control=("the same neuron on AND", learn(lab, AND_TRUTH, 2, 1)[-1]),
    )
    lab.claim(
        "A network with a hidden layer learns XNOR (final cost)",
        hidden[-1],
        at_most(0.01),
        control=("no hidden layer", alone[-1]),
    )

    lab.drawing(
        "This neuron computes AND. Its input here is (1, 1).", tn.draw_network([[AND]], x=[1, 1], y=[1])
    )
    lab.drawing(
        "This network computes XNOR, and its hidden units compute AND and NOR. Its input here is (1, 1).",
        tn.draw_network(XNOR, x=[1, 1], y=[1]),
    )
    lab.steps(
        "Step through the XNOR network for the input (1, 1) and the target 1. There is only one example, "
        "so each ∇z equals δ.",
        theta_cost,
        Theta1=np.array([AND, NOR], float),
        Theta2=np.array([OR], float),
        X=CORNERS[3:],
        Y=np.ones((1, 1)),
    )
    lab.figure(
        "The output of the XNOR network is 1 in two opposite corners. No straight line separates them from "
        "the other two.",
        plot_surface(
            lambda x1, x2: circuit([[x1, x2]], *XNOR).item(),
            (0, 1),
            (0, 1),
            levels=np.linspace(0, 1, 11),
            xlabel="x₁",
            ylabel="x₂",
        ),
    )
    lab.curves(
        "Both models are trained on XNOR from random weights. The cost of the single neuron stops falling "
        "at log 2 after a few iterations.",
        {"one neuron": alone, "four hidden units": hidden},
    )
