"""A graph convolution with two layers and a loss on some of the nodes."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(
    W0="f h", W1="h k", A=st.array("N N", 0, 1), X="N f", Y=st.one_hot("N k"), weight=st.positive("N 1")
)


def forward(W0, W1, A, X):
    S = A / A.sum(axis=1, keepdims=True)
    Z1 = S @ X @ W0
    H = np.log(1 + np.exp(Z1))
    Z2 = S @ H @ W1
    P = np.exp(Z2) / np.exp(Z2).sum(axis=1, keepdims=True)
    return S, Z1, H, P


def cost(W0, W1, A, X, Y, weight):
    P = forward(W0, W1, A, X)[-1]
    return -np.sum(weight * Y * np.log(P)) / weight.sum()


def by_hand(W0, W1, A, X, Y, weight):
    S, Z1, H, P = forward(W0, W1, A, X)
    dZ2 = weight * (P - Y) / weight.sum()
    dW1 = (S @ H).T @ dZ2
    dH = S.T @ dZ2 @ W1.T
    dZ1 = dH / (1 + np.exp(-Z1))
    dW0 = (S @ X).T @ dZ1
    return dW0, dW1
