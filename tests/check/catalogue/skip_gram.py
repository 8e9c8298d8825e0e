"""CS224n's skip-gram with negative sampling."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(center="d", outside="5 d", negatives=np.array([1, 3, 1]), target=2)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cost(center, outside, negatives, target):
    u_o = outside[target]
    u_k = outside[negatives]
    pos = sigmoid(np.dot(u_o, center))
    neg = sigmoid(-np.dot(u_k, center))
    loss = -np.log(pos) - np.sum(np.log(neg))

    grad_center = (pos - 1) * u_o + np.dot(1 - neg, u_k)
    grad_outside = np.zeros_like(outside)
    grad_outside[target] += (pos - 1) * center
    for i, k in enumerate(negatives):
        grad_outside[k] += (1 - neg[i]) * center
    return loss, (grad_center, grad_outside)
