"""A net of any depth with its parameters and caches in dicts, keyed by the layer's number."""

import numpy as np

from tinygrad_nn.check import strategies as st

shapes = {"W1": "a n", "b1": "a 1", "W2": "c a", "b2": "c 1", "W3": "1 c", "b3": "1 1"}
inputs = st.inputs(params=shapes, X="n m", Y=st.array("1 m", 0, 1))


def forward(params, X):
    memory = {"A0": X}
    for i in (1, 2, 3):
        Z = params[f"W{i}"] @ memory[f"A{i - 1}"] + params[f"b{i}"]
        memory[f"Z{i}"] = Z
        memory[f"A{i}"] = 1 / (1 + np.exp(-Z)) if i == 3 else np.maximum(0.1 * Z, Z)
    return memory


def cost(params, X, Y):
    AL = forward(params, X)["A3"]
    return -(Y @ np.log(AL).T + (1 - Y) @ np.log(1 - AL).T) / Y.shape[1]


def by_hand(params, X, Y):
    memory, grads, m = forward(params, X), {}, Y.shape[1]
    AL = memory["A3"]
    dA = -(np.divide(Y, AL) - np.divide(1 - Y, 1 - AL))
    for i in (3, 2, 1):
        dZ = dA * AL * (1 - AL) if i == 3 else dA * np.where(memory[f"Z{i}"] > 0, 1, 0.1)
        grads[f"dW{i}"] = dZ @ memory[f"A{i - 1}"].T / m
        grads[f"db{i}"] = np.sum(dZ, axis=1, keepdims=True) / m
        dA = params[f"W{i}"].T @ dZ
    return grads
