"""Gradient descent.

The cost rises fastest in the direction of its gradient, so gradient descent steps in the opposite direction.
The right learning rate α depends on the curvature of the cost. Let L be the largest eigenvalue of the
Hessian. If α is above 1/L, gradient descent oscillates around the minimum, and if α is above 2/L, it
diverges.

A network’s cost is not convex, so different starting points can lead to different local minima. Conjugate
gradients (CG) and L-BFGS choose their own step sizes, and need far fewer iterations than gradient descent.
"""

from collections.abc import Callable

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import optim
from tinygrad_nn.check import strategies as st
from tinygrad_nn.notes import ex4
from tinygrad_nn.notes.claims import at_least, at_most
from tinygrad_nn.notes.derivation import Derivation
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.plain import Array, descend
from tinygrad_nn.viz.plots import plot_surface

FORMULAS = [
    r"\frac{d}{dt} J(w + t u) = \nabla J \cdot u",
    r"w \leftarrow w - \alpha \nabla J",
    r"\text{stable while } \alpha < \frac{2}{L}",
]

INPUT = np.linspace(-2, 2, 21)
TARGET = 1.5 * np.tanh(1.5 * INPUT + 1)


def cost(w1: Array, w2: Array, x: Array, y: Array) -> Array:
    z = w1 * x + 1
    a = np.tanh(z)
    return np.sum((w2 * a - y) ** 2) / (2 * len(x)) + 0.01 * (w1**2 + w2**2)


def by_hand(w1: Array, w2: Array, x: Array, y: Array) -> dict[str, Array]:
    a = np.tanh(w1 * x + 1)
    error = w2 * a - y
    delta = error * w2 * (1 - a**2)
    return {"z": delta, "w1": np.mean(delta * x) + 0.02 * w1, "w2": np.mean(error * a) + 0.02 * w2}


def swapped(w1: Array, w2: Array, x: Array, y: Array) -> dict[str, Array]:
    right = by_hand(w1, w2, x, y)
    return {"w1": right["w2"], "w2": right["w1"]}


DERIVATIONS = [
    Derivation(
        "The gradient of a network with two weights",
        cost,
        by_hand,
        st.inputs(w1="", w2="", x="m", y="m"),
        mistake=("the two gradients swapped", swapped),
    )
]


def network(w: Array) -> Array:
    return cost(w[0], w[1], INPUT, TARGET)


def line(w: Array) -> Array:
    """Returns the cost of fitting a straight line to the same points. This cost is convex."""
    return np.mean((w[0] * 2 * INPUT + w[1] - TARGET) ** 2) / 2


def run(lab: Lab) -> None:
    the_steepest_direction(lab)
    the_learning_rate(lab)
    many_minima(lab)
    better_methods(lab)


def the_steepest_direction(lab: Lab) -> None:
    w = lab.rng.uniform(0.2, 0.8, size=2)
    angles = np.radians(np.arange(0, 360, 0.5))
    directions = np.c_[np.cos(angles), np.sin(angles)]
    slopes = [(network(w + 1e-5 * u) - network(w - 1e-5 * u)) / 2e-5 for u in directions]

    steepest = directions[np.argmax(slopes)]

    def angle_to_gradient(point: Array) -> float:
        gradient = tn.grad(network)(point)
        return np.degrees(np.arccos(min(1, steepest @ gradient / np.linalg.norm(gradient))))

    lab.claim(
        "Among 720 directions, the steepest is that of the gradient (angle between the two)",
        angle_to_gradient(w),
        at_most(0.26),
        control=("the gradient at a point beyond the minimum", angle_to_gradient(w + 2)),
        unit="°",
    )


def the_learning_rate(lab: Lab) -> None:
    L = np.linalg.eigvalsh(tn.hessian(line)(np.zeros(2))).max()
    paths = {f"α = {size}/L": descend(tn.grad(line), (-0.4, -2.0), size / L, 30) for size in (0.5, 1.8, 2.1)}
    small, large, too_large = paths.values()

    def reversals(path: Array) -> int:
        moves = np.diff(path[:, 0])
        return np.sum(moves[1:] * moves[:-1] < -1e-12)

    lab.claim(
        "With a learning rate of 1.8/L, gradient descent oscillates (changes of direction in 30 steps)",
        reversals(large),
        at_least(25),
        control=("0.5/L", reversals(small)),
    )
    lab.claim(
        "With a learning rate of 2.1/L, it diverges (final cost divided by initial cost)",
        line(too_large[-1]) / line(too_large[0]),
        at_least(10),
        control=("1.8/L", line(large[-1]) / line(large[0])),
    )
    paths["α = 2.1/L"] = too_large[:9]
    lab.figure(
        "Gradient descent runs on a convex cost with three learning rates, from the same starting point.",
        plot_surface(lambda *w: line(w), (-1.8, 2.8), (-2.3, 1.5), paths, xlabel="w₁", ylabel="w₂"),
    )


def many_minima(lab: Lab) -> None:
    starts = (-1.0, 3.0), (1.0, -3.0)
    paths = [descend(tn.grad(network), start, 0.3, 400) for start in starts]
    a, b = (path[-1] for path in paths)
    convex_a, convex_b = (descend(tn.grad(line), start, 0.2, 100)[-1] for start in starts)

    def height_above_chord(J: Callable) -> float:
        return J((a + b) / 2) - (J(a) + J(b)) / 2

    lab.claim(
        "The network’s cost is not convex (its height above the chord between two points)",
        height_above_chord(network),
        at_least(0.1),
        control=("a linear model’s cost", height_above_chord(line)),
    )
    lab.claim(
        "Different starting points lead to different local minima (difference between their costs)",
        abs(network(a) - network(b)),
        at_least(0.05),
        control=("a linear model", abs(line(convex_a) - line(convex_b))),
    )
    lab.figure(
        "The cost of h = w₂ tanh(w₁x + 1) has two local minima, and one is lower than the other.",
        plot_surface(
            lambda *w: network(w),
            (-5, 4),
            (-3.5, 3.5),
            {f"ends at J = {network(path[-1]):.3f}": path for path in paths},
            xlabel="w₁",
            ylabel="w₂",
        ),
    )


def better_methods(lab: Lab) -> None:
    train = lab.data.ex4.train.few(1000)
    X = tn.Tensor(train.X)
    Y = tn.Tensor(ex4.one_hot(train.y, lab.data.classes))
    start = ex4.digit_network(lab, 25).thetas()

    def gradient_descent(step: float) -> list[float]:
        net = ex4.Network(start)
        costs = []
        optimiser = optim.SGD(net.parameters(), lr=step)
        for _ in range(51):
            optimiser.zero_grad()
            J = ex4.cost(net, X, Y, decay=1 / len(X))
            J.backward()
            optimiser.step()
            costs.append(J.item())
        return costs

    descents = {f"gradient descent, α = {step}": gradient_descent(step) for step in (0.3, 1, 3)}
    best, second_best, _ = sorted(costs[-1] for costs in descents.values())
    methods = {
        method: ex4.fit(lab, method, ex4.Network(start), train, 50, method) for method in ("CG", "L-BFGS")
    }
    for method, costs in methods.items():
        lab.finding(
            f"In 50 iterations, {method} reaches a lower cost than gradient descent with the best of three "
            "learning rates (ratio of the costs)",
            costs[-1] / best,
            at_most(0.8),
            control=("the second-best learning rate", second_best / best),
        )
    lab.curves(
        f"Each method trains a 400-25-{lab.data.classes} network on {len(X):,} images, from the same "
        "weights.",
        descents | methods,
        ylim=(0, 7),
    )
