"""Costs in plain NumPy, as learners write them."""

import numpy as np

rng = np.random.default_rng(0)


def exercise4(theta, X, y, lam):
    Theta1 = theta[: 25 * 401].reshape(25, 401)
    Theta2 = theta[25 * 401 :].reshape(10, 26)
    m = len(X)
    a1 = np.c_[np.ones(m), X]
    z2 = a1.dot(Theta1.T)
    a2 = np.c_[np.ones(m), 1 / (1 + np.exp(-z2))]
    z3 = a2.dot(Theta2.T)
    a3 = 1 / (1 + np.exp(-z3))
    Y = np.eye(10)[y]
    fit = -np.sum(Y * np.log(a3) + (1 - Y) * np.log(1 - a3)) / m
    J = fit + lam / (2 * m) * (np.sum(Theta1[:, 1:] ** 2) + np.sum(Theta2[:, 1:] ** 2))
    return J, np.zeros(theta.shape)


def recurrent(U, W, X, y):
    h = np.zeros((4, 3))
    for x in X:
        z = x @ U + h @ W
        h = np.tanh(z)
    e = np.exp(h - h.max(axis=1, keepdims=True))
    p = e / e.sum(axis=1, keepdims=True)
    loss = -np.mean(np.log(p[np.arange(4), y]))
    return loss  # noqa: RET504 (the drawing uses its name)


EXERCISE4 = {
    "theta": rng.normal(size=10285) / 20,
    "X": rng.random((50, 400)),
    "y": np.arange(50) % 10,
    "lam": 1.0,
}
RECURRENT = {
    "U": rng.normal(size=(2, 3)),
    "W": rng.normal(size=(3, 3)),
    "X": rng.normal(size=(20, 4, 2)),
    "y": np.array([0, 1, 2, 1]),
}
