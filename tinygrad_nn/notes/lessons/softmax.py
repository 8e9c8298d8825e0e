"""Softmax regression.

Softmax regression gives each class a weight vector θ, and turns the scores of the classes into probabilities
that sum to 1. The probabilities depend only on the differences between these vectors. With n features, the
cost is therefore constant along n directions, its Hessian is singular, and the Newton step is not unique.
Weight decay makes the cost strictly convex.

With two classes, softmax regression is the same as logistic regression. Use softmax when the classes are
mutually exclusive. If an example can have several labels, use one binary classifier for each label.
"""

from collections.abc import Callable

import numpy as np
from numpy.linalg import eigvalsh, lstsq, norm

import tinygrad_nn as tn
from tinygrad_nn import nn, optim, pretrain
from tinygrad_nn.check import strategies as st
from tinygrad_nn.notes import ex4
from tinygrad_nn.notes.claims import at_least, at_most, exactly, near
from tinygrad_nn.notes.derivation import Derivation, with_inputs
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.measures import accuracy, largest_difference, outputs, spread
from tinygrad_nn.notes.plain import Array, cross_entropy, sigmoid, softmax

FORMULAS = [
    r"p(y = j \mid x) = \frac{e^{\theta_j^\top x}}{\sum_l e^{\theta_l^\top x}}",
    r"J = -\frac{1}{m} \sum Y \odot \log\, P + \frac{\lambda}{2} \sum \theta^2",
    r"\nabla_\theta J = \frac{1}{m} (P - Y)^\top X + \lambda \theta",
]


def cost(theta: Array, X: Array, Y: Array, lam: float) -> Array:
    z = X @ theta.T
    P = softmax(z)
    return -np.sum(Y * np.log(P)) / len(X) + lam / 2 * np.sum(theta**2)


def by_hand(theta: Array, X: Array, Y: Array, lam: float) -> dict[str, Array]:
    delta = softmax(X @ theta.T) - Y
    return {"z": delta, "theta": delta.T @ X / len(X) + lam * theta}


DERIVATIONS = [
    Derivation(
        "The gradient of softmax regression",
        cost,
        by_hand,
        st.inputs(theta="k n", X="m n", Y=st.one_hot("m k"), lam=st.positive()),
        mistake=("without the penalty", with_inputs(by_hand, lam=0.0)),
    )
]

M, N, K, LAM = 60, 4, 3, 0.1  # a small problem: examples, features, classes, and λ


def optimum(lab: Lab, J: Callable[[Array], Array], *shape: int) -> Array:
    theta = tn.Tensor(lab.rng.normal(size=shape), requires_grad=True)
    optim.minimize(lambda: J(theta), [theta], max_iter=200)
    return theta.numpy()


def run(lab: Lab) -> None:
    X = lab.rng.normal(size=(M, N))
    y = np.arange(M) % K
    X[:, 0] += y
    Y = np.eye(K)[y]
    redundant_parameters(lab, X, Y)
    one_optimum(lab, X, Y)
    on_digits(lab)
    exclusive_or_overlapping(lab)


def redundant_parameters(lab: Lab, X: Array, Y: Array) -> None:
    theta = lab.rng.normal(size=(K, N)) / 3
    psi = lab.rng.normal(size=N)

    def probabilities(theta: Array) -> Array:
        return tn.softmax(X @ theta.T)

    lab.equal(
        "Subtracting the same vector from every θⱼ changes no probability (largest change)",
        probabilities(theta - psi),
        probabilities(theta),
        within=1e-12,
        control=("from one θⱼ only", probabilities(theta - np.outer(Y[0], psi))),
        measure=largest_difference,
    )

    hessians = {lam: tn.hessian(cost)(theta, X, Y, lam).reshape(K * N, K * N) for lam in (0, LAM)}
    plain, decayed = map(eigvalsh, hessians.values())
    lab.claim(
        f"With n = {N} features, the Hessian has n zero eigenvalues",
        np.sum(abs(plain) < 1e-12),
        exactly(N),
        control=("with weight decay", np.sum(abs(decayed) < 1e-12)),
    )

    def residual_of_another_step(lam: float) -> Array:
        gradient = tn.grad(cost)(theta, X, Y, lam).ravel()
        step = lstsq(hessians[lam], -gradient, rcond=1e-10)[0]
        return norm(hessians[lam] @ (step + np.tile(psi, K)) + gradient)

    lab.claim(
        "The Newton step d is not unique: it still solves H d = −∇J if the same vector is added for every "
        "class (norm of the residual)",
        residual_of_another_step(0),
        at_most(1e-10),
        control=("with weight decay", residual_of_another_step(LAM)),
    )
    lab.claim(
        f"With weight decay, the smallest eigenvalue is at least λ = {LAM}",
        decayed.min(),
        at_least(LAM - 1e-12),
        control=("without weight decay", plain.min()),
    )
    lab.curves(
        f"Weight decay adds λ to each eigenvalue of the Hessian. There are {K} classes and {N} features.",
        {"λ = 0": plain, f"λ = {LAM}": decayed},
        marker="o",
        xlabel="index, in increasing order",
        ylabel="eigenvalue",
    )


