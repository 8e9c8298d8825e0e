"""A leaky recurrent state with a loss at its end, and a learnt first state."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(A="h h", B="h n", h0="h", c="h", xs="T n", y="", leak=st.array("", 0.2, 0.4))


def run(A, B, h0, xs, leak):
    hs, cands = [h0], []
    for x in xs:
        cands.append(np.tanh(A @ hs[-1] + B @ x))
        hs.append((1 - leak) * hs[-1] + leak * cands[-1])
    return hs, cands


def cost(A, B, h0, c, xs, y, leak):
    hs, _ = run(A, B, h0, xs, leak)
    return (c @ hs[-1] - y) ** 2


def by_hand(A, B, h0, c, xs, y, leak):
    hs, cands = run(A, B, h0, xs, leak)
    err = 2 * (c @ hs[-1] - y)
    dA, dB, dh = np.zeros_like(A), np.zeros_like(B), err * c
    for t in range(len(xs) - 1, -1, -1):
        dpre = leak * dh * (1 - cands[t] ** 2)
        dA += np.outer(dpre, hs[t])
        dB += np.outer(dpre, xs[t])
        dh = (1 - leak) * dh + A.T @ dpre
    return dA, dB, dh, err * hs[-1]
