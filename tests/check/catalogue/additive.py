"""Additive attention over an encoder's states, as a layer."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(H="T d", s="d", Wa="d a", Ua="d a", v="a")


def cost(H, s, Wa, Ua, v):
    u = np.tanh(H @ Wa + s @ Ua)
    e = u @ v
    alpha = np.exp(e - e.max())
    alpha = alpha / alpha.sum()
    return alpha @ H, (H, s, Wa, Ua, v, u, alpha)


def by_hand(dout, cache):
    H, s, Wa, Ua, v, u, alpha = cache
    dalpha = H @ dout
    de = alpha * (dalpha - alpha @ dalpha)
    dpre = np.outer(de, v) * (1 - u**2)
    dH = np.outer(alpha, dout) + dpre @ Wa.T
    return dH, Ua @ dpre.sum(0), H.T @ dpre, np.outer(s, dpre.sum(0)), u.T @ de
