"""Checking a gradient.

A wrong gradient can still make the cost fall, so a falling cost proves nothing. Finite differences give a
second opinion: change each parameter by ε and watch the cost. The two-sided difference is wrong by a term in
ε² and the one-sided by a term in ε, until ε is so small that rounding takes over. It takes two evaluations
of the cost for each parameter, where backpropagation takes one pass for all: so check a small network, then
turn the check off.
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
PRINTED = json.loads(Path(__file__).with_name("printed_gradients.json").read_text())


def rolled(theta: Array) -> list[Array]:
    """Θ¹ and Θ² of a 3-h-3 network, from one vector of 7h + 3 parameters."""
    cut = 4 * (len(theta) // 7)
    return [theta[:cut].reshape(4, -1).T, theta[cut:].reshape(-1, 3).T]


def J(theta: Array, lam: float = 0.0) -> Array:
    Theta1, Theta2 = rolled(theta)
    return digits.cost(Theta1, Theta2, X, Y, lam)


def run(lab: Lab) -> None:
    the_courses_check(lab)
    the_size_of_epsilon(lab)
    what_it_costs(lab)
    a_wrong_gradient_descends(lab)


def the_courses_check(lab: Lab) -> None:
    for z, published in (-1.0, 0.196612), (-0.5, 0.235004), (0.0, 0.25):
        slope = tn.grad(tn.sigmoid)(z)
        lab.claim(f"σ′({z:g}) is the course’s", slope, near(published, 1e-6), control=("σ", tn.sigmoid(z)))

    for lam, other, published in (0, 3, 2.100950569902), (3, 0, 2.146359815024):
        value, gradient = tn.value_and_grad(J)(THETA, lam)
        other_value, other_gradient = tn.value_and_grad(J)(THETA, other)
        lab.claim(
            f"The cost of the course’s 3-5-3 network at λ = {lam}",
            value,
            near(published, 1e-12),
            control=(f"at λ = {other}", other_value),
        )
        lab.equal(
            f"Its 38 gradients at λ = {lam} are those that the course prints (the largest difference)",
            gradient,
            PRINTED[f"lambda_{lam}"],
            within=1e-9,
            control=(f"at λ = {other}", other_gradient),
            measure=largest_difference,
        )
        lab.equal(
            f"They agree with two-sided differences at λ = {lam} (relative difference)",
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
        "The two-sided error falls as ε² (the power)", second, near(2, 0.05), control=("one-sided", first)
    )
    lab.claim(
        "The one-sided error falls as ε (the power)", first, near(1, 0.05), control=("two-sided", second)
    )
    lab.claim(
        "Then rounding wins (how many times worse ε = 1e-12 is than 1e-8)",
        two_sided[12] / two_sided[8],
        at_least(100),
        control=("1e-4 against 1e-1", two_sided[4] / two_sided[1]),
    )
    lab.claim(
        "ε = 1e-4 is a good choice (relative error)",
        two_sided[4],
        at_most(1e-9),
        control=("ε = 1e-10", two_sided[10]),
    )
    lab.curves(
        "To the right the formula’s own error grows; to the left, rounding.",
        {"two-sided": list(two_sided.values()), "one-sided": list(one_sided.values())},
        x=[10.0**-p for p in powers],
        marker="o",
        xscale="log",
        yscale="log",
        xlabel="ε",
        ylabel="relative difference from the engine",
    )


def what_it_costs(lab: Lab) -> None:
    def evaluations(differentiate: Callable, parameters: int) -> int:
        counted = Mock(wraps=J)
        differentiate(counted, lab.rng.normal(size=parameters) / 10)
        return counted.call_count

    def growth(differentiate: Callable) -> float:
        return evaluations(differentiate, 381) / evaluations(differentiate, 38)

    numeric = growth(partial(check.numeric_grad, eps=1e-4))
    backward = growth(lambda f, x: tn.grad(f)(x))
    lab.claim(
        "Ten times the parameters take finite differences ten times the evaluations of the cost",
        numeric,
        near(10, 0.5),
        control=("backpropagation", backward),
    )
    lab.claim(
        "Backpropagation takes the same one pass for both",
        backward,
        near(1, 0.01),
        control=("finite differences", numeric),
    )


def a_wrong_gradient_descends(lab: Lab) -> None:
    _, without_slope = backprop.SIGMOID_NETWORK.mistake

    def wrong(theta: Array) -> Array:
        thetas = rolled(theta)
        parts = without_slope([T[:, 1:] for T in thetas], [T[:, 0] for T in thetas], X, Y)
        return unrolled(as_thetas(parts["W"], parts["b"]))

    costs = list(map(J, descend(wrong, THETA, step=0.2, steps=29)))
    uphill = descend(wrong, THETA, step=-0.2, steps=2)[-1]
    too_large = norm(rolled(wrong(THETA))[0]) / norm(rolled(tn.grad(J)(THETA))[0])
    lab.claim(
        "A gradient with g′ left out still makes the cost fall (by how much)",
        costs[0] - costs[-1],
        at_least(0.2),
        control=("with its sign wrong too", costs[0] - J(uphill)),
    )
    lab.curves(
        f"The gradient of Θ¹ is {too_large:.0f} times too large, and nothing in this curve says so.",
        {"g′ left out": costs},
        xlabel="step of gradient descent",
    )
