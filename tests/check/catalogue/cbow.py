"""A bag of words: embeddings averaged over a context, and smoothed labels."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(E="V d", U="d V", c="V", context=st.labels("m 3", "V"), Y=st.one_hot("m V"))


def cost(E, U, c, context, Y):
    h = E[context].mean(axis=1)
    scores = h @ U + c
    e = np.exp(scores - scores.max(axis=1, keepdims=True))
    p = e / e.sum(axis=1, keepdims=True)
    target = 0.9 * Y + 0.1 / Y.shape[1]
    return -(target * np.log(p)).sum() / len(Y)


def by_hand(E, U, c, context, Y):
    h = E[context].mean(axis=1)
    scores = h @ U + c
    e = np.exp(scores - scores.max(axis=1, keepdims=True))
    p = e / e.sum(axis=1, keepdims=True)
    target = 0.9 * Y + 0.1 / Y.shape[1]
    dscores = (p - target) / len(Y)
    dh = dscores @ U.T
    dE = np.zeros_like(E)
    for i in range(len(Y)):
        for word in context[i]:
            dE[word] += dh[i] / 3
    return {"E": dE, "U": h.T @ dscores, "c": dscores.sum(axis=0)}
