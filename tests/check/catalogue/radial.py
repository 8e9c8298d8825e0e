"""A network of radial basis functions, with learnt centres and widths."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(C="k n", sigma=st.positive("k"), w="k", w0="", X="m n", y="m")


def cost(C, sigma, w, w0, X, y):
    diff = X[:, None, :] - C[None, :, :]
    dist = np.sum(diff**2, axis=2)
    phi = np.exp(-dist / (2 * sigma**2))
    pred = phi @ w + w0
    return 0.5 * np.mean((pred - y) ** 2)


def by_hand(C, sigma, w, w0, X, y):
    diff = X[:, None, :] - C[None, :, :]
    dist = np.sum(diff**2, axis=2)
    phi = np.exp(-dist / (2 * sigma**2))
    err = (phi @ w + w0 - y) / len(y)
    dphi = np.outer(err, w)
    dsigma = np.sum(dphi * phi * dist, axis=0) / sigma**3
    dC = np.sum((dphi * phi / sigma**2)[:, :, None] * diff, axis=0)
    return {"w": phi.T @ err, "w0": err.sum(), "sigma": dsigma, "C": dC}
