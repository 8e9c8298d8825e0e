"""REINFORCE with a baseline and an entropy bonus."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(W1="n h", W2="h k", S="T n", actions=st.labels("T", "k"), R="T", beta=st.positive())


def cost(W1, W2, S, actions, R, beta):
    T = len(S)
    h = np.maximum(S @ W1, 0)
    logits = h @ W2
    p = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    advantage = R - R.mean()
    entropy = -np.sum(p * np.log(p), axis=1)
    J = -np.mean(advantage * np.log(p[np.arange(T), actions])) - beta * entropy.mean()

    taken = np.eye(W2.shape[1])[actions]
    dlogits = (p - taken) * advantage[:, None] / T
    dlogits += beta * p * (np.log(p) + entropy[:, None]) / T
    dh = (dlogits @ W2.T) * (h > 0)
    return J, {"W1": S.T @ dh, "W2": h.T @ dlogits}
