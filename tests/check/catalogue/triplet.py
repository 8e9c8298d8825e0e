"""A triplet loss on a linear embedding, with a loop over the triplets."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(M="d n", A="m n", P="m n", Q="m n", margin=st.array("", 2, 6))


def cost(M, A, P, Q, margin):
    total = 0.0
    for a, p, q in zip(A, P, Q, strict=True):
        near = M @ (a - p)
        far = M @ (a - q)
        total += max(0, near @ near - far @ far + margin)
    return total / len(A)


def by_hand(M, A, P, Q, margin):
    grad = np.zeros(M.shape)
    for a, p, q in zip(A, P, Q, strict=True):
        near = M @ (a - p)
        far = M @ (a - q)
        if near @ near - far @ far + margin > 0:
            grad += 2 * np.outer(near, a - p) - 2 * np.outer(far, a - q)
    return grad / len(A)
