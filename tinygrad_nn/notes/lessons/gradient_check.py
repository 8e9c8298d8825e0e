"""Gradient checking.

The cost can fall even if the gradient is wrong, so a falling cost does not show that the gradient is right.
Finite differences give an independent check: change each parameter by ε, and measure the change in the cost.
The error of the two-sided (central) difference is proportional to ε², and that of the one-sided difference to
ε. For very small ε, rounding error is larger than either.

Finite differences evaluate the cost twice for each parameter, while backpropagation gives all the gradients
in one pass. So check the gradient on a small network, and turn the check off before training.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
from numpy.linalg import norm

import tinygrad_nn as tn
from tinygrad_nn import check
from tinygrad_nn.notes.claims import at_least, at_most, near
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.lessons import backprop, digits
from tinygrad_nn.notes.measures import difference, largest_difference, unrolled
from tinygrad_nn.notes.plain import Array, as_thetas, descend

FORMULAS = [
    r"\frac{J(\theta + \varepsilon) - J(\theta - \varepsilon)}{2 \varepsilon}"
    r" = J'(\theta) + O(\varepsilon^2)",
    r"\frac{J(\theta + \varepsilon) - J(\theta)}{\varepsilon} = J'(\theta) + O(\varepsilon)",
]
DERIVATIONS = [digits.EXERCISE_4]


def sines(rows: int, columns: int) -> Array:
    return np.sin(np.arange(1, rows * columns + 1)).reshape((rows, columns), order="F") / 10


# The course's own check: a 3-5-3 network on five examples, and the gradients that it prints.
THETA, X, Y = unrolled(sines(5, 4), sines(3, 6)), sines(5, 3), np.eye(3)[[1, 2, 0, 1, 2]]
PRINTED = json.loads(Path(__file__).with_name("printed_gradients.json").read_text(encoding="utf-8"))


def rolled(theta: Array) -> list[Array]:
    """Returns Θ¹ and Θ² of a 3-h-3 network, from one vector of 7h + 3 parameters."""
    cut = 4 * (len(theta) // 7)
    return [theta[:cut].reshape(4, -1).T, theta[cut:].reshape(-1, 3).T]


def J(theta: Array, lam: float = 0.0) -> Array:
    Theta1, Theta2 = rolled(theta)
    return digits.cost(Theta1, Theta2, X, Y, lam)


def run(lab: Lab) -> None:
    the_courses_check(lab)
    the_size_of_epsilon(lab)
    number_of_evaluations(lab)
    a_wrong_gradient_descends(lab)


def the_courses_check(lab: Lab) -> None:
    for z, published in (-1.0, 0.196612), (-0.5, 0.235004), (0.0, 0.25):
        derivative = tn.grad(tn.sigmoid)(z)
        lab.claim(
            f"σ′({z:g}) has the value that the course gives",
            derivative,
            near(published, 1e-6),
            control=("σ in place of σ′", tn.sigmoid(z)),
        )

    for lam, other, published in (0, 3, 2.100950569902), (3, 0, 2.146359815024):
        value, gradient = tn.value_and_grad(J)(THETA, lam)
        other_value, other_gradient = tn.value_and_grad(J)(THETA, other)
        lab.claim(
            f"The course’s 3-5-3 network has the published cost at λ = {lam}",
            value,
            near(published, 1e-12),
            control=(f"at λ = {other}", other_value),
        )
        lab.equal(
            f"Its 38 gradients at λ = {lam} equal those that the course prints (largest difference)",
            gradient,
            PRINTED[f"lambda_{lam}"],
            within=1e-9,
            control=(f"at λ = {other}", other_gradient),
            measure=largest_difference,
        )
        lab.equal(
            f"These gradients agree with two-sided differences at λ = {lam} (relative difference)",
            gradient,
            check.numeric_grad(partial(J, lam=lam), THETA, eps=1e-4),
            within=1e-9,
            control=(f"the gradients at λ = {other}", other_gradient),
        )


def the_size_of_epsilon(lab: Lab) -> None:
    exact = tn.grad(J)(THETA)
    powers = range(1, 13)
    two_sided, one_sided = (
        {p: difference(check.numeric_grad(J, THETA, eps=10.0**-p, method=method), exact) for p in powers}
        for method in ("central", "forward")
    )
    second, first = (np.log10(error[1] / error[3]) / 2 for error in (two_sided, one_sided))
    lab.claim(
        "The error of the two-sided difference is proportional to ε² (exponent of ε)",
        second,
        near(2, 0.05),
        control=("one-sided", first),
    )
    lab.claim(
        "The error of the one-sided difference is proportional to ε (exponent of ε)",
        first,
        near(1, 0.05),
        control=("two-sided", second),
    )
    lab.claim(
        "For very small ε, rounding makes the error grow (error at ε = 1e-12 divided by error at 1e-8)",
        two_sided[12] / two_sided[8],
        at_least(100),
        control=("error at 1e-4 divided by error at 1e-1", two_sided[4] / two_sided[1]),
    )
    lab.claim(
        "ε = 1e-4 is a good choice (relative error)",
        two_sided[4],
        at_most(1e-9),
        control=("ε = 1e-10", two_sided[10]),
    )
    lab.curves(
        "Truncation error dominates for large ε, and rounding error dominates for small ε.",
        {"two-sided": list(two_sided.values()), "one-sided": list(one_sided.values())},
        x=[10.0**-p for p in powers],
        marker="o",
        xscale="log",
        yscale="log",
        xlabel="ε",
        ylabel="relative difference from the engine",
    )


def number_of_evaluations(lab: Lab) -> None:
    def evaluations(differentiate: Callable, parameters: int) -> int:
        counted = Mock(wraps=J)
        differentiate(counted, lab.rng.normal(size=parameters) / 10)
        return counted.call_count

    def growth(differentiate: Callable) -> float:
        return evaluations(differentiate, 381) / evaluations(differentiate, 38)

    numeric = growth(partial(check.numeric_grad, eps=1e-4))
    backward = growth(lambda f, x: tn.grad(f)(x))
    lab.claim(
        "With ten times as many parameters, finite differences evaluate the cost ten times as often "
        "(ratio of evaluations)",
        numeric,
        near(10, 0.5),
        control=("backpropagation", backward),
    )
    lab.claim(
        "Backpropagation needs only one pass for either number of parameters (ratio of evaluations)",
        backward,
        near(1, 0.01),
        control=("finite differences", numeric),
    )


def a_wrong_gradient_descends(lab: Lab) -> None:
    _, without_derivative = backprop.SIGMOID_NETWORK.mistake

    def wrong(theta: Array) -> Array:
        thetas = rolled(theta)
        parts = without_derivative([T[:, 1:] for T in thetas], [T[:, 0] for T in thetas], X, Y)
        return unrolled(as_thetas(parts["W"], parts["b"]))

    costs = list(map(J, descend(wrong, THETA, step=0.2, steps=29)))
    uphill = descend(wrong, THETA, step=-0.2, steps=2)[-1]
    too_large = norm(rolled(wrong(THETA))[0]) / norm(rolled(tn.grad(J)(THETA))[0])
    lab.claim(
        "A wrong gradient that omits g′ still makes the cost fall (decrease in the cost)",
        costs[0] - costs[-1],
        at_least(0.2),
        control=("with the wrong sign as well", costs[0] - J(uphill)),
    )
    lab.curves(
        f"The gradient of Θ¹ is {too_large:.0f} times too large, but the curve looks normal.",
        {"without g′": costs},
        xlabel="step of gradient descent",
    )
