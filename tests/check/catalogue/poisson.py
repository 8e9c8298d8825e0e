"""Poisson regression with an exposure, on a hidden layer, and an elastic-net penalty."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(
    W="h n", b="h", beta="h", X="m n", counts=st.array("m", 0, 5), exposure=st.positive("m"),
    l1=st.positive(), l2=st.positive(),
)  # fmt: skip


def cost(W, b, beta, X, counts, exposure, l1, l2):
    Z = X @ W.T + b
    F = Z / (1 + np.abs(Z))
    rate = exposure * np.exp(F @ beta)
    return np.mean(rate - counts * np.log(rate)) + l1 * np.sum(np.abs(beta)) + l2 * beta @ beta


def by_hand(W, b, beta, X, counts, exposure, l1, l2):
    Z = X @ W.T + b
    F = Z / (1 + np.abs(Z))
    rate = exposure * np.exp(F @ beta)
    d = (rate - counts) / len(X)
    dZ = np.outer(d, beta) / (1 + np.abs(Z)) ** 2
    return {"beta": F.T @ d + l1 * np.sign(beta) + 2 * l2 * beta, "W": dZ.T @ X, "b": dZ.sum(0)}
