"""Two inputs through one set of weights, scored by their cosine."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(W="n h", b="h", A="m n", B="m n", t="m")


def cost(W, b, A, B, t):
    u = np.tanh(A @ W + b)
    v = np.tanh(B @ W + b)
    cos = np.sum(u * v, axis=1) / (np.linalg.norm(u, axis=1) * np.linalg.norm(v, axis=1))
    return np.mean((cos - t) ** 2)


def by_hand(W, b, A, B, t):
    u = np.tanh(A @ W + b)
    v = np.tanh(B @ W + b)
    nu = np.linalg.norm(u, axis=1, keepdims=True)
    nv = np.linalg.norm(v, axis=1, keepdims=True)
    cos = np.sum(u * v, axis=1, keepdims=True) / (nu * nv)
    dcos = 2 * (cos - t[:, None]) / len(t)
    du = dcos * (v / (nu * nv) - cos * u / nu**2)
    dv = dcos * (u / (nu * nv) - cos * v / nv**2)
    da = du * (1 - u**2)
    db = dv * (1 - v**2)
    return {"W": A.T @ da + B.T @ db, "b": da.sum(0) + db.sum(0)}
