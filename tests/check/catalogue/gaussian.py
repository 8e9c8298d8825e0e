"""A regression that predicts a mean and a log variance, with a PReLU layer and an L1 penalty."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(W="n h", alpha=st.array("", 0.1, 0.4), u="h", v="h", X="m n", y="m", l1=st.positive())


def cost(W, alpha, u, v, X, y, l1):
    z = X @ W
    h = np.where(z > 0, z, alpha * z)
    mu = h @ u
    s = h @ v
    nll = 0.5 * s + 0.5 * (y - mu) ** 2 * np.exp(-s)
    return nll.mean() + l1 * np.abs(W).sum()


def by_hand(W, alpha, u, v, X, y, l1):
    m = len(y)
    z = X @ W
    h = np.where(z > 0, z, alpha * z)
    mu = h @ u
    s = h @ v
    dmu = (mu - y) * np.exp(-s) / m
    ds = 0.5 * (1 - (y - mu) ** 2 * np.exp(-s)) / m
    dh = np.outer(dmu, u) + np.outer(ds, v)
    dz = dh * np.where(z > 0, 1, alpha)
    dalpha = np.sum(dh * z * (z <= 0))
    return {"u": h.T @ dmu, "v": h.T @ ds, "alpha": dalpha, "W": X.T @ dz + l1 * np.sign(W)}
