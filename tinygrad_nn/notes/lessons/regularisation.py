"""Weight decay.

Weight decay, or L2 regularisation, adds the squares of the weights to the cost. This moves every weight
towards zero, and so makes the network’s function smoother. A small penalty lowers the training accuracy and
raises the test accuracy. A penalty that is too large lowers both.

The Coursera course divides the penalty by the number of examples m, and UFLDL does not, so their values of λ
differ by a factor of m. Neither course penalises the biases. This makes little difference, because there are
few biases.
"""

from collections.abc import Callable

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn.check import strategies as st
from tinygrad_nn.notes import ex4
from tinygrad_nn.notes.claims import at_least, at_most
from tinygrad_nn.notes.derivation import Derivation, with_inputs
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.lessons.backprop import SIGMOID_NETWORK
from tinygrad_nn.notes.measures import accuracy
from tinygrad_nn.notes.plain import Array, random_examples

FORMULAS = [
    r"\text{Coursera: } \frac{\lambda}{2m} \sum W^2 \;\Rightarrow\; \frac{\lambda}{m} W",
    r"\text{UFLDL: } \frac{\lambda}{2} \sum W^2 \;\Rightarrow\; \lambda W",
]

LAMBDAS = [0, 0.1, 0.3, 1, 3, 10, 30]


def coursera_cost(W: list[Array], b: list[Array], X: Array, Y: Array, lam: float) -> Array:
    penalty = lam / (2 * len(X)) * sum(np.sum(w**2) for w in W)
    return SIGMOID_NETWORK.cost(W, b, X, Y) + penalty


def coursera_by_hand(W: list[Array], b: list[Array], X: Array, Y: Array, lam: float) -> dict:
    return ufldl_by_hand(W, b, X, Y, lam / len(X))  # the same gradient, with λ/m in place of λ


def ufldl_cost(W: list[Array], b: list[Array], X: Array, Y: Array, lam: float) -> Array:
    penalty = lam / 2 * sum(np.sum(w**2) for w in W)
    return SIGMOID_NETWORK.cost(W, b, X, Y) + penalty


def ufldl_by_hand(W: list[Array], b: list[Array], X: Array, Y: Array, lam: float) -> dict:
    fit = SIGMOID_NETWORK.by_hand(W, b, X, Y)
    decayed = [g + lam * w for g, w in zip(fit["W"], W, strict=True)]
    return {"W": decayed, "b": fit["b"]}


INPUTS = st.networks()
DERIVATIONS = [
    Derivation(
        "The gradient with Coursera’s penalty",
        coursera_cost,
        coursera_by_hand,
        INPUTS,
        mistake=("λ in place of λ/m", ufldl_by_hand),
    ),
    Derivation(
        "The gradient with UFLDL’s penalty",
        ufldl_cost,
        ufldl_by_hand,
        INPUTS,
        mistake=("without the penalty", with_inputs(ufldl_by_hand, lam=0.0)),
    ),
]


def cost_with_biases(net: ex4.Network, X: tn.Tensor, Y: tn.Tensor, decay: float) -> tn.Tensor:
    return ex4.cost(net, X, Y, decay) + decay / 2 * sum(np.sum(layer.bias**2) for layer in net.layers)


def run(lab: Lab) -> None:
    m = 8
    lam = 3.0
    W = list(lab.rng.normal(size=(2, 3, 3)))
    b = list(lab.rng.normal(size=(2, 3)))
    X, Y = random_examples(lab.rng, m)
    ufldl_gradient = tn.grad(ufldl_cost)
    lab.equal(
        "Coursera’s cost with λ has the same gradient as UFLDL’s cost with λ/m (relative difference)",
        ufldl_gradient(W, b, X, Y, lam / m),
        tn.grad(coursera_cost)(W, b, X, Y, lam),
        within=1e-12,
        control=("the same λ in both", ufldl_gradient(W, b, X, Y, lam)),
    )

    # Few examples, so that the network can overfit.
    train = lab.data.ex4.train.few(500)
    test = lab.data.ex4.test
    start = ex4.digit_network(lab, 25).thetas()

    def scores(lam: float, cost: Callable[..., tn.Tensor] = ex4.cost) -> tuple[float, float]:
        net = ex4.Network(start)
        ex4.fit(lab, f"λ = {lam}", net, train, max_iter=150, lam=lam, cost=cost)
        return accuracy(net, train), accuracy(net, test)

    training = {}
    testing = {}
    for lam in LAMBDAS:
        training[lam], testing[lam] = scores(lam)
    lab.finding(
        "Training accuracy falls as λ grows (percentage points lost from λ = 0 to 10)",
        training[0] - training[10],
        at_least(5),
        control=("from 0 to 0.1", training[0] - training[0.1]),
    )
    lab.finding(
        "A moderate λ raises test accuracy (percentage points gained from λ = 0 to 0.3)",
        testing[0.3] - testing[0],
        at_least(2),
        control=("from 0 to 30", testing[30] - testing[0]),
    )
    lab.finding(
        "Penalising the biases has little effect (change in test accuracy at λ = 1, in percentage points)",
        abs(scores(1, cost_with_biases)[1] - testing[1]),
        at_most(1),
        control=("ten times the penalty on the weights", abs(testing[10] - testing[1])),
    )
    lab.curves(
        f"For each λ, a 400-25-{lab.data.classes} network is trained on {len(train.X)} images.",
        {"training": list(training.values()), "test": list(testing.values())},
        marker="o",
        xticks=range(len(LAMBDAS)),
        xticklabels=LAMBDAS,
        xlabel="λ, in Coursera’s convention",
        ylabel="accuracy, %",
    )
