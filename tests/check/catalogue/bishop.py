"""Bishop's two-layer network, written with a loop for every index."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(w1="3 3", w2="2 3", x="3", t="2")


def forward(w1, w2, x):
    a = [sum(w1[j, i] * x[i] for i in range(3)) for j in range(3)]
    z = [np.tanh(a[j]) for j in range(3)]
    y = [sum(w2[k, j] * z[j] for j in range(3)) for k in range(2)]
    return a, z, y


def cost(w1, w2, x, t):
    _, _, y = forward(w1, w2, x)
    return 0.5 * sum((y[k] - t[k]) ** 2 for k in range(2))


def by_hand(w1, w2, x, t):
    a, z, y = forward(w1, w2, x)  # noqa: RUF059
    g1, g2 = np.zeros((3, 3)), np.zeros((2, 3))
    delta = [y[k] - t[k] for k in range(2)]
    for j in range(3):
        back = 0
        for k in range(2):
            g2[k, j] = delta[k] * z[j]
            back += w2[k, j] * delta[k]
        for i in range(3):
            g1[j, i] = (1 - z[j] ** 2) * back * x[i]
    return g1, g2