def one_optimum(lab: Lab, X: Array, Y: Array) -> None:
    def fitted(X: Array, Y: Array, lam: float = LAM) -> Array:
        return optimum(lab, lambda theta: cost(theta, X, Y, lam), Y.shape[1], N)

    def ends(lam: float) -> list[Array]:
        return [fitted(X, Y, lam) for _ in range(4)]

    best = ends(LAM)
    lab.claim(
        "With weight decay, four random starting points lead to the same minimum (largest difference)",
        spread(best),
        at_most(1e-3),
        control=("without weight decay", spread(ends(0))),
    )
    lab.equal(
        "Using exp(−θᵀx) in place of exp(θᵀx) gives the same model with θ negated (largest difference)",
        -best[0],
        fitted(-X, Y),
        within=1e-3,
        control=("θ not negated", best[0]),
        measure=largest_difference,
    )

    first = Y[:, 0]
    theta1, theta2 = fitted(X, np.c_[first, 1 - first])

    def logistic(lam: float) -> Array:
        return optimum(lab, lambda w: cross_entropy(sigmoid(X @ w), first) + lam / 2 * np.sum(w**2), N)

    lab.equal(
        "With two classes, θ₁ − θ₂ equals the weights of logistic regression with λ/2 (relative difference)",
        logistic(LAM / 2),
        theta1 - theta2,
        within=1e-3,
        control=("with λ", logistic(LAM)),
    )


def on_digits(lab: Lab) -> None:
    (X, y), test = lab.data.chosen
    net = pretrain.add_softmax(nn.Sequential(), X, y, weight_decay=1e-4, max_iter=100, fit=lab.fit)
    lab.accuracy(
        "Softmax regression classifies the images from their raw pixels",
        accuracy(net, test),
        published=near(92.6, 0.2),
        on_sample=at_least(84),
        control=("untrained", accuracy(pretrain.softmax_layer(X.shape[1], lab.data.classes), test)),
    )
    lab.images(
        "Each image shows the θ of one class. Positive weights are light, and negative weights are dark.",
        net[-1].weight,
        columns=4,
    )


def exclusive_or_overlapping(lab: Lab) -> None:
    train = lab.data.ex4.train.few(2000)
    test = lab.data.ex4.test

    def softmax_gain(task: str, table: Array) -> float:
        """Returns the exact-match test accuracy of softmax minus that of binary classifiers."""
        Y = table[train.y].astype(float)
        binary = ex4.constant_network(0.0, 400, Y.shape[1])
        lab.fit(f"binary classifiers, {task}", binary, ex4.cost, train.X, Y, max_iter=50, decay=1e-3)
        single = nn.Sequential(pretrain.softmax_layer(400, Y.shape[1], float))
        targets = Y / Y.sum(axis=1, keepdims=True)
        lab.fit(
            f"softmax, {task}",
            single,
            pretrain.softmax_cost,
            train.X,
            targets,
            max_iter=50,
            weight_decay=1e-3,
        )
        z = outputs(single, test.X)
        answers = z == z.max(axis=1, keepdims=True), outputs(binary, test.X) > 0
        by_softmax, by_binary = (np.all(answer == table[test.y], axis=1).mean() for answer in answers)
        return 100 * (by_softmax - by_binary)

    digit = np.roll(range(lab.data.classes), -1)  # exercise 4 has 0 as its last class
    exclusive = softmax_gain("exclusive", np.eye(lab.data.classes))
    overlapping = softmax_gain("overlapping", np.c_[digit % 2 == 0, digit % 2 == 1, digit >= 5])
    lab.finding(
        "For mutually exclusive classes (the ten digits), softmax does better than binary classifiers "
        "(gain in test images with every label right, in percentage points)",
        exclusive,
        at_least(3),
        control=("overlapping labels", overlapping),
    )
    lab.finding(
        "For overlapping labels (even, odd, five or more), binary classifiers do better than softmax "
        "(the same measure)",
        -overlapping,
        at_least(10),
        control=("exclusive classes", -exclusive),
    )
