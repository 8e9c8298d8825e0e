"""RMS normalisation and a gated unit, as a layer."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(x="N D", gain="D", W="D H", V="D H")


def cost(x, gain, W, V):
    rms = np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-3)
    n = x / rms
    h = n * gain
    a = h @ W
    s = 1 / (1 + np.exp(-a))
    b = h @ V
    return a * s * b, (x, gain, W, V, rms, n, h, a, s, b)


def by_hand(dout, cache):
    x, gain, W, V, rms, n, h, a, s, b = cache  # noqa: RUF059
    db = dout * a * s
    da = dout * b * (s + a * s * (1 - s))
    dh = da @ W.T + db @ V.T
    dn = dh * gain
    dx = (dn - n * np.mean(dn * n, axis=-1, keepdims=True)) / rms
    return dx, np.sum(dh * n, axis=0), h.T @ da, h.T @ db
