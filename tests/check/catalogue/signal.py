"""A convolution in one dimension with a stride, and average pooling, written with loops."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(kernel="3", bias="", head="2", x="9", y="")


def forward(kernel, bias, x):
    z = np.zeros(4)
    for i in range(4):
        z[i] = np.sum(x[2 * i : 2 * i + 3] * kernel) + bias
    a = np.tanh(z)
    return z, a, a.reshape(2, 2).mean(axis=1)


def cost(kernel, bias, head, x, y):
    _, _, pooled = forward(kernel, bias, x)
    return 0.5 * (pooled @ head - y) ** 2


def by_hand(kernel, bias, head, x, y):
    _, a, pooled = forward(kernel, bias, x)
    error = pooled @ head - y
    dz = np.repeat(error * head, 2) / 2 * (1 - a**2)
    dk, dx = np.zeros(3), np.zeros(9)
    for i in range(4):
        dk += dz[i] * x[2 * i : 2 * i + 3]
        dx[2 * i : 2 * i + 3] += dz[i] * kernel
    return {"kernel": dk, "bias": dz.sum(), "head": error * pooled, "x": dx}
