"""A network with one mistake in its backward pass. `tinygrad-nn check` finds it: see docs/tutorial.md."""

import numpy as np

X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
Y = np.array([[0.0], [1], [1], [0]])
rng = np.random.default_rng(0)
W1, b1 = rng.normal(size=(2, 4)), np.zeros(4)
W2, b2 = rng.normal(size=(4, 1)), np.zeros(1)

for step in range(3001):
    z = X @ W1 + b1
    a = 1 / (1 + np.exp(-z))
    out = a @ W2 + b2
    loss = np.mean((out - Y) ** 2) / 2
    if step % 1000 == 0:
        print(f"loss {loss:.3f}")

    dout = (out - Y) / len(X)
    dz = dout @ W2.T
    W1 -= 0.5 * X.T @ dz
    b1 -= 0.5 * dz.sum(axis=0)
    W2 -= 0.5 * a.T @ dout
    b2 -= 0.5 * dout.sum(axis=0)
