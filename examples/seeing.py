"""Looks at backpropagation in the XNOR network: its neurons, its graph and its formulas."""

import numpy as np

import tinygrad_nn as tn

X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
Y = np.array([[1.0], [0.0], [0.0], [1.0]])

# The course's hand-set weights: AND and NOR, into OR. Column 0 holds the biases.
xnor = [[[-30, 20, 20], [10, -20, -20]], [[-10, 20, 20]]]
tn.draw_network(xnor, [1, 1], "xnor-network.svg")

rng = np.random.default_rng(0)
shapes = (2, 2), (2,), (1, 2), (1,)
W1, b1, W2, b2 = (tn.Tensor(rng.normal(size=shape), requires_grad=True) for shape in shapes)
z2 = X @ W1.T + b1
a2 = tn.sigmoid(z2)
z3 = a2 @ W2.T + b2
a3 = tn.sigmoid(z3)
J = ((a3 - Y) ** 2).mean()
tn.draw(J, "xnor-graph.svg")
print("Wrote xnor-network.svg and xnor-graph.svg.\n")


def cost(W1, b1, W2, b2, X, Y):
    z2 = X @ W1.T + b1
    a2 = 1 / (1 + np.exp(-z2))
    z3 = a2 @ W2.T + b2
    a3 = 1 / (1 + np.exp(-z3))
    return -np.sum(Y * np.log(a3) + (1 - Y) * np.log(1 - a3)) / len(X)


derivation = tn.explain(cost, W1=W1, b1=b1, W2=W2, b2=b2, X=X, Y=Y)
print(derivation, derivation.source, sep="\n\n")

# With huge weights the output rounds to 1, and log(1 − a3) is −inf.
try:
    with tn.detect_anomaly():
        cost(W1, b1, W2, b2 + 100, X, Y)
except tn.AnomalyError as error:
    print(error)
