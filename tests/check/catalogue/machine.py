"""A factorisation machine with a logistic loss on labels of either sign."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(w="n", V="n f", X="m n", y=st.labels("m", 2), lam=st.positive())


def cost(w, V, X, y, lam):
    t = 2 * y - 1
    XV = X @ V
    score = X @ w + 0.5 * np.sum(XV**2 - X**2 @ V**2, axis=1)
    return np.mean(np.log(1 + np.exp(-t * score))) + lam / 2 * np.sum(V**2)


def by_hand(w, V, X, y, lam):
    t = 2 * y - 1
    XV = X @ V
    score = X @ w + 0.5 * np.sum(XV**2 - X**2 @ V**2, axis=1)
    g = -t / (1 + np.exp(t * score)) / len(X)
    dV = X.T @ (g[:, None] * XV) - (g @ X**2)[:, None] * V
    return X.T @ g, dV + lam * V
