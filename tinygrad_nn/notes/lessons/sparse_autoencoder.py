"""Sparse autoencoders.

An autoencoder is trained to reconstruct its own input. If it has few hidden units, it must compress the
input. If it is also linear, it finds the same subspace as principal component analysis (PCA).

A sparse autoencoder finds structure in another way: each hidden unit must be inactive for nearly all inputs.
A sparsity penalty moves the unit’s mean activation towards a small value ρ, and adds one term to its δ. When
it is trained on patches of photographs, the hidden units become edge detectors.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg
from hypothesis.strategies import floats
from numpy.fft import fft2, fftfreq

import tinygrad_nn as tn
from tinygrad_nn import data, nn
from tinygrad_nn.check import strategies as st
from tinygrad_nn.nn import functional as F
from tinygrad_nn.notes.claims import at_least, at_most
from tinygrad_nn.notes.dataset import upright
from tinygrad_nn.notes.derivation import Derivation, with_inputs
from tinygrad_nn.notes.lab import Lab
from tinygrad_nn.notes.measures import largest_difference, outputs
from tinygrad_nn.notes.plain import Array, sigmoid, sigmoid_derivative
from tinygrad_nn.viz.plots import plot_images

FORMULAS = [
    r"J = \frac{1}{2m} \sum \|h - x\|^2 + \frac{\lambda}{2} \sum W^2"
    r" + \beta \sum_j \text{KL}(\rho \| \hat\rho_j)",
    r"\text{KL}(\rho \| \hat\rho) = \rho \,\log\, \frac{\rho}{\hat\rho}"
    r" + (1 - \rho) \,\log\, \frac{1 - \rho}{1 - \hat\rho}",
    r"\delta^{(2)} = \left(\delta^{(3)} W^{(2)} + \beta \left(-\frac{\rho}{\hat\rho}"
    r" + \frac{1 - \rho}{1 - \hat\rho}\right)\right) \odot g'(z^{(2)})",
]


def autoencoder(decoder: str, g: Callable, derivative: Callable) -> Derivation:
    """Returns the derivation for the output activation g. Its derivative is a function of a = g(z)."""

    def cost(
        W1: Array, b1: Array, W2: Array, b2: Array, X: Array, lam: float, beta: float, rho: float
    ) -> Array:
        z2 = X @ W1.T + b1
        a2 = sigmoid(z2)
        z3 = a2 @ W2.T + b2
        a3 = g(z3)
        rho_hat = np.mean(a2, axis=0)
        KL = rho * np.log(rho / rho_hat) + (1 - rho) * np.log((1 - rho) / (1 - rho_hat))
        decay = lam / 2 * (np.sum(W1**2) + np.sum(W2**2))
        return np.sum((a3 - X) ** 2) / (2 * len(X)) + decay + beta * np.sum(KL)

    def by_hand(
        W1: Array, b1: Array, W2: Array, b2: Array, X: Array, lam: float, beta: float, rho: float
    ) -> dict:
        m = len(X)
        a2 = sigmoid(X @ W1.T + b1)
        a3 = g(a2 @ W2.T + b2)
        rho_hat = np.mean(a2, axis=0)
        sparsity = beta * (-rho / rho_hat + (1 - rho) / (1 - rho_hat))
        delta3 = (a3 - X) * derivative(a3)
        delta2 = (delta3 @ W2 + sparsity) * sigmoid_derivative(a2)
        return {
            "z3": delta3,
            "z2": delta2,
            "W2": delta3.T @ a2 / m + lam * W2,
            "b2": delta3.sum(axis=0) / m,
            "W1": delta2.T @ X / m + lam * W1,
            "b1": delta2.sum(axis=0) / m,
        }

    return Derivation(
        f"Backpropagation in a sparse autoencoder with a {decoder} decoder",
        cost,
        by_hand,
        st.inputs(
            W1="h n",
            b1="h",
            W2="n h",
            b2="n",
            X="m n",
            lam=st.positive(),
            beta=st.positive(),
            rho=floats(0.01, 0.3),
        ),
        mistake=("without the sparsity penalty", with_inputs(by_hand, beta=0.0)),
    )


DERIVATIONS = [
    autoencoder("sigmoid", sigmoid, sigmoid_derivative),
    autoencoder("linear", lambda z: z, lambda a: 1),
]


def run(lab: Lab) -> None:
    compression(lab)
    principal_components(lab)
    edges(lab)


def compression(lab: Lab) -> None:
    train, test = (examples.few(1000).X.astype(np.float32).clip(0, 1) for examples in lab.data.ex4)

    def rebuild(stage: str, train: Array, test: Array) -> tuple[Array, float]:
        net = nn.SparseAutoencoder(400, 20, beta=0, weight_decay=1e-4)
        lab.fit(stage, net, nn.SparseAutoencoder.cost, train, max_iter=200)
        rebuilt = outputs(net, test)
        return rebuilt, 100 * (1 - np.mean((rebuilt - test) ** 2) / np.mean(test.var(axis=0)))

    rebuilt, kept = rebuild("compression", train, test)
    _, kept_of_noise = rebuild("compression of noise", *(lab.rng.permuted(X, axis=0) for X in (train, test)))
    lab.finding(
        "An autoencoder with 20 hidden units keeps most of the variance of 400 pixels "
        "(explained variance on test images)",
        kept,
        at_least(50),
        control=("each pixel shuffled among the images", kept_of_noise),
        unit="%",
    )
    shown = np.linspace(0, len(test) - 1, 20, dtype=int).reshape(2, 10)
    pairs = np.vstack([images[rows] for rows in shown for images in (test, rebuilt)])
    lab.figure(
        "Under each test image is its reconstruction from the 20 hidden units.",
        plot_images(upright(pairs), columns=10),
    )


def squared_error(net: nn.Module, X: tn.Tensor) -> tn.Tensor:
    return F.mse_loss(net(X), X, reduction="sum") / (2 * len(X))


def principal_components(lab: Lab) -> None:
    X = lab.data.ex4.train.few(1000).X
    X = X - X.mean(axis=0)
    components = np.linalg.eigh(X.T @ X).eigenvectors[:, -3:]
    net = nn.Sequential(
        nn.Linear(400, 3, bias=False, dtype=float), nn.Linear(3, 400, bias=False, dtype=float)
    )
    for weight in net.parameters():
        nn.init.ufldl_uniform_(weight)

    def angle() -> float:
        return np.degrees(scipy.linalg.subspace_angles(net[1].weight.numpy(), components).max())

    untrained = angle()
    lab.fit("linear autoencoder", net, squared_error, X, max_iter=200)
    lab.claim(
        "A linear autoencoder with three hidden units finds the same subspace as PCA "
        "(largest angle between the subspaces)",
        angle(),
        at_most(1),
        control=("untrained", untrained),
        unit="°",
    )


def orientation(filters: Array) -> float:
    """Returns how much of an 8×8 filter’s spectrum lies along one direction, as a median. An edge gives 1.

    Each filter must have a mean of 0.
    """
    power = abs(fft2(filters.reshape(-1, 8, 8), s=(32, 32))) ** 2
    direction = np.arctan2(fftfreq(32)[:, None], fftfreq(32))
    return np.median(abs(np.sum(power * np.exp(2j * direction), axis=(1, 2))) / power.sum(axis=(1, 2)))


def edges(lab: Lab) -> None:
    patches = data.whitened_patches(data.photos().values(), count=10_000, size=8)
    rho = 0.01
    filters = {}
    activity = {}
    for beta in 3, 0:
        net = nn.SparseAutoencoder(64, 25, rho=rho, beta=beta, weight_decay=1e-4)
        lab.fit(f"photographs, β = {beta}", net, nn.SparseAutoencoder.cost, patches, max_iter=400)
        W = net.encoder.weight.numpy()
        filters[beta] = W - W.mean(axis=1, keepdims=True)
        activity[beta] = outputs(net.encode, patches).mean(axis=0)

    lab.equal(
        f"Every unit’s mean activation approaches ρ = {rho} (largest difference)",
        activity[3],
        rho,
        within=0.005,
        control=("β = 0", activity[0]),
        measure=largest_difference,
    )
    lab.claim(
        "On photographs, the hidden units become edge detectors "
        "(how much of a filter’s spectrum lies along one direction, from 0 to 1)",
        orientation(filters[3]),
        at_least(0.5),
        control=("β = 0", orientation(filters[0])),
    )
    lab.claim(
        "Without the sparsity penalty, they do not become edge detectors (the same measure)",
        orientation(filters[0]),
        at_most(0.3),
        control=("β = 3", orientation(filters[3])),
    )
    lab.curves(
        "Each point is one hidden unit’s mean activation over 10,000 patches of two photographs.",
        {f"β = {beta}": np.sort(means) for beta, means in activity.items()},
        marker="o",
        yscale="log",
        xlabel="hidden unit",
        ylabel="mean activation",
    )
    lab.figure("With the sparsity penalty, the 25 hidden units detect edges.", plot_images(filters[3]))
    lab.figure("Without the sparsity penalty, they do not detect edges.", plot_images(filters[0]))
