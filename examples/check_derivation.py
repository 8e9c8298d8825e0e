"""Two derivations for one cost: check proves the first, and finds the mistake in the second."""

import numpy as np

from tinygrad_nn import check

st = check.strategies
inputs = st.inputs(W1="h n", b1="h", W2="k h", b2="k", X="m n", Y=st.one_hot("m k"))


def cost(W1, b1, W2, b2, X, Y):
    z2 = X @ W1.T + b1
    a2 = np.tanh(z2)
    z3 = a2 @ W2.T + b2
    log_p = z3 - np.log(np.sum(np.exp(z3), axis=1, keepdims=True))
    return -np.sum(Y * log_p) / len(X)


def backpropagation(slope):
    def by_hand(W1, b1, W2, b2, X, Y):
        a2 = np.tanh(X @ W1.T + b1)
        exps = np.exp(a2 @ W2.T + b2)
        delta3 = exps / exps.sum(axis=1, keepdims=True) - Y
        delta2 = delta3 @ W2 * slope(a2)
        return {
            "z3": delta3,
            "z2": delta2,
            "W2": delta3.T @ a2 / len(X),
            "b2": delta3.mean(axis=0),
            "W1": delta2.T @ X / len(X),
            "b1": delta2.mean(axis=0),
        }

    return by_hand


print(check.verify(cost, backpropagation(lambda a: 1 - a**2), inputs=inputs), end="\n\n")

try:
    check.verify(cost, backpropagation(lambda a: 1 - np.tanh(a) ** 2), inputs=inputs)
except check.GradientError as error:
    print(error)
else:
    raise SystemExit("The mistake went unnoticed.")
