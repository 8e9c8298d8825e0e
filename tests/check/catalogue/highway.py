"""A highway layer under a linear read-out."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(Wh="n n", Wt="n n", bt="n", v="n", X="m n", y="m")


def sig(x):
    return 1.0 / (1.0 + np.exp(-x))


def cost(Wh, Wt, bt, v, X, y):
    H = np.tanh(X @ Wh)
    T = sig(X @ Wt + bt)
    out = H * T + X * (1 - T)
    return np.sum((out @ v - y) ** 2) / 2


def by_hand(Wh, Wt, bt, v, X, y):
    H = np.tanh(X @ Wh)
    T = sig(X @ Wt + bt)
    out = H * T + X * (1 - T)
    r = out @ v - y
    dout = r[:, None] * v
    dH = dout * T * (1 - H * H)
    dT = dout * (H - X) * T * (1 - T)
    dX = dout * (1 - T) + dH @ Wh.T + dT @ Wt.T
    return {"v": out.T @ r, "Wh": X.T @ dH, "Wt": X.T @ dT, "bt": dT.sum(axis=0), "X": dX}
