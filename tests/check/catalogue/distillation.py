"""A student that learns a teacher's soft targets at a temperature, and the labels too."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(
    V="h n", W="k h", b="k 1", X="n m", Y=st.one_hot("k m"), teacher="k m",
    temp=st.array("", 2, 4), mix=st.array("", 0.2, 0.4),
)  # fmt: skip


def softmax(z):
    e = np.exp(z)
    return e / np.sum(e, axis=0)


def cost(V, W, b, X, Y, teacher, temp, mix):
    hid = np.tanh(V @ X)
    logits = W @ hid + b
    hard = -np.sum(Y * np.log(softmax(logits)))
    soft = -np.sum(softmax(teacher / temp) * np.log(softmax(logits / temp)))
    return (mix * hard + (1 - mix) * soft) / X.shape[1]


def by_hand(V, W, b, X, Y, teacher, temp, mix):
    m = X.shape[1]
    hid = np.tanh(V @ X)
    logits = W @ hid + b
    d_hard = softmax(logits) - Y
    d_soft = (softmax(logits / temp) - softmax(teacher / temp)) / temp
    d = (mix * d_hard + (1 - mix) * d_soft) / m
    d_hid = W.T @ d
    return {"W": d @ hid.T, "b": d.sum(axis=1, keepdims=True), "V": (d_hid * (1 - hid**2)) @ X.T}
