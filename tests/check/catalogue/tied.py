"""A denoising autoencoder with tied weights and a cross-entropy."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(W="n h", b="h", c="n", X=st.array("m n", 0, 1), noise="m n")


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def cost(W, b, c, X, noise):
    noisy = X + 0.3 * noise
    code = sigmoid(noisy @ W + b)
    out = sigmoid(code @ W.T + c)
    return -np.mean(np.sum(X * np.log(out) + (1 - X) * np.log(1 - out), axis=1))


def by_hand(W, b, c, X, noise):
    noisy = X + 0.3 * noise
    code = sigmoid(noisy @ W + b)
    out = sigmoid(code @ W.T + c)
    d_out = (out - X) / len(X)
    d_code = d_out @ W * code * (1 - code)
    return noisy.T @ d_code + d_out.T @ code, d_code.sum(axis=0), d_out.sum(axis=0)
